"""bench_gpu_tuning on the emulator, with the first entry of each kernel's table. Its times mean nothing here."""

import json
import subprocess
import sys
import tempfile
import unittest

PROGRAM = sys.argv.pop(1)


def sweep(*words):
    with tempfile.NamedTemporaryFile("r") as out:
        done = subprocess.run([PROGRAM, "--calls", "1", "--out", out.name, *words], capture_output=True, text=True)
        return done, [json.loads(line) for line in out]


class GpuTuning(unittest.TestCase):
    def test_every_candidate_runs_and_agrees_and_the_fastest_is_named(self):
        done, trials = sweep("--megabytes", "0.14")
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertIn("emulated", done.stdout)
        choices = {trial["choice"] for trial in trials}
        self.assertLessEqual({"Gram panel", "narrow Gram", "gradient", "robust errors", "waves"}, choices)
        for trial in trials:
            self.assertGreater(len(trial["candidates"]), 2)
            self.assertEqual(trial["best"], min(trial["candidates"], key=lambda one: one["ms"])["name"])

    def test_the_rung_and_the_device_are_forced_either_way(self):
        _, (rungs, places) = sweep("--megabytes", "0.6", "--only", ": fit, 64 f64")
        passes = {one["name"]: one["passes"] for one in rungs["candidates"]}
        self.assertEqual(passes["f64"], 1)
        self.assertGreater(min(passes["f32"], passes["TF32"]), 1)
        self.assertEqual([one["device"] for one in places["candidates"]], ["cpu", "cpu", "cuda"])

    def test_a_wrong_answer_fails_the_sweep_and_is_never_the_best(self):
        done, [trial] = sweep("--megabytes", "0.02", "--only", "panel: fit, 8 f64 row", "--tolerance", "-1")
        self.assertEqual(done.returncode, 1)
        self.assertIn("an error of", trial["candidates"][0]["fault"])
        self.assertNotIn("best", trial)

    def test_bad_arguments_are_refused(self):
        self.assertIn("no trial", sweep("--megabytes", "0.02", "--only", "nothing")[0].stderr)
        for words in (["--megabytes", "many"], ["--fast"]):
            self.assertIn("usage", sweep(*words)[0].stderr)


unittest.main()
