"""scripts/gpu-check and the benchmark's verdict. Stand-ins for the GPU's tools run the real programs on the CPU."""

import fnmatch
import json
import os
import runpy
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
        self.stand_in("nvidia-smi", "echo 'Some, card, 1.2'")
        self.stand_in("linreg_tests", "exit 0")

    def stand_in(self, name, body):
        (self.build / "bin" / name).write_text(f"#!/bin/bash\n{body}\n")
        (self.build / "bin" / name).chmod(0o755)

    def check(self, *choices):
        words = [sys.executable, SCRIPT, "--build", self.build, "--out", self.build / "gpu.json", "--commit", "abc"]
        path = f"{self.build / 'bin'}:{os.environ['PATH']}"
        return subprocess.run([*words, *choices], env=os.environ | {"PATH": path}, capture_output=True, text=True)

    def record(self):
        return json.loads((self.build / "gpu.json").read_text())

    def test_without_a_gpu_nothing_is_recorded(self):
        self.stand_in("nvidia-smi", "exit 9")
        self.assertIn("no GPU", self.check().stderr)
        self.assertFalse((self.build / "gpu.json").exists())

    def test_every_test_that_it_names_exists_and_none_on_the_gpu_is_missed(self):
        script = runpy.run_path(str(SCRIPT))
        names = script["list_tests"](PROGRAMS / "linreg_tests")
        for pattern in script["ON_THE_GPU"] + script["ALONE"] + script["MEMCHECKED"]:
            self.assertTrue(fnmatch.filter(names, pattern), pattern)
        places = {f"*/{name.split('/')[-1]}" for name in names if "/" in name}
        self.assertEqual({place for place in places if "gpu" in place}, set(script["ON_THE_GPU"]))
        path, name = script["PYTHON_TEST"].split("::")
        self.assertIn(f"def {name}(", (script["ROOT"] / path).read_text())

    def test_every_operation_that_it_names_exists(self):
        self.stand_in("bench_linreg", f'{PROGRAMS}/bench_linreg "${{@:4}}" --device cpu --benchmark_list_tests')
        self.check("--steps", "fits|loop|features|widths|f32")
        outcomes = [step["outcome"] for step in self.record()["steps"].values() if step["outcome"] != "not run"]
        self.assertEqual(outcomes, ["recorded no case"] * 5)

    def test_each_step_is_recorded_whatever_became_of_the_others(self):
        self.stand_in(
            "linreg_tests",
            f"""case $* in
                *list_tests*) printf 'A.\\n  One/gpu  # GetParam() = gpu\\nB.\\n  Two/gpu\\n  Two/cpu\\n';;
                *B.Two/gpu*) echo an illegal address; exit 3;;
                *) exec {PROGRAMS}/linreg_tests "$@" --gtest_filter="${{CHOSEN:-Checkpoint.*}}";;
            esac""",
        )
        self.stand_in("compute-sanitizer", '[[ $2 == memcheck ]] && CHOSEN=none exec "${@:7}"; exit 1')
        self.stand_in("bench_linreg", f'exec {PROGRAMS}/bench_linreg {SMALL} "$3"')
        self.stand_in("bench_gpu_tuning", """printf '{"best": "x"}\\n{"be' > "$2"; exit 1""")
        self.assertEqual(self.check("--steps", "agreement|fits|^memcheck$|racecheck|sweep").returncode, 1)
        record = self.record()
        self.assertEqual([record[key] for key in ("card", "driver", "commit")], ["Some, card", "1.2", "abc"])
        self.assertFalse(record["passed"])
        steps = record["steps"]
        outcomes = [steps[name]["outcome"] for name in ("fits and gradients", "memcheck", "racecheck", "f32")]
        self.assertEqual(outcomes, ["passed", "ran no test", "failed with status 1", "not run"])
        fault = {"outcome": "failed with status 3", "output": "an illegal address\n"}
        self.assertEqual(steps["agreement"]["faults"], {"B": fault})
        self.assertGreater(steps["agreement"]["tests"], 1)
        [case] = record["cases"]
        self.assertEqual((case["case"], case["peer"]), ("fit/999x3/f64/row/cpu", "recipe"))
        self.assertLess(case["error"], 1e-14)
        self.assertEqual(record["sweep"], [{"best": "x"}])

    def test_a_step_that_hangs_is_stopped(self):
        self.stand_in("bench_gpu_tuning", "sleep 600")
        self.check("--steps", "sweep", "--seconds", "1")
        self.assertIn(self.record()["steps"]["sweep"]["outcome"], ["ran out of time", "had no time"])

    def test_recorded_errors_are_judged_even_if_the_report_was_cut_off(self):
        rates = {"real_time": 1, "bytes_per_second": 1, "read_rate": 1}
        runs = [
            {"name": f"{case}/{who}/iterations:1", "error": 1e-3 if who == "recipe" else error, **rates}
            for case, error in {"right": 9e-12, "unknown": None, "large": 2e-11, "nan": float("nan")}.items()
            for who in ("recipe", "linreg")
        ]
        (self.build / "runs.json").write_text(json.dumps({"benchmarks": runs}).removesuffix("]}"))
        self.stand_in("bench_linreg", f'cp {self.build}/runs.json "${{3#*=}}"')
        self.check("--steps", "fits")
        step = self.record()["steps"]["fits and gradients"]
        self.assertEqual((step["outcome"], step["wrong"]), ("gave a wrong answer", ["large", "nan"]))

    def test_the_benchmark_fails_on_an_error_above_its_tolerance(self) -> None:
        words = [str(PROGRAMS / "bench_linreg"), *SMALL.split(), "--tolerance", "1e-30"]
        done = subprocess.run(words, capture_output=True, text=True)
        self.assertEqual(done.returncode, 1)
        self.assertIn("wrong answer: fit/999x3/f64/row/cpu", done.stderr)


unittest.main()
