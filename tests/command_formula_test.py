"""The command's --formula. python/tests/test_formula_command.py compares its terms with formulaic's."""

import json
import math
import unittest

from command_support import DATA, Command, npy, table

FLATS = DATA.parents[1] / "examples/flats.csv"
SAMPLE = DATA / "model-v3-formula.json"


def rows(count=60):
    """Of a, b, g, w and y."""
    return [[1 + i % 7, 0.5 + i * 37 % 11, "uvw"[i * i % 5 % 3], 1 + i % 3, 2 + math.sin(i)] for i in range(count)]


TABLE = table([["a", "b", "g", "w", "y"], *rows()])


class Fitting(Command):
    def test_every_kind_of_fit_equals_that_of_columns_made_beforehand(self):
        made = [[math.log(a), a * b, g, w, math.sqrt(y)] for a, b, g, w, y in rows()]
        made = self.file(table([["p", "q", "g", "w", "y"], *made]), "made")
        for words in [
            ["--weights", "w", "--cluster", "g"],
            ["--cluster", "g,w"],
            ["--covariance", "hac", "--lags", 2],
            ["--rolling", 20],
            ["--absorb", "g"],
            ["--ridge", "kfold", "--fold-by", "g"],
            ["--solver", "gd"],
            ["--by", "g"],
        ]:
            got = self.fit(TABLE, "--formula", "sqrt(y) ~ log(a) + a:b", *words)
            wanted = self.fit(made, "--features", "p,q", *words)
            self.assertEqual(got.pop("formula"), "sqrt(y) ~ log(a) + a:b")
            self.assertEqual(got, wanted | {"target": "sqrt(y)", "features": ["log(a)", "a:b"]})

    def test_each_term_with_a_category_is_tested_as_a_whole(self):
        words = ["--test", "size:zone[T.park] = 0, size:zone[T.suburb] = 0", "--test", "I(age**2) = 0"]
        got = self.fit(FLATS, "--formula", "log(rent) ~ size*zone + I(age**2)", *words)
        self.assertEqual([test["category"] for test in got["category_tests"]], ["zone", "size:zone"])
        self.assert_close(got["category_tests"][1]["f_statistic"], got["tests"][0]["f_statistic"], 1e-11)
        self.assert_close(got["tests"][1]["p_value"], got["p_values"][3], 1e-9)

    def test_a_dot_is_the_default_features(self):
        named = table([["", "name", "a", "b", "g", "w", "y"], *([i, f"n{i}", *row] for i, row in enumerate(rows()))])
        got = self.fit(named, "--formula", "y ~ .", "--weights", "w")
        self.assert_model(got, self.fit(named, "--weights", "w"))
        self.assertEqual(got["features"], ["a", "b", "g[T.v]"])
        self.assertEqual([entry["column"] for entry in got["columns_left_out"]], ["name"])

    def test_only_the_gaps_of_its_columns_count(self):
        gaps = TABLE + "NA,1,u,1,1\n-1,,z,1,1\n1,1,u,NA,1\n"
        got = self.fit(gaps, "--formula", "y ~ . - w - a + log(a)")
        self.assertEqual((got["rows"], got["rows_left_out"], got["features"]), (61, 2, ["b", "g[T.v]", "log(a)"]))

    def test_names_match_in_any_case_and_targets_may_be_several(self):
        got = self.fit(TABLE, "--formula", "Y + I(Y - B) ~ A + b + I(A^2)")
        self.assertEqual((got["target"], got["features"]), (["y", "I(y - b)"], ["a", "b", "I(a ** 2)"]))
        a, b, square = got["coefficients"][0]
        self.assert_close(got["coefficients"][1], [a, b - 1, square], 1e-11)

    def test_an_array_of_f32_gives_terms_in_f64(self):
        values = [[2000 + i % 23, i % 4, (2000 + i % 23) ** 2 % 13] for i in range(50)] + [[math.nan, 1, 1]]
        for formula in ("x3 ~ x1 + I(x1**3) + C(x2)", "x3 ~ x2 + x1"):
            wanted = self.fit(table(values), "--formula", formula)
            self.assert_model(self.fit(npy(values, "f"), "--formula", formula), wanted)
        self.refuses(npy(values), "'log(x2)' is infinite in row 1", "--formula", "x3 ~ log(x2)")

    def test_many_rows_are_encoded_in_pieces(self):
        text = table([["x", "k", "y"], *([i % 9, i // 100, (i % 9) ** 2 + i // 100] for i in range(6000))])
        self.assert_close(self.fit(text, "--formula", "y ~ I(x*x) + C(k)")["coefficients"], [1, *range(1, 60)], 1e-10)


class Errors(Command):
    def test_a_syntax_error_points_at_its_place(self):
        for before, after, cause in [
            ("y ~ a + ", "* b", "expected a term but found '*'"),
            ("y ~ log(a", "", "expected ')' but found the end"),
            ("y ~ a ", "b", "backticks"),
            ("y ~ a + ", "`b", "never closed"),
            ("y", "", "expected '~'"),
            ("", "~ a", "expected the target"),
            ("`é` ~ a ", "~ b", "expected an operator"),
            ("y ~ a", "**2", "I(x**2)"),
            ("y ~ (a - ", "1)", "a number is no term"),
            ("y ~ I(a + ", "C(g))", "cannot be part of an expression"),
            ("y ~ C(g", ", 2)", "one column"),
            ("y ~ ", "lg(a)", "no function 'lg'; the nearest are 'log'"),
            ("y ~ a + log(", "bb)", "no column 'bb'; the nearest are 'b'"),
            ("y ~ . - ", "ww", "no column 'ww'; the nearest are 'w'"),
            ("y ~ ", "0", "no term and no intercept"),
            ("y ~ a | ", "log(b)", "only columns can be absorbed"),
        ]:
            message = self.linreg("fit", self.file(TABLE), "--formula", before + after, status=2)
            self.assertIn(f"at character {len(before) + 1} of the formula", message)
            self.assertIn(cause, message)
            self.assertTrue(message.endswith(f"\n  {before}{after}\n  {' ' * len(before)}^\n"), message)

    def test_a_value_outside_a_functions_domain_names_its_line(self):
        text = 'Title\n\nx,note,y\n1,a,1\n\n# comment\n2,"two\nlines",3\nNA,c,-5\n3,d,-4\n0,e,2\n'
        self.refuses(text, "'log(y)' is undefined on line 10, where 'y' is -4", "--formula", "log(y) ~ x")
        self.refuses(text, "'I(1 / x)' is infinite on line 11, where 'x' is 0", "--formula", "y ~ I(1/x)")
        self.refuses("x,y\n1,1\n1e200,2\n", "'x:I(x)' is infinite on line 3", "--formula", "y ~ x:I(x)")
        long = "x,y\n" + "1.2345678901234,2.3456789012345\n\n" * 10_000 + "-1,1\n-2,1\n"
        self.refuses(long, "on line 20002", "--formula", "y ~ sqrt(x)")

    def test_what_makes_no_sense_is_refused(self):
        self.refuses(TABLE, "column 'g' must hold numbers for 'log(g)'", "--formula", "y ~ log(g)")
        self.refuses(TABLE, "column 'g' must hold numbers", "--formula", "g ~ a")
        self.refuses(TABLE, "both sides", "--formula", "y ~ a + y", status=2)
        self.refuses("1 1:2\n2 1:3\n", "LIBSVM", "--libsvm", "--formula", "y ~ x1", status=2)
        for words in (["--target", "y"], ["--features", "a"], ["--categorical", "a"], ["--no-intercept"]):
            self.refuses(TABLE, "excludes", "--formula", "y ~ a", *words, status=2)

    def test_a_short_formula_cannot_ask_for_too_much(self):
        self.refuses(TABLE, "nested over 100 deep", "--formula", "y ~ " + "(" * 5000, status=2)
        self.refuses(TABLE, "nested over 100 deep", "--formula", "y ~ I(" + "-" * 5000, status=2)
        powers = "*".join(f"I(a**{i})" for i in range(40))
        self.refuses(TABLE, "factors in all", "--formula", f"y ~ {powers}", status=2)
        codes = table([["a", "b", "y"], *([i, i, 1] for i in range(1500))])
        self.refuses(codes, "over 1000000 columns", "--formula", "y ~ C(a):C(b)", status=2)


class Saving(Command):
    def predict(self, model, contents, *words):
        lines = self.linreg("predict", model, self.file(contents, "new"), *words).split("\n")[1:-1]
        return [[None if cell == "NA" else float(cell) for cell in line.split(",")] for line in lines]

    def test_the_sample_of_version_3_predicts_by_its_formula(self):
        saved = json.loads(SAMPLE.read_text())
        self.assertEqual((saved["version"], saved["formula"]), (3, "log(rent) ~ . - building - zone + size:zone"))
        new = "other,age,zone,size\n1,10,park,50\n1,NA,centre,80\n1,40,centre,100\n"
        got = self.predict(SAMPLE, new, "--interval", "prediction")
        size, age, park, _ = saved["coefficients"]
        wanted = [50 * (size + park) + 10 * age, 100 * size + 40 * age]
        self.assert_close([got[0][0], got[2][0]], [value + saved["intercepts"][0] for value in wanted])
        self.assertEqual(got[1], [None] * 3)
        self.fit(FLATS, "--formula", saved["formula"], "--save", self.folder / "fresh")
        fresh = self.predict(self.folder / "fresh", new, "--interval", "prediction")
        self.assert_close(fresh[::2], got[::2], 1e-11)

    def test_categories_after_the_bar_are_absorbed(self):
        absorbed, dummies = self.folder / "absorbed", self.folder / "dummies"
        got = self.fit(TABLE, "--formula", "log(y) ~ . + a:w | g + C(w)", "--save", absorbed)
        wanted = self.fit(TABLE, "--formula", "log(y) ~ g + C(w) + a + b + a:w", "--save", dummies)
        self.assertEqual(got["features"], ["a", "b", "a:w"])
        for key in ("coefficients", "std_errors"):
            self.assert_close(got[key], wanted[key][-3:], 1e-9)
        self.assert_close(self.predict(absorbed, TABLE), self.predict(dummies, TABLE), 1e-9)
        self.refuses(TABLE, "absorbed categories need", "--formula", "y ~ a | g", "--by", "w", status=2)

    def test_new_rows_are_checked(self):
        model = self.folder / "model"
        self.fit(TABLE, "--formula", "y ~ log(a)*g", "--save", model)
        for new, cause in [
            ("a,g\n1,u\n\n-1,v\n", "on line 4"),
            ("a,g\n1,z\n", "has not seen"),
            ("a,g\nu,u\n", "numbers"),
        ]:
            self.assertIn(cause, self.linreg("predict", model, self.file(new, "new"), status=1))

    def test_a_file_without_a_header_must_keep_the_places(self):
        values, model = [[a, b, y] for a, b, _, _, y in rows()], self.folder / "model"
        self.fit(npy(values), "--formula", "log(x3) ~ C(x1) + x1:x2", "--save", model)
        self.assertEqual(self.predict(model, npy(values)), self.predict(model, npy([row[:2] for row in values])))
        self.assertIn("not clear", self.linreg("predict", model, self.file(npy([[0, *values[0]]])), status=1))

    def test_a_formula_in_a_model_is_parsed_and_must_match(self):
        saved = json.loads(SAMPLE.read_text())
        for change in [
            {"formula": "log(rent) ~ __import__('os').getcwd()"},
            {"formula": "log(rent) ~ age + size + size:zone"},
            {"formula": "log(rent) ~ building"},
            {"formula": "rent + age ~ . - building - zone + size:zone"},
            {"formula": 7},
            {"dot": ["size", "zone"]},
            {"variables": [{"column": "size", "levels": ["1", "2"]}, *saved["variables"][1:]]},
        ]:
            model = self.file(json.dumps(saved | change), "model")
            self.assertIn("the model", self.linreg("predict", model, FLATS, status=1))


if __name__ == "__main__":
    unittest.main()
