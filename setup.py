"""Maps kernels/ and the protocol's settings into the wheel; the metadata is in pyproject.toml."""

from setuptools import find_packages, setup

# A top-level package named `kernels` would collide with an unrelated one that mlx-vlm installs.
DATA_FOLDERS = {"continuum_mlx.kernels": "kernels", "continuum_mlx.protocol": "protocol"}

setup(
    packages=[*find_packages(include=["continuum_mlx*"]), *DATA_FOLDERS],
    package_dir=DATA_FOLDERS,
    package_data={
        "continuum_mlx": ["py.typed"],
        "continuum_mlx.kernels": ["*"],
        "continuum_mlx.protocol": ["*"],
    },
)
