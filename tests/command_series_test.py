"""The command's Newey-West errors, two-way clusters, joint tests and rolling fits. The argument is the command."""

import csv
import math
import unittest

from command_support import REFERENCE, Command, table

HEAD = ["size", "age, years", "zone", "rent"]
BODY = [
    [math.sin(i * i), i % 11, "abc"[i * i % 7 % 3], 2 * math.sin(i * i) + math.sin(i / 4) + math.cos(i**3)]
    for i in range(60)
]


def rents(rows: list[list[object]] = BODY) -> str:  # type: ignore[assignment]
    return table([HEAD, *rows], "\t")


class Series(Command):
    def test_newey_west_without_lags_is_hc1_and_its_model_predicts_intervals(self) -> None:
        got = self.fit(rents(), "--covariance", "hac", "--lags", 0)
        self.assert_close(got["std_errors"], self.fit(rents(), "--covariance", "hc1")["std_errors"], 1e-12)
        model = self.folder / "model.json"
        self.assertIn("hac, 3 lags", self.linreg("fit", self.file(rents()), "--covariance", "hac", "--save", model))
        self.assertIn("lower_rent", self.linreg("predict", model, self.file(rents()), "--interval", "confidence"))

    def test_the_table_has_durbin_watson(self) -> None:
        fit = self.fit(rents(), "--features", "size")
        r = [row[3] - fit["intercept"] - fit["coefficients"][0] * row[0] for row in BODY]
        wanted = sum((a - b) ** 2 for a, b in zip(r, r[1:])) / sum(a * a for a in r)
        self.assert_close(fit["durbin_watson"], wanted, 1e-12)
        self.assertIn(f"Durbin-Watson {wanted:.6g}.", self.linreg("fit", self.file(rents()), "--features", "size"))

    def test_a_category_is_tested_as_the_fit_without_it_says(self) -> None:
        full = self.fit(rents(), "--test", "zone=b = zone=c = 0", "--test", "age, years = 0")
        gain = full["r_squared"] - self.fit(rents(), "--features", "size", "--features", HEAD[1])["r_squared"]
        (category,), (both, age) = full["category_tests"], full["tests"]
        for test in category, both:
            self.assert_close(test["f_statistic"], gain / 2 / (1 - full["r_squared"]) * 55, 1e-9)
            self.assertEqual((test["df_numerator"], test["df_denominator"]), (2, 55))
        self.assert_close(age["p_value"], full["p_values"][1], 1e-10)
        self.assertRegex(self.linreg("fit", self.file(rents())), rf"\nzone +{both['f_statistic']:.6g} +2, 55 ")

    def test_two_way_clusters_are_those_of_pyfixest(self) -> None:
        path = REFERENCE / "real/airquality.csv"
        if not path.exists():
            self.skipTest("point LINREG_TEST_DATA at the reference data")
        got = self.fit(path, "--target", "Ozone", "--features", "Wind,Temp", "--cluster", "Month,Day")
        self.assert_close(got["std_errors"], [1.1685804974038705, 0.21547428904758328], 1e-9)
        self.assertEqual((got["cluster_counts"], got["df_test"]), ([5, 31], 4))

    def test_rolling_fits_have_a_row_for_each_row_of_the_file(self) -> None:
        gappy = [*BODY[:55], ["NA", 1, "a", 1], *BODY[55:]]
        words = ["--features", "size", "--rolling", 8]
        rows = list(csv.DictReader(self.linreg("fit", self.file(rents(gappy)), *words).splitlines()))
        self.assertEqual([i for i, row in enumerate(rows) if row["intercept"] == "NA"], [*range(7), 55])
        wanted = self.fit(rents(BODY[-8:]), "--features", "size")
        got = [float(rows[60][key]) for key in ("coefficient_size", "std_error_size")]
        self.assert_close(got, wanted["coefficients"] + wanted["std_errors"], 1e-11)
        last = self.fit(rents(gappy), *words, "--by", "zone", "--expanding")["windows"][60]
        own = [row for row in BODY if row[2] == last["group"]]
        self.assert_model(last, self.fit(rents(own), "--features", "size"), 1e-11)

    def test_what_would_have_no_effect_is_refused(self) -> None:
        for text, *words in (
            ("--lags needs", "--lags", 2),
            ("0 to 59", "--covariance", "hac", "--lags", 60),
            ("--step needs", "--step", 2),
            ("one model", "--rolling", 9, "--test", "size"),
            ("without ridge", "--ridge", 1, "--test", "size"),
            ('nearest is "size"', "--test", "sise = 0"),
            ("one column or two", "--cluster", "size,zone,rent"),
        ):
            self.refuses(rents(), text, *words, status=2)


if __name__ == "__main__":
    unittest.main()
