"""The tables of DeepLabCut and Lightning Pose, whose columns have three or four headings each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.poses.pandas_hdf5 import PandasTable
from continuum_mlx.footage.poses.poses import MIN_LIKELIHOOD, Coordinate, Poses, to_float32
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.features import Scores, read_features
from continuum_mlx.footage.tables.table import Table, read_head_under

TRACKER = "DeepLabCut or Lightning Pose"
NOT_PICTURES = "Give the tracks of a video, not a table of labelled pictures"


@dataclass(frozen=True)
class Layout:
    coordinates: list[Coordinate]
    columns: list[int]  # of each coordinate
    likelihoods: dict[int, int]  # for a coordinate's column, that of its point's likelihood


def is_level(row: list[str]) -> bool:
    """Whether this is one of the rows of headings, in which names repeat."""
    return row[0].casefold() in ("bodyparts", "individuals", "coords") and (
        len(set(row[1:])) < len(row[1:]) or row[1:3] == ["x", "y"]
    )


def read_csv(path: Path, top: Table) -> Poses:
    """`top` holds the file's first rows, which include its headings."""
    last = next((n for n, row in enumerate(top.rows) if row[0].casefold() == "coords"), None)
    levels = {row[0].casefold(): row for row in top.rows[: (last or 0) + 1]}
    if last is None or "bodyparts" not in levels:
        raise ContinuumError(
            f"{path} starts as a DeepLabCut table does, but lacks its row 'bodyparts' or 'coords'"
        )
    animals = levels.get("individuals", [""] * len(levels["coords"]))
    headings = list(zip(animals, levels["bodyparts"], levels["coords"], strict=False))
    layout = _layout(path, headings)
    header = ["frame", *(" ".join(filter(None, heading)) for heading in headings[1:])]
    table = read_head_under(path, top.lines[last], header, top.delimiter)
    if not table.rows:
        raise ContinuumError(f"{path} has no frames under its headings")
    if cells.likely_number(table.rows[0][0]) is None:
        raise ContinuumError(
            f"{table.where(0)}: expected a frame's number, not {table.rows[0][0][:60]!r}. "
            f"{NOT_PICTURES}"
        )
    scores = Scores(layout.likelihoods, MIN_LIKELIHOOD)
    values, block = read_features(table, layout.columns, [0], [], scores, numeric=[0])
    return Poses(TRACKER, layout.coordinates, values, block.numbers(0), to_the_end=True)


def read_hdf5(path: Path, table: PandasTable) -> Poses:
    if not table.headings or {len(heading) for heading in table.headings} not in ({3}, {4}):
        raise ContinuumError(f"{path} holds a table without the headings 'bodyparts' and 'coords'")
    if table.index.dtype.kind not in "iuf":
        raise ContinuumError(f"{path} does not number its frames. {NOT_PICTURES}")
    layout = _layout(path, [(h[1] * (len(h) == 4), h[-2], h[-1]) for h in table.headings])
    values = np.empty((len(table.index), len(layout.columns)), np.float32)
    for rows, block in table.blocks():
        for column, likelihood in layout.likelihoods.items():
            block[block[:, likelihood] < MIN_LIKELIHOOD, column] = np.nan
        values[rows] = to_float32(path, block[:, layout.columns])
    return Poses(TRACKER, layout.coordinates, values, table.index.astype(float), to_the_end=True)


def _layout(path: Path, headings: Sequence[Coordinate]) -> Layout:
    """Other columns, such as the variances of Lightning Pose's smoother, are left out."""
    headings = [(animal, point, axis.casefold()) for animal, point, axis in headings]
    places = {heading: index for index, heading in enumerate(headings)}
    columns = [index for index, heading in enumerate(headings) if heading[2] in ("x", "y", "z")]
    if not columns:
        raise ContinuumError(f"{path} has no column of x or y coordinates")
    likelihoods = {}
    for index in columns:
        animal, point, _ = headings[index]
        if (animal, point, "x") not in places or (animal, point, "y") not in places:
            raise ContinuumError(f"{path}: the point {point[:60]!r} lacks its x or its y")
        if (animal, point, "likelihood") in places:
            likelihoods[index] = places[animal, point, "likelihood"]
    return Layout([headings[index] for index in columns], columns, likelihoods)
