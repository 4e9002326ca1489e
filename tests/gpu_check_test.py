"""scripts/gpu-check and the benchmark's verdict. Stand-ins for the GPU's tools run the real programs on the CPU."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parent.parent / "scripts/gpu-check"
PROGRAMS = Path(sys.argv.pop(1))
SMALL = "--device cpu --n 999 --d 3 --layout row --operation fit"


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
        self.stand_in("bench_linreg", f'[[ $# == 3 ]] && exec {PROGRAMS}/bench_linreg {SMALL} "$3"; exit 1')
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
        self.assertEqual(record["steps"]["benchmarks, usual"]["outcome"], "passed")

    def test_recorded_errors_are_judged_whatever_the_status_of_the_benchmark(self) -> None:
        self.stand_in("nvidia-smi", "echo 'Some card, 1.2'")
        self.stand_in("linreg_tests", "exit 0")
        self.stand_in("compute-sanitizer", "exit 0")
        rates = {"real_time": 1, "bytes_per_second": 1, "read_rate": 1}
        runs = [
            {"name": f"{case}/{who}/iterations:1", "error": 1e-3 if who == "recipe" else error, **rates}
            for case, error in {"right": 9e-12, "unknown": None, "large": 2e-11, "nan": float("nan")}.items()
            for who in ("recipe", "linreg")
        ]
        (self.build / "runs.json").write_text(json.dumps({"benchmarks": runs}))
        self.stand_in("bench_linreg", f'[[ $# == 3 ]] && cp {self.build}/runs.json "${{3#*=}}"; exit 0')
        self.check()
        steps = json.loads((self.build / "gpu.json").read_text())["steps"]
        self.assertEqual(steps["benchmarks, usual"]["outcome"], "gave a wrong answer")
        self.assertEqual(steps["benchmarks, usual"]["wrong"], ["large", "nan"])
        self.assertEqual(steps["benchmarks, f32"]["outcome"], "recorded no case")

    def test_the_benchmark_fails_on_an_error_above_its_tolerance(self) -> None:
        words = [str(PROGRAMS / "bench_linreg"), *SMALL.split(), "--tolerance", "1e-30"]
        done = subprocess.run(words, capture_output=True, text=True)
        self.assertEqual(done.returncode, 1)
        self.assertIn("wrong answer: fit/999x3/f64/row/cpu", done.stderr)


unittest.main()
