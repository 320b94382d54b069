"""An install and a home in which nothing can be written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import continuum_mlx

SCAN = """
import mlx.core as mx
from continuum_mlx import selective_scan
one = mx.ones((1, 1, 1))
print(selective_scan(one, 50 * one, one[0], -one[0], one, one, backend="cpu")[0].item())
"""


def test_the_scan_runs_with_nowhere_to_keep_its_kernels(tmp_path):
    package = Path(continuum_mlx.__file__).parent
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(package, tmp_path / package.name, ignore=skipped)
    # Permissions do not stop root, but a file in the place of a folder does.
    blocked = tmp_path / package.name / "scan" / "__pycache__"
    blocked.touch()
    places = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked))
    done = subprocess.run(
        [sys.executable, "-c", SCAN],
        cwd=tmp_path,
        env=os.environ | places,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and round(float(done.stdout), 4) == 1, done.stderr
    assert done.stderr.count("Set NUMBA_CACHE_DIR") == 1
