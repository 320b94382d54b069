"""`continuum-mlx doctor`."""

import argparse
import platform
import warnings
from importlib.metadata import version

from continuum_mlx.errors import ContinuumError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--require",
        choices=("metal", "cuda", "cpu"),
        help="fail unless this is the back end in use",
    )


def run(args: argparse.Namespace) -> None:
    import mlx.core as mx

    from continuum_mlx.files import cache_folder
    from continuum_mlx.scan import backends, self_check, threads

    print(f"{platform.platform()}, Python {platform.python_version()}, MLX {version('mlx')}")
    print(f"MLX's default device: {mx.default_device().type.name}")
    print(f"CPU threads: {threads.thread_count()}")
    print(f"Video: PyAV {version('av')}, with decoded frames kept in {cache_folder()}")
    print("\nScan back ends, fastest first:")
    failed = []
    for name in backends.NAMES:
        if reason := backends.missing(name):
            verdict = f"not available: {reason}"
        elif name == "reference":
            verdict = "available: plain MLX, slow; the others are checked against it"
        elif fault := self_check.remembered_check(name, backends.unchecked(name).scan, again=True):
            verdict = f"SELF-CHECK FAILED: {fault}"
            failed.append(name)
        else:
            verdict = f"self-check passed: outputs and gradients within {self_check.TOLERANCE:g}"
        print(f"  {name:10} {verdict}")
    with warnings.catch_warnings(action="ignore"):
        in_use = backends.choose("auto").name
    print(f"\nIn use: {in_use}")
    if failed:
        raise ContinuumError(f"the {' and '.join(failed)} kernels failed their self-check")
    if args.require not in (None, in_use):
        raise ContinuumError(f"the back end in use is {in_use}, not {args.require}")
