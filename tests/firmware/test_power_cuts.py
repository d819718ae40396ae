"""A short run of benchmarks/power_cuts.py: real boots of the virtual board, whose flash tears."""

import subprocess
import sys


def test_a_virtual_board_that_is_cut_30_times_ends_as_an_uncut_one(root):
    command = [sys.executable, root / "benchmarks/power_cuts.py", "--cuts", "30"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "same weights and history" in done.stdout
