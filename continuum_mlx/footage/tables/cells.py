"""Numbers and clock times as people and spreadsheets spell them."""

import re

from continuum_mlx.errors import ContinuumError

MISSING = {"", "-", "na", "n/a", "#n/a", "<na>", "nan", "null"}
TRUTHS = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "on": 1.0, "off": 0.0}
NUMERIC_DATE = r"(\d{1,4})([-/.])(\d{1,2})[-/.](\d{1,4})"
# A pattern and its replacement. Two digits there would be a timecode's frames.
COLON_BEFORE_MILLISECONDS = (r"(\d:\d\d:\d\d):(\d{3})\b", r"\1.\2")

_PLAIN = re.compile(r"[+-]?(?:\d{1,40}(?:[.,]\d{0,60})?|[.,]\d{1,60})(?:[eE][+-]?\d{1,3})?", re.A)
_GROUPED = re.compile(
    r"([+-]?[1-9]\d{0,2}([., '\u2019\xa0\u202f])\d{3}(?:\2\d{3}){0,9})((?!\2)[.,]\d{1,60})?", re.A
)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.A)
_STARTS_AS_A_NUMBER = re.compile(r"[-+\N{MINUS SIGN}$€£'(<>~]{0,2} ?[.,]?\d")
_CLOCK = re.compile(
    r"(?:(?:(\d{1,4}) days?,? )?(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:[.,]\d{1,12})?)", re.A
)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DATE = re.compile(
    rf"(?:[a-z]{{3,9}},? )?"
    rf"(?:{NUMERIC_DATE}|\d\d?\.?[- ]{_MONTH}[-, ]+\d{{2,4}}|{_MONTH} +\d\d?|\d{{8}}(?=T\d))"
    r"(?:$|[, ]|T\d)",
    re.A | re.I,
)
_TIME_OF_DAY = re.compile(r"\d\d?:\d\d[\d:.,]*\s?(?:[ap]m|z|utc|[+-]\d\d:?\d\d)", re.I)


def is_filled(cell: str) -> bool:
    return cell.casefold() not in MISSING


def decimal_mark(cell: str) -> str | None:
    """The decimal mark that this cell proves, if it proves one."""
    if _EITHER_WAY.fullmatch(cell):
        return None
    if _PLAIN.fullmatch(cell):
        return "," if "," in cell else "." if "." in cell else None
    grouped = _GROUPED.fullmatch(cell)
    return grouped[3][0] if grouped and grouped[3] else None


def parse_number(cell: str, mark: str | None = ".") -> float | None:
    """The value, or None for what is no number. `mark` is the table's decimal mark."""
    cell = cell.replace("\N{MINUS SIGN}", "-").removeprefix("'")
    if _EITHER_WAY.fullmatch(cell) and cell[-4] != mark:
        raise ContinuumError(
            f"{cell!r} could be {cell[:-4]}{cell[-3:]} or a decimal. Save the numbers with one "
            "decimal mark and no thousands separator"
        )
    if _PLAIN.fullmatch(cell):
        return float(cell.replace(",", "."))
    if grouped := _GROUPED.fullmatch(cell):
        return float(grouped[1].replace(grouped[2], "") + (grouped[3] or "").replace(",", "."))
    return None


def likely_number(cell: str) -> float | None:
    """The value where it only serves to tell a column's role, so that 1,250 may be 1.25."""
    return parse_number(cell, mark=cell[-4:-3])


def starts_as_a_number(cell: str) -> bool:
    """True also for a number with a typing slip or a unit, such as "1O" or "3 px"."""
    return bool(_STARTS_AS_A_NUMBER.match(cell))


def parse_clock(cell: str) -> float | None:
    """The seconds in "1:02.5" (minutes first), "0:01:02.5", "0:01:02:500" or "2 days 0:01:02"."""
    if cell.count(":") == 3:
        cell = re.sub(*COLON_BEFORE_MILLISECONDS, cell)
    if not (match := _CLOCK.fullmatch(cell)):
        return None
    days, hours, minutes, seconds = match.groups("0")
    return (
        int(days) * 86400 + int(hours) * 3600 + int(minutes) * 60 + float(seconds.replace(",", "."))
    )


def is_date(cell: str) -> bool:
    """Whether this looks like a date, with or without a time, or like "2:01 pm"."""
    return bool(_DATE.match(cell) or _TIME_OF_DAY.fullmatch(cell)) and likely_number(cell) is None


def is_time(cell: str) -> bool:
    return parse_clock(cell) is not None or is_date(cell)


def is_value(cell: str) -> bool:
    return likely_number(cell) is not None or is_time(cell)
