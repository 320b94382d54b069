"""Tells which tracker wrote a file, and reads it."""

from pathlib import Path

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.poses import deeplabcut, sleap
from continuum_mlx.footage.poses.hdf5 import open_hdf5
from continuum_mlx.footage.poses.pandas_hdf5 import PandasTable, tables_in
from continuum_mlx.footage.poses.poses import Poses
from continuum_mlx.footage.tables.table import Table, read_top


def pose_headings(path: Path) -> Table | None:
    """A text table's first rows, if they hold the headings of a tracker that is known here."""
    return read_top(path, lambda row: deeplabcut.is_level(row) or sleap.is_header(row))


def read_pose_table(path: Path) -> Poses | None:
    if not (top := pose_headings(path)):
        return None
    return (deeplabcut if any(map(deeplabcut.is_level, top.rows)) else sleap).read_csv(path, top)


def read_pose_hdf5(path: Path) -> Poses:
    with open_hdf5(path) as file:
        if "metadata" in file and "instances" in file:
            return sleap.read_project(path, file)
        if "node_names" in file:
            return sleap.read_analysis(path, file)
        if len(tables := tables_in(file)) == 1:
            return deeplabcut.read_hdf5(path, PandasTable(tables[0]))
        raise ContinuumError(
            f"{path} holds {', '.join(map(repr, list(file)[:8])) or 'nothing'}, which is neither "
            "one table of DeepLabCut or Lightning Pose nor a file of SLEAP"
        )
