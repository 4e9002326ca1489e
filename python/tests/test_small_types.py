"""float16, bfloat16, int8 and uint8 go in as they lie, and `tolerance` reaches the library."""

import pickle
import sys
import tracemalloc

import gpu_mocks
import linreg
import ml_dtypes
import numpy as np
import pytest
from gpu_mocks import Tensor
from numpy.testing import assert_allclose

TYPES = [np.float16, ml_dtypes.bfloat16, np.int8, np.uint8]


def problem(dtype, n=300, d=6):
    random = np.random.default_rng(0)
    x = random.uniform(0 if dtype is np.uint8 else -100, 100, (n, d)).astype(dtype)
    return x, x.astype(float) @ random.normal(size=d) + random.normal(size=n)


def exact_fit(x, y):
    return np.linalg.lstsq(np.column_stack([x.astype(float), np.ones(len(y))]), y, rcond=None)[0][:-1]


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_small_type_is_read_where_it_lies(dtype, order):
    x, y = problem(dtype, 4000, 40)
    x = np.asarray(x, order=order)
    tracemalloc.start()
    model = linreg.LinearRegression().fit(x, y)
    predictions = model.predict(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes
    assert_allclose(model.coef_, exact_fit(x, y), rtol=1e-10)
    assert_allclose(predictions, x.astype(float) @ model.coef_ + model.intercept_, atol=1e-10)
    assert_allclose(linreg.Factorization(x[::-1]).solve(y[::-1]).coef, model.coef_, rtol=1e-10)


@pytest.mark.parametrize("dtype", [*TYPES, np.uint16, np.int16])
def test_targets_and_other_integers_keep_their_values(dtype):
    x = np.abs(problem(float)[0]).astype(dtype)
    assert_allclose(linreg.LinearRegression().fit(x[:, 1:], x[:, 0]).coef_, exact_fit(x[:, 1:], x[:, 0].astype(float)))


@pytest.mark.parametrize(
    ("dtype", "gpu"), [(np.float16, 1), (np.int8, 1), (np.uint8, 1), (ml_dtypes.bfloat16, 1), (ml_dtypes.bfloat16, -1)]
)
def test_a_small_tensor_is_not_converted(dtype, gpu, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", gpu_mocks.MODULES["torch"])
    monkeypatch.delattr(Tensor, "double")
    x, y = problem(dtype)
    assert_allclose(linreg.LinearRegression().fit(Tensor(x, gpu), y).coef_, exact_fit(x, y), rtol=1e-10)


def test_a_tolerance_bounds_the_estimated_error_and_that_the_true_one():
    x, y = problem(np.float32, 1100, 260)
    exact, rough = linreg.Ridge(1e5).fit(x, y), pickle.loads(pickle.dumps(linreg.Ridge(1e5, tolerance=1e-3))).fit(x, y)
    assert exact.estimated_error_ <= 1e-11
    assert 100 * np.abs(rough.coef_ - exact.coef_).max() / np.abs(y).max() <= rough.estimated_error_ + 1e-11 <= 1e-3
    assert rough.rank_ == 260
    x[:, 0] = x[:, 1]
    assert (exact.fit(x, y).rank_, rough.fit(x, y).rank_) == (259, None)
    with pytest.raises(ValueError, match="tolerance must be"):
        linreg.LinearRegression(tolerance=-1).fit(x, y)
