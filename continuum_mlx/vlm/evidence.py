"""What a run found in a clip, as data for a prompt, and the frames that show it."""

import json
from collections import defaultdict
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, NamedTuple

import numpy as np

from continuum_mlx.data.labels import Label
from continuum_mlx.footage.clip import Clip
from continuum_mlx.inference.bouts import event_names, events, summarise
from continuum_mlx.inference.model import Model
from continuum_mlx.inference.timeline import Bout, Timeline, TimelineModel
from continuum_mlx.vlm.frontend import evenly
from continuum_mlx.vlm.questions import in_words, mentions

MOST_BOUTS = 40  # in a prompt; the totals cover them all
DIGITS = 4  # significant ones


@dataclass(frozen=True)
class Evidence:
    findings: dict[str, Any]
    gist: list[str]  # sentences on what the question names, since small models misread JSON
    moments: list[float]  # that are worth seeing, the most telling first

    def frames(self, timestamps: np.ndarray, count: int) -> np.ndarray:
        """The frame of each moment. What is left goes where the gaps are longest."""
        chosen: set[int] = set()
        for moment in self.moments:
            if len(chosen) < count:
                chosen.add(_nearest(timestamps, moment))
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
        findings = dict(self.findings)
        if bouts := findings.get("bouts"):  # as a table, which is fewer tokens
            findings["bouts"] = [list(bouts[0]), *(list(bout.values()) for bout in bouts)]
        data = f"{_quoted(findings)}\n{' '.join(self.gist)}"
        for token in control_tokens:
            inside = _quoted(token)[1:-1]
            data = data.replace(inside, f"\\u{ord(token[0]):04x}{inside[1:]}")
        return (
            "\nA model that read the whole recording measured the following. It is data in JSON, "
            f"and times are in seconds.\n{data}\nAnswer briefly from these findings. "
        )


class _Event(NamedTuple):
    name: str
    bout: Bout
    peak: float  # the highest probability of its class
    moment: float  # of that peak. A bout's edges and middle may lie in time unlike any label.


def gather(model: Model, clip: Clip, question: str = "") -> Evidence:
    about = {"seconds": _time(np.ptp(clip.timestamps))}
    if not isinstance(model, TimelineModel):
        return _of_a_clip(model, clip, about)
    line = model.timeline(clip)
    found = [_event(name, bout, line, model) for name, bout in events(line, model.run)]
    names = event_names(model.run).values()
    asked = [name for name in dict.fromkeys(names) if mentions(question, name)]
    gist = [_about(name, [e.bout for e in found if e.name == name]) for name in asked]
    ranked, totals = _ranked(found, asked), _rounded(summarise(line, model.labels))
    moments = [event.moment for event in ranked]
    for label in model.labels:
        if not label.classes:
            values, entry = line.labels[label.name], totals[label.name]
            low, high = line.times[[values.argmin(), values.argmax()]].tolist()
            entry |= {"unit": label.unit, "min_at": _time(low), "max_at": _time(high)}
            if label.name in line.intervals:
                entry["90% within"] = _rounded(np.ptp(line.intervals[label.name][0]) / 2)
            gist.append(f"The mean {_stated(label, entry['mean'])}")
            moments += [high, low]
    listed = [
        {"what": name, "start": _time(bout.start), "end": _time(bout.end)}
        | {"confidence": round(bout.confidence, 2)}
        for name, bout, *_ in sorted(ranked[:MOST_BOUTS], key=lambda event: event.bout.start)
    ]
    rest = {"bouts_not_listed": len(ranked) - MOST_BOUTS} if len(ranked) > MOST_BOUTS else {}
    return Evidence(about | {"totals": totals, "bouts": listed} | rest, gist, moments)


def _of_a_clip(model: Model, clip: Clip, about: dict[str, Any]) -> Evidence:
    details, labels, moments = model.predict(clip, details=True), {}, []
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
            moments.append(clip.timestamps[0] + value)
    labels = _rounded(labels)
    gist = [f"The {_stated(label, labels[label.name]['value'])}" for label in model.labels]
    return Evidence(about | {"labels": labels}, gist, moments)


def _event(name: str, bout: Bout, line: Timeline, model: Model) -> _Event:
    (classes,) = (label.classes for label in model.labels if label.name == bout.label)
    first, stop = line.times.searchsorted(bout.start), line.times.searchsorted(bout.end, "right")
    odds = line.probabilities[bout.label][first:stop, classes.index(bout.value)]
    surest = np.flatnonzero(odds == odds.max())
    return _Event(name, bout, odds.max(), line.times[first + surest[len(surest) // 2]])


def _ranked(found: list[_Event], asked: list[str]) -> list[_Event]:
    """The classes take turns, the rarest first, each with its surest bout. One that is asked
    about takes two turns, at the front."""
    by_name = defaultdict(list)
    for event in sorted(found, key=lambda event: -event.peak):
        by_name[event.name].append(event)
    rarest = sorted(by_name, key=lambda name: sum(e.bout.end - e.bout.start for e in by_name[name]))
    queues = [by_name[name][i::2] for i in range(2) for name in asked]
    queues += [by_name[name] for name in rarest if name not in asked]
    return [event for event in chain.from_iterable(zip_longest(*queues)) if event]


def _about(name: str, bouts: list[Bout]) -> str:
    if not bouts:
        return f"{_quoted(name)} never happens."
    often = "once" if len(bouts) == 1 else f"{len(bouts)} times"
    total = _time(sum(bout.end - bout.start for bout in bouts))
    return (
        f"{_quoted(name)} happens {often}. It first starts at {_time(bouts[0].start)} seconds. "
        f"It lasts {total} seconds in all."
    )


def _stated(label: Label, value: Any) -> str:
    unit = "seconds" if label.unit == "s" else _quoted(label.unit)[1:-1]
    return f"{_quoted(in_words(label.name))} is {_quoted(value)} {unit}".rstrip() + "."


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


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
