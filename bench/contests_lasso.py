"""The lasso and non-negative least squares. Errors are against linreg's answer, which the tests hold to be optimal."""

import os
from typing import Any

import linreg
import numpy as np
from contests import Calls, Contest, Shape, contest, optional, random
from sklearn import linear_model

# Unless this is set, importing adelie binds the caller to one core, which every thread started later would share.
os.environ.setdefault("OMP_PROC_BIND", "false")
adelie = optional("adelie")


def sparse_problem(n: int, d: int, shape: Shape) -> tuple[Any, Any]:
    """A tenth of the columns matter, and at most 50. Their scales are near enough for all to enter a path."""
    scales = 2 ** random.uniform(-1, 1, d)
    x = np.asarray((random.standard_normal((n, d)) + random.uniform(-3, 3, d)) * scales, shape.dtype, shape.order)
    used = min(d // 10 + 1, 50)
    y = x[:, :used] @ (random.normal(size=used) / scales[:used]) + 3 + 2 * random.normal(size=n)
    return x, y.astype(shape.dtype)


@contest
def lasso(shape: Shape) -> Contest:
    x, y = sparse_problem(shape.n, shape.d, shape)
    calls: Calls = {
        "linreg": lambda: linreg.Lasso(0.01).fit(x, y).coef_,
        "scikit-learn": lambda: linear_model.Lasso(0.01, precompute=True).fit(x, y).coef_,
    }
    return calls, calls["linreg"]()


@contest
def lasso_folds(shape: Shape) -> Contest:
    """100 penalties by five folds."""
    x, y = sparse_problem(shape.n, shape.d, shape)
    calls: Calls = {
        "linreg": lambda: linreg.LassoCV(cv=5).fit(x, y).mse_path_,
        "scikit-learn": lambda: linear_model.LassoCV(cv=5, precompute=True).fit(x, y).mse_path_,
    }
    return calls, calls["linreg"]()


@contest
def wide_lasso_path(shape: Shape) -> Contest:
    """The rows and the columns change places. 100 penalties, down to a hundredth of the largest."""
    x, y = sparse_problem(shape.d, shape.n, shape)
    alphas, truth, _ = linreg.lasso_path(x, y, eps=0.01, fit_intercept=True)
    calls: Calls = {"linreg": lambda: linreg.lasso_path(x, y, eps=0.01, fit_intercept=True)[1]}
    if adelie:
        options = {"lmda_path": alphas, "early_exit": False, "progress_bar": False}
        calls["adelie"] = lambda: adelie.grpnet(x, adelie.glm.gaussian(y), **options).betas.T.toarray()
    if shape.slow_peers or not adelie:
        calls["scikit-learn"] = lambda: linear_model.lasso_path(x - x.mean(axis=0), y - y.mean(), alphas=alphas)[1]
    return calls, truth


@contest
def non_negative(shape: Shape) -> Contest:
    x, y = sparse_problem(shape.n, shape.d, shape)
    calls: Calls = {
        "linreg": lambda: linreg.LinearRegression(positive=True).fit(x, y).coef_,
        "scikit-learn": lambda: linear_model.LinearRegression(positive=True).fit(x, y).coef_,
    }
    return calls, calls["linreg"]()
