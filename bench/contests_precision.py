"""Wide rows, fewer digits and small types. Try them with `--d 512 1024 2048`."""

import linreg
import numpy as np
from contests import Contest, Shape, contest, recipe
from sklearn import linear_model


@contest
def without_statistics(shape: Shape) -> Contest:
    """Standard errors need the Gram matrix in f64, and the estimators keep them up to 640 columns."""
    x, y, w = shape.make()
    ones = np.ones(len(x), x.dtype)
    return {
        "linreg": lambda: linreg.LinearRegression(statistics=False).fit(x, y).coef_,
        "NumPy": lambda: recipe(x, y, ones),
    }, w


@contest
def tolerance(shape: Shape) -> Contest:
    x, y, _ = shape.make()
    return {
        "linreg": lambda: linreg.Ridge(tolerance=1e-3).fit(x, y).coef_,
        "scikit-learn": lambda: linear_model.Ridge().fit(x, y).coef_,
    }, linreg.Ridge().fit(x, y).coef_


@contest
def half_precision(shape: Shape) -> Contest:
    x, y, _ = shape.make()
    x = x.astype(np.float16)
    ones = np.ones(len(x))
    return {
        "linreg": lambda: linreg.LinearRegression().fit(x, y).coef_,
        "NumPy": lambda: recipe(x.astype(float), y, ones),
    }, linreg.LinearRegression().fit(x.astype(float), y).coef_
