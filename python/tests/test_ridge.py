"""The ridge estimators follow scikit-learn's shapes and metadata routing, and never ignore groups."""

import linreg
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from problems import data
from sklearn import linear_model
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import make_scorer, mean_absolute_error
from sklearn.model_selection import GroupKFold, GroupShuffleSplit, KFold, ShuffleSplit, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

X, Y, WEIGHTS = data()
GROUPS = np.arange(len(X)) % 7
ALPHAS = np.logspace(-1, 3, 9)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize(
    "name, options",
    [("Ridge", {}), ("Ridge", {"alpha": np.array([2.0])}), ("RidgeCV", {}), ("RidgeCV", {"cv": 3})]
    + [("RidgeCV", {"alpha_per_target": True}), ("RidgeCV", {"cv": TimeSeriesSplit(3)})],
)
def test_one_column_of_targets_gives_scikit_learns_shapes(name, options, fit_intercept):
    ours, theirs = (
        getattr(module, name)(fit_intercept=fit_intercept, **options).fit(X, Y[:, None])
        for module in (linreg, linear_model)
    )
    for read in (lambda model: model.coef_, lambda model: model.intercept_, lambda model: model.predict(X)):
        assert np.shape(read(ours)) == np.shape(read(theirs))
        assert_allclose(read(ours), read(theirs), rtol=1e-9)


def test_least_squares_keeps_the_column_and_a_ridge_stream_does_not():
    assert linreg.LinearRegression().fit(X, Y[:, None]).predict(X).shape == (len(X), 1)
    stream = linreg.Ridge(0).partial_fit(X, Y[:, None])
    assert stream.predict(X).shape == stream.predict_interval(X)[0].shape == (len(X),)
    assert stream.summary().std_errors.shape == stream.coef_.shape


class OwnKFold(KFold):
    pass


@pytest.mark.parametrize(
    "cv", [None, 3, KFold(3), OwnKFold(3), ShuffleSplit(2), TimeSeriesSplit(2), list(KFold(3).split(X))]
)
def test_groups_that_would_be_ignored_are_refused(cv):
    with pytest.raises(ValueError, match="GroupKFold"):
        linreg.RidgeCV(cv=cv).fit(X, Y, groups=GROUPS)


@pytest.mark.parametrize("splitter", [GroupKFold(3), GroupShuffleSplit(3, random_state=0)])
def test_groups_reach_the_splitter(splitter):
    class Own:
        def split(self, x, y, sites):
            return splitter.split(x, y, sites)

        def get_n_splits(self, *_):
            return 3

    names = np.array(list("gfedcba"))[GROUPS]
    splits = list(splitter.split(X, Y, names))
    theirs = linear_model.RidgeCV(ALPHAS, cv=splits).fit(X, Y)
    for cv in (splitter, Own(), splits):
        ours = linreg.RidgeCV(ALPHAS, cv=cv).fit(X, Y, groups=names)
        assert_allclose([ours.alpha_, ours.best_score_], [theirs.alpha_, theirs.best_score_], rtol=1e-9)
    with pytest.raises(ValueError, match="groups has 7 labels, but there are 120 rows"):
        linreg.RidgeCV(cv=splitter).fit(X, Y, groups=names[:7])


@pytest.mark.parametrize("alias", ["groups", "site"])
@pytest.mark.parametrize("splitter", [GroupKFold(3), GroupShuffleSplit(3, random_state=0)])
@pytest.mark.parametrize("weighted_scorer", [None, True, False])
def test_a_pipeline_routes_weights_and_groups(routing, splitter, alias, weighted_scorer):
    cv = sklearn.clone(splitter, safe=False).set_split_request(groups=True if alias == "groups" else alias)
    scorer = make_scorer(mean_absolute_error, greater_is_better=False).set_score_request(sample_weight=weighted_scorer)
    ours = linreg.RidgeCV(ALPHAS, cv=cv, scoring=None if weighted_scorer is None else scorer)
    make_pipeline(ours.set_fit_request(sample_weight=True)).fit(X, Y, sample_weight=WEIGHTS, **{alias: GROUPS})

    def score(alpha, train, test):
        model = linear_model.Ridge(alpha).fit(X[train], Y[train], WEIGHTS[train])
        if weighted_scorer is None:
            return model.score(X[test], Y[test], WEIGHTS[test])
        weights = WEIGHTS[test] if weighted_scorer else None
        return -mean_absolute_error(Y[test], model.predict(X[test]), sample_weight=weights)

    wanted = [np.mean([score(alpha, *split) for split in splitter.split(X, Y, GROUPS)]) for alpha in ALPHAS]
    assert_allclose(ours.scores_, wanted, rtol=1e-9)


@pytest.mark.parametrize("name", ["Ridge", "RidgeCV"])
def test_routed_weights_must_be_requested(routing, name):
    with pytest.raises(UnsetMetadataPassedError):
        make_pipeline(getattr(linreg, name)()).fit(X, Y, sample_weight=WEIGHTS)
    model = getattr(linreg, name)().set_fit_request(sample_weight="precision")
    make_pipeline(model).fit(X, Y, precision=WEIGHTS)
    assert_allclose(model.coef_, getattr(linreg, name)().fit(X, Y, WEIGHTS).coef_)


def test_routed_groups_are_never_dropped(routing):
    with pytest.raises(TypeError, match="not routed"):
        make_pipeline(linreg.RidgeCV()).fit(X, Y, groups=GROUPS)
    with pytest.raises(ValueError, match="GroupKFold"):
        make_pipeline(linreg.RidgeCV(cv=3).set_fit_request(groups=True)).fit(X, Y, groups=GROUPS)
    with pytest.raises(TypeError, match="not routed"):
        linreg.RidgeCV(cv=3).fit(X, Y, site=GROUPS)


def test_other_metadata_needs_routing():
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        linreg.RidgeCV(cv=3).fit(X, Y, site=GROUPS)
