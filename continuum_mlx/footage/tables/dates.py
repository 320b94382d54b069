"""Turns a column of dates and times into seconds."""

import re
from collections.abc import Callable
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.columns import distinct, to_floats

_PARTS = (
    r"(?s)^(?P<before>.*?)(?:(?P<hour>\d{1,2}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?(?P<after>.*))?$"
)
_EPOCH = datetime(1970, 1, 1)


def date_seconds(column: pa.Array, where: Callable[[int], str]) -> tuple[float, np.ndarray]:
    """The first time in seconds since 1970, and each time's seconds from it.

    dateutil reads each different hour once. The minutes and seconds are added to that, which is
    quick and keeps the nanoseconds.
    """
    column = column.fill_null("")
    parts = pc.extract_regex(
        pc.replace_substring_regex(column, *cells.COLON_BEFORE_MILLISECONDS), _PARTS
    )
    before, hour, minute, second, after = parts.flatten()
    on_the_hour = pc.if_else(pc.equal(hour, ""), "", ":00")
    texts, codes = distinct(pc.binary_join_element_wise(before, hour, on_the_hour, after, ""))

    def complaint(code: int, problem: str) -> ContinuumError:
        row = int((codes == code).argmax())
        return ContinuumError(f"{where(row)}: {problem.format(repr(column[row].as_py()[:60]))}")

    hours = _hours(texts, complaint)
    minutes, seconds = (
        to_floats(pc.utf8_lpad(pc.replace_substring(part, ",", "."), 1, "0"))
        for part in (minute, second)
    )
    whole = hours[codes] + 60 * minutes
    return whole[0] + seconds[0], (whole - whole[0]) + (seconds - seconds[0])


def _hours(texts: list[str], complaint: Callable[[int, str], ContinuumError]) -> np.ndarray:
    """Only differences matter, so day and month may come in either order if those agree."""
    readings, failures = [], []
    for order in _possible_orders(texts[0]):
        parsed = [_parse(text, order) for text in texts]
        times = [time for time in parsed if time]
        if len(times) < len(parsed):
            failures.append(parsed.index(None))
            continue
        for code, (_, zone) in enumerate(times):
            if zone != times[0][1]:
                problem = "{} names its zone in another way than the first time. Write it as +01:00"
                raise complaint(code, problem)
        readings.append(np.array([seconds for seconds, _ in times]))
    if not readings:
        raise complaint(max(failures), "{} is not a date and time")
    differs = np.ptp([reading - reading[0] for reading in readings], axis=0) > 0
    if differs.any():
        problem = "day and month could be either way round in {}. Write dates as 2024-02-01"
        raise complaint(int(differs.argmax()), problem)
    return readings[0]


def _possible_orders(text: str) -> tuple[str, ...]:
    date = re.search(cells.NUMERIC_DATE, text)
    if not date:
        return ("",)
    if len(date[1]) > 2:
        return ("year",)
    if date[2] == ".":  # nobody writes month.day.year
        return ("day",)
    return ("day", "month", "year") if date[2] == "-" and len(date[4]) < 3 else ("day", "month")


def _parse(text: str, first: str) -> tuple[float, str] | None:
    """Seconds since 1970, and the zone's name if it has no offset. `first` leads the date."""
    names = []

    def zone(name: str | None, offset: int | None) -> int | None:
        names.append("offset" if offset is not None else name or "")
        return offset

    if len(text) > 80 or not (cells.is_date(text) or re.match(r"\d{8}(\d{6})?\b", text)):
        return None
    text = re.sub(r"(?:GMT|UTC)(?=[+-])", "", text)  # dateutil takes GMT+1 for one hour behind
    try:
        time = parser.parse(
            text,
            default=datetime(2000, 1, 1),
            dayfirst=first == "day",
            yearfirst=first == "year",
            tzinfos=zone,
        )
        utc = time.replace(tzinfo=None) - (time.utcoffset() or timedelta())
    except (ValueError, ArithmeticError):
        return None
    # dateutil swaps day and month where the order that was asked for is impossible.
    if first and (date := re.search(cells.NUMERIC_DATE, text)):
        month = date[1] if first == "month" else date[3]
        if time.month != int(month):
            return None
    return (utc - _EPOCH).total_seconds(), names[0] if names else ""
