"""Reads the moment or the stretch of a recording that a question names."""

import re
from typing import NamedTuple

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables.units import SECONDS_IN

_UNIT = "|".join(sorted(SECONDS_IN, key=len, reverse=True))
_TIME = re.compile(
    rf"(?:\b(?P<before>second|minute|hour) +)?(?<![\w.])(?P<number>\d+(?::\d\d)*(?:[.,]\d+)?|\.\d+)"
    rf"(?:[ -]*(?P<unit>{_UNIT}|m))?(?!\w)"
)
_SPELT = re.compile(
    r"\b(two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|\w+ty|hundred"
    r"|(?:at|after|first|last) (?:one|an?|half an?))[ -](sec|min|hour)"
)
# A share of the recording, by the words for it.
_PLACES = {
    r"\bfirst half\b": (0, 0.5),
    r"\b(second|last) half\b": (0.5, 1),
    r"\b(at|in) the (very )?(start|beginning)\b": (0, 0),
    r"\b(at|in) the (very )?end\b": (1, 1),
    r"\bhalf ?way\b|\bin the middle\b": (0.5, 0.5),
}


class Span(NamedTuple):
    """In seconds."""

    start: float
    end: float

    def __str__(self) -> str:
        start, end = (f"{round(time, 6):.10g}" for time in self)
        return f"at {start} s" if start == end else f"from {start} to {end} s"


def span_in(question: str, length: float, of_bouts: bool) -> Span | None:
    """`length` is the recording's. Bouts "after 5 s" are all from then on; a value is then's."""
    text = question.lower()
    if spelt := _SPELT.search(text):
        raise ContinuumError(f'write the time in "{spelt[0]}..." in digits, such as 90 s or 1:30')
    times: list[float] = []
    found = list(_TIME.finditer(text))
    for i, match in enumerate(found):
        joined = i and re.fullmatch(r"\s*(and\s*)?", text[found[i - 1].end() : match.start()])
        unit = _unit(match) or (_unit(found[-1]) if ":" not in match[0] else 0) or 1
        parts = re.sub(r",(?=\d{3}$)", "", match["number"]).replace(",", ".").split(":")
        seconds = unit * sum(float(part) * 60**k for k, part in enumerate(reversed(parts)))
        if joined and _unit(found[i - 1]) > unit and "between" not in text:  # 1 min 30 s
            times[-1] += seconds
        else:
            times.append(seconds)
    if len(times) > 2:
        raise ContinuumError("a question may name one time, or a start and an end")
    if len(times) == 2:
        return Span(*sorted(times))
    if not times:
        places = (share for words, share in _PLACES.items() if re.search(words, text))
        return next((Span(start * length, end * length) for start, end in places), None)
    (time,), word = times, " ".join(text[: found[0].start()].split()[-2:])
    if re.search(r"\b(first|before|until|till|within)( the)?$", word):
        return Span(0, time)
    if re.search(r"\b(last|final)$", word):
        return Span(max(0, length - time), length)
    if of_bouts and re.search(r"\b(after|since|from)( the)?$", word):
        return Span(time, max(time, length))
    return Span(time, time)


def _unit(match: re.Match[str]) -> float:
    word = match["unit"] or match["before"]
    return 60 if word == "m" else SECONDS_IN.get(word, 0)
