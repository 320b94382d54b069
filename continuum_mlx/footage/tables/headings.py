"""What a column's heading says: a name, a unit, and perhaps how to take the column."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from continuum_mlx.footage.tables.units import SECONDS_IN, seconds_in

TAGS = ("mean", "number", "total", "first", "class", "group", "ignore")

_BRACKETS = re.compile(r"(.*\S) ?(?:\[([^\[\]]*)\]|\(((?:[^()]|\([^()]*\))*)\))")
_TIME_WORD = re.compile(
    r"(?:frame|capture|elapsed|relative|unix|epoch|pts|date|up|sys|system)?time(?:stamp)?s?"
    rf"({'|'.join(SECONDS_IN)})??|elapsed"
)
# These may stand beside a word for time in the name of a clock.
_QUALIFIERS = {"frame", "capture", "relative", "unix", "epoch", "pts", "date", "stamp", "in", "utc"}
_VAGUE_TIME_WORDS = {"t", "ts", "stamp", "date", "pts", "utc", "unix", "epoch", "clock", "ticks"}
_ALSO_OTHER_WORDS = {"s", "h", "d", "us", "min"}  # a distance, a height, a minimum


@dataclass(frozen=True)
class Heading:
    text: str
    name: str
    unit: str = ""
    tag: str = ""  # a last bracket such as [total], which is one of TAGS

    @cached_property
    def key(self) -> str:
        return name_key(self.name)

    @cached_property
    def words(self) -> tuple[str, ...]:
        """The name's words in lower case, without digits: "startTime2" has start and time."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", self.name)
        return tuple(re.findall(r"[^\W\d_]+", spaced.casefold()))

    @property
    def time_unit(self) -> str | None:
        """The unit of time in the brackets, or else among the words."""
        if self.unit:
            unit = re.sub(r"\.$| (?:since|from|after) .*", "", self.unit)
            return unit if seconds_in(unit) else None
        for word in reversed(self.words):
            glued = _TIME_WORD.fullmatch(word)
            if (unit := glued[1] if glued else word) in SECONDS_IN:
                return unit
        return None

    @property
    def mentions_time(self) -> bool:
        return any(map(_TIME_WORD.fullmatch, self.words))

    @property
    def names_a_clock(self) -> bool:
        """Whether rising values under it are surely times, as under "time_x" or "t2"."""
        return self.mentions_time or "t" in self.words

    @property
    def hints_at_time(self) -> bool:
        """Whether the heading could be a clock's, so that the values have to decide."""
        if self.mentions_time or self.unit.casefold() in SECONDS_IN:
            return True
        hints = _VAGUE_TIME_WORDS | (SECONDS_IN.keys() - _ALSO_OTHER_WORDS)
        return not hints.isdisjoint(self.words) and not (self.unit and not self.time_unit)


class TimeHeading(NamedTuple):
    vague: bool  # "t" may be a temperature, so a column named "time" goes before it
    unit: str | None


def name_key(name: str) -> str:
    """What is left of a name without its letter case and its choice of space, dash or _."""
    return "_".join(name.casefold().replace("_", " ").replace("-", " ").split())


def parse_heading(text: str) -> Heading:
    """Read "speed [px/s]", "speed (px/s)" or "distance [m] [total]"."""
    name, unit = _split_brackets(" ".join(text.lstrip("#").split()))
    if unit.casefold() in TAGS and text.endswith("]"):
        return Heading(text, *_split_brackets(name), unit.casefold())
    return Heading(text, name, unit)


def parse_headings(header: list[str]) -> list[Heading]:
    """Brackets that tell two columns apart, as in "angle (left)", belong to the name."""
    headings = list(map(parse_heading, header))
    units = Counter(key for key, _ in {(heading.key, heading.unit) for heading in headings})
    return [
        replace(heading, name=f"{heading.name} ({heading.unit})", unit="")
        if heading.unit and units[heading.key] > 1 and not heading.time_unit
        else heading
        for heading in headings
    ]


def _split_brackets(text: str) -> tuple[str, str]:
    match = _BRACKETS.fullmatch(text) if len(text) < 500 else None
    return (match[1], (match[2] or match[3] or "").strip()) if match else (text, "")


def time_heading(text: str) -> TimeHeading | None:
    """What a heading such as "#timestamp [ns]" or "time_ms" says, if it is a clock's name."""
    heading = parse_heading(text)
    if not heading.words or not re.fullmatch(r"[\w -]+(?:\.\d+)?", heading.name):
        return None
    others = [w for w in heading.words if not (_TIME_WORD.fullmatch(w) or w in SECONDS_IN)]
    if heading.mentions_time:
        clear = _QUALIFIERS.issuperset(others)
        return TimeHeading(False, heading.time_unit) if clear else None
    if heading.key == "seconds":
        return TimeHeading(False, heading.time_unit)
    if others in (["t"], ["ts"], ["stamp"], ["date"]) and heading.hints_at_time:
        return TimeHeading(True, heading.time_unit)
    return None
