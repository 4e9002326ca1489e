"""The ridge search on many columns and targets, against an SVD."""

import linreg
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model

ALPHAS = np.logspace(-4, 4, 17)


def embeddings(n, d, random):
    """Layer-normalised float32, so one relation holds to within its rounding. Three columns hardly vary."""
    x = random.normal(size=(n, d)) * np.arange(1, d + 1) ** -0.7 @ np.linalg.qr(random.normal(size=(d, d)))[0] + 0.2
    x = (x - x.mean(axis=1, keepdims=True)) / x.std(axis=1, keepdims=True)
    return np.hstack([x * random.uniform(0.5, 2, d), random.normal(size=(n, 3)) * [1e-9, 1e-20, 1e-32]]).astype("f4")


def make(kind, k=3):
    random = np.random.default_rng(1)
    shapes = {"tall": (400, 90), "square": (90, 90), "nearly square": (93, 90), "wide": (60, 300)}
    x = embeddings(400, 61, random) if kind == "embeddings" else random.normal(size=shapes.get(kind, (60, 300))) + 2
    if kind == "repeated row":
        x[5] = x[40]
    return x, x @ random.normal(size=(x.shape[1], k)) * np.logspace(-2, 0, k) + random.normal(size=(len(x), k))


def left_out_errors(x, y):
    """From a full basis of the centred rows, so that nothing cancels."""
    basis = np.linalg.svd(np.ones((len(x), 1)))[0][:, 1:]
    u, s, _ = np.linalg.svd(basis.T @ x)
    u, squares = basis @ u, np.pad(s**2, (0, len(u) - len(s)))
    inverses = [u / (squares + alpha) @ u.T for alpha in ALPHAS]
    return np.array([np.mean((a @ y / np.diag(a)[:, None]) ** 2, axis=0) for a in inverses])


def assert_fits(model, alphas, x, y):
    """Against the normal equations, refined in extended precision, in the terms of the accuracy contract."""
    peaks = np.abs(x).max(axis=0)
    centred, targets = (values - values.astype(np.longdouble).mean(axis=0) for values in (x, y))
    gram = centred.T.astype(float) @ centred.astype(float)
    for t, alpha in alphas.items():
        wanted = np.zeros(x.shape[1], np.longdouble)
        for _ in range(3):
            slope = centred.T @ (targets[:, t] - centred @ wanted) - alpha * wanted
            wanted += np.linalg.solve(gram + alpha * np.eye(len(gram)), slope.astype(float))
        assert_allclose(model.coef_[t] * peaks, wanted * peaks, rtol=0, atol=1e-11 * np.abs(y[:, t]).max())


KINDS = ["tall", "square", "nearly square", "wide", "repeated row", "embeddings"]


@pytest.mark.parametrize("kind", KINDS)
def test_leave_one_out_gives_each_target_its_best_fit(kind):
    x, y = make(kind)
    model = linreg.RidgeCV(ALPHAS, alpha_per_target=True).fit(x, y)
    wanted = left_out_errors(x, y)
    assert_allclose(-model.scores_, wanted, rtol=1e-8)
    assert_allclose(model.alpha_, ALPHAS[wanted.argmin(axis=0)])
    assert_fits(model, dict(enumerate(model.alpha_)), x, y)
    assert model.rank_ == linreg.LinearRegression().fit(x, y).rank_


@pytest.mark.parametrize("kind", KINDS)
def test_folds_agree_with_scikit_learn(kind):
    x, y = make(kind)
    ours, theirs = (module.RidgeCV(ALPHAS[4:], cv=3).fit(x.astype(float), y) for module in (linreg, linear_model))
    assert ours.alpha_ == theirs.alpha_
    assert_allclose(ours.best_score_, theirs.best_score_, rtol=1e-9)


@pytest.mark.parametrize("d", [4, 40])
def test_folds_take_one_pass_where_r_squared_and_the_squared_error_disagree(d):
    random = np.random.default_rng(0)
    x = random.normal(size=(9000, d))
    y = np.column_stack([x.sum(axis=1) + random.normal(size=9000), 1e4 * random.normal(size=9000)])
    model = linreg.RidgeCV([1, 1e7], cv=5).fit(x, y)
    assert (model.alpha_, model.n_passes_) == (1, 1)


def test_memory_does_not_grow_with_the_square_of_the_targets():
    random = np.random.default_rng(0)
    x, y = random.normal(size=(40, 3)), random.normal(size=(40, 100_000))
    model = linreg.RidgeCV(alpha_per_target=True).fit(x, y)
    assert_allclose(model.coef_[-5:], linear_model.RidgeCV(alpha_per_target=True).fit(x, y[:, -5:]).coef_, rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_penalty_for_each_target_shares_the_passes(kind):
    alphas = np.logspace(-1, 4, 20)
    x, y = make(kind, len(alphas))
    model = linreg.Ridge(alphas).fit(x, y)
    assert model.n_passes_ <= linreg.Ridge(alphas[0]).fit(x, y).n_passes_ + 1
    assert_fits(model, {t: alphas[t] for t in (0, 9, 19)}, x, y)


@pytest.mark.parametrize("cv", [None, 4])
@pytest.mark.parametrize("unit", [1e-200, 1e200])
@pytest.mark.parametrize("kind", ["tall", "wide"])
def test_the_unit_of_y_does_not_change_the_choice(kind, unit, cv):
    x, y = make(kind, 1)
    x = x[:40, :45] if kind == "wide" else x
    wanted, got = (linreg.RidgeCV(ALPHAS, cv=cv).fit(x, y[: len(x)] * scale) for scale in (1, unit))
    assert got.alpha_ == wanted.alpha_
    assert_allclose(got.coef_ / unit, wanted.coef_, rtol=1e-7)


@pytest.mark.parametrize("columns", [28, 48])
def test_smooth_columns_of_no_clear_rank_keep_the_digits_of_their_scores(columns):
    random = np.random.default_rng(2)
    x = np.exp(-(((random.random((150, 1)) - np.linspace(0, 1, columns)) / 0.25) ** 2))
    y = x @ random.normal(size=(columns, 2)) + random.normal(size=(150, 2))
    assert_allclose(-linreg.RidgeCV(ALPHAS, alpha_per_target=True).fit(x, y).scores_, left_out_errors(x, y), rtol=1e-8)


def test_the_gradient_of_very_many_targets_is_that_of_each():
    random = np.random.default_rng(3)
    x, y, w = random.normal(size=(9, 300)), random.normal(size=(9, 250)), random.normal(size=(250, 300))
    assert_allclose(linreg.gradient(x, y, w, 1.0).coef, 2 / 9 * (x @ w.T + 1 - y).T @ x, atol=1e-10)
