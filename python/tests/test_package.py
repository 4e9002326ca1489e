import _thread
import copy
import importlib
import multiprocessing
import os
import pickle
import signal
import threading
import tracemalloc
import weakref

import linreg
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from problems import data
from scipy import sparse
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV, KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks


@parametrize_with_checks([linreg.LinearRegression(), linreg.Ridge(), linreg.RidgeCV(), linreg.DescentRegressor()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


ALPHAS = np.logspace(-2, 3, 30)


@pytest.mark.parametrize("k", [None, 3])
@pytest.mark.parametrize(
    "name, options",
    [
        ("LinearRegression", {}),
        ("LinearRegression", {"fit_intercept": False}),
        ("Ridge", {"alpha": 7}),
        ("RidgeCV", {"alphas": ALPHAS}),
        ("RidgeCV", {"alphas": ALPHAS, "alpha_per_target": True}),
        ("RidgeCV", {"alphas": ALPHAS, "cv": 4}),
        ("RidgeCV", {"alphas": ALPHAS, "cv": KFold(3, shuffle=True, random_state=0)}),
        ("RidgeCV", {"alphas": ALPHAS[::6], "cv": TimeSeriesSplit(3)}),
        ("RidgeCV", {"alphas": ALPHAS[::6], "cv": 3, "scoring": "neg_mean_absolute_error"}),
    ],
)
def test_it_agrees_with_scikit_learn(name, options, k):
    x, y, weights = data(k=k)
    for s in (None, weights):
        ours, theirs = (getattr(module, name)(**options).fit(x, y, s) for module in (linreg, linear_model))
        for member in {"coef_", "intercept_", "alpha_", "best_score_"} & set(vars(theirs)):
            assert_allclose(getattr(ours, member), getattr(theirs, member), rtol=1e-9, err_msg=member)
        assert_allclose(ours.predict(x), theirs.predict(x), rtol=1e-9)
        assert_allclose(ours.score(x, y), theirs.score(x, y), rtol=1e-9)


def test_pipelines_searches_and_pickles():
    x, y, _ = data(k=2)
    search = GridSearchCV(make_pipeline(StandardScaler(), linreg.Ridge()), {"ridge__alpha": [1, 1e6]}).fit(x, y)
    assert search.best_params_ == {"ridge__alpha": 1}
    assert_allclose(linreg.Ridge([1, 50]).fit(x, y).coef_, linear_model.Ridge(np.array([1, 50])).fit(x, y).coef_)
    resumed = pickle.loads(pickle.dumps(linreg.LinearRegression().partial_fit(x[:3], y[:3])))
    with pytest.raises(ValueError, match="NaN"):
        resumed.partial_fit(x * np.nan, y)
    whole = linreg.LinearRegression().fit(x, y)
    assert_allclose(resumed.partial_fit(x[3:], y[3:]).summary().std_errors, whole.summary().std_errors, rtol=1e-12)
    with pytest.warns(UserWarning, match="afresh"):
        whole.partial_fit(x, y)


def test_statistics_are_those_of_the_fit_however_late_they_are_read():
    x, y, _ = data()
    wanted = linreg.LinearRegression().fit(x, y).summary().std_errors
    for method in ("fit", "partial_fit"):
        model = getattr(linreg.LinearRegression(), method)(x, y).set_params(rank_tolerance=0.9)
        for held in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model), model):
            assert_allclose(held.summary().std_errors, wanted, rtol=1e-12)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float_arrays_are_not_copied(dtype, tmp_path):
    x, y, _ = data(100_000, 10)
    np.save(tmp_path / "x.npy", x := x.astype(dtype))
    wanted = linreg.LinearRegression().fit(x, y).coef_
    for held in (np.asfortranarray(x), np.load(tmp_path / "x.npy", mmap_mode="r"), np.repeat(x, 2, axis=1)[:, ::2]):
        tracemalloc.start()
        assert_allclose(linreg.LinearRegression().fit(held, y).coef_, wanted, rtol=1e-11)
        assert tracemalloc.get_traced_memory()[1] < 100_000
        tracemalloc.stop()


def test_odd_arrays_are_converted_or_refused():
    x, y, _ = data()
    packed = np.zeros(len(x), [("flag", "i1"), ("x", "f8", 5)])
    packed["x"] = x
    for held in (x.astype(">f8"), packed["x"], x.tolist()):
        assert_allclose(linreg.LinearRegression().fit(held, y).coef_, linreg.LinearRegression().fit(x, y).coef_)
    with pytest.raises(TypeError, match="Sparse"):
        linreg.Ridge().fit(x, sparse.csr_array(y.reshape(len(x), -1)))
    with pytest.raises(ValueError, match="masked"):
        linreg.Ridge().fit(np.ma.masked_less(x, 0), y)
    with pytest.raises(RuntimeError, match="there is no"):
        linreg.LinearRegression(device="cuda:999").fit(x, y)


def test_summary_has_the_statistics_and_not_the_data():
    x, y, _ = data(d=2)
    model = linreg.LinearRegression(covariance="hc0").fit(pd.DataFrame(x, columns=["<b>", "a\x1b"]), y)
    z = np.column_stack([x, np.ones(len(x))])
    residuals, leverages = model.diagnose(frame := pd.DataFrame(x, columns=model.feature_names_in_), y)
    scores = np.linalg.pinv(z) * residuals
    summary = model.summary()
    assert_allclose(summary.covariance(), scores @ scores.T)
    assert_allclose([*summary.std_errors, summary.intercept_std_error], np.linalg.norm(scores, axis=1))
    assert_allclose(leverages.sum(), 3)
    assert_allclose(np.mean(model.predict_interval(frame), axis=0), y - residuals)
    assert "&lt;b&gt;" in summary._repr_html_() and "<b>" in str(summary) and "\x1b" not in str(summary)
    model = linreg.LinearRegression().fit(own := x.copy(), y)
    alive = weakref.ref(own)
    del own
    assert alive() is None and model.summary().rows == len(x)


def test_gradient_and_groups():
    x, y, _ = data()
    r = x @ np.arange(5) + 1 - y
    got = linreg.gradient(x, y, np.arange(5), 1)
    assert_allclose([*got.coef, got.intercept, got.loss], [*(2 * r @ x / len(x)), 2 * r.mean(), r @ r / len(x)])
    labels = np.array(["z", "a", "m"])[np.arange(len(x)) % 3]
    x[0, 0] = np.nan
    fits = linreg.fit_groups(x, y, labels, statistics=True)
    assert (list(fits.labels), list(fits.statuses)) == (["a", "m", "z"], ["ok", "ok", "bad_data"])
    alone = linreg.LinearRegression().fit(x[1::3], y[1::3])
    assert_allclose([*fits.coefficients[0], fits.intercepts[0]], [*alone.coef_, alone.intercept_])
    assert_allclose(fits.std_errors[0], alone.summary().std_errors)


def test_another_thread_runs_during_a_descent_and_can_interrupt_it(request):
    # A shell's background job starts with SIGINT ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))
    x, y, _ = data(50_000)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        linreg.DescentRegressor(learning_rate=1e-9, max_iter=10**6, batch_size=100).fit(x, y)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_can_fit_after_its_parent_has_used_threads():
    x, y, _ = data(50_000)
    model = linreg.LinearRegression(n_jobs=2)
    wanted = model.fit(x, y).coef_
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert np.array_equal(pool.apply_async(model.fit, (x, y)).get(timeout=60).coef_, wanted)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_cuda_arrays_stay_on_their_device(library):
    required = os.environ.get("LINREG_REQUIRE_GPU") == "1"
    module = importlib.import_module(library) if required else pytest.importorskip(library)
    if not (required or module.cuda.is_available()):
        pytest.skip("there is no GPU")
    x, y, _ = data()
    place = (lambda values: module.tensor(values, device="cuda")) if library == "torch" else module.asarray
    model = linreg.LinearRegression().fit(place(x), place(y))
    predictions = model.predict(place(x))
    assert (model.device_, predictions.__dlpack_device__()[0]) == ("cuda", 2)
    assert_allclose(predictions.tolist(), linreg.LinearRegression().fit(x, y).predict(x))
    single = x.astype(np.float32)
    assert_allclose(model.predict(place(single)).tolist(), model.predict(single), rtol=1e-12)
