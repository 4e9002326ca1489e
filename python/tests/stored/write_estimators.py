"""Pickles a sample of fitted estimators, with their data and their answers, as estimators-VERSION.pickle.

Run it once with each release whose estimators store something new. Never rewrite an earlier release's file.
"""

import pickle
from pathlib import Path
from typing import Any

import linreg
import numpy as np
import pandas as pd

random = np.random.default_rng(1)
x = random.normal(size=(30, 3)) + 2
ys = x @ random.normal(size=(3, 2)) + random.normal(size=(30, 2))
y, weights = ys[:, 0].copy(), random.uniform(0.5, 2, 30)
named = pd.DataFrame(x, columns=["a", "b", "c"])
dependent = np.column_stack([x, x[:, 0] + x[:, 1]])
wide = random.normal(size=(30, 32))


def entry(model: Any, features: Any = x, targets: Any = y) -> dict[str, Any]:
    """The model's pickle is kept apart from the answers, so that each loads or fails by itself."""
    answers = {"pickle": pickle.dumps(model, 4), "x": np.array(features), "y": targets}
    answers["attributes"] = {name: value for name, value in vars(model).items() if name.endswith("_")}
    answers["parameters"] = repr(model)
    answers["predictions"] = model.predict(features)
    if getattr(model, "_statistics", None) is not None:
        summary = model.summary()
        answers["summary_pickle"] = pickle.dumps(summary, 4)
        answers["summary"] = {name: value for name, value in vars(summary).items() if not name.startswith("_")}
        answers["covariance"] = summary.covariance()
        answers["intervals"] = {kind: model.predict_interval(features, kind) for kind in ("prediction", "confidence")}
        answers["diagnosis"] = model.diagnose(features, targets)
    return answers


Linear = linreg.LinearRegression
entries = {
    "least squares": entry(Linear().fit(x, y)),
    "named columns": entry(Linear().fit(named, y), named),
    "weights and two targets": entry(Linear().fit(x, ys, weights), x, ys),
    "no intercept": entry(Linear(fit_intercept=False).fit(x, y)),
    "intercept switched off since": entry(Linear().fit(x, y).set_params(fit_intercept=False)),
    "no statistics": entry(Linear(statistics=False).fit(x, y)),
    "dependent columns": entry(Linear().fit(dependent, y), dependent),
    "wide": entry(Linear(statistics=True).fit(wide, y), wide),
    "hc3": entry(Linear(covariance="hc3").fit(x, y)),
    "clusters": entry(Linear(covariance="cluster").fit(x, y, clusters=np.arange(30) % 6)),
    "ridge": entry(linreg.Ridge(2).fit(x, y)),
    "ridge of one column": entry(linreg.Ridge(2).fit(x, ys[:, :1]), x, ys[:, :1].copy()),
    "ridge for each target": entry(linreg.Ridge([1, 5]).fit(x, ys), x, ys),
    "leave-one-out": entry(linreg.RidgeCV().fit(x, y)),
    "folds": entry(linreg.RidgeCV(cv=3).fit(x, ys), x, ys),
    "descent": entry(linreg.DescentRegressor().fit(x, y)),
    "stream": entry(Linear().partial_fit(x[:10], y[:10]).partial_fit(x[10:], y[10:])),
    "ridge stream": entry(linreg.Ridge(2).partial_fit(x, ys), x, ys),
}
version = ".".join(linreg.__version__.split(".")[:2])
with Path(__file__).with_name(f"estimators-{version}.pickle").open("xb") as file:
    pickle.dump(entries, file, 4)
