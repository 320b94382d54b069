"""Tells which tracker wrote a file, and reads it."""

from pathlib import Path

from continuum_mlx.footage.poses import deeplabcut
from continuum_mlx.footage.poses.poses import Poses
from continuum_mlx.footage.tables.table import read_top


def read_pose_table(path: Path) -> Poses | None:
    """The poses in a text table, or None if no tracker that is known here wrote it."""
    if top := read_top(path, _is_a_deeplabcut_level):
        return deeplabcut.read_csv(path, top)
    return None


def _is_a_deeplabcut_level(row: list[str]) -> bool:
    return row[0].casefold() in ("bodyparts", "individuals", "coords") and (
        len(set(row[1:])) < len(row[1:]) or row[1:3] == ["x", "y"]
    )
