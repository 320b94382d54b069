"""Reads a table that pandas saved as HDF5, without pandas, which would unpickle parts of it."""

import pickletools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from continuum_mlx.footage.poses.hdf5 import dataset, member, text, texts

if TYPE_CHECKING:
    import h5py

VALUES_AT_ONCE = 2**18
Heading = tuple[str, ...]


class PandasTable:
    """A table with several levels of headings, in pandas's "fixed" or "table" format."""

    def __init__(self, group: "h5py.Group") -> None:
        self._records = dataset(group, "table") if "table" in group else None
        self.headings: list[Heading] = []
        if self._records is not None:
            self._fields = [name for name in self._records.dtype.names if name != "index"]
            for name in self._fields:
                self.headings += _pickled_headings(bytes(self._records.attrs[f"{name}_kind"]))
            self.index = self._records["index"]
        else:
            names = [
                f"block{number}" for number in range(len(group)) if f"block{number}_values" in group
            ]
            self._blocks = [dataset(group, f"{name}_values") for name in names]
            for name in names:
                self.headings += _headings(group, f"{name}_items")
            self.index = dataset(group, "axis1")[()] if "axis1" in group else np.array([""])

    def blocks(self) -> Iterator[tuple[slice, np.ndarray]]:
        """Some rows at a time, with all their columns."""
        step = VALUES_AT_ONCE // len(self.headings) + 1
        for first in range(0, len(self.index), step):
            rows = slice(first, first + step)
            if self._records is None:
                yield rows, np.column_stack([block[rows] for block in self._blocks])
            else:
                records = self._records[rows]
                yield rows, np.column_stack([records[name] for name in self._fields])


def tables_in(file: "h5py.File") -> list["h5py.Group"]:
    return [group for name in file if "pandas_type" in (group := member(file, name)).attrs]


def _headings(group: "h5py.Group", axis: str) -> list[Heading]:
    if text(group.attrs[f"{axis}_variety"]) != "multi":
        return [(name,) for name in texts(group, axis)]
    levels = [
        np.array(texts(group, f"{axis}_level{n}"))[dataset(group, f"{axis}_label{n}")[()]].tolist()
        for n in range(group.attrs[f"{axis}_nlevels"])
    ]
    return list(zip(*levels, strict=True))


def _pickled_headings(data: bytes) -> list[Heading]:
    """Read a pickled list of tuples of names as text. Any other instruction is refused."""
    headings: list[Heading] = []
    names: list[str] = []
    memo: dict[Any, str] = {}
    last = ""
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name in ("UNICODE", "STRING", "INT", "LONG", "GET"):
            names.append(last := memo[argument] if opcode.name == "GET" else str(argument))
        elif opcode.name == "PUT":
            memo[argument] = last
        elif opcode.name == "APPEND":
            headings.append(tuple(names))
            names.clear()
        elif opcode.name not in ("MARK", "LIST", "TUPLE", "STOP"):
            raise ValueError("its headings hold pickled objects, which are never loaded")
    return headings
