"""Writes bouts as a BORIS project, which BORIS opens, or imports into another project."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from continuum_mlx.data.resample import usual_interval
from continuum_mlx.errors import ContinuumError
from continuum_mlx.files import write_text
from continuum_mlx.footage.clip import Clip
from continuum_mlx.footage.manifests.cache import digest

PROJECT_FORMAT = "7.0"
PLAYERS = [str(number) for number in range(1, 9)]
DESCRIPTION = "Predicted by continuum-mlx"
CHECKSUM = "continuum_mlx_checksum"  # shows whether a project is still as it was written


class State(NamedTuple):
    """A behaviour that lasts, in seconds on a clip's clock."""

    code: str
    start: float
    end: float


def check_boris_path(path: Path) -> None:
    """BORIS goes by the suffix. A project that a person coded or corrected is never replaced."""
    if path.suffix != ".boris":
        raise ContinuumError(f"{path} must end in .boris, or BORIS will not import it")
    if not path.exists():
        return
    try:
        project = json.loads(path.read_bytes())
        ours = project.pop(CHECKSUM) == digest(project)
    except (ValueError, LookupError, TypeError, AttributeError):
        ours = False
    if not ours:
        raise ContinuumError(f"{path} exists, and may hold a person's coding. Choose another name")


def write_boris(path: Path, clips: Sequence[tuple[Path, dict[str, Any]]]) -> None:
    """A project with these clips' observations, each named after its clip."""
    check_boris_path(path)
    stems = [clip.stem for clip, _ in clips]
    names = stems if len(set(stems)) == len(stems) else [str(clip) for clip, _ in clips]
    codes = sorted({event[2] for _, found in clips for event in found["events"]})
    project = {
        "project_format_version": PROJECT_FORMAT,
        "project_name": path.stem,
        "project_date": _now(),
        "project_description": DESCRIPTION,
        "time_format": "hh:mm:ss",
        "subjects_conf": {},
        "behaviors_conf": {str(number): _behaviour(code) for number, code in enumerate(codes)},
        "observations": {
            f"{name} (predicted)": found for name, (_, found) in zip(names, clips, strict=True)
        },
        "behavioral_categories": [],
        "behavioral_categories_config": {},
        "independent_variables": {},
        "coding_map": {},
        "behaviors_coding_map": [],
        "converters": {},
    }
    write_text(path, json.dumps(project | {CHECKSUM: digest(project)}))


def observation(clip: Clip, states: Iterable[State]) -> dict[str, Any]:
    """An observation of the clip's video or, where that is not known, one without media."""
    return {
        "type": "LIVE",
        "file": {player: [] for player in PLAYERS},
        "date": _now(),
        "description": DESCRIPTION,
        "time offset": 0.0,
        "observation time interval": [0, 0],
        "independent_variables": {},
        "events": _events(clip, states),
    } | (_media_fields(clip.video) if clip.video else {})


def _now() -> str:
    return datetime.now().isoformat(timespec="seconds")


def _events(clip: Clip, states: Iterable[State]) -> list[list[Any]]:
    """BORIS pairs a behaviour's events in their order, so bouts of one behaviour may not touch."""
    spans, played = defaultdict(list), clip.playback_times * 1000
    for code, *times in states:
        start, end = map(round, np.interp(times, clip.timestamps, played).tolist())
        spans[code].append((start, max(end, start + 1)))
    events = []
    for code, milliseconds in spans.items():
        edges: list[int] = []
        for start, end in sorted(milliseconds):
            if edges and start <= edges[-1]:
                edges[-1] = max(edges[-1], end)
            else:
                edges += start, end
        events += [[edge / 1000, "", code, "", ""] for edge in edges]
    return sorted(events)


def _media_fields(video: Clip) -> dict[str, Any]:
    file, times = str(video.path.resolve()), video.playback_times
    length = float(times[-1] + usual_interval(times))
    facts = {
        "length": length,
        "fps": float(video.stated_fps or len(times) / (length or 1)),
        "frames": len(times),
        "hasVideo": True,
        "hasAudio": False,
    }
    return {
        "type": "MEDIA",
        "file": {player: [file] * (player == "1") for player in PLAYERS},
        "media_info": {key: {file: value} for key, value in facts.items()} | {"offset": {"1": 0.0}},
    }


def _behaviour(code: str) -> dict[str, str]:
    empty = ("key", "description", "color", "category", "modifiers", "excluded", "coding map")
    return {"type": "State event", "code": code} | dict.fromkeys(empty, "")
