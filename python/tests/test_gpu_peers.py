"""bench/gpu_peers.py, with NumPy on the CPU in the place of a GPU's library."""

import json
import subprocess
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[2] / "bench/gpu_peers.py"


def test_each_peer_computes_what_linreg_does():
    words = [sys.executable, SCRIPT, "numpy", "--device", "cpu", "--megabytes", "0.5"]
    cases = map(json.loads, subprocess.run(words, capture_output=True, text=True, check=True).stdout.splitlines())
    errors = {case["case"].split("/")[0]: case["peer_error"] for case in cases}
    assert errors.pop("half_precision") < 1e-2  # Its peer sums in float32.
    assert len(errors) >= 12 and all(error < 1e-9 for error in errors.values()), errors
