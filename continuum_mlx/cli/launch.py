"""`continuum-mlx launch`: `mlx.launch`, which by itself exits with 0 when a process fails."""

import argparse
import os
import re
import subprocess
import sys
from importlib.metadata import entry_points

from continuum_mlx.errors import ContinuumError

FAILURE = re.compile(rb"\[WARN\] Node with (rank \d+ (?:exited with code \S+|was killed))")
CRASH = b"Exception in thread"  # of the launcher, which then reports nothing for that rank


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.prefix_chars = "\0"  # every option, --help included, is for mlx.launch
    parser.add_argument("arguments", nargs=argparse.REMAINDER)


def run(args: argparse.Namespace) -> None:
    (script,) = entry_points(group="console_scripts", name="mlx.launch")
    code = f"import sys, {script.module} as m; sys.argv[0] = 'mlx.launch'; m.{script.attr}()"
    printed = bytearray()
    with subprocess.Popen(
        [sys.executable, "-P", "-c", code, *args.arguments], stderr=subprocess.PIPE
    ) as launcher:
        assert launcher.stderr
        while chunk := os.read(launcher.stderr.fileno(), 1 << 16):  # a progress bar ends no line
            sys.stderr.buffer.write(chunk)
            sys.stderr.flush()
            printed += chunk
    if failures := FAILURE.findall(printed):
        raise ContinuumError(b", and ".join(failures).decode())
    if launcher.returncode or CRASH in printed:
        raise ContinuumError("mlx.launch could not run the processes")
