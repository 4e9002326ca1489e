"""A sparse X. Give the shape, as in `peers.py sparse_ridge --n 2000000 --d 2000 --order C`; F means CSC."""

from typing import Any

import linreg
import numpy as np
from contests import Calls, Contest, Shape, contest, random
from scipy import sparse
from sklearn import linear_model


def sparse_problem(shape: Shape, like_words: bool) -> tuple[Any, Any, Any]:
    """A row has 12 entries, or 60 past 10,000 columns. The columns' counts fall as those of words do, or are equal."""
    n, d = shape.n, shape.d
    stored = 60 if d > 10_000 else min(12, d)
    draws = random.random(n * stored)
    indices = (d**draws - 1 if like_words else d * draws).astype(np.int32)
    offsets = np.arange(n + 1, dtype=np.int32) * stored
    x = sparse.csr_array((random.uniform(0.5, 1.5, n * stored).astype(shape.dtype), indices, offsets), shape=(n, d))
    x.sum_duplicates()
    # The residuals r sum to zero and w = X^T r, so w is the exact fit with a ridge of 1.
    residuals = random.normal(size=n)
    residuals -= residuals.mean()
    w = x.T @ residuals
    return x if shape.order == "C" else x.tocsc(), x @ w + 3 + residuals, w


def ridge_contest(x: Any, y: Any, w: Any) -> Contest:
    calls: Calls = {
        "linreg": lambda: linreg.Ridge().fit(x, y).coef_,
        "scikit-learn": lambda: linear_model.Ridge().fit(x, y).coef_,
    }
    return calls, w


@contest
def sparse_ridge(shape: Shape) -> Contest:
    return ridge_contest(*sparse_problem(shape, like_words=True))


@contest
def even_sparse_ridge(shape: Shape) -> Contest:
    return ridge_contest(*sparse_problem(shape, like_words=False))


@contest
def sparse_lasso(shape: Shape) -> Contest:
    """A tenth of the largest useful penalty leaves a large share of the coefficients free."""
    x, y, _ = sparse_problem(shape, like_words=False)
    alpha = np.abs(x.T @ (y - y.mean())).max() / shape.n / 10
    calls: Calls = {
        "linreg": lambda: linreg.Lasso(alpha).fit(x, y).coef_,
        "scikit-learn": lambda: linear_model.Lasso(alpha).fit(x, y).coef_,
    }
    return calls, linear_model.Lasso(alpha, tol=1e-13).fit(x, y).coef_
