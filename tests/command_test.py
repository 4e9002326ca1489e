"""The linreg command, run as a user runs it: command_test.py PATH_TO_LINREG."""

import json
import random
import struct
import unittest
from xml.etree import ElementTree

from command_support import BODY, DATA, EXPECTED, HEADER, REFERENCE, ROWS, WORKED, Command, npy, table


class Fit(Command):
    def test_worked_example(self):
        got = self.fit(WORKED)
        self.assert_model(got, EXPECTED["closed_form"], 0)
        self.assertEqual([got[key] for key in ("features", "rank", "rows", "device")], [["x1", "x2"], 2, 200, "cpu"])
        self.assert_model(self.fit(WORKED, "--ridge", 1), EXPECTED["ridge_1"])
        self.assert_model(self.fit(WORKED, "--solver", "gd"), EXPECTED["closed_form"], 1e-9)
        descent = self.fit(WORKED, "--solver", "gd", "--learning-rate", 0.1, "--epochs", 10)
        self.assert_model(descent, EXPECTED["descent_rate_0.1_epochs_10"])

    @unittest.skipUnless((REFERENCE / "real").exists(), "point LINREG_TEST_DATA at the reference data")
    def test_real_tables_as_they_stand(self):
        for name, wanted in json.loads((REFERENCE / "real/expected.json").read_text()).items():
            with self.subTest(name):
                chosen = ["--features", ",".join(wanted["features"])] if name.startswith(("air", "ENB")) else []
                got = self.fit(REFERENCE / "real" / name, "--target", wanted["target"], *chosen)
                self.assert_model(got, wanted, 1e-11)
                for key in ("features", "rows", "rank"):
                    self.assertEqual(got[key], wanted[key])
                if "std_errors" not in wanted:
                    self.assertEqual([error is None for error in got["std_errors"]].count(True), 3)
                    continue
                for key in set(wanted) - {"target", "features", "hc3_std_errors"}:
                    self.assert_close(got[key], wanted[key], 1e-8)
                robust = self.fit(
                    REFERENCE / "real" / name, "--target", wanted["target"], "--covariance", "hc3", *chosen
                )
                self.assert_close(robust["std_errors"], wanted["hc3_std_errors"], 1e-8)

    def test_columns_are_chosen_by_name(self):
        swapped = self.fit(WORKED, "--features", "X2,x1", "--target", "Y")
        self.assertEqual(swapped["features"], ["x2", "x1"])
        self.assert_close(swapped["coefficients"], EXPECTED["closed_form"]["coefficients"][::-1])
        self.assertEqual(self.fit(WORKED, "--no-intercept")["intercept"], 0)
        both = self.fit(WORKED, "--target", "x2,y")
        self.assertEqual(both["coefficients"][1], self.fit(WORKED, "--features", "x1")["coefficients"])
        self.refuses(WORKED, "nearest are 'x1'", "--target", "x11", status=2)
        self.refuses(WORKED, "used twice", "--features", "x1,y", status=2)
        self.refuses(table([["a", "a", "y"]] + BODY), "both named 'a'")

    def test_a_weight_counts_as_repeats(self):
        weighted = table([HEADER + ["n"]] + [row + [i % 3] for i, row in enumerate(BODY)])
        repeated = table([HEADER] + [row for i, row in enumerate(BODY) for _ in range(i % 3)])
        self.assert_model(self.fit(weighted, "--weights", "n"), self.fit(repeated))
        self.refuses(weighted + "1,2,3,-1\n", "negative weight", "--weights", "n")

    def test_failures_have_their_own_statuses(self):
        self.refuses(self.folder / "absent", "cannot open", status=2)
        self.refuses(WORKED, "ridge must be", "--ridge", -1, status=2)
        self.refuses(WORKED, "needs --solver gd", "--epochs", 5, status=2)
        self.refuses(WORKED, "is stable", "--solver", "gd", "--learning-rate", 9)
        self.assertIn("cpu", self.linreg("devices"))
        self.assertRegex(self.linreg("--version"), r"linreg \d+\.\d+")


class Reading(Command):
    def test_every_form_gives_the_clean_result(self):
        commas = [[cell.replace(".", ",") for cell in row] for row in ROWS]
        forms = {
            "tabs": table(ROWS, "\t"),
            "decimal commas": table(commas, ";"),
            "quoted decimal commas": table([[f'"{cell}"' for cell in row] for row in commas]),
            "aligned": table([[""] + row for row in ROWS], " \t  "),
            "padded": table(ROWS, " , "),
            "Windows": "\ufeff" + table(ROWS, end="\r\n"),
            "old Mac": table(ROWS, end="\r"),
            "no last line end": table(ROWS).strip(),
            "blank rows and columns": table([row + ["", ""] for row in ROWS], end="\n,,,,\n\n"),
            "titles": "Run 7,,\n# a comment, with, some, commas\nDate:,2027\n\n" + table(ROWS) + "# end\n",
            "no header": table(BODY),
            "header in a comment": "# made by a program\n# " + table(ROWS, " "),
            "row labels": table([[""] + HEADER] + [[i] + row for i, row in enumerate(BODY)]),
            "R's row labels": table([HEADER] + [[f'"{i + 1}"'] + row for i, row in enumerate(BODY)], " "),
            "Fortran": table([[f"{float(cell):+.17E}".replace("E", "D") for cell in row] for row in BODY], "  "),
            "gaps": table(ROWS + [[1, gap, 2] for gap in ("", "NA", "NaN", "null", "?")]),
            "npy": npy(BODY),
            "Fortran-order npy": npy(BODY, fortran=True),
            "npy with gaps": npy(BODY + [[1, "nan", 2]]),
        }
        for name, contents in forms.items():
            with self.subTest(name):
                got = self.fit(contents)
                self.assertEqual((got["features"], got["rows"]), (["x1", "x2"], 200))
                self.assert_model(got, EXPECTED["closed_form"])
                piped = self.linreg("fit", "-", "--json", stdin=self.file(contents).read_bytes())
                self.assertEqual(json.loads(piped), got)
        self.assert_model(self.fit(npy(BODY, "f")), EXPECTED["closed_form"], 1e-6)

    def test_arrays_of_small_types(self):
        rows = [[i % 7, i * i % 11, i * i * i % 13] for i in range(1, 30)]
        wanted = self.fit(npy(rows))
        upper_halves = [[struct.unpack("<HH", struct.pack("<f", value))[1] for value in row] for row in rows]
        for contents in (npy(rows, "e"), npy(rows, "b"), npy(rows, "B", True), npy(upper_halves, "H", descr="<V2")):
            self.assert_model(self.fit(contents), wanted)
        self.assert_model(self.fit(npy([*rows, [1, -99.9, 3]], "e"), "--missing=-99.9"), wanted)

    def test_a_tolerance_gives_a_fit_without_statistics(self):
        got = self.fit(WORKED, "--tolerance", "1e-3")
        self.assert_model(got, EXPECTED["closed_form"])
        self.assertLessEqual(got["estimated_error"], 1e-3)
        self.refuses(WORKED, "--tolerance leaves out", "--tolerance", "1e-3", "--covariance", "hc1", status=2)

    def test_numbers_as_spreadsheets_show_them(self):
        written = 'a,y\n"$1,200.50",5%\n(3),12.5 %\n\u22127,+100%\n$ 8,50%\n'
        self.assertEqual(self.fit(written), self.fit("a,y\n1200.5,0.05\n-3,0.125\n-7,1\n8,0.5\n"))

    def test_what_is_ambiguous_names_the_flag_that_settles_it(self):
        marks = "a;y\n1,234;1\n2,500;3\n7,125;4\n"
        self.refuses(marks, "--decimal")
        thousands, decimals = (self.fit(marks, "--decimal", mark)["coefficients"][0] for mark in ".,")
        self.assert_close(thousands * 1000, decimals)
        years = table([[2019, 2020, 2021]] + BODY)
        self.refuses(years, "--header or --no-header")
        self.assertEqual([self.fit(years, flag)["rows"] for flag in ("--header", "--no-header")], [200, 201])
        latin = table([["é", "x2", "y"]] + BODY).encode("cp1252")
        self.refuses(latin, "line 1 is not UTF-8 text: name the file's encoding with --encoding")
        self.assertEqual(self.fit(latin, "--encoding", "windows-1252")["features"], ["é", "x2"])
        self.assertEqual(self.fit(table(ROWS).encode("utf-16"), "--encoding", "UTF-16")["rows"], 200)
        self.refuses(table(ROWS) + "Source: us\n", "--skip-footer")
        self.assertEqual(self.fit(table(ROWS) + "Source: us\n", "--skip-footer", 1)["rows"], 200)

    def test_bad_files_are_refused_with_the_place(self):
        for tail, text in {
            "1,abc,2\n": "'abc' on line 202",
            "1,2\n": "line 202 has 2 values",
            "1,2,3,4\n": "line 202 has 4 values",
            "1,1e999,2\n": "infinite value '1e999' on line 202",
            '1,"2,3\n4,5,6\n': "line 202 has a quote",
        }.items():
            self.refuses(table(ROWS) + tail, text)
        self.refuses("", "no rows")
        self.refuses("a,b\n", "no rows")
        self.refuses('"', "quote", "--no-header")
        self.refuses("1," * 1_000_001, "over 1000000 columns")
        self.refuses(table(ROWS) + "x" * 40_000_000, "MiB long")
        self.refuses(npy(BODY)[:-8], "199 of 200 rows")
        self.refuses(npy(BODY, descr="<i8"), "'<i8'")

    def test_text_becomes_dummies(self):
        levels = ["b", 'say "a",\nplease', "Z"]
        quoted = ['"' + level.replace('"', '""') + '"' for level in levels]
        got = self.fit(
            table([["id", "kind"] + HEADER] + [[f"r{i}", quoted[i % 3]] + row for i, row in enumerate(BODY)])
        )
        self.assertEqual(got["features"], ["kind=b", "kind=" + levels[1], "x1", "x2"])
        dummies = self.fit(table([[int(i % 3 == 0), int(i % 3 == 1)] + row for i, row in enumerate(BODY)]))
        self.assert_model(got, dummies)
        codes = [[[9, 10, 2][i % 3]] + row for i, row in enumerate(BODY)]
        for contents in (table(codes), npy(codes)):
            coded = self.fit(contents, "--categorical", "x1")
            self.assertEqual(coded["features"][:2], ["x1=9", "x1=10"])
            self.assert_model(coded, dummies)

    def test_a_table_that_spans_blocks_and_spills_to_disk(self):
        draw = random.Random(1).randrange
        rows = [[draw(9), draw(9), draw(9), i % 2] for i in range(1000)]
        text = table([[a, b, c, ["no", '"y\nes"'][kind], a + 2 * b - c + 5 * kind] for a, b, c, kind in rows])
        large = "a,b,c,kind,y\n" + text * 900
        got = self.fit(large)
        self.assertEqual(got["rows"], 900_000)
        self.assert_close(got["coefficients"], [1, 2, -1, 5], 1e-11)
        self.refuses(large + "1,x,3,no,4\n", "'x' on line 1350002")


KINDS = table([["kind"] + HEADER] + [["abc"[i % 3]] + row for i, row in enumerate(BODY)])


class Output(Command):
    def test_the_table_names_what_was_left_out_and_what_is_dependent(self):
        rows = (
            [["id", "twin"] + HEADER] + [[f"r{i}", row[0]] + row for i, row in enumerate(BODY)] + [["r", 1, 1, "", 1]]
        )
        text = self.linreg("fit", self.file(table(rows)))
        self.assertRegex(text, r"x2 +-2.026653 +0.0\d+ +-\d")
        for part in ("200 rows used; 1 left out", "'id' is left out", "Dependent on each other: twin, x1", "R² 0.9"):
            self.assertIn(part, text)

    def test_what_cannot_be_estimated_is_null(self):
        for words in (["--ridge", 1], ["--ridge", "cv"], ["--solver", "gd", "--epochs", 1]):
            self.assertEqual(self.fit(WORKED, *words)["p_values"], [None, None])
        self.assertEqual(self.fit(WORKED, "--solver", "gd")["std_errors"], self.fit(WORKED)["std_errors"])

    def test_ridge_is_chosen_by_validation(self):
        for words in (["cv"], ["gcv"], ["kfold", "--folds", 4], ["kfold", "--fold-by", "kind"]):
            got = self.fit(KINDS, "--features", "x1,x2", "--penalties", "1e3,1,50", "--ridge", *words)
            self.assertEqual((got["ridge"], got["ridge_search"]["at_edge"]), (1, True))
            self.assert_model(got, EXPECTED["ridge_1"])
        self.refuses(WORKED, "--folds needs --ridge kfold", "--folds", 3, status=2)

    def test_clusters_of_one_row_are_hc1(self):
        rows = table([["id"] + HEADER] + [[i] + row for i, row in enumerate(BODY)])
        self.assert_close(
            self.fit(rows, "--cluster", "id")["std_errors"], self.fit(WORKED, "--covariance", "hc1")["std_errors"]
        )

    def test_each_group_is_its_own_fit(self):
        groups = self.fit(KINDS + "d,1,2,3\n", "--by", "kind")["groups"]
        self.assertEqual(
            [(group["group"], group["status"]) for group in groups[2:]], [("c", "ok"), ("d", "rank_deficient")]
        )
        alone = self.fit(table(BODY[1::3]))
        self.assert_model(groups[1], alone, 1e-12)
        self.assert_close(groups[1]["std_errors"], alone["std_errors"], 1e-10)
        self.assertRegex(
            self.linreg("fit", self.file(KINDS), "--by", "kind"), r"\nb +67 +[\d.]+ +[\d.]+ +-[\d.]+ +[\d.]+  ok"
        )

    def test_text_from_the_file_stays_text(self):
        name = '=<b>&"\x1b[31m",'
        contents = table([["x1", "x2", '"' + name.replace('"', '""') + '"']] + BODY)
        model, plot = self.folder / "model", self.folder / "plot.svg"
        text = self.linreg("fit", self.file(contents), "--save", model, "--plot", plot, "--solver", "gd")
        self.assertNotIn("\x1b", text)
        self.assertEqual(self.fit(contents)["target"], name)
        labels = [element.text for element in ElementTree.parse(plot).iter()]
        self.assertTrue({name.replace("\x1b", "\\x1b"), "Loss", "Normal quantiles"} <= set(labels))
        self.assertEqual(self.linreg("predict", model, WORKED).split("\n")[0], '"predicted_=<b>&""\\x1b[31m"","')

    def test_a_plot_stays_small(self):
        self.fit(table(ROWS + BODY * 500), "--plot", self.folder / "plot.svg", "--ridge", "gcv")
        self.assertLess((self.folder / "plot.svg").stat().st_size, 150_000)

    def test_a_failure_loses_no_file(self):
        model = self.file("old", "model")
        self.refuses("a,b\n", "no rows", "--save", model)
        self.refuses(table(ROWS), "is the input", "--save", self.folder / "table", status=2)
        self.assertEqual((model.read_text(), (self.folder / "table").read_text()), ("old", table(ROWS)))


class Predict(Command):
    def predict(self, contents, *words, model=DATA / "model-v1.json", status=0):
        return self.linreg("predict", self.file(model, "model"), self.file(contents), *words, status=status)

    def test_the_sample_of_version_1_predicts_as_a_fresh_model_does(self):
        fresh = self.folder / "fresh"
        got = self.fit(KINDS, "--save", fresh)
        new = "X2,other,kind,x1\n0,p,a,0\n1,q,c,2\n1,r,,2\n,,,\n0,s,b,0\n,,,\n"
        lines = [line.split(",") for line in self.predict(new, "--interval", "confidence").split()]
        self.assertEqual(
            [lines[0], lines[3], lines[4], len(lines)],
            [["predicted_y", "lower_y", "upper_y"], ["NA"] * 3, ["NA"] * 3, 7],
        )
        self.assert_close(
            list(map(float, lines[1])), [got[key] for key in ("intercept", "intercept_lower", "intercept_upper")]
        )
        _, c, x1, x2 = got["coefficients"]
        self.assert_close(float(lines[2][0]), got["intercept"] + c + 2 * x1 + x2)
        self.assert_close(float(self.predict(new, model=fresh).split()[2]), float(lines[2][0]))

    def test_the_sample_of_version_2_keeps_its_weights_and_degrees_of_freedom(self):
        """It was saved from this table and these options."""
        rows = "x,y,w,g\n" + "".join(f"{i % 5},{i * i % 7},{100 * (1 + i % 3)},{i % 4}\n" for i in range(12))
        got = self.fit(rows, "--target", "y", "--weights", "w", "--cluster", "g")
        self.assertEqual(got["df_test"], 3)

        def width(*words):
            lines = self.predict("x,w\n0,200\n0,2\n", "--interval", *words, model=DATA / "model-v2.json").split()
            return [float(line.split(",")[2]) - float(line.split(",")[1]) for line in lines[1:]]

        mean = got["intercept_upper"] - got["intercept_lower"]
        self.assert_close(width("confidence"), [mean, mean])
        usual, light = width("prediction", "--weights", "w")
        self.assert_close(width("prediction"), [usual, usual])
        self.assert_close(light**2 - mean**2, 100 * (usual**2 - mean**2))

    def test_an_intercept_alone_predicts_the_mean_of_the_rows_that_have_weight(self):
        model, rows = self.folder / "fresh", "y,w\n1,1\n2,1\n6,1\n50,0\n"
        words = ("--target", "y", "--weights", "w", "--intercept-only")
        got = self.fit(rows, *words, "--save", model)
        self.assertEqual((got["intercept"], got["rows"], got["rows_of_weight_zero"]), (3, 3, 1))
        text = self.linreg("fit", self.file(rows), *words)
        self.assertIn("1 left out for a weight of zero", text)
        self.assertIn("there is no F test", text)
        self.assertEqual(self.predict("x\n7\n8\n", model=model), "predicted_y\n3\n3\n")

    def test_one_column_keeps_its_empty_rows(self):
        model = self.folder / "fresh"
        self.fit("x,y\n1,3\n2,5\n4,9\n", "--save", model)
        self.assertEqual(self.predict("x\n\n10\n\n20\n\n", model=model), "predicted_y\nNA\n21\nNA\n41\n")
        self.fit("kind,y\na,3\nb,5\nb,9\n", "--save", model)
        self.assertEqual(self.predict("kind\nb\na\n", model=model), "predicted_y\n7\n3\n")

    def test_what_does_not_match_is_named(self):
        self.assertIn("row 2 has 'z' in column 'kind'", self.predict("kind,x1,x2\na,1,2\nz,1,2\n", status=1))
        self.assertIn("no column 'x2'", self.predict("kind,x1\na,1\n", status=2))
        saved = (DATA / "model-v1.json").read_text()
        for damaged, text in {
            saved[:200]: "cannot be read",
            saved.replace('"version": 1', '"version": 4'): "version '4'",
            saved.replace('"kind=b",', ""): "do not match",
            "[" * 100_000: "not a linreg model",
        }.items():
            self.assertIn(text, self.predict(KINDS, model=damaged, status=1))


if __name__ == "__main__":
    unittest.main()
