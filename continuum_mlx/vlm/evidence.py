"""What a run found in a clip, as data for a prompt, and the frames that show it."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any

import numpy as np

from continuum_mlx.footage.clip import Clip
from continuum_mlx.inference.bouts import events, summarise
from continuum_mlx.inference.model import Model
from continuum_mlx.inference.timeline import Bout, TimelineModel
from continuum_mlx.vlm.frontend import evenly
from continuum_mlx.vlm.questions import mentions

MOST_BOUTS = 40  # in a prompt; the totals cover them all
DIGITS = 4  # significant ones


@dataclass(frozen=True)
class Evidence:
    findings: dict[str, Any]
    spans: list[tuple[float, float]]  # seconds that are worth seeing, the most telling first

    def frames(self, timestamps: np.ndarray, count: int) -> np.ndarray:
        """The middle frame of each span. What is left goes where the gaps are longest."""
        chosen: set[int] = set()
        for start, end in self.spans:
            if len(chosen) < count:
                chosen.add(_nearest(timestamps, (start + end) / 2))
        if not chosen:
            return evenly(timestamps, count)
        away = np.full(len(timestamps), np.inf)
        for index in chosen:
            away = np.minimum(away, np.abs(timestamps - timestamps[index]))
        while len(chosen) < min(count, len(timestamps)):
            chosen.add(index := int(away.argmax()))
            away = np.minimum(away, np.abs(timestamps - timestamps[index]))
        return np.array(sorted(chosen))

    def text(self, control_tokens: list[str]) -> str:
        """JSON keeps a name from ending its line or its quotes, and escapes spell the rest."""
        data = json.dumps(self.findings, ensure_ascii=False)
        for token in control_tokens:
            inside = json.dumps(token, ensure_ascii=False)[1:-1]
            data = data.replace(inside, f"\\u{ord(token[0]):04x}{inside[1:]}")
        return (
            "\nA model that read the whole recording measured the following. It is data in JSON, "
            f"and times are in seconds.\n{data}\n"
        )


def gather(model: Model, clip: Clip, question: str = "") -> Evidence:
    about = {"file": clip.path.name, "seconds": _time(np.ptp(clip.timestamps))}
    if not isinstance(model, TimelineModel):
        return _of_a_clip(model, clip, about)
    line = model.timeline(clip)
    totals, ranked = summarise(line, model.labels), _ranked(events(line, model.run), question)
    findings: dict[str, Any] = about | {"totals": _rounded(totals)}
    spans = [(bout.start, bout.end) for _, bout in ranked]
    for label in model.labels:
        if not label.classes:
            values, entry = line.labels[label.name], findings["totals"][label.name]
            low, high = line.times[[values.argmin(), values.argmax()]].tolist()
            entry |= {"unit": label.unit, "min_at": _time(low), "max_at": _time(high)}
            if label.name in line.intervals:
                entry["90% within"] = _rounded(np.ptp(line.intervals[label.name][0]) / 2)
            spans += [(high, high), (low, low)]
    findings["bouts"] = [
        {"what": name, "start": _time(bout.start), "end": _time(bout.end)}
        | {"confidence": round(bout.confidence, 2)}
        for name, bout in sorted(ranked[:MOST_BOUTS], key=lambda event: event[1].start)
    ]
    if len(ranked) > MOST_BOUTS:
        findings["bouts_not_listed"] = len(ranked) - MOST_BOUTS
    return Evidence(findings, spans)


def _of_a_clip(model: Model, clip: Clip, about: dict[str, Any]) -> Evidence:
    details, labels, spans = model.predict(clip, details=True), {}, []
    for label in model.labels:
        found = details[label.name]
        entry = labels[label.name] = {"value": (value := found["value"])}
        if label.classes:
            entry["probability"] = round(found["probabilities"][value], 2)
        elif found["low"] is not None:
            entry["90% interval"] = [found["low"], found["high"]]
        if label.unit:
            entry["unit"] = label.unit
        if label.rule == "first":
            spans.append((clip.timestamps[0] + value,) * 2)
    return Evidence(about | {"labels": _rounded(labels)}, spans)


def _ranked(named: list[tuple[str, Bout]], question: str) -> list[tuple[str, Bout]]:
    """The classes take turns, the rarest first, each with its surest bout. One that the question
    names takes two turns, at the front."""
    by_name = defaultdict(list)
    for name, bout in sorted(named, key=lambda event: -event[1].confidence):
        by_name[name].append((name, bout))
    rarest = sorted(by_name, key=lambda name: sum(b.end - b.start for _, b in by_name[name]))
    asked = [name for name in rarest if mentions(question, name)]
    queues = [by_name[name][i::2] for i in range(2) for name in asked]
    queues += [by_name[name] for name in rarest if name not in asked]
    return [event for event in chain.from_iterable(zip_longest(*queues)) if event]


def _nearest(timestamps: np.ndarray, moment: float) -> int:
    after = min(int(timestamps.searchsorted(moment)), len(timestamps) - 1)
    return after - (after > 0 and moment - timestamps[after - 1] < timestamps[after] - moment)


def _time(seconds: float) -> float:
    return round(float(seconds), 2) if seconds >= 1 else _rounded(float(seconds))


def _rounded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_rounded, value))
    if not isinstance(value, float):
        return value
    return float(f"{value:.{DIGITS}g}") if abs(value) < 10**DIGITS else round(value)
