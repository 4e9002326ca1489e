"""Data whose rows or columns depend on each other. Give the shapes to peers.py; sweep.py covers many more."""

from typing import Any

import linreg
import numpy as np
from contests import Contest, Shape, contest, random
from sklearn import linear_model


def against_lstsq(x: Any, y: Any, *, has_clear_rank: bool = True) -> Contest:
    def lstsq() -> Any:
        return np.linalg.lstsq(x - x.mean(axis=0), y - y.mean(), rcond=1e-12)[0]

    calls = {"linreg": lambda: linreg.LinearRegression(statistics=False).fit(x, y).coef_, "NumPy": lstsq}
    return calls, lstsq() if has_clear_rank else None


def with_a_repeated_row(shape: Shape) -> tuple[Any, Any]:
    x, y = shape.make_wide()
    x[-1] = x[0]
    return x, y


@contest
def repeated_row(shape: Shape) -> Contest:
    return against_lstsq(*with_a_repeated_row(shape))


def against_ridge(x: Any, y: Any) -> Contest:
    calls = {
        "linreg": lambda: linreg.Ridge().fit(x, y).coef_,
        "scikit-learn": lambda: linear_model.Ridge().fit(x, y).coef_,
    }
    return calls, None


@contest
def repeated_row_ridge(shape: Shape) -> Contest:
    return against_ridge(*with_a_repeated_row(shape))


def bumps(rows: int, columns: int, shape: Shape) -> tuple[Any, Any]:
    x = np.exp(-(((random.random((rows, 1)) - np.linspace(0, 1, columns)) / 0.05) ** 2))
    return np.asarray(x, shape.dtype, shape.order), random.normal(size=rows)


@contest
def smooth_columns(shape: Shape) -> Contest:
    return against_lstsq(*bumps(shape.n, shape.d, shape), has_clear_rank=False)


@contest
def smooth_rows(shape: Shape) -> Contest:
    """As in the other wide contests, the rows and the columns change places."""
    return against_lstsq(*bumps(shape.d, shape.n, shape), has_clear_rank=False)


@contest
def smooth_rows_ridge(shape: Shape) -> Contest:
    return against_ridge(*bumps(shape.d, shape.n, shape))


@contest
def dummies(shape: Shape) -> Contest:
    levels = np.eye(shape.d // 2)
    x = np.hstack([levels[random.integers(len(levels), size=shape.n)] for _ in range(2)])
    return against_lstsq(np.asarray(x, shape.dtype, shape.order), random.normal(size=shape.n))


@contest
def low_rank(shape: Shape) -> Contest:
    rank = max(1, shape.d // 3)
    x = random.normal(size=(shape.n, rank)) @ random.normal(size=(rank, shape.d))
    return against_lstsq(np.asarray(x, order=shape.order), random.normal(size=shape.n))
