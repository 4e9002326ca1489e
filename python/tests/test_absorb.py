"""Absorbed categories, against explicit dummies and pyfixest."""

import pickle

import linreg
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

FEATURES = ["a", "b"]


@pytest.fixture(scope="module")
def panel():
    """Unbalanced, with singletons. Units are nested in regions."""
    random = np.random.default_rng(0)
    n = 600
    frame = pd.DataFrame({name: random.integers(0, levels, n) for name, levels in [("unit", 200), ("firm", 40)]})
    frame["year"], frame["region"] = random.integers(2000, 2005, n), frame.unit % 13
    frame["a"], frame["b"] = random.normal(size=n) + frame.unit / 50, random.normal(size=n) + frame.firm / 9
    frame["weight"] = random.uniform(0.5, 2, n)
    frame["y"] = frame.a - 2 * frame.b + np.sin(frame.unit) + frame.year + random.normal(size=n)
    return frame


@pytest.mark.filterwarnings("ignore:.*singleton")
@pytest.mark.parametrize("weights", [None, "weight"])
@pytest.mark.parametrize("names", [["unit"], ["unit", "firm"], ["year", "unit", "firm"]])
def test_statistics_are_those_of_pyfixest(panel, names, weights):
    pyfixest = pytest.importorskip("pyfixest")
    # pyfixest 0.60 matches a cluster to a category by name, in an order that depends on Python's hash seed. Under
    # another name, it finds the nesting from the values.
    copies = panel.join(panel[["unit", "region", "year"]].add_prefix("by_"))
    wanted = pyfixest.feols(f"y ~ a + b | {'+'.join(names)}", copies, weights=weights, fixef_tol=1e-12)
    for kind, clusters in [("classical", None), ("hc1", None), *(("cluster", c) for c in ("unit", "region", "year"))]:
        wanted.vcov({"CRV1": f"by_{clusters}"} if clusters else {"classical": "iid", "hc1": "hetero"}[kind])
        model = linreg.LinearRegression(covariance=kind)
        got = model.fit(
            panel[FEATURES], panel.y, panel.get(weights), panel.get(clusters), absorb=panel[names]
        ).summary()
        assert (got.rows, got.singletons, got.df_test) == (wanted._N, len(panel) - wanted._N, wanted._df_t)
        assert_allclose([got.coefficients, got.std_errors], [wanted.coef(), wanted.se()], rtol=1e-8)
        measures = [got.r_squared, got.adjusted_r_squared, got.within_r_squared]
        assert_allclose(measures, [wanted._r2, wanted._adj_r2, wanted._r2_within], rtol=1e-8)


@pytest.mark.filterwarnings("ignore:.*singleton")
def test_two_way_clusters_are_those_of_pyfixest(panel):
    pyfixest = pytest.importorskip("pyfixest")
    wanted = pyfixest.feols("y ~ a + b | unit + year", panel, vcov={"CRV1": "firm+region"}, fixef_tol=1e-12)
    model = linreg.LinearRegression(covariance="cluster")
    got = model.fit(panel[FEATURES], panel.y, clusters=panel[["firm", "region"]], absorb=panel[["unit", "year"]])
    assert_allclose(got.summary().std_errors, wanted.se(), rtol=1e-8)


def test_predictions_and_effects_are_those_of_dummies(panel):
    x, labels, y = panel[FEATURES], panel[["unit", "firm"]], panel[["y", "weight"]].to_numpy()
    dummies = np.column_stack([x, pd.get_dummies(labels.astype(str))]).astype(float)
    wanted = dummies @ np.linalg.lstsq(dummies, y, rcond=1e-10)[0]
    model = pickle.loads(pickle.dumps(linreg.LinearRegression().fit(x, y, absorb=labels)))
    assert_allclose(model.predict(x, absorb=labels), wanted, rtol=1e-10)
    by_hand = x.to_numpy() @ model.coef_.T + model.intercept_
    for name, (levels, values) in model.effects_.items():
        by_hand += values.T[np.searchsorted(levels, labels[name])]
    assert_allclose(by_hand, wanted, rtol=1e-10)
    assert "within R²" in str(model.summary())
    assert not hasattr(model.fit(x, y), "effects_")


@pytest.mark.parametrize(
    "convert",
    [
        lambda labels: labels.to_numpy(np.int32),
        lambda labels: labels.to_numpy().tolist(),
        lambda labels: labels.astype(str),
        lambda labels: labels.astype(str).astype("category"),
        lambda labels: labels.astype("category"),
        lambda labels: labels * 10**15,
        lambda labels: labels.astype("datetime64[s]"),
        lambda labels: pl.DataFrame({name: [f"#{n}" for n in labels[name]] for name in labels}).cast(pl.Categorical),
        lambda labels: {name: labels[name].to_numpy() / 2 for name in labels},
    ],
)
def test_labels_may_be_of_any_kind(panel, convert):
    x, labels = panel[FEATURES].to_numpy(), panel[["unit", "firm"]]
    wanted = linreg.LinearRegression().fit(x, panel.y, absorb=labels)
    got = linreg.LinearRegression().fit(x, panel.y, absorb=convert(labels))
    assert_allclose(got.predict(x[:9], absorb=convert(labels[:9])), wanted.predict(x, absorb=labels)[:9], rtol=1e-11)


@pytest.mark.parametrize("decades", [0, 4])
def test_a_long_chain_of_firms_has_the_fit_of_its_cycles(decades):
    """Two workers link each firm to the next, so each link has one contrast that no effect can fit."""
    random = np.random.default_rng(1)
    links = 5000
    worker, firm = np.arange(4 * links) // 2, np.arange(4 * links) // 4 + np.arange(4 * links) % 2
    values = random.normal(size=(4 * links, 3)) + np.sqrt(firm)[:, None]
    contrasts = np.einsum("ijk,j->ik", values.reshape(links, 4, 3), [1, -1, -1, 1])
    labels = np.column_stack([worker, random.permutation(links + 1)[firm]])
    weights = 10 ** random.uniform(-decades, decades, 4 * links)
    contrasts /= np.sqrt((1 / weights).reshape(links, 4).sum(axis=1, keepdims=True))
    got = linreg.LinearRegression().fit(values[:, :2], values[:, 2], weights, absorb=labels)
    assert_allclose(got.coef_, np.linalg.lstsq(contrasts[:, :2], contrasts[:, 2])[0], rtol=1e-11)


def test_what_a_chain_explains_is_found_under_very_uneven_weights():
    random = np.random.default_rng(2)
    worker, firm = np.arange(8000) // 2, np.arange(8000) // 4 + np.arange(8000) % 2
    x = np.column_stack([random.normal(size=8000), np.cumsum(random.normal(size=2001))[firm] + worker])
    y, weights, labels = x[:, 0] + random.normal(size=8000), 10 ** random.uniform(-5, 5, 8000), np.c_[worker, firm]
    got = linreg.LinearRegression().fit(x, y, weights, absorb=labels)
    assert got.dependencies_ == [([1], True)]
    assert_allclose(got.coef_, [*linreg.LinearRegression().fit(x[:, :1], y, weights, absorb=labels).coef_, 0], 1e-11)


def test_small_types_are_absorbed_as_their_values_are(panel):
    x = panel[FEATURES].to_numpy(np.float16)
    got, wanted = (linreg.LinearRegression().fit(z, panel.y, absorb=panel.firm) for z in (x, x.astype(float)))
    assert_allclose(got.coef_, wanted.coef_, rtol=1e-13)


def test_a_ridge_takes_a_penalty_for_each_target_and_a_mask(panel):
    x, y, keep = panel[["a"]].to_numpy(), panel[["y", "b"]].to_numpy(), np.arange(len(panel)) % 3 > 0
    got = linreg.Ridge([3, 70]).fit(x, y, mask=keep, absorb=panel.firm)
    within = (panel - panel[keep].groupby("firm").transform("mean"))[keep]
    assert_allclose(got.coef_[:, 0], within.a @ within[["y", "b"]] / (within.a @ within.a + np.array([3, 70])))
    assert_array_equal(got.effects_["firm"].levels, np.unique(panel.firm[keep]))
    assert got.score(x, y, mask=keep, absorb=panel.firm) == got.score(x[keep], y[keep], absorb=panel.firm[keep])


def test_mistakes_are_refused(panel):
    x, labels = panel[FEATURES], panel[["unit", "firm"]].astype(str)
    model = linreg.LinearRegression().fit(x, panel.y, absorb=labels)
    for message, call in {
        "needs the labels": lambda: model.predict(x),
        "row 0 has 'new' in column 'firm'": lambda: model.predict(x, absorb=labels.assign(firm="new")),
        "another order": lambda: model.predict(x, absorb=labels[["firm", "unit"]]),
        "absorbed 2 categories": lambda: model.predict(x, absorb=labels.unit),
        "absorbed effects": lambda: model.predict_interval(x),
        "missing in row 0": lambda: model.fit(x, panel.y, absorb=labels.assign(firm=None)),
        "index of absorb": lambda: model.fit(x, panel.y, absorb=labels[::-1]),
        "absorb has 2": lambda: model.fit(x, panel.y, absorb=[panel.unit, panel.firm]),
        "labels of the rows": lambda: model.fit(x, panel.y, absorb="unit"),
        "sparse": lambda: model.fit(sparse.csr_array(x.to_numpy()), panel.y, absorb=labels),
        "no bounds": lambda: linreg.LinearRegression(positive=True).fit(x, panel.y, absorb=labels),
        "every row is alone": lambda: model.fit(x, panel.y, absorb=np.arange(len(x))),
    }.items():
        with pytest.raises(ValueError, match=message):
            call()
