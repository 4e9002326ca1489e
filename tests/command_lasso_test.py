"""The command's lasso and constraints. The columns are orthogonal with a mean square of 1, so each answer is known."""

import unittest
from xml.etree import ElementTree

from command_support import Command, table

SIGNS = [[1 if i >> j & 1 else -1 for j in range(3)] for i in range(16)]
TABLE = table([["a", "b<", "c", "y"], *([a, b, c, 5 + 3 * a - 2 * b + c / 4] for a, b, c in SIGNS)])


class Penalties(Command):
    def gives(self, wanted, *words):
        fit = self.fit(TABLE, *words)
        self.assert_model(fit, {"coefficients": wanted, "intercept": 5})
        self.assertEqual(fit["std_errors"], [None] * 3)
        self.assertIn("do not hold", fit["reasons"][0])
        return fit

    def test_a_lasso_thresholds_and_its_model_predicts(self):
        model = self.folder / "model.json"
        self.assertLess(self.gives([2.5, -1.5, 0], "--lasso", 0.5, "--save", model)["lasso"]["duality_gap"], 1e-13)
        predicted = self.linreg("predict", model, self.file("a,b<,c\n2,1,9\n", "new")).split()[-1]
        self.assert_close(float(predicted), 8.5)
        self.gives([1, 0, 0.25], "--lasso", 2, "--l1-ratio", 0.5, "--positive", "--penalty-factors", "c=0")
        self.assertIn("1 of 3 coefficients at zero", self.linreg("fit", self.file(TABLE), "--lasso", 0.5))

    def test_folds_choose_and_the_plot_shows_the_path(self):
        plot = self.folder / "path.svg"
        for rule in ("cv", "1se"):
            words = ("--lasso", rule, "--folds", 2, "--penalties", "1,0.125", "--plot", plot)
            search = self.gives([2.875, -1.875, 0.125], *words)["lasso"]
            self.assert_close(search["scores"], [2 + 1 / 16, 3 / 64])
            self.assertTrue(search["at_edge"])
        texts = {element.text for element in ElementTree.parse(plot).iter()}
        self.assertLessEqual({"Lasso path of y", "Validation error", "a", "b<", "best", "1se"}, texts)

    def test_constraints_name_terms_or_list_them(self):
        self.gives([2, -1, 0.25], "--lower", -1, "--upper", "A=2,c=inf")
        self.gives([1, 0, 0], "--positive", "--sum-to", 1)
        self.gives([4, -1, 7], "--equal", "a,b<=3", "--equal", "0,0,2=14")
        matrix = self.file("# smooth\n0 1, 0\n", "matrix")
        self.gives([3, 1, 0.25], "--ridge", 16, "--penalty-matrix", matrix, "--prior", "0,4,0")

    def test_what_cannot_be_done_is_refused(self):
        for text, *words in (
            ("cross", "--lower", "c=2", "--upper", 1),
            ("upper bounds of columns 0, 1, 2", "--upper", 0.25, "--sum-to", 1),
            ("3 terms", "--lower", "1,2"),
            ("no column", "--lower", "d=1"),
            ("do not hold", "--positive", "--covariance", "hc3"),
            ("without --lasso", "--lasso", 1, "--sum-to", 1),
            ("--ridge with a positive number", "--prior", 1),
            ("cv or 1se", "--lasso", 1, "--folds", 3),
        ):
            with self.subTest(words):
                self.refuses(TABLE, text, *words, status=2)


if __name__ == "__main__":
    unittest.main()
