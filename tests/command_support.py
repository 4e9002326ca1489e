"""What the tests of the linreg command share. Each is run as NAME_test.py PATH_TO_LINREG."""

import json
import os
import struct
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

LINREG = sys.argv.pop(1)
DATA = Path(__file__).parent / "data"
REFERENCE = Path(os.environ.get("LINREG_TEST_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
WORKED = DATA / "worked-example/data.csv"
EXPECTED = json.loads((DATA / "worked-example/expected.json").read_text())
ROWS = [line.split(",") for line in WORKED.read_text().split()]
HEADER, BODY = ROWS[0], ROWS[1:]

Contents = str | bytes | Path


def table(rows: Iterable[Iterable[object]], separator: str = ",", end: str = "\n") -> str:
    return "".join(separator.join(map(str, row)) + end for row in rows)


def npy(rows: Sequence[Sequence[Any]], kind: str = "d", fortran: bool = False, descr: str | None = None) -> bytes:
    descr = descr or {"d": "<f8", "f": "<f4", "e": "<f2", "b": "|i1", "B": "|u1"}[kind]
    header = f"{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': ({len(rows)}, {len(rows[0])}), }}"
    number = int if kind in "bBH" else float
    values = [number(value) for row in (zip(*rows) if fortran else rows) for value in row]
    return b"\x93NUMPY\1\0\x76\0" + header.ljust(117).encode() + b"\n" + struct.pack(f"<{len(values)}{kind}", *values)


class Command(unittest.TestCase):
    def setUp(self) -> None:
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def file(self, contents: Contents, name: str = "table") -> Path:
        if isinstance(contents, Path):
            return contents
        (self.folder / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return self.folder / name

    def linreg(self, *words: object, status: int = 0, stdin: bytes = b"") -> str:
        done = subprocess.run([LINREG, *map(str, words)], input=stdin, capture_output=True, check=False)
        self.assertEqual(done.returncode, status, done.stderr)
        if status != 0:
            self.assertEqual(done.stdout, b"")
        return (done.stderr if status else done.stdout).decode()

    def fit(self, contents: Contents, *words: object) -> Any:
        return json.loads(self.linreg("fit", self.file(contents), "--json", *words))

    def refuses(self, contents: Contents, text: str, *words: object, status: int = 1) -> None:
        self.assertIn(text, self.linreg("fit", self.file(contents), *words, status=status))

    def assert_close(self, got: Any, wanted: Any, tolerance: float = 1e-13) -> None:
        if isinstance(wanted, list):
            self.assertEqual(len(got), len(wanted))
            for a, b in zip(got, wanted):
                self.assert_close(a, b, tolerance)
        else:
            self.assertLessEqual(abs(got - wanted), tolerance * abs(wanted) + 1e-300)

    def assert_model(self, got: Any, wanted: Any, tolerance: float = 1e-13) -> None:
        self.assert_close(
            got["coefficients"] + [got["intercept"]], wanted["coefficients"] + [wanted["intercept"]], tolerance
        )
