"""The ridge classifiers behave as scikit-learn's do."""

import pickle
import sys

import gpu_mocks
import linreg
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.model_selection import GroupKFold
from sklearn.utils.estimator_checks import parametrize_with_checks

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(150, 6)) + 1
SCORES = (X - 1) @ RANDOM.normal(size=(6, 3)) + RANDOM.normal(size=(150, 3)) + [1, 0, 0]
WEIGHTS = RANDOM.uniform(0.5, 2, 150)
LABELS = {
    "binary": np.where(SCORES[:, 0] > 0, 7, -2),
    "strings": np.array(["owl", "cat", "eel"])[SCORES.argmax(axis=1)],
    "multilabel": (SCORES > 0).astype(int),
}
ALPHAS = np.logspace(-1, 3, 5)


@parametrize_with_checks([linreg.RidgeClassifier(), linreg.RidgeClassifierCV()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("weights", [None, WEIGHTS])
@pytest.mark.parametrize("kind", LABELS)
@pytest.mark.parametrize(
    "name, options",
    [
        ("RidgeClassifier", {"alpha": 3, "fit_intercept": False}),
        ("RidgeClassifier", {"class_weight": "balanced"}),
        ("RidgeClassifierCV", {"alphas": ALPHAS, "class_weight": "balanced"}),
        ("RidgeClassifierCV", {"alphas": ALPHAS, "store_cv_results": True}),
        ("RidgeClassifierCV", {"alphas": ALPHAS[::2], "cv": 3}),
    ],
)
def test_it_agrees_with_scikit_learn(name, options, kind, weights):
    y = LABELS[kind]
    ours, theirs = (getattr(module, name)(**options).fit(X, y, weights) for module in (linreg, linear_model))
    for member in {"coef_", "intercept_", "alpha_", "best_score_", "cv_results_"} & set(vars(theirs)):
        assert np.shape(getattr(ours, member)) == np.shape(getattr(theirs, member)), member
        assert_allclose(getattr(ours, member), getattr(theirs, member), rtol=1e-8, err_msg=member)
    ours = pickle.loads(pickle.dumps(ours))
    assert_array_equal(ours.classes_, theirs.classes_)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-10)
    assert_allclose(ours.score(X, y, weights), theirs.score(X, y, weights))


@pytest.mark.parametrize("kind", ["binary", "strings"])
@pytest.mark.parametrize("columns", [6, 50])
def test_a_scorer_sees_each_row_left_out(kind, columns):
    x, y = np.hstack([X, np.random.default_rng(1).normal(size=(150, 44))])[:40, :columns], LABELS[kind][:40]

    def is_right(alpha, row):
        rest = np.arange(len(x)) != row
        return linreg.RidgeClassifier(alpha).fit(x[rest], y[rest]).predict(x[[row]])[0] == y[row]

    model = linreg.RidgeClassifierCV([0.1, 300], scoring="accuracy").fit(x, y)
    assert_allclose(model.scores_, [np.mean([is_right(alpha, row) for row in range(len(x))]) for alpha in (0.1, 300)])


@pytest.mark.parametrize("kind", [linreg.RidgeClassifier, linreg.RidgeClassifierCV])
def test_a_mask_leaves_out_rows_and_their_labels(kind):
    keep, y = np.arange(150) % 5 > 0, LABELS["binary"].astype(float)
    spoiled = np.where(keep[:, None], X, np.nan), np.where(keep, y, np.nan)
    got, wanted = kind(class_weight={7: 3}).fit(*spoiled, mask=keep), kind(class_weight={7: 3}).fit(X[keep], y[keep])
    assert_allclose(got.coef_, wanted.coef_)
    assert got.score(*spoiled, mask=keep) == wanted.score(X[keep], y[keep])


@pytest.mark.parametrize("kind", [linreg.RidgeClassifier, linreg.RidgeClassifierCV])
@pytest.mark.parametrize("place", [gpu_mocks.Tensor, gpu_mocks.CupyArray])
def test_arrays_on_a_gpu(monkeypatch, place, kind):
    for name, module in gpu_mocks.MODULES.items():
        monkeypatch.setitem(sys.modules, name, module)
    y = LABELS["binary"]
    got = kind(class_weight="balanced").fit(place(X), place(y), place(WEIGHTS))
    wanted = kind(class_weight="balanced").fit(X, y, WEIGHTS)
    assert_allclose(got.decision_function(place(X)).values, wanted.decision_function(X))
    assert_array_equal(got.predict(place(X)), wanted.predict(X))


def test_groups_and_indexes_are_never_ignored():
    y, groups = LABELS["strings"], np.arange(150) % 4
    ours = linreg.RidgeClassifierCV(cv=GroupKFold(2)).fit(X, y, groups=groups)
    theirs = linear_model.RidgeClassifierCV(cv=list(GroupKFold(2).split(X, y, groups))).fit(X, y)
    assert_allclose(ours.best_score_, theirs.best_score_)
    with pytest.raises(ValueError, match="GroupKFold"):
        linreg.RidgeClassifierCV().fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="another order"):
        linreg.RidgeClassifier().fit(pd.DataFrame(X), pd.Series(y, dtype="category")[::-1])
