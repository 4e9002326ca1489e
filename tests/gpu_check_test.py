"""scripts/gpu-check, with stand-ins for the GPU's tools. They run the real programs on the CPU."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parent.parent / "scripts/gpu-check"
PROGRAMS = Path(sys.argv.pop(1))


class GpuCheck(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.build = Path(folder.name)
        (self.build / "bin").mkdir()

    def stand_in(self, name, body):
        (self.build / "bin" / name).write_text(f"#!/bin/bash\n{body}\n")
        (self.build / "bin" / name).chmod(0o755)

    def check(self):
        words = [sys.executable, SCRIPT, "--build", self.build, "--out", self.build / "gpu.json", "--commit", "abc"]
        path = f"{self.build / 'bin'}:{os.environ['PATH']}"
        return subprocess.run(words, env=os.environ | {"PATH": path}, capture_output=True, text=True)

    def test_without_a_gpu_nothing_is_recorded(self):
        self.stand_in("nvidia-smi", "exit 9")
        self.assertIn("no GPU", self.check().stderr)
        self.assertFalse((self.build / "gpu.json").exists())

    def test_each_step_is_recorded_whatever_became_of_the_others(self):
        self.stand_in("nvidia-smi", "echo 'Some, card, 1.2'")
        self.stand_in("linreg_tests", f'exec {PROGRAMS}/linreg_tests "$@" --gtest_filter="${{CHOSEN:-Checkpoint.*}}"')
        self.stand_in("compute-sanitizer", '[[ $2 == memcheck ]] && CHOSEN=none exec "${@:5}"; exit 1')
        small = "--device cpu --n 999 --d 3 --layout row --operation fit"
        self.stand_in("bench_linreg", f'[[ $# == 3 ]] && exec {PROGRAMS}/bench_linreg {small} "$3"; exit 1')
        self.assertEqual(self.check().returncode, 1)
        record = json.loads((self.build / "gpu.json").read_text())
        self.assertEqual([record[key] for key in ("card", "driver", "commit")], ["Some, card", "1.2", "abc"])
        self.assertFalse(record["passed"])
        outcomes = [record["steps"][name]["outcome"] for name in ("agreement", "memcheck", "racecheck")]
        self.assertEqual(outcomes, ["passed", "ran no test", "failed with status 1"])
        self.assertGreater(record["steps"]["agreement"]["tests"], 1)
        [case] = record["cases"]
        self.assertEqual((case["case"], case["peer"]), ("fit/999x3/f64/row/cpu", "recipe"))
        self.assertLess(case["error"], 1e-14)


unittest.main()
