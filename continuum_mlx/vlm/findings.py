"""A run's answer on a topic, in the few words that a graft can say."""

import math
import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from continuum_mlx.data.labels import Label
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference.model import Model
from continuum_mlx.inference.timeline import Bout, Timeline, TimelineModel
from continuum_mlx.runs.config import RunConfig
from continuum_mlx.vlm.spans import Span, span_in
from continuum_mlx.vlm.topics import Topic, asked_labels, bands_of

NEVER, ONCE, NONE, TIMES, SECONDS, AND = "never", "once", "none", " times", " seconds", ", "
Words = tuple[str, ...]  # classes, units and single digits, which are said with nothing between


@dataclass(frozen=True)
class Finding:
    words: Words  # empty where the recording does not show it
    about: str
    rule: str | None = None  # by which it was made of a long clip's windows
    windows: int = 1


def vocabulary(run: RunConfig) -> Words:
    words = [*"0123456789.-", NEVER, ONCE, NONE, TIMES, SECONDS, AND]
    for label in asked_labels(run).values():
        words += label.classes or _unit(label)
    return tuple(dict.fromkeys(words))


def example(run: RunConfig, topic: Topic, rng: np.random.Generator) -> Words:
    """Something that the run might find. A long clip's numbers lie far outside the usual ones."""
    labels = run.model.labels
    if topic.aspect == "count":
        return _count(int(rng.geometric(rng.choice([0.4, 0.02]))) - 1)
    if topic.of_class:
        return _seconds(run, 10 ** rng.uniform(-1, 3.6))
    if classes := asked_labels(run)[topic.label].classes:
        if topic.label in {label.name for label in labels}:
            return (classes[rng.integers(len(classes))],)
        return _listed(rng.permutation(classes)[: rng.integers(4)].tolist())
    i, scales = [label.name for label in labels].index(topic.label), run.model.scales
    value = rng.normal(scales.label_centre[i], 2 * scales.label_spread[i])
    return _value(run, labels[i], value * 10 ** max(0, rng.uniform(-3, 3)))


class Findings:
    """Of one recording, given as to `Model.predict`."""

    def __init__(self, model: Model, frames: Any, timestamps: Any) -> None:
        self._run, self._labels = model.run, {label.name: label for label in model.labels}
        times = getattr(frames, "timestamps", None) if timestamps is None else timestamps
        if times is not None and np.size(times) == 1:
            raise ContinuumError("the clip has a single frame, so it shows no motion")
        self._from_first_frame = timestamps is not None  # a clip's times are those of `predict`
        self._found: Any = (
            model.timeline(frames, timestamps)
            if isinstance(model, TimelineModel)
            else model.predict(frames, timestamps, details=True)
        )

    def on(self, topic: Topic, question: str) -> Finding:
        if isinstance(self._found, Timeline):
            return self._of_timeline(self._found, topic, question)
        entry, label = self._found[topic.label], self._labels[topic.label]
        words = (entry["value"],) if label.classes else _value(self._run, label, entry["value"])
        when = "at the end of the clip" if label.rule == "latest" else "for the whole clip"
        return Finding(words, f"{topic}, {when}", entry.get("rule"), entry.get("windows", 1))

    def _without_names(self, question: str) -> str:
        """A class such as "zone 2" or "3" is no time, unless it is used as one."""
        for label in self._labels.values():
            for name in filter(re.compile(r"\d").search, (label.name, *label.classes)):
                timed = r"(?![\w:]|\.\d|[ -]?(s|sec\w*|ms|min\w*|h|hours?)\b)"
                alone = rf"(?<![\w.:=])(?<!\bat ){re.escape(name)}{timed}"
                question = re.sub(alone, " ", question, flags=re.IGNORECASE)
        return question

    def _of_timeline(self, line: Timeline, topic: Topic, question: str) -> Finding:
        origin = line.times[0] if self._from_first_frame else 0
        length = float(line.times[-1] - origin)
        span = span_in(self._without_names(question), length, bool(topic.of_class))
        if span and span.start == span.end and topic.of_class:  # "Is it walking at 5 s?"
            topic = Topic(self._labels[topic.label].overlaps_in or topic.label)
        about = f"{topic} {span}" if span else f"{topic}, over the whole recording"
        start, end = (origin + time for time in span or Span(0, length))
        bouts = [bout for bout in line.bouts if bout.start <= end and start <= bout.end]
        if start > line.times[-1] or end < line.times[0] or (line.bouts and not bouts):
            return Finding((), f"{about}, which the recording does not show")

        def seconds(bout: Bout) -> float:
            return min(bout.end, end) - max(bout.start, start)

        if topic.of_class:
            own = [b for b in bouts if (b.label, b.value) == (topic.label, topic.of_class)]
            if topic.aspect == "count":
                return Finding(_count(len(own)), about)
            if topic.aspect == "total":
                return Finding(_seconds(self._run, sum(map(seconds, own))), about)
            return Finding(_seconds(self._run, own[0].start - origin) if own else (NEVER,), about)
        shares = defaultdict[str, float](float)
        if topic.label not in self._labels:
            for bout in bouts:
                if self._labels[bout.label].overlaps_in == topic.label and bout.value == "yes":
                    shares[bout.label] += seconds(bout)
            longest = sorted(shares, key=shares.__getitem__, reverse=True)
            return Finding(_listed(longest if start == end else longest[:1]), about)
        if (label := self._labels[topic.label]).classes:
            for bout in bouts:
                if bout.label == label.name:
                    shares[bout.value] += seconds(bout)
            return Finding((max(shares, key=shares.__getitem__),), about)
        start, end = max(start, line.times[0]), min(end, line.times[-1])
        times = np.r_[start, line.times[(start < line.times) & (line.times < end)], end]
        values = np.interp(times, line.times, line.labels[label.name])
        mean = np.trapezoid(values, times) / (end - start) if end > start else values[0]
        return Finding(_value(self._run, label, float(mean)), about)


def _value(run: RunConfig, label: Label, value: float) -> Words:
    if bands := bands_of(run).get(label.name):
        return (next(word for word, below in bands.items() if value < below),)
    spread = run.model.scales.label_spread[run.model.labels.index(label)]
    value = max(value, 0) if label.rule == "first" else value
    return _digits(value, spread / 10) + _unit(label)


def _seconds(run: RunConfig, seconds: float) -> Words:
    return (*_digits(seconds, run.model.tick * run.model.scales.interval), SECONDS)


def _digits(value: float, step: float) -> Words:
    """With the decimals that tell apart values a `step` from each other."""
    return tuple(f"{value:z.{max(0, math.ceil(-math.log10(step)))}f}")


def _unit(label: Label) -> Words:
    return (SECONDS if label.unit == "s" else f" {label.unit}",) if label.unit else ()


def _count(count: int) -> Words:
    return ((NEVER,), (ONCE,), (*str(count), TIMES))[min(count, 2)]


def _listed(names: list[str]) -> Words:
    return tuple(word for name in names for word in (AND, name))[1:] or (NONE,)
