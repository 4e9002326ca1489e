"""The command on LIBSVM text, against the same numbers as a table."""

import json
import random
import unittest

from command_support import Command, table

generator = random.Random(0)
ROWS = [[generator.uniform(-2, 2) if j == 8 or generator.random() < 0.4 else 0 for j in range(9)] for _ in range(60)]


def libsvm(rows, base=1, end="\n"):
    lines = ([f"{row[-1]:+}"] + [f"{j + base}:{value}" for j, value in enumerate(row[:-1]) if value] for row in rows)
    return table(lines, " ", end)


class Libsvm(Command):
    def test_it_is_recognised_and_gives_the_fit_of_the_table(self):
        wanted = self.fit(table(ROWS), "--covariance", "hc3")
        decorated = "\ufeff# a comment\n\n" + libsvm(ROWS, end=" # more\r\n").replace(" ", "\tqid:3 ", 1)
        for text in (libsvm(ROWS), libsvm(ROWS).strip(), decorated):
            got = self.fit(text, "--covariance", "hc3")
            self.assertEqual(got["features"], wanted["features"])
            self.assert_model(got, wanted, 1e-11)
            self.assert_close(got["std_errors"], wanted["std_errors"], 1e-11)
        got = json.loads(self.linreg("fit", "-", "--json", stdin=libsvm(ROWS, base=0).encode()))
        self.assertEqual(got["features"][0], "x0")
        self.assert_model(got, wanted, 1e-11)

    def test_a_saved_model_predicts_it(self):
        model = self.folder / "model.json"
        self.fit(libsvm(ROWS), "--save", model, "--plot", self.folder / "plot.svg")
        got, wanted = (
            self.linreg("predict", model, self.file(text), "--interval", "prediction").split()
            for text in (libsvm(ROWS[:5], end=" 99:1\n"), table(ROWS[:5]))
        )
        self.assertEqual(got[0], wanted[0])
        for ours, theirs in zip(got[1:], wanted[1:], strict=True):
            self.assert_close(json.loads(f"[{ours}]"), json.loads(f"[{theirs}]"), 1e-12)

    def test_very_many_columns_are_fitted_without_statistics(self):
        got = self.fit(libsvm(ROWS) + "0 100000:0\n", "--ridge", 1)
        wanted = self.fit(table([*ROWS, [0] * 9]), "--ridge", 1)
        self.assertIsNone(got["rank"])
        self.assert_close(got["coefficients"][:8], wanted["coefficients"], 1e-9)

    def test_mistakes_are_named(self):
        for word in ("3", "3:", "a:1", "-1:1", "3:nan", "3:1e999", "99999999999:1"):
            self.refuses(f"1 1:1\n2 {word}\n", "line 2")
        for first in ("1,2 1:1", "60 8", "1 1:nan"):
            self.refuses(f"{first}\n{libsvm(ROWS)}", "' on line 1")
        self.refuses("1,2 1:1\n", "starts with a finite number", "--libsvm")
        self.refuses("1\n2\n", "no line of the file has a feature", "--libsvm")
        self.refuses(libsvm(ROWS), "no option may name a column", "--weights", "x1", status=2)
        self.refuses(libsvm(ROWS), "--libsvm takes none", "--libsvm", "--skip", 1, status=2)


if __name__ == "__main__":
    unittest.main()
