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
from scipy import sparse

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


def streamed(x, y, **given):
    model = linreg.Ridge(**given)
    for rows in np.array_split(np.arange(len(y)), 3):
        model.partial_fit(x[rows[0] : rows[-1] + 1], y[rows])
    return model.coef_


def absorbed(x, y, **given):
    labels = np.arange(len(y))[:, None] % [7, 11]
    model = linreg.LinearRegression(statistics=True, **given).fit(x, y, absorb=labels)
    return np.concatenate([model.summary().std_errors, model.predict(x, absorb=labels)], axis=None)[1:]


def probed(classifier, x, y):
    return classifier.fit(x, np.digitize(y, np.quantile(y, [0.3, 0.6]))).decision_function(x)


ALPHAS = np.logspace(0, 6, 5)
CALLS_WITH_TOLERANCE = {
    "absorb": absorbed,
    "stream": streamed,
    "wide": lambda x, y, **given: linreg.Ridge(**given).fit(x[:20], y[:20]).coef_,
    "mask": lambda x, y, **given: linreg.Ridge(**given).fit(x, y, mask=y > np.median(y)).coef_,
    "alphas": lambda x, y, **given: linreg.Ridge(ALPHAS, **given).fit(x, np.outer(y, ALPHAS)).coef_,
    "bounds": lambda x, y, **given: linreg.LinearRegression(bounds=(-0.5, 0.5), **given).fit(x, y).coef_,
    "hac": lambda x, y, **given: linreg.LinearRegression(covariance="hac", **given).fit(x, y).summary().std_errors,
    "search": lambda x, y, **given: linreg.RidgeCV(ALPHAS, **given).fit(x, y).scores_,
    "wide search": lambda x, y, **given: linreg.RidgeCV(ALPHAS, **given).fit(x[:34], y[:34]).coef_,
    "folds": lambda x, y, **given: linreg.RidgeCV(ALPHAS, cv=3, **given).fit(x, y).coef_,
    "classifier": lambda x, y, **given: probed(linreg.RidgeClassifier(**given), x, y),
    "classifier search": lambda x, y, **given: probed(linreg.RidgeClassifierCV(ALPHAS, **given), x, y),
    "classifier folds": lambda x, y, **given: probed(linreg.RidgeClassifierCV(ALPHAS[:2], cv=2, **given), x, y),
}
CALLS = {
    **CALLS_WITH_TOLERANCE,
    "rolling": lambda x, y: linreg.fit_rolling(x[:, :3], y, 20, statistics=True).coefficients,
    "wide rolling": lambda x, y: linreg.fit_rolling(x, y, 100, step=50).coefficients,
    "tiny groups": lambda x, y: linreg.fit_groups(x[:, :3], y, np.arange(len(y)) // 6).coefficients,
    "wide groups": lambda x, y: linreg.fit_groups(x, y, np.arange(len(y)) % 30).coefficients,
    "lasso": lambda x, y: linreg.Lasso(1000).fit(x, y).coef_,
    "wide lasso": lambda x, y: linreg.lasso_path(x[:20], y[:20], n_alphas=5)[1],
    "lasso search": lambda x, y: linreg.LassoCV(alphas=ALPHAS, cv=3).fit(x, y).mse_path_,
    "diagnose": lambda x, y: linreg.LinearRegression().fit(x, y).diagnose(x, y),
    "intervals": lambda x, y: linreg.LinearRegression().fit(x, y).predict_interval(x),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_the_answer_of_the_same_values_in_float64(name):
    for dtype, order in zip(2 * TYPES, "CCCCFFFF"):
        x, y = problem(dtype, 300, 37)
        assert_allclose(CALLS[name](np.asarray(x, order=order), y), CALLS[name](x.astype(float), y), 1e-9, 1e-11)


@pytest.mark.parametrize("name", CALLS_WITH_TOLERANCE)
def test_a_call_keeps_the_digits_that_a_tolerance_asks_for(name):
    x, y = problem(np.float32, 300, 37)
    exact = CALLS[name](x, y)
    assert_allclose(CALLS[name](x, y, tolerance=1e-4), exact, atol=1e-4 * np.nanmax(np.abs(exact)))


def test_a_tolerance_leaves_sparse_and_absorbed_fits_their_digits():
    x, y = problem(np.float32, 1100, 260)
    labels = np.arange(len(y)) % 7
    for features, given in [(sparse.csr_array(x * (x > 50)), {}), (x, {"absorb": labels})]:
        exact, rough = (linreg.Ridge(tolerance=each).fit(features, y, **given) for each in (0, 1e-3))
        assert_allclose(rough.coef_, exact.coef_, atol=1e-10)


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
    exact, rough = linreg.Ridge(1e4).fit(x, y), pickle.loads(pickle.dumps(linreg.Ridge(1e4, tolerance=1e-3))).fit(x, y)
    assert exact.estimated_error_ <= 1e-11
    assert 100 * np.abs(rough.coef_ - exact.coef_).max() / np.abs(y).max() <= rough.estimated_error_ + 1e-11 <= 1e-3
    assert rough.rank_ == 260
    x[:, 0] = x[:, 1]
    assert (exact.fit(x, y).rank_, rough.fit(x, y).rank_) == (259, None)
    with pytest.raises(ValueError, match="tolerance must be"):
        linreg.LinearRegression(tolerance=-1).fit(x, y)
