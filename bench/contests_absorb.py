"""Absorbed categories with clustered errors, on panels with 20 rows for each unit, in no order.

The targets are for `peers.py absorb_units absorb_years absorb_firms --n 4000000 --d 8`.
"""

from typing import Any

import linreg
import numpy as np
from contests import Calls, Contest, Shape, contest, optional, random


def panel(shape: Shape, **others: int) -> Contest:
    """Each row comes twice, under the same labels, so the true coefficients are the exact fit to within rounding."""
    x, y, w = shape.make()
    levels = {"unit": len(x) // 20, **others}
    labels = {name: np.tile(random.integers(0, count, len(x) // 2), 2) for name, count in levels.items()}
    for name, count in levels.items():
        y += random.normal(size=count).astype(y.dtype)[labels[name]]
    model = linreg.LinearRegression(covariance="cluster")
    calls: Calls = {"linreg": lambda: model.fit(x, y, clusters=labels["unit"], absorb=labels).coef_}
    if pyfixest := optional("pyfixest"):
        features = {f"x{j}": x[:, j] for j in range(shape.d)}
        frame = optional("pandas").DataFrame({"y": y, **features, **labels})
        formula = f"y ~ {' + '.join(features)} | {' + '.join(labels)}"

        def peer() -> Any:
            return pyfixest.feols(formula, frame, vcov={"CRV1": "unit"}, copy_data=False, lean=True).coef().to_numpy()

        calls["pyfixest"] = peer
    else:  # Something must stand beside linreg: the same rows without their categories.
        calls["no categories"] = lambda: model.fit(x, y, clusters=labels["unit"]).coef_
    return calls, w


@contest
def absorb_units(shape: Shape) -> Contest:
    return panel(shape)


@contest
def absorb_years(shape: Shape) -> Contest:
    return panel(shape, year=20)


@contest
def absorb_firms(shape: Shape) -> Contest:
    return panel(shape, firm=2000)
