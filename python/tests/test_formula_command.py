"""The command's formulas against formulaic's. They need the command to be built."""

import io
import json
import os
import subprocess
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

ROOT = Path(__file__).resolve().parents[2]
LINREG = Path(os.environ.get("LINREG_COMMAND", ROOT / "build/bin/linreg"))
REAL = Path(os.environ.get("LINREG_TEST_DATA", ROOT.parent / "shared/data")) / "real"
pytestmark = pytest.mark.skipif(not LINREG.exists(), reason="build the command, or name it in LINREG_COMMAND")


def run(*words):
    done = subprocess.run([LINREG, *map(str, words)], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def assert_matches(path, frame, formula, folder):
    """The terms are formulaic's, in its order, and the fit and its predictions are statsmodels' on those."""
    y, x = formulaic.model_matrix(formula, frame, context={"sqrt": np.sqrt})
    wanted = sm.OLS(y, x).fit(method="qr")
    got = json.loads(run("fit", path, "--formula", formula, "--json", "--save", folder / "model.json"))
    terms = [name for name in x.columns if name != "Intercept"]
    assert (got["target"], got["features"], got["rows"]) == (y.columns[0], terms, len(x)), formula
    assert_allclose(got["coefficients"], wanted.params[terms], rtol=1e-8, err_msg=formula)
    assert_allclose(got["std_errors"], wanted.bse[terms], rtol=1e-8, err_msg=formula)
    assert_allclose(got["intercept"], wanted.params.get("Intercept", 0), rtol=1e-8, err_msg=formula)
    predictions = pd.read_csv(io.StringIO(run("predict", folder / "model.json", path))).iloc[:, 0]
    assert_allclose(predictions[x.index], wanted.fittedvalues, rtol=1e-8, err_msg=formula)


@pytest.fixture(scope="module")
def made_up(tmp_path_factory):
    random = np.random.default_rng(3)
    columns = {name: random.uniform(0.5, 3, 900) for name in ("y", "a", "b", "floor area")}
    columns |= {"g": random.choice(["u", "v", "W"], 900), "h": random.choice(["p q", "é"], 900)}
    frame = pd.DataFrame(columns | {"k": random.choice([2, 10, -1], 900)})
    frame.loc[5, "a"] = frame.loc[9, "g"] = None
    path = tmp_path_factory.mktemp("formula") / "table.csv"
    frame.to_csv(path, index=False)
    return path, frame


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ .",
        "log(y) ~ . - a - `floor area` + a:b",
        "y ~ (. - k)**2 - 1",
        "y ~ g:h",
        "y ~ 0 + g:h:C(k)",
        "y ~ a:g + h:g:C(k) + C(k)",
        "y ~ -1 + a + g + h + 1",
        "y ~ b:a + a:b + a:a",
        "y ~ (g + h)/a",
        "y ~ C(k) + g:k - g:k + a:k",
        "y ~ 1",
        "I(y/b) ~ I(-a**2 + (b - (a - 1))*2.50/(1e1*b)) + I((a**b)**-.5) + I(2**-a**2) + I((-a)**3)",
        "sqrt(y) ~ exp( - `floor area` )*np.log(`a`) + log10(a+b) + I(a*1e-5 + 1e16/b/1e16)",
    ],
)
def test_terms_are_formulaics(made_up, tmp_path, formula):
    assert_matches(*made_up, formula, tmp_path)


def test_random_formulas_have_formulaics_terms(made_up, tmp_path):
    random = np.random.default_rng(0)

    def expression(depth):
        if depth == 0:
            return random.choice(["a", "log(b)", "`floor area`", "g", "h", "C(k)"])
        left, right = expression(depth - 1), expression(random.integers(depth))
        text = f"{left} {random.choice(list('++-::**'))} {right}"
        return f"({text})" if random.random() < 0.5 else text

    for _ in range(40):
        assert_matches(*made_up, f"y ~ {expression(3)} + I(b**2){random.choice(['', ' - 1'])}", tmp_path)


@pytest.mark.skipif(not REAL.exists(), reason="point LINREG_TEST_DATA at the reference data")
@pytest.mark.parametrize(
    ("name", "separator", "formula"),
    [
        ("Advertising.csv", ",", "Sales ~ TV*Radio + sqrt(TV) + I(Newspaper**2)"),
        ("airquality.csv", ",", "log(Ozone) ~ Solar.R + Wind*Temp + C(Month)"),
        ("diabetes.tsv", "\t", "Y ~ . - SEX + C(SEX)*BMI + exp(S5)"),
        ("ENB2012_data.csv", ",", "Y1 ~ 0 + C(X6) + X1*X7 + X5"),
        ("housing.csv", ",", "log(median_house_value) ~ median_income*ocean_proximity + log(total_bedrooms)"),
        ("mtcars.csv", ",", "mpg ~ C(cyl)/wt + log(hp)"),
        ("winequality-red.csv", ";", "quality ~ alcohol*pH + log(`volatile acidity`)"),
    ],
)
def test_real_files_match_statsmodels(tmp_path, name, separator, formula):
    rows = 768 if name.startswith("ENB") else None  # Rows of empty cells follow.
    assert_matches(REAL / name, pd.read_csv(REAL / name, sep=separator, nrows=rows), formula, tmp_path)
