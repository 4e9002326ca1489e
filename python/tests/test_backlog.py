"""Short chunks of wide data wait for each other, and a user sees no difference."""

import copy
import pickle

import linreg
import numpy as np
import pytest
from linreg import _core
from numpy.testing import assert_allclose

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(1000, 96)) + 2
Y = X @ RANDOM.normal(size=(96, 2)) + RANDOM.normal(size=(1000, 2))
CHUNKS = np.array_split(np.arange(1000), 20)


def streamed(model, chunks):
    for rows in chunks:
        model.partial_fit(X[rows], Y[rows])
    return model


def test_mixed_chunks_give_the_fit_of_all_rows_from_few_additions(monkeypatch):
    added, add = [], _core.Accumulator.added
    weights, keep = RANDOM.uniform(0, 2, 1000), RANDOM.random(1000) > 0.1
    weights[:50], x, model = 1, X.copy(), linreg.LinearRegression()
    x[50:100] = x[50:100].astype("f4")
    model.partial_fit(x[:50], Y[:50], mask=keep[:50]).partial_fit(
        x[50:100].astype("f4"), Y[50:100], weights[50:100], mask=keep[50:100]
    )
    buffer = np.empty((50, 96))
    monkeypatch.setattr(_core.Accumulator, "added", lambda *given: added.append(add(*given)) or added[-1])
    for rows in CHUNKS[2:]:
        buffer[:] = np.where(keep[rows, None], x[rows], np.nan)
        model.partial_fit(buffer, Y[rows], weights[rows], mask=keep[rows])
    buffer[:] = 0
    wanted = linreg.LinearRegression().fit(x, Y, weights, mask=keep)
    assert_allclose(model.coef_, wanted.coef_, rtol=1e-9)
    assert_allclose(model.summary().std_errors, wanted.summary().std_errors, rtol=1e-10)
    assert sum(len(stream.__getstate__()) > 1000 for stream in added) <= 3


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_copies_and_new_parameters_change_no_fit(duplicate):
    model = streamed(linreg.Ridge(3), CHUNKS[:3]).set_params(alpha=50, fit_intercept=False)
    other = streamed(duplicate(model), CHUNKS[3:5])
    assert_allclose(model.predict(X), linreg.Ridge(3).fit(X[:150], Y[:150]).predict(X), atol=1e-9)
    assert_allclose(other.coef_, linreg.Ridge(50, fit_intercept=False).fit(X[:250], Y[:250]).coef_, rtol=1e-9)
    assert_allclose(streamed(model, CHUNKS[5:6]).fit(X, Y).coef_, other.fit(X, Y).coef_)
    assert not hasattr(model, "singular_")


def test_a_stream_may_be_read_after_each_chunk():
    model = linreg.LinearRegression()
    for count, rows in enumerate(CHUNKS[:6], 1):
        wanted = linreg.LinearRegression().fit(X[: 50 * count], Y[: 50 * count])
        assert_allclose(streamed(model, [rows]).coef_, wanted.coef_, atol=1e-9)
        assert model.rank_ == wanted.rank_


def test_a_bad_chunk_is_refused_by_the_call_that_brings_it():
    model, x, y = streamed(linreg.Ridge(), CHUNKS[:3]), X[:9], Y[:9]
    for arguments, cause in [
        ((x * np.nan, y), "NaN"),
        ((x, y * np.inf), "(?i)inf"),
        ((x, y, -np.ones(9)), "negative"),
        ((x, y[:8]), "rows"),
        ((x, y[:, 0]), "targets"),
        ((x * 1e300, y), "1e300"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.partial_fit(*arguments)
    with pytest.raises(ValueError, match="alpha"):
        model.set_params(alpha=-1).partial_fit(x, y)
    assert model.summary().rows == 150
