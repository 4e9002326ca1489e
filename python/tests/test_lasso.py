"""The lasso and constraints against their optimality conditions, SciPy and scikit-learn."""

import os
import pickle
from pathlib import Path

import linreg
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import lsq_linear, nnls
from sklearn import linear_model
from sklearn.model_selection import GroupKFold, KFold, LeaveOneOut, ShuffleSplit
from sklearn.utils.estimator_checks import parametrize_with_checks

TIGHT = {"tol": 1e-14, "max_iter": 100_000}


def data(n=80, d=8, seed=0):
    random = np.random.default_rng(seed)
    x = (random.normal(size=(n, d)) + random.normal(size=(n, 1)) / 2 + random.uniform(-3, 3, d)) * random.uniform(
        1, 3, d
    )
    w = np.where(np.arange(d) < 5, random.normal(size=d), 0)
    return x, x @ w + 2 + random.normal(size=n), random.uniform(0.1, 3, n)


@parametrize_with_checks(
    [
        linreg.Lasso(),
        linreg.ElasticNet(),
        linreg.LassoCV(alphas=10, cv=3),
        linreg.ElasticNetCV(alphas=10, cv=3),
        linreg.Ridge(bounds=(-1e3, 1e3)),
    ]
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("shape", [(80, 8), (20, 40)])
@pytest.mark.parametrize("options", [{}, {"l1_ratio": 1.0, "positive": True}, {"fit_intercept": False}])
def test_a_fit_is_scikit_learns(shape, options):
    x, y, s = data(*shape)
    y = np.c_[y, x[:, 0] - y]
    ours, theirs = linreg.ElasticNet(0.2, **options), linear_model.ElasticNet(0.2, **options, **TIGHT)
    assert_allclose(ours.fit(x, y, s).coef_, theirs.fit(x, y, s).coef_, atol=1e-8)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-7)
    assert (ours.dual_gap_ < 1e-11).all()
    assert np.shape(ours.n_iter_) == np.shape(theirs.n_iter_)
    assert_array_equal(ours.sparse_coef_.toarray(), ours.coef_)


@pytest.mark.parametrize("cv", [None, KFold(4, shuffle=True, random_state=0), ShuffleSplit(3, random_state=0)])
@pytest.mark.parametrize("shape", [(80, 8), (25, 30)])
def test_the_choice_is_scikit_learns(cv, shape):
    x, y, s = data(*shape)
    options = {"l1_ratio": [0.3, 1.0], "cv": cv, "eps": 0.02}
    ours = linreg.ElasticNetCV(alphas=12, **options).fit(x, y, s)
    for ratio, alphas, errors in zip(options["l1_ratio"], ours.alphas_, ours.mse_path_):
        theirs = linear_model.ElasticNetCV(l1_ratio=ratio, alphas=alphas, cv=cv, **TIGHT).fit(x, y, s)
        assert_allclose(errors, theirs.mse_path_, rtol=1e-7)
        assert not linreg.ElasticNet(alphas[0], l1_ratio=ratio).fit(x, y, s).coef_.any()
        assert linreg.ElasticNet(alphas[0] * (1 - 1e-9), l1_ratio=ratio).fit(x, y, s).coef_.any()
    mean = ours.mse_path_.mean(axis=2)
    mix, best = np.unravel_index(mean.argmin(), mean.shape)
    assert (ours.l1_ratio_, ours.alpha_) == (options["l1_ratio"][mix], ours.alphas_[mix, best])
    error = ours.mse_path_[mix, best].std(ddof=1) / np.sqrt(ours.mse_path_.shape[2])
    assert ours.alpha_1se_ == ours.alphas_[mix][mean[mix] <= mean[mix, best] + error].max()
    for alpha, coef in ((ours.alpha_, ours.coef_), (ours.alpha_1se_, ours.coef_1se_)):
        assert_allclose(coef, linreg.ElasticNet(alpha, l1_ratio=ours.l1_ratio_).fit(x, y, s).coef_, atol=1e-11)


def test_groups_masks_and_single_rows_make_splits():
    x, y, _ = data(24, 4)
    groups, keep = np.arange(24) % 6, np.arange(24) != 5
    ours = linreg.LassoCV(alphas=[1, 0.1], cv=GroupKFold(3)).fit(x, y, groups=groups)
    splits = list(GroupKFold(3).split(x, y, groups))
    assert_allclose(ours.mse_path_, linear_model.LassoCV(alphas=[1, 0.1], cv=splits, **TIGHT).fit(x, y).mse_path_)
    search = linreg.LassoCV(alphas=[1, 0.1], cv=LeaveOneOut())
    masked = search.fit(np.where(keep[:, None], x, np.nan), y, mask=keep).mse_path_
    assert_allclose(masked, search.fit(x[keep], y[keep]).mse_path_)
    with pytest.raises(ValueError, match="ignores the groups"):
        linreg.LassoCV().fit(x, y, groups=groups)


@pytest.mark.parametrize("kind", ["csr", "csc"])
@pytest.mark.parametrize("shape", [(700, 520), (60, 520)])
@pytest.mark.parametrize(
    "model",
    [
        linreg.Lasso(2e-3),
        linreg.ElasticNetCV(alphas=4, eps=0.05, cv=3),
        linreg.Ridge(positive=True),
        linreg.Ridge(0.1, positive=True, equalities=(np.ones(520), 9)),
    ],
)
def test_a_sparse_x_fits_as_its_dense_copy(model, shape, kind):
    x, y, s = data(*shape)
    x = np.where(np.random.default_rng(1).random(shape) < 0.1, x, 0).astype(np.float32)
    keep = np.arange(len(y)) % 7 != 0
    x[0, 3] = np.nan
    wanted = model.fit(x, y, s, mask=keep).coef_
    assert_allclose(model.fit(sparse.csr_array(x).asformat(kind), y, s, mask=keep).coef_, wanted, atol=1e-10)


def test_folds_of_a_sparse_x_that_would_take_24_gigabytes_are_not_made_dense():
    n, d, random = 30_000, 100_000, np.random.default_rng(0)
    columns = (d ** random.random((n, 4))).astype(int) - 1
    x = sparse.csr_array((random.normal(size=4 * n), columns.ravel(), np.arange(n + 1) * 4), (n, d))
    y = x[:, :10].sum(axis=1) + random.normal(size=n)
    model = linreg.LassoCV(alphas=[0.01, 0.003], cv=2).fit(x, y)
    slopes, used = x.T @ (y - model.predict(x)) / n, model.coef_ != 0
    assert used[:10].all()
    assert_allclose(slopes[used], model.alpha_ * np.sign(model.coef_[used]), rtol=1e-10)
    assert np.abs(slopes[~used]).max() <= model.alpha_


@pytest.mark.parametrize("dtype", [np.float16, np.int8])
@pytest.mark.parametrize("shape", [(80, 8), (20, 520)])
def test_small_types_fit_as_their_values(shape, dtype):
    x, y, _ = data(*shape)
    search, x = linreg.LassoCV(alphas=3, eps=0.1, cv=2), x.astype(dtype)
    assert_allclose(search.fit(x, y).mse_path_, search.fit(x.astype(float), y).mse_path_, rtol=1e-11)


def test_in_the_diabetes_path_one_variable_leaves_and_returns():
    file = Path(os.environ.get("LINREG_TEST_DATA", "absent")) / "real/diabetes.tsv"
    if not file.exists():
        pytest.skip("point LINREG_TEST_DATA at the reference data")
    table = np.loadtxt(file, skiprows=1)
    table -= table.mean(axis=0)
    x, y = table[:, :-1] / np.linalg.norm(table[:, :-1], axis=0), table[:, -1]
    knots, _, wanted = linear_model.lars_path(x, y, method="lasso")
    _, coefs, gaps = linreg.lasso_path(x, y, alphas=(knots[1:] + knots[:-1]) / 2)
    assert_allclose(coefs, (wanted[:, 1:] + wanted[:, :-1]) / 2, atol=1e-8)
    assert_array_equal((coefs != 0).sum(axis=0), [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 9, 10])
    assert_array_equal(np.sign(coefs[6, -3:]), [-1, 0, 1])
    assert gaps.max() < 1e-9


@pytest.mark.parametrize("alpha", [0.0, 3.0])
def test_bounds_are_scipys(alpha):
    x, y, _ = data()
    lower, upper = np.r_[-np.inf, 0.1, np.full(6, -0.3)], np.r_[0.2, np.full(7, 0.25)]
    ours = linreg.Ridge(alpha, bounds=(lower, upper)).fit(x, y)
    stacked = np.r_[x - x.mean(axis=0), np.sqrt(alpha) * np.eye(8)], np.r_[y - y.mean(), np.zeros(8)]
    theirs = lsq_linear(*stacked, (lower, upper), method="bvls", tol=1e-15)
    assert_allclose(ours.coef_, theirs.x, atol=1e-12)
    assert_array_equal((ours.coef_ == upper) * 1 - (ours.coef_ == lower), theirs.active_mask)
    assert_allclose(ours.intercept_, np.mean(y - x @ ours.coef_))


def test_overlapping_bumps_are_fitted_as_well_as_by_qr():
    t = np.linspace(0, 1, 400)
    x = np.exp(-(((t[:, None] - np.linspace(0, 1, 60)) / 0.08) ** 2))
    for noise in (0, 1e-3):
        y = x[:, [10, 12, 40]] @ [1, 2, 3] + noise * np.random.default_rng(0).normal(size=400)
        coef = linreg.LinearRegression(positive=True, fit_intercept=False).fit(x, y).coef_
        assert coef.min() == 0
        assert np.linalg.norm(x @ coef - y) <= nnls(x, y, maxiter=10_000)[1] + 1e-12


def test_a_general_ridge_under_equalities_solves_its_linear_system():
    x, y, s = data()
    smooth, factors, prior = np.diff(np.eye(8), 2, axis=0), np.arange(8.0), np.linspace(1, 2, 8)
    c, e = np.array([np.ones(8), np.arange(8) % 2]), [1, 0.25]
    ours = linreg.Ridge(7, penalty_factors=factors, penalty_matrix=smooth, prior=prior, equalities=(c, e)).fit(x, y, s)
    z, penalty = x - np.average(x, 0, s), 7 * (np.diag(factors) + smooth.T @ smooth)
    system = np.block([[z.T * s @ z + penalty, c.T], [c, np.zeros((2, 2))]])
    assert_allclose(ours.coef_, np.linalg.solve(system, np.r_[z.T * s @ y + penalty @ prior, e])[:8], atol=1e-12)
    assert_allclose(ours.intercept_, np.average(y - x @ ours.coef_, weights=s))


def test_each_target_may_have_its_own_alpha_and_bounds():
    x, y, _ = data()
    y, upper = np.c_[y, -y], np.array([[0.1] * 8, [0.2] * 8])
    both = linreg.Ridge([0, 50], bounds=(None, upper)).fit(x, y).coef_
    for t, alpha in enumerate([0, 50]):
        assert_allclose(both[t], linreg.Ridge(alpha, bounds=(None, upper[t])).fit(x, y[:, t]).coef_, atol=1e-13)


@pytest.mark.parametrize("model", [linreg.Lasso(0.1), linreg.LinearRegression(positive=True, equalities=([1] * 8, 1))])
def test_a_stream_gives_the_same_fit_and_no_statistics(model):
    x, y, s = data()
    for rows in np.split(np.arange(80), 4):
        model = pickle.loads(pickle.dumps(model)).partial_fit(x[rows], y[rows], s[rows])
    assert_allclose(model.coef_.copy(), model.fit(x, y, s).coef_, atol=1e-12)
    with pytest.raises(ValueError, match="no standard errors.*do not hold"):
        model.summary()


@pytest.mark.parametrize(
    "model, message",
    [
        (linreg.Ridge(bounds=([0, 2, 0], 1)), "column 1 .* cross"),
        (linreg.Ridge(bounds=(0, [1, 2])), "3 columns"),
        (linreg.Ridge(bounds=(np.nan, 1)), "lower bound cannot be"),
        (linreg.Ridge(bounds=(0, 0.25), equalities=([1, 1, 1], 1)), "upper bounds of columns 0, 1, 2"),
        (linreg.Ridge(prior=pd.Series([1.0, 2, 3], list("cba"))), "another order"),
        (linreg.LinearRegression(positive=True, covariance="hc3"), "no standard errors"),
        (linreg.Lasso(-1), "alpha.* Got -1"),
        (linreg.LassoCV(alphas=[-1, 2]), r"alphas\[0\] == -1"),
        (linreg.Lasso(penalty_factors=[1, -1, 1]), "factor cannot be -1"),
        (linreg.ElasticNet(l1_ratio=2), "l1_ratio.* Got 2"),
        (linreg.ElasticNetCV(l1_ratio=0), "must be given"),
    ],
)
def test_bad_parameters_are_named(model, message):
    x, y, _ = data(d=3)
    with pytest.raises(ValueError, match=message):
        model.fit(pd.DataFrame(x, columns=list("abc")), y)
