import gc
import pickle
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import linreg
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model

random = np.random.default_rng(3)


@pytest.mark.parametrize("shape", [(300, 7), (20, 50), (40, 1000)])
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"alpha": 2.5}])
def test_each_solve_is_scikit_learns_fit(shape, options):
    x, weights = random.normal(2, 1, shape), random.uniform(0.5, 2, shape[0])
    factor = linreg.Factorization(x, **options, sample_weight=weights)
    peer = linear_model.Ridge(**options) if "alpha" in options else linear_model.LinearRegression(**options)
    for targets in [(), (3,), (1,), ()]:
        y = random.normal(5, 1, (len(x), *targets))
        coef, intercept = factor.solve(y)
        assert (coef.shape, np.shape(intercept)) == ((*targets, shape[1]), targets)
        peer.fit(x, y, weights)
        assert_allclose(coef.ravel(), peer.coef_.ravel(), atol=1e-11)
        assert_allclose(intercept, peer.intercept_, atol=1e-10)


def test_dependent_columns_share_their_coefficient_and_no_columns_give_the_mean():
    x = random.integers(0, 9, (50, 2))[:, [0, 1, 0]]
    factor = linreg.Factorization(x.tolist())
    assert (factor.rank, round(factor.condition)) == (2, 1)
    solution = factor.solve(4 * x[:, 0] - x[:, 1] + 3)
    assert_allclose([*solution.coef, solution.intercept], [2, -1, 2, 3], atol=1e-13)
    coef, intercept = linreg.Factorization(np.empty((50, 0))).solve(x)
    assert coef.shape == (3, 0)
    assert_allclose(intercept, x.mean(axis=0))


def test_x_and_the_weights_are_borrowed_and_kept_alive():
    x, weights = random.normal(size=(20_000, 20)).astype(np.float32), random.uniform(1, 2, 20_000)
    y = x @ np.arange(20.0)
    tracemalloc.start()
    factor = linreg.Factorization(x, sample_weight=weights)
    assert tracemalloc.get_traced_memory()[1] < weights.nbytes
    tracemalloc.stop()
    held = [weakref.ref(x), weakref.ref(weights)]
    del x, weights
    gc.collect()
    assert all(array() is not None for array in held)
    assert_allclose(factor.solve(y).coef, np.arange(20), atol=1e-12)
    del factor
    assert all(array() is None for array in held)


def test_a_mask_leaves_rows_out_whatever_they_hold():
    x, keep = random.normal(size=(400, 9)), random.random(400) < 0.7
    x[~keep] = np.nan
    coef, intercept = linreg.Factorization(x, mask=keep.tolist()).solve(x @ np.arange(9.0) + 2)
    assert_allclose([*coef, intercept], [*range(9), 2], atol=1e-13)


def test_threads_share_one():
    x, targets = random.normal(size=(5000, 9)), random.normal(size=(16, 5000))
    factor = linreg.Factorization(x)
    with ThreadPoolExecutor(4) as pool:
        for y, (coef, _) in zip(targets, pool.map(factor.solve, targets)):
            assert_array_equal(coef, factor.solve(y).coef)


def test_bad_input_is_refused():
    x = pd.DataFrame(random.normal(size=(30, 2)))
    factor = linreg.Factorization(x)
    for y, cause in [
        (x[0][::-1], "another order"),
        (np.ones(29), "30 rows, but y has 29"),
        (np.r_[np.ones(29), np.nan], "y is NaN at row 29"),
        (np.ones((30, 1, 1)), "dimensions"),
        (np.arange(30).astype("datetime64[D]"), "dates"),
    ]:
        with pytest.raises(ValueError, match=cause):
            factor.solve(y)
    for options, cause in [({"alpha": -1}, "ridge"), ({"device": "tpu"}, "device"), ({"sample_weight": 0}, "zero")]:
        with pytest.raises(ValueError, match=cause):
            linreg.Factorization(x, **options)
    with pytest.raises(TypeError, match="borrows x"):
        pickle.dumps(factor)
