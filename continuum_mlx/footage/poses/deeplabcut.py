"""The tables of DeepLabCut and Lightning Pose, whose columns have three or four headings each."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.poses.poses import MIN_LIKELIHOOD, Coordinate, Poses
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.features import Scores, read_features
from continuum_mlx.footage.tables.table import Table, read_head_under

TRACKER = "DeepLabCut or Lightning Pose"


@dataclass(frozen=True)
class Layout:
    coordinates: list[Coordinate]
    columns: list[int]  # of each coordinate
    likelihoods: dict[int, int]  # for a coordinate's column, that of its point's likelihood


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
            f"{table.where(0)}: expected a frame's number, not {table.rows[0][0][:60]!r}. Give "
            "the tracks of a video, not a table of labelled pictures"
        )
    scores = Scores(layout.likelihoods, MIN_LIKELIHOOD)
    values, block = read_features(table, layout.columns, [0], [], scores)
    return Poses(TRACKER, layout.coordinates, values, block.numbers(0), to_the_end=True)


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
