"""Leave-one-out gives each row's own prediction, to a scorer and in cv_results_."""

import sys
from unittest.mock import Mock

import gpu_mocks
import linreg
import ml_dtypes
import numpy as np
import pytest
import sklearn
from linreg import _core, _left_out
from numpy.testing import assert_allclose
from problems import data
from scipy import sparse
from sklearn import linear_model
from sklearn.metrics import make_scorer, mean_absolute_error

ALPHAS = np.array([1e-3, 1e6, 1e-9, 1.0])
SHAPES = [(24, 5), (12, 11), (12, 30)]


def by_fits(x, y, weights, fit_intercept=True):
    """The errors of a fit for each row and penalty."""

    def error(row, alpha):
        model = linreg.Ridge(alpha, fit_intercept=fit_intercept)
        centre = x[row] if fit_intercept else 0  # So that the prediction does not cancel.
        return y[row] - model.fit(x - centre, y, weights, mask=np.arange(len(x)) != row).predict(x[[row]] - centre)[0]

    return np.array([[error(row, alpha) for alpha in ALPHAS] for row in range(len(x))])


def stored(x, y, weights=None, mask=None, **options):
    model = linreg.RidgeCV(ALPHAS, scoring="r2", store_cv_results=True, **options)
    return model.fit(x, y, weights, mask=mask).cv_results_


def spoil(kind, x, weights):
    if kind == "dependent columns":
        x[:, 0], x[:, 1] = 2 * x[:, 2], 3
    elif kind == "repeated row":
        x[1] = x[0]
    elif kind == "column of one row":
        x[:, 0] = np.arange(len(x)) == 3
    elif kind == "mixed units":
        x[:, :3] *= [1e8, 1e-6, 1e4]
    elif kind == "large values":
        x *= 1e5
    elif kind == "outlier":
        x[2] *= 1e6
    elif kind == "heavy row":
        weights[4] = 1e8
    elif kind == "weights of zero":
        weights[[0, 5]] = 0
    elif kind == "zeros":
        x[:] = 0


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "kind",
    ["plain", "dependent columns", "repeated row", "column of one row", "mixed units", "large values", "outlier"]
    + ["heavy row", "weights of zero", "zeros"],
)
def test_each_prediction_is_that_of_a_fit_without_its_row(kind, shape, fit_intercept):
    x, y, weights = data(*shape)
    spoil(kind, x, weights)
    wanted = by_fits(x, y, weights, fit_intercept)
    for held in (x, sparse.csc_array(x)):
        assert_allclose(y[:, None] - stored(held, y, weights, fit_intercept=fit_intercept), wanted, rtol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_a_large_offset_costs_no_digits(shape):
    x, y, weights = data(*shape)
    x += 1e10
    assert_allclose(y[:, None] - stored(x, y, weights), by_fits(x, y, weights), rtol=1e-9)


@pytest.mark.parametrize("shape", [(60, 5), (20, 40)])
@pytest.mark.parametrize("k, per_target", [(None, False), (1, False), (3, False), (3, True)])
@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error", "neg_mean_absolute_error"])
@pytest.mark.parametrize("store", [False, True])
def test_it_agrees_with_scikit_learn(shape, k, per_target, scoring, store):
    x, y, weights = data(*shape, k)
    options = {"scoring": scoring, "store_cv_results": store, "alpha_per_target": per_target}
    ours, theirs = (
        each.RidgeCV(2.0 ** np.arange(-4, 8), **options).fit(x, y, weights) for each in (linreg, linear_model)
    )
    for name in ["coef_", "intercept_", "alpha_", "best_score_"] + ["cv_results_"] * store:
        assert np.shape(getattr(ours, name)) == np.shape(getattr(theirs, name)), name
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7, err_msg=name)
    assert not hasattr(ours.set_params(store_cv_results=False).fit(x, y), "cv_results_")


@pytest.mark.parametrize("shape, fits", [((60, 5), 3), ((20, 40), 1)])
def test_more_penalties_take_no_more_fits(monkeypatch, shape, fits):
    spies = {name: Mock(wraps=getattr(_core, name)) for name in ("fit", "summarize", "fit_ridge")}
    for name, spy in spies.items():
        monkeypatch.setattr(_core, name, spy)
    linreg.RidgeCV(np.logspace(-3, 3, 70), scoring="r2").fit(*data(*shape))
    assert sum(spy.call_count for spy in spies.values()) == fits


def test_blocks_of_rows_and_of_penalties_change_nothing(monkeypatch):
    x, y, weights = data(k=2)
    wanted = stored(x, y, weights)
    monkeypatch.setattr(_left_out, "_BLOCK_VALUES", 100)
    monkeypatch.setattr(_left_out, "_MODELS_PER_PASS", 6)
    assert_allclose(stored(x, y, weights), wanted, rtol=1e-11)


@pytest.mark.parametrize("shape", SHAPES)
def test_masked_rows_have_no_result_and_bad_ones_are_refused(shape):
    x, y, weights = data(*shape)
    keep = np.arange(len(x)) % 5 != 2
    wanted = stored(x[keep], y[keep], weights[keep])
    x[~keep] = np.nan
    found = stored(x, y, weights, keep)
    assert_allclose(found[keep], wanted)
    assert np.isnan(found[~keep]).all()
    with pytest.raises(ValueError, match="NaN"):
        stored(x, y)
    with pytest.raises(ValueError, match="weight"):
        stored(x, y, -weights, keep)
    with pytest.raises(ValueError, match="two rows"):
        stored(x, y, mask=np.arange(len(x)) == 0)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("dtype", [np.float32, np.int8, ml_dtypes.bfloat16])
@pytest.mark.parametrize("place", [np.asarray, gpu_mocks.Tensor, gpu_mocks.CupyArray])
def test_any_type_and_place_of_x(monkeypatch, place, dtype, shape):
    for name, module in gpu_mocks.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    x, y, weights = data(*shape)
    x = (10 * x).astype(dtype)
    assert_allclose(stored(place(x), place(y), place(weights)), stored(x.astype(float), y, weights), rtol=1e-8)


@pytest.mark.parametrize("request_weights", [True, False, "stakes"])
def test_the_scorer_gets_the_metadata_that_it_requests(request_weights):
    x, y, weights = data()
    keep, stakes = np.arange(len(x)) > 9, weights[::-1]
    predictions = stored(x, y, weights, keep)[keep]
    with sklearn.config_context(enable_metadata_routing=True):
        scorer = make_scorer(mean_absolute_error, greater_is_better=False)
        model = linreg.RidgeCV(ALPHAS, scoring=scorer.set_score_request(sample_weight=request_weights))
        model.fit(x, y, weights, mask=keep, **({"stakes": stakes} if request_weights == "stakes" else {}))
    used = {True: weights[keep], False: None, "stakes": stakes[keep]}[request_weights]
    assert_allclose(model.scores_, [-mean_absolute_error(y[keep], each, sample_weight=used) for each in predictions.T])


def test_a_score_of_nan_never_wins():
    scores = iter([np.nan, 1.0, 2.0, 2.0])
    assert linreg.RidgeCV(ALPHAS, scoring=lambda *_: next(scores)).fit(*data()[:2]).alpha_ == ALPHAS[2]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("kind", ["plain", "dependent columns"])
@pytest.mark.parametrize("heavy", [1e8, 1e12])
def test_heavy_rows_leave_the_light_ones_their_digits(heavy, kind, fit_intercept):
    x, y, weights = data(24, 11)
    spoil(kind, x, weights)
    weights[[4, 9]] = heavy
    wanted = by_fits(x, y, weights, fit_intercept)
    assert_allclose(y[:, None] - stored(x, y, weights, fit_intercept=fit_intercept), wanted, rtol=1e-9)
