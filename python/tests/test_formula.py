"""`linreg.ols`, against statsmodels."""

import os
import pickle
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import linreg
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

ROOT = Path(__file__).resolve().parents[2]
REAL = Path(os.environ.get("LINREG_TEST_DATA", ROOT.parent / "shared/data")) / "real"
FLATS = ROOT / "examples/flats.csv"
RENT = "log(rent) ~ size*zone + age + I(age**2)"
log, sqrt, exp = np.log, np.sqrt, np.exp  # statsmodels finds these here.


def flats(library=pd):
    return pd.read_csv(FLATS) if library is pd else pl.read_csv(FLATS, null_values="NA")


def as_library(library, columns):
    return pd.DataFrame(columns) if library is pd else pl.DataFrame(columns, strict=False)


def assert_matches(summary, wanted):
    """To 8 digits, term by term."""
    table = summary.to_frame()
    terms = table["term"] if isinstance(table, pl.DataFrame) else table.index
    names = [name.replace("(intercept)", "Intercept") for name in terms]
    assert sorted(names) == sorted(wanted.params.index)
    bounds = wanted.conf_int()
    for ours, theirs in {
        "estimate": wanted.params,
        "std_error": wanted.bse,
        "t_value": wanted.tvalues,
        "lower": bounds[0],
        "upper": bounds[1],
    }.items():
        assert_allclose(table[ours], theirs[names], rtol=1e-8)
    assert_allclose(table["p_value"], wanted.pvalues[names], rtol=1e-8, atol=1e-30)
    assert_allclose([summary.r_squared, summary.aic], [wanted.rsquared, wanted.aic], rtol=1e-8)
    assert summary.rows == wanted.nobs


@pytest.mark.skipif(not REAL.exists(), reason="point LINREG_TEST_DATA at the reference data")
@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize(
    ("name", "separator", "formula"),
    [
        ("Advertising.csv", ",", "Sales ~ TV*Radio + sqrt(TV) + I(Newspaper**2)"),
        ("airquality.csv", ",", "log(Ozone) ~ Q('Solar.R') + Wind*Temp + C(Month)"),
        ("diabetes.tsv", "\t", "Y ~ C(SEX)*BMI + (BP + S1 + S2)**2 + exp(S5)"),
        ("ENB2012_data.csv", ",", "Y1 ~ 0 + C(X6) + X1*X7 + X5"),
        ("housing.csv", ",", "log(median_house_value) ~ median_income*ocean_proximity + log(total_bedrooms)"),
        ("mtcars.csv", ",", "mpg ~ C(cyl)/wt + log(hp)"),
        ("winequality-red.csv", ";", "quality ~ alcohol*pH + log(Q('volatile acidity'))"),
    ],
)
def test_real_files_match_statsmodels(library, name, separator, formula):
    rows = 768 if name.startswith("ENB") else None  # Rows of empty cells follow.
    reference = pd.read_csv(REAL / name, sep=separator, nrows=rows)
    frame = reference
    if library is pl:
        frame = pl.DataFrame(reference.to_dict("list"))
    summary, wanted = linreg.ols(formula, frame), smf.ols(formula, reference).fit()
    assert_matches(summary, wanted)
    assert summary.rows_left_out == len(frame) - wanted.nobs
    assert_allclose(np.asarray(summary.predict(frame))[wanted.fittedvalues.index], wanted.fittedvalues, rtol=1e-8)


@pytest.mark.parametrize("library", [pd, pl])
def test_weights_and_clusters_have_gaps_of_their_own(library):
    reference = flats()
    reference["w"] = np.where(np.arange(120) % 17 == 3, np.nan, 1 + np.arange(120) % 5)
    reference.loc[[5, 40], "building"] = None
    columns = {name: [None if pd.isna(value) else value for value in reference[name]] for name in reference}
    frame, complete = as_library(library, columns), reference.dropna()
    model = smf.wls(RENT, complete, weights=complete["w"])
    wanted = model.fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(complete["building"])[0]}, use_t=True)
    for weights, clusters in [("w", "building"), (frame["w"], frame["building"]), (columns["w"], columns["building"])]:
        summary = linreg.ols(RENT, frame, weights=weights, clusters=clusters)
        assert_matches(summary, wanted)
        assert summary.rows_left_out == 120 - len(complete)
        assert f"{120 - len(complete)} rows left out for a missing value" in repr(summary)
    robust = linreg.ols(RENT, frame.drop_nulls() if library is pl else complete, covariance="hc3")
    assert_matches(robust, smf.ols(RENT, complete).fit(cov_type="HC3", use_t=True))


def test_lags_two_way_clusters_and_joint_tests_match_statsmodels():
    frame = flats().assign(month=np.where(np.arange(120) == 11, np.nan, np.arange(120) % 12))
    summary = linreg.ols(RENT, frame, lags=3)
    wanted = smf.ols(RENT, frame).fit(cov_type="HAC", cov_kwds={"maxlags": 3, "use_correction": True}, use_t=True)
    assert_matches(summary, wanted)
    got = pickle.loads(pickle.dumps(summary)).test("size:zone[T.park] = size:zone[T.suburb], I(age**2) = 0")
    known = wanted.f_test("size:zone[T.park] = size:zone[T.suburb], I(age ** 2) = 0")
    assert_allclose([got.f_statistic, got.p_value], [known.fvalue, known.pvalue], rtol=1e-8)

    complete, formula = frame.dropna(), "log(rent) ~ size + age"
    groups = np.column_stack([pd.factorize(complete[name])[0] for name in ("building", "month")])
    plain = smf.ols(formula, complete).fit(cov_type="cluster", cov_kwds={"groups": groups, "use_correction": False})
    # linreg follows fixest, whose one correction is for the fewer clusters, here the 12 months.
    wanted = plain.bse[1:] * np.sqrt(12 / 11 * (plain.nobs - 1) / plain.df_resid)
    for clusters in (["building", "month"], frame[["building", "month"]]):
        assert_allclose(linreg.ols(formula, frame, clusters=clusters).std_errors, wanted, rtol=1e-8)


@pytest.mark.parametrize("library", [pd, pl])
def test_absorbed_categories_equal_their_dummies(library):
    reference = flats().assign(year=np.where(np.arange(120) == 11, np.nan, 2020 + np.arange(120) % 4))
    frame = as_library(library, reference.to_dict("list"))
    summary = pickle.loads(pickle.dumps(linreg.ols("log(rent) ~ size + size:year | building + year", frame)))
    wanted = smf.ols("log(rent) ~ size + size:year + building + C(year)", reference).fit(method="qr")
    table = summary.to_frame()
    assert_allclose(table["estimate"], wanted.params[["size", "size:year"]], rtol=1e-8)
    assert_allclose(table["std_error"], wanted.bse[["size", "size:year"]], rtol=1e-8)
    assert summary.rows_left_out == 3 and list(summary.effects["year"].levels) == [2020, 2021, 2022, 2023]
    predictions = np.asarray(summary.predict(frame))
    assert_allclose(predictions[wanted.fittedvalues.index], wanted.fittedvalues, rtol=1e-8)
    assert list(np.flatnonzero(np.isnan(predictions))) == [11, 31]
    with pytest.raises(ValueError, match="row 1 has 1999 for 'year'"):
        summary.predict(as_library(library, {"size": [None, 1], "building": ["B01"] * 2, "year": [2020, 1999]}))
    with pytest.raises(ValueError, match="absorb"):
        summary.predict_interval(frame)
    assert linreg.ols("rent ~ . - zone - age | building + year", frame, clusters="building").feature_names == ["size"]


def test_bad_weights_name_the_row_of_the_frame():
    frame = flats().assign(w=1.0)
    frame.loc[50, "w"] = -2
    with pytest.raises(ValueError, match="row 50 has the weight -2"):
        linreg.ols(RENT, frame, weights="w")
    with pytest.raises(ValueError, match="another order"):
        linreg.ols(RENT, frame, weights=frame["size"][::-1])
    with pytest.raises(ValueError, match="each of the 120 rows"):
        linreg.ols(RENT, frame, weights=[1, 2, 3])
    with pytest.raises(ValueError, match="no column 'sise'; the nearest are 'size'"):
        linreg.ols(RENT, frame, weights="sise")


def test_a_dot_is_what_has_no_other_role():
    frame = flats().assign(w=2.0).rename(columns={"rent": "rent (€)", "size": "floor area"})
    summary = linreg.ols("log(`rent (€)`) ~ . - age", frame, weights="w", clusters="building")
    assert summary.feature_names == ["zone[T.park]", "zone[T.suburb]", "floor area"]
    assert summary.term_columns == {"zone": [0, 1], "floor area": [2]}
    assert summary.rows_left_out == 2  # The gaps in age do not count.


def test_an_index_that_repeats_is_kept_and_loses_no_rows():
    frame = flats()
    indexed = frame.set_axis(frame["building"].to_numpy())
    summary = linreg.ols(RENT, indexed)
    assert_matches(summary, smf.ols(RENT, frame).fit())
    predictions = summary.predict(indexed)
    assert predictions.index.equals(indexed.index) and predictions.name == "log(rent)"
    assert list(np.flatnonzero(predictions.isna())) == [7, 31, 90]


@pytest.mark.parametrize("library", [pd, pl])
def test_new_rows_get_the_levels_and_the_transforms_of_the_fit(library):
    formula = "rent ~ center(size)*zone + C(zone):age"
    complete = flats().dropna()
    wanted = smf.ols(formula, complete).fit()
    summary = pickle.loads(pickle.dumps(linreg.ols(formula, as_library(library, complete.to_dict("list")))))
    new = {"age": [3, 40, None, 8], "zone": ["suburb", "park", "park", None], "size": [30, 99, 50, 50]}
    frame, known = as_library(library, new), wanted.get_prediction(pd.DataFrame(new)[:2])
    predictions = summary.predict(frame)
    assert isinstance(predictions, library.Series)
    assert_allclose(predictions, [*known.predicted_mean, np.nan, np.nan], rtol=1e-9)
    assert np.isnan(np.asarray(summary.predict(frame[3:]))).all() and len(summary.predict(frame[:0])) == 0
    with pytest.raises(ValueError, match="row 1 has 'dock' for 'zone', a level that the model has not seen"):
        summary.predict(as_library(library, {**new, "zone": ["park", "dock", "park", "park"]}))
    with pytest.raises(ValueError, match="no column 'age'"):
        summary.predict(as_library(library, {"zone": ["park"], "size": [1]}))
    with pytest.raises(ValueError, match="'age' held numbers in the fit"):
        summary.predict(as_library(library, {**new, "age": list("abcd")}))


def test_intervals_match_statsmodels():
    frame = flats().assign(w=1.0 + np.arange(120) % 3)
    summary, wanted = linreg.ols(RENT, frame, weights="w"), smf.wls(RENT, frame, weights=frame["w"]).fit()
    known = wanted.get_prediction(frame[:7], weights=frame["w"][:7])
    for kind, weights in [("prediction", "w"), ("confidence", None)]:
        bounds = np.transpose(summary.predict_interval(frame[:8], kind, 0.9, weights))
        assert_allclose(bounds[:7], known.conf_int(obs=kind == "prediction", alpha=0.1), rtol=1e-9)
        assert np.isnan(bounds[7]).all()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ log(x)", r"'log\(x\)' is undefined in row 2 \(index 'c'\), where 'x' is -3"),
        ("log(z) ~ x", r"'log\(z\)' is infinite in row 1 \(index 'b'\), where 'z' is 0"),
        ("y ~ I(z/z)", "undefined in row 1"),
        ("y ~ big:I(big)", r"'big:I\(big\)' is infinite in row 3"),
        ("y ~ log(text)", "column 'text' does not hold numbers"),
        ("text ~ x", "must be one column of numbers"),
        ("y ~ day", "neither numbers nor text"),
        ("y ~ mixed", "neither numbers nor text"),
        ("y ~ none", "every row lacks a value; 'none' lacks 4 of 4"),
        ("y ~ x + y", "both sides"),
        ("y ~ 0", "no term and no intercept"),
        ("x + z", "expected the target"),
        ("y ~ I(z^2)", r"character 8 of the formula, within a call, a power is written \*\*"),
        ("y ~ x + log(texd)", "character 13 of the formula, there is no column 'texd'; the nearest are 'text'"),
        ("y ~ lgo(x)", "character 5 of the formula, there is no function 'lgo'; the nearest are 'log'"),
        ("y ~ x + * z", "character 7"),
        ("y ~ x + z**2", "character 10 of the formula, a power goes in I"),
        ("y ~ x + z - zz", "character 13 of the formula, there is no column 'zz'"),
        ("y ~ x + log(z +)", "character 16"),
        ("y ~ (x + z", "character 5"),
        ("y ~ x | log(z):x", "an absorbed category must be a column or a call"),
    ],
)
def test_errors_name_the_cause_and_the_place(formula, message):
    columns = {"y": [1, 2, 4, 3], "x": [1, 2, -3, 4], "z": [1, 0, 2, 5], "big": [1, 2, 3, 1e200], "none": None}
    columns |= {"text": list("abab"), "day": pd.date_range("2020-01-01", periods=4), "mixed": [1, 2.5, "?", 4]}
    with pytest.raises(ValueError, match=message):
        linreg.ols(formula, pd.DataFrame(columns, index=list("abcd")))


def test_a_row_that_is_left_out_may_have_any_values_and_levels():
    frame = pd.DataFrame({"y": [1, 2, 4, 3, 7, None], "x": [1, 2, 3, 5, 4, -1], "g": list("ccbbca")})
    frame["g"] = pd.Categorical(frame["g"], ["a", "c", "unused", "b"])
    assert linreg.ols("y ~ log(x) + g", frame).feature_names == ["log(x)", "g[T.b]"]


def test_transforms_neither_hide_nor_spread_gaps():
    frame = flats()
    has_age = frame.dropna(subset="age")
    assert linreg.ols("size ~ I(age > 30)", frame).rows_left_out == 3
    assert linreg.ols("size ~ age.fillna(0)", frame).rows_left_out == 1
    for term, expression in [
        ("center(age)", "I(age - age.mean())"),
        ("scale(age)", "I((age - age.mean()) / age.std())"),
    ]:
        got, wanted = linreg.ols(f"size ~ {term}", frame), smf.ols(f"size ~ {expression}", has_age).fit()
        assert_allclose([got.intercept, *got.coefficients], wanted.params, rtol=1e-9)
    for term in ("poly(age, 3)", "bs(age, df=3)"):
        got, wanted = linreg.ols(f"size ~ {term}", frame), smf.ols("size ~ age + I(age**2) + I(age**3)", frame).fit()
        assert_allclose(got.predict(frame[:5]), wanted.fittedvalues[:5], rtol=1e-8)
    lagged = frame.assign(before=frame["rent"].shift())
    assert_allclose(
        linreg.ols("rent ~ lag(rent)", frame).std_errors, smf.ols("rent ~ before", lagged).fit().bse.iloc[1]
    )


def test_columns_of_every_type_give_the_same_fit():
    n = np.arange(40)
    x, g, flag, y = 3 * n % 101, np.array(list("abc"))[n % 3], n % 4 == 0, np.sin(n)
    formula = "y ~ x + I(x**2) + x:flag + g"
    wanted = smf.ols(formula, pd.DataFrame({"y": y, "x": 1.0 * x, "g": g, "flag": 1.0 * flag})).fit()
    base = {"y": y, "x": x, "g": g, "flag": flag}
    for frame in [
        base,
        pd.DataFrame(base).astype({"x": "int8", "g": "string", "flag": "boolean"}),
        pd.DataFrame(base).astype({"x": "UInt8", "g": "category", "y": "Float64"}),
        pd.DataFrame({**base, "x": [Decimal(int(value)) for value in x]}).astype({"g": object, "flag": object}),
        pl.DataFrame(base).cast({"x": pl.Int8, "g": pl.Categorical}),
        pl.DataFrame(base).cast({"x": pl.Decimal(10, 2), "g": pl.Enum(list("abcd"))}).lazy(),
        pl.DataFrame(base).cast({"x": pl.Float32}),
    ]:
        assert_matches(linreg.ols(formula, frame), wanted)


def test_long_codes_with_gaps_stay_apart():
    frame = pl.DataFrame({"y": [1.0, 2, 4, 6, 9], "id": [2**60, 2**60, 2**60 + 1, 2**60 + 1, None]})
    summary = linreg.ols("y ~ C(id)", frame)
    assert summary.feature_names == [f"C(id)[T.{2**60 + 1}]"]
    assert_allclose(summary.predict(frame), [1.5, 1.5, 5, 5, np.nan])


@pytest.mark.parametrize("name", ["yield", "Solar.R", "it's", "a\\b", "µg", "exp", "C", "Intercept", "1", "a | b", 7])
def test_any_name_works_in_backticks(name):
    frame = flats()
    wanted = linreg.ols("rent ~ size + exp(size/50) + C(zone)", frame).coefficients
    frame = frame[["rent", "size", "zone"]].rename(columns={"size": name})
    for formula in (f"rent ~ `{name}` + exp(`{name}`/50) + C(zone)", f"rent ~ . - zone + exp(`{name}`/50) + C(zone)"):
        summary = linreg.ols(formula, frame)
        assert summary.feature_names[0] == str(name)
        assert_allclose(summary.coefficients, wanted, rtol=1e-12)


def test_contrasts_own_functions_several_targets_and_no_terms():
    frame = flats()
    formula = "rent ~ C(zone, Treatment('park')) + half(size)"
    half = np.sqrt
    assert_matches(
        linreg.ols(formula, frame, context={"half": half, "unused": lambda: 0}), smf.ols(formula, frame).fit()
    )
    backwards = frame[::-1]
    scaled = linreg.ols("rent ~ I(size*by)", backwards, context={"by": backwards["size"]})
    assert_allclose(scaled.coefficients, linreg.ols("rent ~ I(size**2)", frame).coefficients, rtol=1e-10)
    assert_matches(linreg.ols("rent ~ 1", frame), smf.ols("rent ~ 1", frame).fit())
    both = linreg.ols("rent + log(size) ~ zone", frame)
    wanted = smf.ols("log(size) ~ zone", frame.dropna(subset="rent")).fit()
    assert_allclose(both.to_frame().loc["log(size)", "std_error"], wanted.bse, rtol=1e-9)
    assert_allclose(both.predict(frame[:3])["log(size)"], wanted.fittedvalues[:3], rtol=1e-9)


def test_a_tall_frame_is_coded_alike_in_every_block():
    random = np.random.default_rng(1)
    frame = pd.DataFrame({"x": random.normal(size=20_000), "g": np.arange(20_000) // 70})
    frame["y"] = 2 * frame["x"] + frame["g"]
    summary = linreg.ols("y ~ x + C(g)", frame)
    assert_allclose(summary.coefficients, [2, *range(1, 286)], rtol=1e-9)
    with pytest.raises(ValueError, match="20000 levels"):
        linreg.ols("y ~ C(x)", frame)


def test_names_stay_text():
    frame = pd.DataFrame({"y": [1, 2, 4, 3, 8], "<b>$x$": [1, 2, 3, 5, 4], "g": ["a", "a", *["<script>\x1b[2J"] * 3]})
    summary = linreg.ols("y ~ `<b>$x$` + g", frame)
    page = summary._repr_html_()
    assert "<b>" not in page and "<script>" not in page and page.count("&lt;b&gt;$x$") == 2
    assert "\x1b" not in page + repr(summary) and "mathjax_ignore" in page


def test_formulaic_loads_on_first_use_and_polars_needs_no_pyarrow():
    program = f"""
import sys
sys.modules["pyarrow"] = None
import linreg, polars
assert "formulaic" not in sys.modules
frame = polars.read_csv({str(FLATS)!r}, null_values="NA")
summary = linreg.ols({RENT!r}, frame, clusters="building")
assert summary.predict(frame).null_count() == 3 and summary.to_frame().height == 8
"""
    subprocess.run([sys.executable, "-c", program], check=True)
