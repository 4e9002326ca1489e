"""Ridge on a sparse X. Give the shape, as in `peers.py sparse_ridge --n 2000000 --d 2000 --order C`; F means CSC."""

import linreg
import numpy as np
from contests import Calls, Contest, Shape, contest, random
from scipy import sparse
from sklearn import linear_model


@contest
def sparse_ridge(shape: Shape) -> Contest:
    """A row has 12 entries, or 60 past 10,000 columns. The columns' counts fall as those of words do."""
    n, d = shape.n, shape.d
    stored = 60 if d > 10_000 else min(12, d)
    indices = (d ** random.random(n * stored) - 1).astype(np.int32)
    offsets = np.arange(n + 1, dtype=np.int32) * stored
    x = sparse.csr_array((random.uniform(0.5, 1.5, n * stored).astype(shape.dtype), indices, offsets), shape=(n, d))
    x.sum_duplicates()
    # The residuals r sum to zero and w = X^T r, so w is the exact fit with a ridge of 1.
    residuals = random.normal(size=n)
    residuals -= residuals.mean()
    w = x.T @ residuals
    y = x @ w + 3 + residuals
    x = x if shape.order == "C" else x.tocsc()
    calls: Calls = {
        "linreg": lambda: linreg.Ridge().fit(x, y).coef_,
        "scikit-learn": lambda: linear_model.Ridge().fit(x, y).coef_,
    }
    return calls, w
