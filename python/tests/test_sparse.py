"""Sparse X, against its dense form and against direct solutions."""

import sys
import types

import linreg
import numpy as np
import pandas as pd
import pytest
from gpu_mocks import MODULES, CupyArray, Tensor
from scipy import sparse
from scipy.sparse.linalg import spsolve


def problem(n=400, d=60, stored=4, seed=0):
    """Rows have unsorted and repeated indices."""
    random = np.random.default_rng(seed)
    arrays = random.normal(size=n * stored), random.integers(0, d, n * stored), np.arange(n + 1) * stored
    x = sparse.csr_array(arrays, shape=(n, d))
    return x, x @ random.normal(size=d) + random.normal(size=n) + 3


def assert_close(got, wanted, tolerance=1e-11):
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance * np.max(np.abs(wanted)))


@pytest.mark.parametrize("kind", ["csr_array", "csc_matrix", "coo_array", "lil_matrix", "bsr_array"])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_every_format_gives_the_dense_fit(kind, dtype):
    x, y = problem()
    x = getattr(sparse, kind)((x * 9).astype(dtype))
    got, wanted = (linreg.LinearRegression().fit(form, y) for form in (x, x.toarray()))
    assert_close(got.coef_, wanted.coef_)
    assert_close(got.summary().std_errors, wanted.summary().std_errors)
    assert_close(got.predict(x), wanted.predict(x.toarray()))
    assert_close(got.predict_interval(x)[0], wanted.predict_interval(x.toarray())[0])


@pytest.mark.parametrize(
    "fitted",
    [
        lambda x, y: linreg.RidgeCV().fit(x, y).scores_,
        lambda x, y: linreg.RidgeCV(cv=3).fit(x, y).scores_,
        lambda x, y: linreg.RidgeCV(cv=3, scoring="neg_mean_absolute_error").fit(x, y).scores_,
        lambda x, y: linreg.Lasso(0.01).fit(x, y).coef_,
        lambda x, y: linreg.LassoCV(cv=3).fit(x, y).coef_,
        lambda x, y: linreg.Ridge(positive=True).fit(x, y).coef_,
        lambda x, y: linreg.DescentRegressor(1.0).fit(x, y).coef_,
        lambda x, y: linreg.Ridge().partial_fit(x[:300], y[:300]).partial_fit(x[300:], y[300:]).coef_,
        lambda x, y: linreg.Ridge().fit(x, y, mask=y > 0).score(x, y, mask=y > 1),
        lambda x, y: linreg.LinearRegression().fit(x, y).diagnose(x, y)[1],
        lambda x, y: linreg.Factorization(x).solve(y).coef,
        lambda x, y: linreg.gradient(x, y, np.ones(60)).coef,
    ],
)
def test_every_call_takes_it_and_leaves_it_unchanged(fitted):
    x, y = problem()
    before = x.copy()
    assert_close(fitted(x, y), fitted(x.toarray(), y))
    assert np.array_equal(x.indices, before.indices) and np.array_equal(x.data, before.data)


def test_a_table_of_sparse_columns_stays_sparse():
    x, y = problem()
    table = pd.DataFrame(x.toarray(), columns=[f"c{j}" for j in range(60)]).astype(pd.SparseDtype(float, 0.0))
    assert_close(linreg.Ridge().fit(table, y).coef_, linreg.Ridge().fit(x, y).coef_)


@pytest.mark.parametrize("alpha", [0.0, 1e-7, 2.0])
def test_a_wide_x_is_iterated_to_the_shortest_or_the_ridge_fit(alpha):
    x, y = problem(300, 200_000, 20)
    x = x @ sparse.diags_array(np.random.default_rng(1).uniform(0.5, 2, x.shape[1]))
    centring = np.eye(len(y)) - 1 / len(y)
    kernel = centring @ (x @ x.T).toarray() @ centring
    wanted = x.T @ (centring @ np.linalg.solve(kernel + alpha * np.eye(len(y)) + 1, y - y.mean()))
    got = linreg.Ridge(alpha).fit(x, y)
    assert got.rank_ is None
    assert_close(got.coef_, wanted, 1e-10)


def test_a_tall_x_is_iterated_with_weights_and_several_targets():
    n, d = 20_000, 5_000
    random = np.random.default_rng(2)
    x = sparse.vstack([sparse.diags_array(random.normal(size=(3, d)), offsets=[0, 1, 5], shape=(d, d + 5))] * 4).tocsc()
    y, weights = random.normal(size=(n, 2)), random.uniform(0, 3, n)
    gram = x.T @ sparse.diags_array(weights) @ x + 0.5 * sparse.eye_array(d + 5)
    got = linreg.Ridge(0.5, fit_intercept=False).fit(x, y, weights)
    assert got.rank_ is None
    assert_close(got.coef_.T, spsolve(gram.tocsc(), x.T @ (y * weights[:, None])), 1e-10)


def test_a_lasso_of_very_many_columns_meets_its_optimality_conditions():
    x, y = problem(3000, 50_000, 30)
    alpha = 0.7 * np.abs(x.T @ (y - y.mean())).max() / len(y)
    got = linreg.Lasso(alpha).fit(x, y)
    slopes = x.T @ (y - got.predict(x)) / len(y)
    assert_close(slopes[got.coef_ != 0], alpha * np.sign(got.coef_[got.coef_ != 0]), 1e-9)
    assert np.abs(slopes).max() <= alpha * (1 + 1e-9)


def test_shares_that_sum_to_one_are_iterated_to_the_shortest_fit():
    x, y = problem(9000, 30)
    shares = abs(x.toarray()) / abs(x.toarray()).sum(axis=1, keepdims=True)
    got = linreg.LinearRegression().fit(sparse.hstack([shares, sparse.csr_array((9000, 8500))]), y)
    assert got.rank_ is None
    assert_close(got.coef_[:30], linreg.LinearRegression().fit(shares, y).coef_, 1e-10)


def dependent_columns(kind, n):
    random = np.random.default_rng(3)
    x = problem(n, 20, 3)[0].toarray()
    dummies = np.c_[np.eye(12)[random.integers(0, 12, n)], np.eye(7)[random.integers(0, 7, n)]]
    stamps = 1.7e9 + random.integers(0, 100_000, n)
    return {
        "units": np.c_[x, 1e6 * x[:, 0], 1e-6 * x[:, 3] + x[:, 4]],
        "tiny": 1e-200 * x,
        "stamp": np.c_[dummies, stamps],
        "two stamps": np.c_[dummies, stamps, stamps + 3600 * dummies[:, 0]],
    }[kind]


@pytest.mark.parametrize("kind", ["units", "tiny", "stamp", "two stamps"])
def test_the_iteration_keeps_its_error_on_dependent_columns(kind):
    n = 8400
    x = dependent_columns(kind, n)
    peaks = abs(x).max(axis=0)
    y = (x / peaks) @ np.cos(np.arange(x.shape[1])) + np.sin(np.arange(n))
    padded = sparse.hstack([sparse.csr_array(x), sparse.csr_array((n, n - 100))])
    got, wanted = (linreg.LinearRegression(fit_intercept=kind != "stamp").fit(form, y) for form in (padded, x))
    assert got.rank_ is None
    assert_close(got.coef_[: len(peaks)] * peaks, wanted.coef_ * peaks, 1e-10)


def test_a_wide_x_beside_a_timestamp_keeps_the_error():
    x, y = problem(60, 300, 15)
    x = np.c_[x.toarray(), 1.7e9 + 1e5 * np.random.default_rng(4).random(60)]
    padded = sparse.hstack([sparse.csr_array(x), sparse.csr_array((60, 80_000))])
    got, wanted = (linreg.LinearRegression().fit(form, y) for form in (padded, x))
    assert_close(got.coef_[:301] * abs(x).max(axis=0), wanted.coef_ * abs(x).max(axis=0), 1e-10)


def test_a_tolerance_shortens_the_iteration_of_a_ridge():
    x, y = problem(12_000, 5_000, 10)
    rough, exact = (linreg.Ridge(tolerance=tolerance).fit(x, y) for tolerance in (1e-3, 0.0))
    assert rough.n_iter_ < 0.7 * exact.n_iter_ and rough.estimated_error_ == 1e-3
    assert_close(rough.coef_, exact.coef_, 1e-3)


def test_long_sums_of_one_value_keep_their_digits():
    n = 600_000
    rows = np.arange(n)
    x = sparse.csr_array((np.full(n, 0.1), rows % 3, np.arange(n + 1)), shape=(n, 40))
    got = linreg.LinearRegression(fit_intercept=False).fit(x, 0.7 + 0.2 * (rows % 3))
    assert_close(got.coef_[:3], [7, 9, 11], 2e-14)


def test_an_iteration_that_does_not_converge_is_an_error():
    n = 100_000
    powers = sparse.csr_array(np.vander(np.linspace(0, 1, 50), 20))
    x = sparse.block_diag([powers, sparse.csr_array((n, n))])
    with pytest.raises(ValueError, match="did not converge"):
        linreg.LinearRegression(fit_intercept=False).fit(x, np.cos(np.arange(n + 50)))


def test_bad_input_is_named():
    x, y = problem()
    with pytest.raises(MemoryError, match="needs about"):
        linreg.RidgeCV().fit(sparse.eye_array(2_000_000, 1_000_000), np.ones(2_000_000))
    with pytest.raises(ValueError, match="fit_groups does not take a sparse X"):
        linreg.fit_groups(x, y, np.zeros(len(y), int))
    x.indices[9] = 60
    for form in (x, sparse.csr_array((x.data.astype(int), x.indices, x.indptr), shape=x.shape)):
        with pytest.raises(ValueError, match="entry 9 of X, in row 2 .* has the index 60"):
            linreg.Ridge().fit(form, y)
    x.indptr = x.indptr[:-1]
    with pytest.raises(ValueError, match="cannot have 400 offsets"):
        linreg.Ridge().fit(x, y)


class SparseTensor(Tensor):
    layout = "torch.sparse_csr"

    def __init__(self, x):
        self.gpu, self.dtype, self.shape, self.ndim = 1, x.dtype, x.shape, 2
        self.values = lambda: Tensor(x.data)
        self.crow_indices, self.col_indices = lambda: Tensor(x.indptr), lambda: Tensor(x.indices)

    def detach(self):
        return self

    def to_sparse_csr(self):
        return self


class CupyMatrix:
    format, ndim = "csc", 2

    def __init__(self, x):
        x = x.tocsc()
        self.dtype, self.shape = x.dtype, x.shape
        self.data, self.indptr, self.indices = map(CupyArray, (x.data, x.indptr, x.indices))
        for array in (self.data, self.indptr, self.indices):
            array.flags = types.SimpleNamespace(c_contiguous=True)

    def tocsr(self):
        raise AssertionError("it must not be converted")


@pytest.mark.parametrize("kind, predictions", [(SparseTensor, Tensor), (CupyMatrix, CupyArray)])
def test_matrices_on_a_gpu_go_in_as_they_are(kind, predictions, monkeypatch):
    for name, module in MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    x, y = problem()
    got = linreg.Ridge().fit(kind(x), y).predict(kind(x))
    assert type(got) is predictions
    assert_close(got.values, linreg.Ridge().fit(x, y).predict(x))
