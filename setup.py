"""Maps kernels/ into the wheel; the metadata is in pyproject.toml."""

from setuptools import find_packages, setup

# A top-level package named `kernels` would collide with an unrelated one that mlx-vlm installs.
KERNELS = "continuum_mlx.kernels"

setup(
    packages=[*find_packages(include=["continuum_mlx*"]), KERNELS],
    package_dir={KERNELS: "kernels"},
    package_data={"continuum_mlx": ["py.typed"], KERNELS: ["*"]},
)
