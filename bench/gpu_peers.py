"""Gathers the peers of bench/gpu_cuda.py into one folder, which can travel to an offline machine.

    python bench/gpu_peers.py fetch [FOLDER]    needs pip's index and PyTorch, but no GPU
    python bench/gpu_peers.py build [FOLDER]    on the card's machine: compiles mamba-ssm's kernels

The card's machine brings its own CuPy, PyTorch, Triton and JAX.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "build" / "gpu_peers"
PURE_PYTHON = ("accelerated-scan>=0.3.1,<0.4", "mambapy>=1.2,<2")
MAMBA = "mamba-ssm>=2.3,<3"
SOURCES = "mamba_sources"
# Those of its own build, which compiles for every architecture and takes several times as long.
NVCC_FLAGS = [
    *("-O3", "--use_fast_math", "--expt-relaxed-constexpr", "--expt-extended-lambda"),
    *(
        f"-U__CUDA_NO_{name}__"
        for kind in ("HALF", "BFLOAT16", "BFLOAT162")
        for name in (f"{kind}_OPERATORS", f"{kind}_CONVERSIONS")
    ),
]


def pip(*arguments: object) -> None:
    command = [sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps"]
    if subprocess.run(command, env=os.environ | {"MAMBA_SKIP_CUDA_BUILD": "TRUE"}).returncode:
        sys.exit("pip could not fetch the peers")


def fetch(folder: Path) -> None:
    pip("install", "--upgrade", "--target", folder, *PURE_PYTHON)
    with tempfile.TemporaryDirectory() as scratch:
        pip("download", "--no-binary", ":all:", "--no-build-isolation", "--dest", scratch, MAMBA)
        with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
            archive.extractall(scratch, filter="data")
        (source,) = Path(scratch).glob("*/csrc/selective_scan")
        shutil.copytree(source, folder / SOURCES, dirs_exist_ok=True)
        shutil.copy(source.parents[1] / "PKG-INFO", folder / SOURCES)
    print(f"Fetched into {folder}. On the card's machine, run this script's build.")


def build(folder: Path) -> None:
    """Only its CUDA extension is used: its Python package imports many libraries more."""
    sources = [str(file) for kind in ("*.cpp", "*.cu") for file in (folder / SOURCES).glob(kind)]
    if not sources:
        sys.exit(f"{folder} holds no sources: run this script's fetch first")
    from torch.utils.cpp_extension import load

    with tempfile.TemporaryDirectory() as scratch:
        module = load(
            "selective_scan_cuda",
            sources,
            extra_cflags=["-O3"],
            extra_cuda_cflags=NVCC_FLAGS,
            build_directory=scratch,
        )
        shutil.copy(module.__file__, folder)
    shutil.copy(folder / SOURCES / "PKG-INFO", folder / "mamba_ssm.egg-info")  # now it is installed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("step", choices=("fetch", "build"))
    parser.add_argument("folder", nargs="?", type=Path, default=FOLDER)
    args = parser.parse_args()
    {"fetch": fetch, "build": build}[args.step](args.folder)
