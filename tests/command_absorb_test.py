"""`--absorb`, against the same categories as dummies. The argument is the program."""

import json
import random
import unittest

from command_support import DATA, Command, npy, table

NOISE = random.Random(1)
NUMBERS = [[NOISE.gauss(i % 7, 1), i % 7, 2000 + i // 20, NOISE.gauss(i // 20, 1)] for i in range(80)]
ROWS = [[x, f"unit {unit}", year, y] for x, unit, year, y in NUMBERS]
HEADER = ["x", "unit", "year", "y"]
PANEL = table([HEADER, *ROWS])


class Absorb(Command):
    def predictions(self, model, contents):
        return self.linreg("predict", model, self.file(contents, "new")).split()[1:]

    def test_the_fit_and_the_saved_model_are_those_of_dummies(self):
        ours, theirs = self.folder / "ours", self.folder / "theirs"
        got = self.fit(PANEL, "--absorb", "unit,year", "--save", ours, "--plot", self.folder / "plot")
        wanted = self.fit(PANEL, "--categorical", "year", "--save", theirs)
        self.assertEqual(got["features"], ["x"])
        self.assertEqual(got["absorbed"], [{"column": "unit", "levels": 7}, {"column": "year", "levels": 4}])
        for key in ("coefficients", "std_errors"):
            self.assert_close(got[key], wanted[key][:1], 1e-11)
        self.assert_close(got["r_squared"], wanted["r_squared"], 1e-11)
        new = table([HEADER[::-1], *(row[::-1] for row in ROWS[::-9])])
        self.assert_close(*(list(map(float, self.predictions(model, new))) for model in (ours, theirs)), 1e-10)
        saved = json.loads(ours.read_text())
        self.assertEqual((saved["version"], saved["absorbed"][1]["levels"]), (3, ["2000", "2001", "2002", "2003"]))

    def test_an_array_absorbs_as_text_does_and_a_column_may_also_be_the_clusters(self):
        got = self.fit(npy(NUMBERS), "--absorb", "x2", "--absorb", "x3", "--cluster", "x2")
        wanted = self.fit(PANEL, "--absorb", "unit,year", "--cluster", "unit")
        self.assert_close(got["std_errors"], wanted["std_errors"])
        self.assertEqual(got["df_test"], 6)

    def test_singletons_gaps_and_explained_features_are_reported(self):
        more = PANEL + table([[1, "lone", 2000, 5], [1, "", 2000, 5]])
        got = self.fit(more, "--absorb", "unit,year")
        self.assertEqual((got["rows"], got["singletons"], got["rows_left_out"]), (80, 1, 1))
        text = self.linreg("fit", self.file(more), "--absorb", "unit,year", "--features", "x,year")
        for words in ("Explained by the absorbed categories: year.", "1 left out for being alone", "unit (8 levels)"):
            self.assertIn(words, text)

    def test_a_missing_label_gives_na_and_an_unseen_one_an_error(self):
        model = self.folder / "model"
        self.fit(PANEL, "--absorb", "unit,year", "--save", model)
        self.assertEqual(self.predictions(model, "x,unit,year\n1,,2000\n1,unit 1,2000\n")[0], "NA")
        unseen = self.file("x,unit,year\n1,unit 1,1999\n", "new")
        self.assertIn("'1999' in column 'year'", self.linreg("predict", model, unseen, status=1))
        self.assertIn("no intervals", self.linreg("predict", model, unseen, "--interval", "confidence", status=2))
        saved = json.loads(model.read_text())
        saved["absorbed"][0]["effects"].pop()
        self.assertIn("damaged", self.linreg("predict", self.file(json.dumps(saved)), unseen, status=1))

    def test_a_formula_with_a_bar_has_the_errors_tests_and_predictions_of_dummies(self):
        ours, theirs = self.folder / "ours", self.folder / "theirs"
        words = ["--weights", "year", "--covariance", "hac", "--lags", "3", "--test", "x = 0.1, I(x**2) = 0"]
        gappy = PANEL + table([["", "unit 1", 2000, 5]])
        got = self.fit(gappy, "--formula", "exp(y) ~ x + I(x**2) | unit + year", *words, "--save", ours)
        wanted = self.fit(gappy, "--formula", "exp(y) ~ x + I(x**2) + unit + C(year)", *words, "--save", theirs)
        self.assert_close(got["std_errors"], wanted["std_errors"][:2], 1e-10)
        self.assert_close(got["durbin_watson"], wanted["durbin_watson"], 1e-10)
        self.assert_close(got["tests"][0]["f_statistic"], wanted["tests"][0]["f_statistic"], 1e-10)
        self.assert_close(*(list(map(float, self.predictions(model, PANEL))) for model in (ours, theirs)), 1e-9)

    def test_a_tolerance_changes_nothing(self):
        more = PANEL + table([[1, "lone", 2000, 5]])
        self.assertEqual(self.fit(more, "--absorb", "unit", "--tolerance", "1e-3"), self.fit(more, "--absorb", "unit"))

    def test_the_sample_of_version_3_predicts_with_its_effects(self):
        sample = DATA / "model-v3-absorbed.json"
        saved = json.loads(sample.read_text())
        (zones,) = saved["absorbed"]
        effect = dict(zip(zones["levels"], zones["effects"]))["park"]
        wanted = saved["intercepts"][0] + 50 * saved["coefficients"][0] + 10 * saved["coefficients"][1] + effect
        self.assert_close(float(self.predictions(sample, "age,zone,size\n10,park,50\n")[0]), wanted)

    def test_what_is_not_built_is_refused(self):
        for words in (["--by", "year"], ["--solver", "gd"], ["--ridge", "cv"]):
            self.refuses(PANEL, "closed form", "--absorb", "unit", *words, status=2)
        self.refuses(PANEL, "HC3", "--absorb", "unit", "--covariance", "hc3", status=2)
        self.refuses(PANEL, "have absorbed", "--absorb", "unit", "--test", "(intercept) = 0", status=2)
        self.refuses(PANEL, "absorbed twice", "--absorb", "unit,unit", status=2)


if __name__ == "__main__":
    unittest.main()
