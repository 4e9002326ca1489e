"""Files that could be misread without a word: command_misread_test.py PATH_TO_LINREG."""

import json
import os
import random
import subprocess
import unittest
from typing import Any

from command_support import DATA, LINREG, Command, Contents, npy, table

MISREAD = DATA / "misread"
CLEAN = (MISREAD / "clean.csv").read_text()
NAMED = (MISREAD / "names.csv").read_text()
HOUSES = [[int(cell) for cell in line.split(",")] for line in CLEAN.split()[1:]]
EXACT = {"coefficients": [3.311470755788884, -1.307338513979246], "intercept": 20.837705250833277}


def with_levels(*levels: str) -> str:
    """The houses, behind a column that takes the levels in turn."""
    rows = [[levels[i % len(levels)], *row] for i, row in enumerate(HOUSES)]
    return "kind,area,age,price\n" + table(rows)


class Misread(Command):
    def assert_clean(self, contents: Contents, *words: object, note: str = "") -> Any:
        got = self.fit(contents, *words)
        self.assertEqual(got["rows"], 8)
        self.assert_model(got, EXACT)
        self.assertIn(note, " ".join(got["notes"]))
        return got


class Rows(Misread):
    def test_names_are_row_labels(self) -> None:
        for contents in (NAMED, NAMED.replace("lot 3", "lot 2"), NAMED.replace("lot 3", "")):
            self.assertIn("row labels", self.assert_clean(contents)["columns_left_out"][0]["reason"])
        self.assertEqual(len(self.fit(NAMED, "--features", "house")["features"]), 7)

    def test_a_column_that_is_left_out_costs_no_rows(self) -> None:
        self.assert_clean(with_levels("checked", ""))

    def test_totals_are_left_out(self) -> None:
        header, *lines = NAMED.splitlines(keepends=True)
        halves = ["".join(lines[:4]), "".join(lines[4:])]
        years = "," + CLEAN.split()[0] + "\n" + table([2001 + i, *row] for i, row in enumerate(HOUSES))
        forms: dict[str, Contents] = {
            "last": MISREAD / "total.csv",
            "first": header + "All houses,654,164,2118\n" + "".join(lines),
            "no label": CLEAN + "654,164,2118\n",
            "unknown label": NAMED + "Yhteensä,654,20.5,2118\n",
            "with a gap": NAMED + "TOTAL:,654,,2118\n",
            "statistics": NAMED + "Sum,654,164,2118\nMean,81.8,20.5,264.8\nMedian,78,20,256.5\n",
            "subtotals": f"{header}{halves[0]}Subtotal,295,88,951\n{halves[1]}Subtotal,359,76,1167\nTotal,654,164,2118",
            "a group of one": f"{header}{lines[0]}A total,62,31,188\n{''.join(lines[1:])}B total,592,133,1930\n",
            "means alone": NAMED + "Average,81.75,20.5,264.75\n",
            "label among numbers": CLEAN + "Total,164,2118\n",
            "label among row numbers": years + "Total,654,164,2118\n",
        }
        for name, contents in forms.items():
            with self.subTest(name):
                self.assertEqual(self.assert_clean(contents, note="of totals")["rows_left_out"], 0)
        self.assertIn("totals was left out: 'Total' on line 10", self.linreg("fit", MISREAD / "total.csv"))
        self.assertEqual(self.fit(MISREAD / "total.csv", "--keep-totals")["rows"], 9)

    def test_a_total_is_found_below_many_blocks(self) -> None:
        got = self.fit(CLEAN + table(HOUSES) * 99_999 + "65400000,16400000,211800000\n")
        self.assertEqual(got["rows"], 800_000)
        self.assert_model(got, EXACT, 1e-11)

    def test_data_that_resembles_totals_is_kept(self) -> None:
        company = self.fit(NAMED + "Total,70,15,240\n")
        self.assertEqual(company["rows"], 9)
        self.assertIn("does not sum up", company["notes"][0])
        for series in ([1, 2, 3], [1, 2, 3, 4, 10], [2**i for i in range(20)]):
            self.assertEqual(self.fit("x,y\n" + table([x, 2 * x] for x in series))["rows"], len(series))
        draw = random.Random(1)
        for size in range(12, 60):
            rows = [[["Total", "Average", "Poor"][i % 3], draw.randrange(9), draw.randrange(9)] for i in range(size)]
            self.assertEqual(self.fit("kind,x,y\n" + table(rows))["rows"], size)
            grades = [[["Poor", "Average", "Good"][i % 3], 2 + i % 3 + draw.randrange(2)] for i in range(size)]
            self.assertEqual(self.fit("grade,y\n" + table(grades))["rows"], size)

    def test_plot_commands_are_passed_over(self) -> None:
        self.assertEqual(self.assert_clean(MISREAD / "plot-commands.xvg")["features"], ["x1", "x2"])
        self.assert_clean("@TYPE xy dy\n" + table(HOUSES[:4], " ") + "@s0 line 2\n" + table(HOUSES[4:], " "))
        self.assert_clean('@title "Prices"\n@legend 0.78, 0.8\n' + table(HOUSES, " "))
        self.assert_clean("@" + NAMED.replace("lot ", "@lot"))

    def test_numbers_as_names_need_a_flag(self) -> None:
        spectra = (MISREAD / "numbers-as-names.csv").read_text()
        for contents in (
            spectra,
            spectra.replace("400,410,420", "400.5,410.5,420.5"),
            "4000,8000,9000\n" + table(HOUSES),
        ):
            self.refuses(contents, "--header")
            self.assertEqual([self.fit(contents, flag)["rows"] for flag in ("--header", "--no-header")], [8, 9])
        self.assert_clean(table(HOUSES))
        self.assertEqual(self.fit("0 0\n0.1 0.3\n0.2 0.5\n0.3 0.8\n")["rows"], 4)

    def test_what_is_dropped_from_the_table_is_named(self) -> None:
        self.assert_clean("8\n" + table(HOUSES), note="passed over: line 1")
        self.assert_clean("area,age,price\n" + table([i, *row] for i, row in enumerate(HOUSES)), note="row label")
        self.refuses(with_levels("a", "b").replace(",price", ""), "3 names, but the rows have 4")


class Cells(Misread):
    def test_marks_for_missing(self) -> None:
        self.assert_clean(MISREAD / "dot-for-missing.csv")
        self.assert_clean(MISREAD / "stars-for-missing.csv")
        for mark in ("..", ".a", "*", "*" * 12, '"NA"'):
            self.assert_clean(CLEAN.replace("price\n", f"price\n70,{mark},230\n"))
        self.assertEqual(self.fit(with_levels("a", "b") + ".,1,2,3\n***,1,2,3\n")["rows_left_out"], 2)
        self.assertEqual(self.fit(with_levels("*", "**"))["features"][0], "kind=**")

    def test_codes_for_missing(self) -> None:
        self.assert_clean(MISREAD / "minus-999.csv", "--missing=-999")
        self.assert_clean(CLEAN + "1,-999.00,3\n1,none,3\n99,2,3\n", "--missing", "-999,none", "--missing", 99)
        self.assert_clean(CLEAN.replace(",", ";") + "1;-99,9;3\n", "--missing=-99,9")
        self.assert_clean(npy([*HOUSES, [1, -99.9, 3]], "f"), "--missing=-99.9")
        self.assertEqual(
            self.fit(with_levels("1", "2") + "-9,1,2,3\n", "--categorical", "kind", "--missing=-9")["rows"], 8
        )

    def test_a_level_can_be_called_na(self) -> None:
        got = self.fit(MISREAD / "level-named-na.csv")
        self.assertEqual((got["rows"], got["features"]), (8, ["region=NA", "area"]))
        self.assertEqual(self.fit(with_levels("K", "Na"))["rows"], 8)
        self.assertEqual(self.fit(with_levels('"1"', '"2"') + '"NA",1,2,3\n', "--categorical", "kind")["rows"], 8)
        bare = self.fit(with_levels("EU", "AS") + "NA,1,2,3\n")
        self.assertEqual(bare["rows"], 8)
        self.assertIn("'NA' on line 10 is a missing value", bare["notes"][0])

    def test_levels_that_look_alike_are_named(self) -> None:
        self.assertIn("'South' and 'south'", self.linreg("fit", MISREAD / "levels-in-two-cases.csv"))
        for pair in (("ÉTÉ", "été"), ("STRASSE", "Straße"), ("a", "ａ"), ("St Paul", "StPaul")):
            self.assertIn("'{}' and '{}'".format(*pair), self.fit(with_levels(*pair))["notes"][0])
        self.assertIn("'A' and 'a'", self.fit(with_levels("A", "a"), "--by", "kind")["notes"][0])
        self.assertIn("only one row", self.fit(with_levels("north", "south") + "nroth,1,2,3\n")["notes"][0])
        self.assertEqual(self.fit(with_levels("A+", "A-"))["notes"], [])

    def test_unicode_forms_are_one_level_and_one_name(self) -> None:
        got = self.fit(with_levels("a", "\u00e9", "a", "e\u0301"))
        self.assertEqual(got["features"][:2], ["kind=\u00e9", "area"])
        self.assert_model(got, self.fit(with_levels("a", "b")))
        self.assert_clean(CLEAN.replace("price", "cou\u0302t"), "--target", "CO\u00dbT")

    def test_characters_may_straddle_blocks(self) -> None:
        contents = "kind,y\n" + "東京都,1\n大阪府,2\n" * 400_000
        for encoding in ("UTF-8", "UTF-16"):
            self.assertEqual(self.fit(contents.encode(encoding), "--encoding", encoding)["rows"], 800_000)
        self.refuses(contents.encode() + b"\xe6\x9d", "line 800002 is not UTF-8")

    def test_dots_that_may_mark_thousands_need_a_flag(self) -> None:
        dotted = MISREAD / "dots-for-thousands.tsv"
        for contents in (dotted, "x,y\n1,950\n2,1.253\n3,1.617\n", "x,y\n" + "1,950\n2,990\n" * 900 + "3,1.250\n"):
            self.refuses(contents, "--decimal")
        self.assert_model(self.fit(dotted, "--decimal", ","), self.fit(dotted.read_text().replace(".", "")), 0)
        for contents in (
            "x,y\n1,1.250\n2,2.500\n3,3.000\n",
            "x,y\n1,950\n2,1.250\n3,0.5\n",
            "x,y\n1,2\n2,2.125\n3,4\n",
        ):
            self.assertEqual(self.fit(contents), self.fit(contents, "--decimal", "."))

    def test_a_column_has_one_unit(self) -> None:
        for first, second in (("$5", "€10"), ("5%", "15"), ("5 £", "10%")):
            self.refuses(f"x,y\n{first},1\n{second},2\n", "mixes units")
        self.refuses("x,y\n" + "5%,1\n" * 1_000_000 + "15,2\n", "'15' on line 1000002")
        self.assertEqual(self.fit("x,y\n$5,0\n6,5%\n8,7%\n"), self.fit("x,y\n5,0\n6,0.05\n8,0.07\n"))

    def test_a_number_too_small_for_f64_is_zero(self) -> None:
        self.assertEqual(self.fit("x,y\n1e-999,1\n1,3\n2,4\n"), self.fit("x,y\n0,1\n1,3\n2,4\n"))


class Predicting(Command):
    def train(self, contents: Contents, *words: object) -> None:
        self.fit(contents, "--save", self.folder / "model", *words)

    def edit_model(self, **changes: object) -> None:
        """Leaves the model as release 0.1 wrote it, apart from the changes."""
        model = json.loads((self.folder / "model").read_text())
        del model["columns"], model["missing"]
        self.file(json.dumps(model | changes), "model")

    def predict(self, contents: Contents, *words: object) -> list[float | None]:
        lines = self.linreg("predict", self.folder / "model", self.file(contents), *words).split()[1:]
        return [None if line == "NA" else round(float(line), 9) for line in lines]

    def declines(self, contents: Contents, text: str) -> None:
        self.assertIn(text, self.linreg("predict", self.folder / "model", self.file(contents), status=1))

    def test_one_column_is_not_cut_at_its_decimal_commas(self) -> None:
        self.train("x1,y\n1,1\n2,2\n4,4\n")
        for contents in ("x1\n1,5\n2,25\n", "1,5\n2,25\n"):
            self.assertEqual(self.predict(contents, "--decimal", ","), [1.5, 2.25])
        self.declines("x1\n1,5\n2,25\n", "--decimal")
        self.assertEqual(self.predict("x1\n1,5\n2,25\n", "--separator", ","), [5, 25])
        self.assertEqual(self.predict("x1\n7,5\n3\n2,25\n"), [7.5, 3, 2.25])
        self.assertEqual(self.predict("x1\n1,500\n2,250\n", "--decimal", "."), [1500, 2250])
        self.assertEqual(self.predict("x1\n2 500\n1 250\n"), [2500, 1250])
        self.assertEqual(self.predict("x1\n5 €\n7 €\n"), [5, 7])
        self.assertEqual(self.predict('"x1"\n"1",5\n"2",25\n'), [5, 25])
        self.declines("x1\n$5\n€10\n", "mixes units")

    def test_a_file_without_names_must_have_the_training_columns(self) -> None:
        self.train("1,0,1\n0,1,10\n2,3,32\n5,1,15\n")
        for forget in (False, True):
            if forget:
                self.edit_model()
            for contents in ("4,2\n", "4,2,0\n", npy([[4, 2]])):
                self.assertEqual(self.predict(contents), [24])
            for contents in ("9,4,2,0\n", npy([[9, 4, 2, 0]])):
                self.declines(contents, "4 columns and no header, and the training file had 3")
        self.train("id,x1,y\n7,1,1\n8,2,2\n5,4,4\n", "--features", "x1")
        self.declines("9,3,3\n", "no header")
        self.train("1,1,7\n2,2,3\n4,4,5\n", "--features", "x1", "--target", "x2")
        self.assertEqual(self.predict("3,0,0\n"), [3])

    def test_each_row_gets_a_line(self) -> None:
        self.train("x1,x2,y\n1,0,1\n0,1,10\n2,3,32\n5,1,15\n", "--missing=-999")
        self.assertEqual(self.predict("x1,x2\n4,2\n,\n,\n\n"), [24, None, None])
        self.assertEqual(self.predict(",\nNA,NA\n4,2\n,"), [None, None, 24, None])
        self.assertEqual(self.predict('x1,x2\n-999,1\n.,1\n"NA",***\n4,2\n'), [None, None, None, 24])
        self.assertEqual(self.predict("id,x1,x2\na,4,2\nb,1,1\nTotal,5,3\n"), [24, 11, None])
        self.train("x,y\n1,1\n2,2\n4,4\n")
        self.assertEqual(self.predict('x\n3\n\n""\n\n'), [3, None, None])

    def test_levels_are_read_as_the_model_has_them(self) -> None:
        self.train('kind,y\n"NA",1\n"NA",1\n\u00e9,2\n\u00e9,2\n')
        self.assertEqual(self.predict('kind,n\n"NA",1\nNA,1\ne\u0301,1\n.,1\n'), [1, None, 2, None])
        self.edit_model(variables=[{"column": "kind", "levels": [".", "e\u0301"]}], terms=["kind=e\u0301"])
        self.assertEqual(self.predict("kind,n\n.,1\n\u00e9,1\ne\u0301,1\n"), [1, 2, 2])


class Saving(Command):
    def test_the_model_is_saved_though_nobody_reads_the_report(self) -> None:
        draw = random.Random(1).random
        wide = self.file(table([draw() for _ in range(200)] for _ in range(300)))
        model = self.file("old", "model")
        reader, writer = os.pipe()
        os.close(reader)
        subprocess.run([LINREG, "fit", wide, "--save", model], stdout=writer, check=False)
        os.close(writer)
        self.assertEqual(len(json.loads(model.read_text())["coefficients"]), 199)

    def test_the_report_is_printed_though_the_model_cannot_be_saved(self) -> None:
        absent = self.folder / "absent/model"
        done = subprocess.run([LINREG, "fit", self.file(CLEAN), "--save", absent], capture_output=True, check=False)
        self.assertEqual(done.returncode, 3)
        self.assertIn(b"8 rows used", done.stdout)


if __name__ == "__main__":
    unittest.main()
