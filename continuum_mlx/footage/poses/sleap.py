"""SLEAP's project files, and its analysis files as HDF5 or CSV."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.poses.hdf5 import dataset, member, texts
from continuum_mlx.footage.poses.instances import Instances, side_by_side
from continuum_mlx.footage.poses.poses import MIN_LIKELIHOOD, Poses, check_values, to_float32
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.columns import distinct
from continuum_mlx.footage.tables.features import Scores, read_features
from continuum_mlx.footage.tables.headings import name_key
from continuum_mlx.footage.tables.table import Table, read_head_under

if TYPE_CHECKING:
    import h5py

TRACKER = "SLEAP"
FIRST_UNKNOWN_FORMAT = 3
_COLUMN = re.compile(
    r"|unnamed:_0|track|frame_idx|video\w*|\w*score|.+\.(?:x|y|score)|(?:note|comment|remark)s?"
)
_SUMMARY = ("total", "sum", "mean", "average")


def is_header(row: list[str]) -> bool:
    """With a column of its own, such as a clock, a table is an ordinary track."""
    if not any(cell.casefold().startswith("frame") for cell in row):
        return False
    keys = list(map(name_key, row))
    known = {"track", "frame_idx"} <= set(keys) and all(map(_COLUMN.fullmatch, keys))
    return known and any(key.endswith(".x") for key in keys)


def read_csv(path: Path, top: Table) -> Poses:
    """`top` holds the file's first rows, which include its header."""
    line, header = next(
        pair for pair in zip(top.lines, top.rows, strict=True) if is_header(pair[1])
    )
    table = read_head_under(path, line, header, top.delimiter)
    if not table.rows:
        raise ContinuumError(f"{path} has no frames under its headings")
    places = {name_key(heading): index for index, heading in enumerate(header)}
    points = [key.removesuffix(".x") for key in map(name_key, header) if key.endswith(".x")]
    if lone := [point for point in points if f"{point}.y" not in places]:
        raise ContinuumError(f"{path}: the point {lone[0][:60]!r} lacks its x or its y")
    columns = [places[f"{point}.{axis}"] for point in points for axis in "xy"]
    scored = (point for point in points if f"{point}.score" in places)
    likelihoods = {places[f"{p}.{axis}"]: places[f"{p}.score"] for p in scored for axis in "xy"}
    frame, track = places["frame_idx"], places["track"]
    score = [places[key] for key in ("instance.score", "score") if key in places][:1]
    videos = [index for key, index in places.items() if key.startswith("video")]
    others, numeric = [track, *score, *videos], [frame, *score]
    values, block = read_features(
        table, columns, [frame], others, Scores(likelihoods, MIN_LIKELIHOOD), numeric
    )
    for index in videos:
        _check_one_video(path, len(distinct(block.columns[index])[0]))
    spellings, codes = distinct(block.columns[track])
    if name_key(last := spellings[codes[-1]]) in _SUMMARY and (codes == codes[-1]).sum() == 1:
        raise ContinuumError(f"{block.where(-1)}: the row {last!r} is no animal. Remove it")
    # The rows' order is arbitrary, so the tracks go by name, with track_2 before track_10.
    names = sorted(
        filter(cells.is_filled, spellings),
        key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(12), name),
    )
    ranks = {name: rank for rank, name in enumerate(names)}
    tracks = np.array([ranks.get(spelling, -1) for spelling in spellings], np.int32)[codes]
    frames = block.numbers(frame)
    if np.isnan(frames).any():
        raise ContinuumError(f"{block.where(int(np.isnan(frames).argmax()))}: frame_idx is empty")
    scores = block.numbers(score[0]) if score else np.zeros(len(frames))
    scores = np.where(np.isnan(scores), np.inf, scores)  # a person's labels have none
    found = Instances(frames, tracks, scores, values, names, points)
    del block, codes
    return side_by_side(path, TRACKER, found, np.unique(frames))


def read_analysis(path: Path, file: "h5py.File") -> Poses:
    stored = dataset(file, "tracks")
    if "dims" in stored.attrs:
        axes = json.loads(stored.attrs["dims"])
    elif file.attrs.get("transpose", True):
        axes = ["track", "xy", "node", "frame"]
    else:
        axes = ["frame", "node", "xy", "track"]
    order = ["frame", "track", "node", "xy"]
    values = to_float32(path, stored[()]).transpose([axes.index(axis) for axis in order])
    points, names = texts(file, "node_names"), texts(file, "track_names")
    if values.shape[2:] != (len(points), 2) or (names and len(names) != values.shape[1]):
        raise ValueError(f"its tracks of shape {stored.shape} do not fit its names")
    if "point_scores" in file:
        axes.remove("xy")
        scores = dataset(file, "point_scores")[()].transpose([axes.index(a) for a in order[:3]])
        values[scores < MIN_LIKELIHOOD] = np.nan
    frames, tracks = np.nonzero(~np.isnan(values).all(axis=(2, 3)))
    flat = values[frames, tracks].reshape(len(frames), 2 * len(points))
    names = names or [f"track_{number}" for number in range(values.shape[1])]
    found = Instances(frames, tracks, np.zeros(len(frames)), flat, names, points)
    return side_by_side(path, TRACKER, found, np.arange(len(values)))


def read_project(path: Path, file: "h5py.File") -> Poses:
    attributes = member(file, "metadata").attrs
    version = float(attributes["format_id"])
    if version >= FIRST_UNKNOWN_FORMAT:
        raise ContinuumError(
            f"{path} is in SLEAP's format {version:g}, which is not read. Export it as an "
            "analysis file, in HDF5 or CSV"
        )
    frames, instances = dataset(file, "frames")[()], dataset(file, "instances")[()]
    if not len(instances):
        raise ContinuumError(f"{path} has no labelled or predicted animal")
    by_id = np.argsort(frames["frame_id"])
    frames = frames[by_id[frames["frame_id"].searchsorted(instances["frame_id"], sorter=by_id)]]
    _check_one_video(path, len(np.unique(frames["video"])))
    if len(np.unique(instances["skeleton"])) > 1:
        raise ContinuumError(f"{path} has animals with different skeletons; only one is read")
    metadata = json.loads(bytes(attributes["json"]))
    skeleton = metadata["skeletons"][instances["skeleton"][0]]
    nodes = skeleton.get("nx_graph", skeleton)["nodes"]
    points = [str(metadata["nodes"][node["id"]]["name"]) for node in nodes]
    if (instances["point_id_end"] - instances["point_id_start"] != len(points)).any():
        raise ValueError("its instances do not fit its skeleton")
    check_values(path, len(instances) * len(points) * 2)
    values = np.empty((len(instances), len(points), 2), np.float32)
    predicted = instances["instance_type"] == 1
    for name, some in ("points", ~predicted), ("pred_points", predicted):
        if some.any():
            places = instances["point_id_start"][some, None].astype(int) + np.arange(len(points))
            values[some] = _coordinates(path, dataset(file, name)[()])[places]
    if version < 1.1:  # a pixel's corner, not its centre, was at whole numbers
        values -= 0.5
    numbers = frames["frame_idx"].astype(np.int64)
    found = Instances(
        numbers,
        instances["track"].astype(int),
        np.where(predicted, instances["score"], np.inf),
        values.reshape(len(values), -1),
        [str(json.loads(track)[1]) for track in texts(file, "tracks_json")],
        points,
    )
    return side_by_side(path, TRACKER, found, np.unique(numbers))


def _coordinates(path: Path, points: np.ndarray) -> np.ndarray:
    values = np.column_stack([to_float32(path, points[axis]) for axis in "xy"])
    values[points["visible"] == 0] = np.nan
    if "score" in (points.dtype.names or ()):
        values[points["score"] < MIN_LIKELIHOOD] = np.nan
    return values


def _check_one_video(path: Path, count: int) -> None:
    if count > 1:
        raise ContinuumError(
            f"{path} has the animals of {count} videos. Export an analysis file for each"
        )
