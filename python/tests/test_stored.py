"""Estimators that version 0.1 pickled load whole and keep working. stored/write_estimators.py made the sample."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_equal
from sklearn import clone

STORED = pickle.loads((Path(__file__).parent / "stored/estimators-0.1.pickle").read_bytes())


def load(name):
    """The estimator, its X as it was given, and what version 0.1 answered."""
    stored = STORED[name]
    model, names = pickle.loads(stored["pickle"]), stored["attributes"].get("feature_names_in_")
    return model, stored["x"] if names is None else pd.DataFrame(stored["x"], columns=names), stored


@pytest.mark.parametrize("name", STORED)
def test_an_estimator_keeps_its_fit(name):
    model, x, stored = load(name)
    for held in (model, pickle.loads(pickle.dumps(model))):
        assert repr(held) == stored["parameters"]
        assert_equal({name: getattr(held, name) for name in stored["attributes"]}, stored["attributes"])
        assert held.predict(x).shape == stored["predictions"].shape
        assert_allclose(held.predict(x), stored["predictions"], rtol=1e-12)
    assert model.predict(x.astype(np.float32)).dtype == np.float64  # The type of its target is not known.


@pytest.mark.parametrize("name", [name for name in STORED if "summary" in STORED[name]])
def test_an_estimator_and_a_summary_keep_their_statistics(name):
    model, x, stored = load(name)
    for summary in (model.summary(), pickle.loads(stored["summary_pickle"])):
        assert_equal({name: getattr(summary, name) for name in stored["summary"]}, stored["summary"])
        assert_allclose(summary.covariance(), stored["covariance"], rtol=1e-12)
        assert summary.feature_names[-1] in str(summary) and summary.feature_names[-1] in summary._repr_html_()
    assert ("(intercept)" in str(model.summary())) == (name != "no intercept")
    for kind, bounds in stored["intervals"].items():
        assert_allclose(model.predict_interval(x, kind), bounds, rtol=1e-11)
    for found, wanted in zip(model.diagnose(x, stored["y"]), stored["diagnosis"]):
        assert_allclose(found, wanted, rtol=1e-11, atol=1e-13)


@pytest.mark.parametrize("name", ["stream", "ridge stream"])
def test_a_stream_goes_on(name):
    model, x, stored = load(name)
    more_x, more_y = x[:7] + 1, stored["y"][:7] * 2
    whole = clone(model).fit(np.concatenate([x, more_x]), np.concatenate([stored["y"], more_y]))
    model.partial_fit(more_x, more_y)
    assert model.summary().rows == len(x) + 7
    assert_allclose(model.predict(x), whole.predict(x), rtol=1e-11)
    assert_allclose(model.summary().std_errors, whole.summary().std_errors, rtol=1e-11)
    assert_allclose(model.predict_interval(x), whole.predict_interval(x), rtol=1e-11)
