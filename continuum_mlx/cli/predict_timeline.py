"""What `continuum-mlx predict` prints and draws for a timeline."""

import argparse
import json
import sys
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from continuum_mlx.cli.output import write_csv
from continuum_mlx.data.labels import Label
from continuum_mlx.errors import ContinuumError
from continuum_mlx.ethograms import plot_timelines
from continuum_mlx.footage import boris
from continuum_mlx.footage.clip import Clip
from continuum_mlx.inference.bouts import events, summarise
from continuum_mlx.inference.timeline import Bout, Timeline, TimelineModel

DIGITS = 6
CLOCK_COLUMNS = ("timestamps", "fps", "time_unit", "time_scale")


class Found(NamedTuple):
    path: Path
    line: Timeline


class TimelinePrinter:
    def __init__(self, model: TimelineModel, args: argparse.Namespace) -> None:
        if args.window or args.hop:
            raise ContinuumError(
                "a timeline needs no --window or --hop: it answers for every moment"
            )
        self._model, self._args, self._found = model, args, list[Found]()
        self._numbers = [label for label in model.labels if not label.classes]
        self._observations: list[tuple[Path, dict[str, Any]]] = []

    def add(self, clip: Clip) -> None:
        line = self._model.timeline(clip)
        self._found.append(Found(clip.path, line))
        if self._args.boris:
            self._observations.append((clip.path, boris.observation(clip, self._states(line))))
        if self._args.overlay:
            from continuum_mlx.footage.captions import pictures_of, write_captioned_video

            video = pictures_of(clip)
            write_captioned_video(self._args.overlay, video, self._captions(line, video.timestamps))

    def finish(self) -> None:
        if not self._found:
            return
        if self._args.json:
            objects = list(map(self._as_object, self._found))
            print(json.dumps(objects[0] if len(self._args.clips) == 1 else objects))
        elif self._args.csv:
            write_csv([row for found in self._found for row in self._as_rows(found)])
        for path, line in () if self._args.json else self._found:
            lines = [] if self._args.csv else [self._bout_line(b) for b in self._shown(line.bouts)]
            heading = [f"  {'start':>9} {'end':>9}  confidence"] * bool(lines)
            summary = self._summary_lines(line)
            print(
                f"{path}:",
                *heading,
                *lines,
                *summary,
                sep="\n",
                file=sys.stderr if self._args.csv else None,
            )
        if self._args.plot:
            named = [(str(path), line) for path, line in self._found]
            plot_timelines(named, self._model.labels, self._args.plot)
        if self._observations:
            boris.write_boris(self._args.boris, self._observations)

    def _states(self, line: Timeline) -> list[boris.State]:
        named = events(line, self._model.run)
        return [boris.State(name, bout.start, bout.end) for name, bout in named]

    def _captions(self, line: Timeline, times: np.ndarray) -> list[str]:
        """What happens at each of `times`. A long gap in a track has no caption."""

        def during(start: float, end: float) -> range:
            side: Any = "right" if end == line.times[-1] else "left"
            return range(times.searchsorted(start), times.searchsorted(end, side))

        words: list[list[str]] = [[] for _ in times]
        for code, start, end in self._states(line):
            for frame in during(start, end):
                words[frame].append(code)
        for bout in line.bouts:
            for frame in during(bout.start, bout.end):
                words[frame] = words[frame] or [self._model.run.recipe.between or "none"]
        for label in self._numbers:
            values = np.interp(times, line.times, line.labels[label.name])
            for own, value in zip(words, values, strict=True):
                own.append(f"{label.name} {value:.3g} {label.unit}".rstrip())
        return [", ".join(own) for own in words]

    def _shown(self, bouts: list[Bout]) -> list[Bout]:
        """Of behaviours that overlap, only where they happen."""
        overlapping = {label.name for label in self._model.labels if label.overlaps_in}
        return [bout for bout in bouts if bout.label not in overlapping or bout.value == "yes"]

    def _bout_line(self, bout: Bout) -> str:
        figures = f"{bout.start:9.2f} {bout.end:9.2f}  {bout.confidence:10.2f}"
        return f"  {figures}  {bout.label}: {bout.value}"

    def _summary_lines(self, line: Timeline) -> list[str]:
        summary, lines = summarise(line, self._model.labels), []
        for label in self._model.labels:
            found = summary[label.name]
            if not label.classes:
                text = "mean {mean:.4g}, from {min:.4g} to {max:.4g}".format(**found)
                lines.append(f"  {label.heading}: {text}")
            for word in ("yes",) if label.overlaps_in else label.classes:
                count, seconds = found[word].values()
                lines.append(
                    f"  {label.name}: {word}: {count} bout{'s' * (count != 1)}, {seconds:.1f} s"
                )
        return lines

    def _ticks(self, line: Timeline) -> np.ndarray:
        """The frames at which numbers are given: about one for each tick of the network's clock."""
        return np.unique(line.times // self._model.network.grid.tick, return_index=True)[1]

    def _as_object(self, found: Found) -> dict[str, Any]:
        line, kept = found.line, self._ticks(found.line)
        result: dict[str, Any] = {"clip": str(found.path)}
        result["bouts"] = list(map(asdict, self._shown(line.bouts)))
        if self._numbers:
            numbers = {
                label.name: line.labels[label.name][kept].tolist() for label in self._numbers
            }
            ranges = {name: ends[kept].tolist() for name, ends in line.intervals.items()}
            result |= {"times": line.times[kept].tolist(), "numbers": numbers, "intervals": ranges}
        return result | {"summary": summarise(line, self._model.labels)}

    def _as_rows(self, found: Found) -> list[dict[str, Any]]:
        """A manifest, which holds the clock's options too, and paths that suit any folder."""
        line, options = found.line, {name: getattr(self._args, name) for name in CLOCK_COLUMNS}
        clock = {
            k: str(v.absolute()) if isinstance(v, Path) else v for k, v in options.items() if v
        }
        blank = dict.fromkeys([*map(_heading, self._model.labels), "confidence"], "")
        labels = {label.name: label for label in self._model.labels}

        def row(start: float, end: float, cells: dict[str, Any]) -> dict[str, Any]:
            span = {"start": round(start, DIGITS), "end": round(end, DIGITS)}
            return {"clip": str(found.path.absolute())} | span | blank | cells | clock

        rows = [
            row(
                b.start,
                b.end,
                {_heading(labels[b.label]): b.value, "confidence": round(b.confidence, 3)},
            )
            for b in line.bouts
        ]
        edges = np.append(self._ticks(line), len(line.times) - 1)
        for first, last in pairwise(edges if self._numbers else ()):
            means = {
                _heading(x): float(line.labels[x.name][first : last + 1].mean())
                for x in self._numbers
            }
            rows.append(row(float(line.times[first]), float(line.times[last]), means))
        return rows


def _heading(label: Label) -> str:
    """With a tag where a manifest could take the column for something else."""
    if label.classes and any(word[:1].isdigit() for word in label.classes):
        return f"{label.name} [class]"
    return label.heading
