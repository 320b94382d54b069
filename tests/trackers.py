"""Writes small files as pose trackers and BORIS do."""

import json
import pickle

import numpy as np

AGGREGATED = (
    "Observation id,Observation date,Time offset (s),Media duration (s),FPS (frame/s),Subject,"
    "Behavior,Behavior type,Start (s),Stop (s),Duration (s),Media file name"
)


def walk(frames=12, animals=2, points=3, seed=0):
    """(frames, animals, points, 3): x, y and a likelihood, in quarters so that text keeps them."""
    places = np.random.default_rng(seed).integers(0, 2000, (frames, animals, points, 3)) / 4
    places[..., 2] = 0.75
    return places


def coordinates(poses):
    return poses[..., :2].reshape(len(poses), -1)


def point_names(poses):
    return ["nose", "neck", "tail", *(f"spot{n}" for n in range(3, poses.shape[2]))]


def headings(poses, animals=("a", "b"), points=None):
    return [
        ("DLC", *[animal] * (poses.shape[1] > 1), point, axis)
        for animal in animals[: poses.shape[1]]
        for point in points or point_names(poses)
        for axis in ("x", "y", "likelihood")
    ]


def _line(*cells):
    return ",".join("" if cell != cell else str(cell) for cell in cells) + "\n"


def deeplabcut_csv(path, poses, numbers=None, **names):
    levels = ["scorer", *["individuals"] * (poses.shape[1] > 1), "bodyparts", "coords"]
    rows = [*zip(levels, *headings(poses, **names), strict=True)]
    numbers = range(len(poses)) if numbers is None else numbers
    rows += [(n, *frame.ravel()) for n, frame in zip(numbers, poses, strict=True)]
    path.write_text("".join(_line(*row) for row in rows))
    return path


def deeplabcut_hdf5(path, poses, pickled=None):
    """pandas's "table" format, whose headings are a pickle."""
    import h5py

    values = poses.reshape(len(poses), -1)
    records = np.zeros(len(values), [("index", "i8"), ("values_block_0", "f8", values.shape[1:])])
    records["index"], records["values_block_0"] = np.arange(len(values)), values
    with h5py.File(path, "w") as file:
        group = file.create_group("df_with_missing")
        group.attrs["pandas_type"] = np.bytes_("frame_table")
        kind = np.bytes_(pickle.dumps(pickled or headings(poses), 0))
        group.create_dataset("table", data=records).attrs["values_block_0_kind"] = kind
    return path


def deeplabcut_fixed_hdf5(path, poses):
    """pandas's "fixed" format, whose headings are levels and codes."""
    import h5py

    with h5py.File(path, "w") as file:
        group, levels = file.create_group("tracks"), np.array(headings(poses), "S").T
        group.attrs.update(
            pandas_type="frame", block0_items_variety="multi", block0_items_nlevels=len(levels)
        )
        for n, level in enumerate(levels):
            names, codes = np.unique(level, return_inverse=True)
            group[f"block0_items_level{n}"], group[f"block0_items_label{n}"] = names, codes
        group["axis1"], group["block0_values"] = (
            np.arange(len(poses)),
            poses.reshape(len(poses), -1),
        )
    return path


def sleap_csv(path, poses, tracks=lambda frame, animal: "ab"[animal]):
    """An animal with no point has no row."""
    points = (f"{p}.{part}" for p in point_names(poses) for part in ("x", "y", "score"))
    lines = [_line("track", "frame_idx", "instance.score", *points)]
    for frame, animal in np.argwhere(np.isfinite(poses[..., 0]).any(axis=2)):
        lines.append(_line(tracks(frame, animal), frame, 0.9, *poses[frame, animal].ravel()))
    path.write_text("".join(lines))
    return path


def sleap_analysis(path, poses):
    import h5py

    with h5py.File(path, "w") as file:
        file["tracks"] = poses[..., :2].transpose(1, 3, 2, 0)
        file["point_scores"] = poses[..., 2].transpose(1, 2, 0)
        file["node_names"] = np.array(point_names(poses), "S")
        file["track_names"] = np.array(["a", "b"][: poses.shape[1]], "S")
    return path


def sleap_project(path, poses):
    import h5py

    def records(**columns):
        return np.rec.fromarrays(np.broadcast_arrays(*columns.values()), names=list(columns))

    frames, animals = np.nonzero(np.isfinite(poses[..., 0]).any(axis=2))
    (x, y, score), count = poses[frames, animals].reshape(-1, 3).T, poses.shape[2]
    firsts = count * np.arange(len(frames))
    nodes = [{"name": name} for name in np.roll(point_names(poses), 1).tolist()]
    skeleton = {"nodes": [{"id": (n + 1) % count} for n in range(count)]}
    metadata = {"nodes": nodes, "skeletons": [skeleton]}
    with h5py.File(path, "w") as file:
        file.create_group("metadata").attrs.update(
            format_id=1.2, json=np.bytes_(json.dumps(metadata))
        )
        file["frames"] = records(frame_id=np.unique(frames), video=0, frame_idx=np.unique(frames))
        file["instances"] = records(
            instance_type=1, frame_id=frames, skeleton=0, track=animals, score=0.9,
            point_id_start=firsts, point_id_end=firsts + count,
        )  # fmt: skip
        file["pred_points"] = records(x=x, y=y, visible=np.isfinite(x), score=score)
        file["tracks_json"] = np.array([json.dumps([0, name]) for name in "ab"], "S")
    return path


def boris_aggregated(path, observations, offset=0, length="NA", fps="NA"):
    """`observations` has, by name, events of (behaviour, start, stop or None[, video])."""
    lines = [AGGREGATED + "\n"]
    for name, events in observations.items():
        for behaviour, start, stop, *video in events:
            kind = "POINT" if stop is None else "STATE"
            times = (f"{time + offset:.3f}" for time in (start, stop or start))
            facts = (name, "2024-03-01 10:00:00", offset, length, fps, "No focal subject")
            lines.append(_line(*facts, behaviour, kind, *times, "NA", *video or [f"{name}.mp4"]))
    path.write_text("".join(lines))
    return path


def boris_tabular(path, events, version=8, offset=0):
    """Before version 8, the observation's facts stand above the header."""
    marks = sorted(
        (time + offset, behaviour, status)
        for behaviour, start, stop in events
        for time, status in ([(start, "START"), (stop, "STOP")] if stop else [(start, "POINT")])
    )
    if version < 8:
        text = f"Observation id,one,,,\n,,,,\nTime offset (s),{offset},,,\n,,,,\n"
        text += "Time,Media file path,Subject,Behavior,Status\n"
        text += "".join(_line(t, "C:\\v\\one.avi", "rat", b, status) for t, b, status in marks)
    else:
        text = "Observation id,Time offset (s),Subject,Behavior,Behavior type,Time,Comment\n"
        text += "".join(_line("one", offset, "rat", b, status, t, "") for t, b, status in marks)
    path.write_text(text)
    return path
