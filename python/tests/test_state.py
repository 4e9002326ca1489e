"""An estimator holds one whole fit, whatever exceptions, threads and `set_params` do."""

import copy
import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor

import linreg
import numpy as np
import pandas as pd
import pytest
from linreg import _core
from numpy.testing import assert_allclose
from problems import data
from sklearn import clone
from sklearn.model_selection import TimeSeriesSplit

X, Y, _ = data(40, 3, 2)
TABLE = pd.DataFrame(X, columns=list("abc"))


class Interrupter:
    """Makes the extension's calls raise an exception, once `allowed` of them have passed."""

    def __init__(self, monkeypatch, error):
        self.allowed, self.error = np.inf, error
        for name in ("fit", "summarize", "fit_ridge", "descend", "predict"):
            monkeypatch.setattr(_core, name, self.counted(getattr(_core, name)))
        for name in ("added", "solve", "summarize"):
            monkeypatch.setattr(_core.Accumulator, name, self.counted(getattr(_core.Accumulator, name)))

    def counted(self, function):
        def call(*arguments):
            if self.allowed == 0:
                raise self.error
            self.allowed -= 1
            return function(*arguments)

        return call


@pytest.mark.parametrize("error", [KeyboardInterrupt, MemoryError])
@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(
    "model, method",
    [
        (linreg.LinearRegression(), "fit"),
        (linreg.LinearRegression(statistics=False), "fit"),
        (linreg.LinearRegression(), "partial_fit"),
        (linreg.Ridge([1, 2]), "fit"),
        (linreg.Ridge(), "partial_fit"),
        (linreg.RidgeCV(), "fit"),
        (linreg.RidgeCV(cv=3), "fit"),
        (linreg.RidgeCV([1, 2], cv=TimeSeriesSplit(2)), "fit"),
        (linreg.DescentRegressor(), "fit"),
    ],
    ids=str,
)
def test_an_exception_in_any_call_of_the_extension_changes_nothing(model, method, fitted, error, monkeypatch):
    model, interrupter = clone(model), Interrupter(monkeypatch, error)
    fit = getattr(model, method)
    if fitted:
        fit(TABLE if method == "partial_fit" else X[:, :2], 2 * Y)
    before, untouched = dict(vars(model)), copy.deepcopy(model)
    for allowed in itertools.count():
        interrupter.allowed = allowed
        try:
            fit(TABLE, pd.DataFrame(Y))
            break
        except error:
            assert vars(model).keys() == before.keys()
            assert all(vars(model)[name] is value for name, value in before.items())
    interrupter.allowed = np.inf
    assert allowed > 0
    assert np.array_equal(model.coef_, getattr(untouched, method)(TABLE, Y).coef_)


def test_an_interrupted_summary_can_be_asked_for_again(monkeypatch):
    interrupter = Interrupter(monkeypatch, KeyboardInterrupt)
    model = linreg.LinearRegression().partial_fit(X, Y)
    interrupter.allowed = 0
    with pytest.raises(KeyboardInterrupt):
        model.summary()
    interrupter.allowed = np.inf
    assert model.summary().rows == len(X)


def test_a_refused_fit_keeps_the_earlier_one():
    model = linreg.LinearRegression().fit(TABLE, Y)
    wanted = model.predict(TABLE), str(model.summary())
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X[:, :2] * np.nan, Y)
    assert np.array_equal(model.predict(TABLE), wanted[0]) and str(model.summary()) == wanted[1]


def test_threads_that_share_a_stream_lose_no_rows():
    x, y, _ = data(100_000)
    model = linreg.LinearRegression()

    def add(rows):
        model.partial_fit(x[rows], y[rows])
        return pickle.loads(pickle.dumps(model)).summary().rows, model.summary().rows

    with ThreadPoolExecutor(4) as pool:
        counts = list(pool.map(add, np.array_split(np.arange(len(x)), 200)))
    assert all(0 < earlier <= later for earlier, later in counts)
    assert model.summary().rows == len(x)
    assert_allclose(model.coef_, linreg.LinearRegression().fit(x, y).coef_, rtol=1e-11)


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_of_a_stream_goes_its_own_way(duplicate):
    model = linreg.LinearRegression().partial_fit(X, Y)
    assert duplicate(model).partial_fit(X, Y).summary().rows == 2 * len(X)
    assert model.summary().rows == clone(model).partial_fit(X, Y).summary().rows == len(X)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "kind, changes", [(linreg.LinearRegression, {"covariance": "hc1"}), (linreg.Ridge, {"alpha": 99})]
)
def test_a_summary_describes_the_fit_whatever_was_set_since(kind, changes, method, fit_intercept):
    wanted, model = (getattr(kind(fit_intercept=fit_intercept), method)(X, Y) for _ in range(2))
    model.set_params(fit_intercept=not fit_intercept, rank_tolerance=0.9, statistics=False, **changes)
    for held in (pickle.loads(pickle.dumps(model)), model):
        assert str(held.summary()) == str(wanted.summary())
        assert ("(intercept)" in str(held.summary())) == fit_intercept
        assert_allclose(held.diagnose(X, Y)[1], wanted.diagnose(X, Y)[1])
