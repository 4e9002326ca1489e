"""The parameters, attributes and functions that users of scikit-learn expect."""

import pickle

import linreg
import numpy as np
import pytest
from numpy.testing import assert_allclose
from problems import data
from scipy import sparse
from sklearn import linear_model

X, Y, WEIGHTS = data()


@pytest.mark.parametrize(
    "name, options",
    [
        ("LinearRegression", {"fit_intercept": "False"}),
        ("LinearRegression", {"fit_intercept": 1}),
        ("LinearRegression", {"n_jobs": [2]}),
        ("Ridge", {"alpha": -1}),
        ("Ridge", {"alpha": np.nan}),
        ("Ridge", {"alpha": "1"}),
        ("Ridge", {"solver": "qr"}),
        ("Ridge", {"max_iter": 0}),
        ("RidgeCV", {"gcv_mode": "qr"}),
        ("RidgeCV", {"alphas": [1, 0]}),
        ("RidgeCV", {"alphas": [1, -1], "cv": 3}),
        ("RidgeCV", {"alphas": [1, "2"]}),
        ("RidgeCV", {"store_cv_results": True, "cv": 3}),
        ("RidgeClassifier", {"tol": -1}),
        ("RidgeClassifierCV", {"class_weight": "even"}),
        ("Lasso", {"selection": "best"}),
        ("ElasticNet", {"l1_ratio": 2}),
        ("LassoCV", {"eps": 0}),
        ("ElasticNetCV", {"alphas": [1, -1]}),
    ],
)
def test_a_bad_parameter_raises_scikit_learns_error(name, options):
    y = Y > Y.mean() if "Classifier" in name else Y
    getattr(linreg, name)().fit(X, y)  # That good values have passed must not let the bad ones through.
    with pytest.raises((ValueError, TypeError)) as theirs:
        getattr(linear_model, name)(**options).fit(X, y)
    model = getattr(linreg, name)(**options)
    for method in {"fit", "partial_fit"} & set(dir(model)):
        with pytest.raises(theirs.type) as ours:
            getattr(model, method)(X, y)
        assert str(ours.value).split(" must")[0] == str(theirs.value).split(" must")[0]


@pytest.mark.parametrize("kind", [linreg.Ridge, linreg.RidgeClassifier])
def test_a_solver_is_named_and_changes_nothing(kind):
    y = np.sign(Y - Y.mean())
    for x, options in [(X, {}), (sparse.csr_array(X), {}), (X, {"positive": True}), (X, {"solver": "lsqr"})]:
        theirs = getattr(linear_model, kind.__name__)(**options).fit(x, y)
        assert kind(**options).fit(x, y).solver_ == theirs.solver_
    assert np.array_equal(kind(solver="sag", max_iter=1).fit(X, y).coef_, kind().fit(X, y).coef_)


def test_the_svd_mode_warns_of_a_sparse_x_and_fits_it():
    with pytest.warns(FutureWarning, match="leave gcv_mode out") as caught:
        model = linreg.RidgeCV(gcv_mode="svd").fit(sparse.csr_array(X), Y)
    assert caught[0].filename == __file__
    assert_allclose(model.coef_, linreg.RidgeCV(gcv_mode="svd").fit(X, Y).coef_)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(120, 5), (9, 8)])
@pytest.mark.parametrize("with_constant", [False, True])
def test_singular_values_are_scikit_learns(shape, fit_intercept, with_constant):
    x, y, weights = data(*shape)
    x[:, 0] = 3 if with_constant else 100 * x[:, 0]
    wanted = linear_model.LinearRegression(fit_intercept=fit_intercept).fit(x, y, weights).singular_
    model = linreg.LinearRegression(fit_intercept=fit_intercept).fit(x, y, weights)
    for held in (model, pickle.loads(pickle.dumps(model))):
        assert_allclose(held.singular_, wanted, rtol=1e-9, atol=1e-12 * wanted[0])


def test_a_stream_has_singular_values_and_other_fits_say_why_not():
    stream = linreg.LinearRegression().partial_fit(X[:50], Y[:50]).partial_fit(X[50:], Y[50:])
    assert_allclose(stream.singular_, np.linalg.svd(X - X.mean(axis=0), compute_uv=False))
    assert not hasattr(linreg.LinearRegression(), "singular_")
    for model, x, reason in [
        (linreg.LinearRegression(statistics=False), X, "statistics=True"),
        (linreg.LinearRegression(), np.column_stack([X, 2 * X[:, 0]]), "dependent columns"),
    ]:
        with pytest.raises(AttributeError, match=reason):
            _ = model.fit(x, Y).singular_


def test_ridge_regression():
    x, y, weights = data(k=2)
    for targets, alpha in [(y, np.array([1.0, 30])), (y[:, :1], 2), (y[:, 0], 2)]:
        ours, theirs = (
            each.ridge_regression(x, targets, alpha, sample_weight=weights) for each in (linreg, linear_model)
        )
        assert_allclose(ours, theirs)
        assert ours.shape == theirs.shape
    coef, steps, intercept = linreg.ridge_regression(X, Y, 2, return_n_iter=True, return_intercept=True)
    wanted = linear_model.Ridge(2).fit(X, Y)
    assert_allclose([*coef, intercept], [*wanted.coef_, wanted.intercept_])
    assert steps >= 1 and linreg.ridge_regression(X, -X[:, 0], 2, positive=True).min() == 0
    with pytest.raises(ValueError, match="only 'lbfgs'"):
        linreg.ridge_regression(X, Y, 2, positive=True, solver="svd")
