"""Runs `continuum-mlx` as a user would."""

import subprocess
import sys


def command(*args: object) -> str:
    """What it prints."""
    argv = [sys.executable, "-m", "continuum_mlx", *map(str, args)]
    return subprocess.run(argv, check=True, stdout=subprocess.PIPE, text=True).stdout
