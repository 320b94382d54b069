"""Reads arrays and names from an HDF5 file that may be damaged, without running any of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.poses.poses import MAX_VALUES

if TYPE_CHECKING:
    import h5py


@contextmanager
def open_hdf5(path: Path) -> Iterator["h5py.File"]:
    """Whatever a malformed file raises inside the block becomes an error that names it."""
    try:
        import h5py
    except ImportError as error:
        raise ContinuumError(
            f"{path} needs h5py: pip install 'continuum-mlx[pose]'. Or export the tracks as CSV"
        ) from error
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except ContinuumError:
        raise
    except (OSError, RuntimeError, LookupError, ValueError, TypeError, AttributeError) as error:
        raise ContinuumError(
            f"{path} is not a tracker's HDF5 file, or is damaged or cut short ({str(error)[:200]})"
        ) from error


def member(group: "h5py.Group", name: str) -> "h5py.Group":
    import h5py

    if name in group and not isinstance(group.get(name, getlink=True), h5py.HardLink):
        raise ValueError(f"{name} is a link")
    return group[name]


def dataset(group: "h5py.Group", name: str) -> "h5py.Dataset":
    """A few bytes of HDF5 can stand for a huge array, or for the content of another file."""
    found = member(group, name)
    if found.external or found.is_virtual:
        raise ValueError(f"{name} lies in another file")
    if found.size * found.dtype.itemsize > 8 * MAX_VALUES:
        raise ContinuumError(
            f"{group.file.filename}: {name!r} unpacks to more than the limit of "
            f"{8 * MAX_VALUES >> 30} GB"
        )
    return found


def texts(group: "h5py.Group", name: str) -> list[str]:
    return [text(value) for value in np.ravel(dataset(group, name)[()]).tolist()]


def text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
