"""The data and the estimators that the tests share."""

from typing import Any

import linreg
import numpy as np

ESTIMATORS = [linreg.LinearRegression, linreg.Ridge, linreg.RidgeCV, linreg.DescentRegressor]


def data(n: int = 120, d: int = 5, k: int | None = None) -> tuple[Any, Any, Any]:
    """X, y and weights. Without `k`, y is flat."""
    random = np.random.default_rng(n + d)
    x = random.normal(size=(n, d)) + 2
    tail = () if k is None else (k,)
    return x, x @ random.normal(size=(d, *tail)) + 3 * random.normal(size=(n, *tail)), random.uniform(0.5, 2, n)


def calls_with_targets(x: Any, y: Any) -> list[Any]:
    """Every public call that takes (X, y, sample_weight=). Those that need a fit have one of `x` and `y`."""
    shape = (*np.shape(y)[1:], np.shape(x)[1])
    return [
        *(kind().fit for kind in ESTIMATORS),
        *(kind().fit(x, y).score for kind in ESTIMATORS),
        linreg.RidgeCV(cv=3).fit,
        linreg.Ridge().partial_fit,
        linreg.LinearRegression().partial_fit(x, y).partial_fit,
        linreg.LinearRegression().fit(x, y).diagnose,
        lambda x, y, **more: linreg.gradient(x, y, np.ones(shape), **more),
        lambda x, y, **more: linreg.fit_groups(x, y, np.arange(len(y)) % 2, **more),
    ]


def calls_with_features(x: Any, y: Any) -> list[Any]:
    """Every public call that takes X alone, after a fit of `x` and `y`."""
    return [*(kind().fit(x, y).predict for kind in ESTIMATORS), linreg.LinearRegression().fit(x, y).predict_interval]
