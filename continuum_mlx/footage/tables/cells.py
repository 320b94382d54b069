"""Numbers, times and headings as people and spreadsheets spell them."""

import re
from datetime import date
from decimal import Decimal

from continuum_mlx.errors import ContinuumError

MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null"}
NOTES = {"note", "notes", "comment", "comments", "remark", "remarks"}  # columns for people

_PLAIN = re.compile(r"[+-]?(?:\d{1,40}(?:[.,]\d{0,60})?|[.,]\d{1,60})(?:[eE][+-]?\d{1,3})?", re.A)
_GROUPED = re.compile(
    r"([+-]?[1-9]\d{0,2}([., '\u2019\xa0\u202f])\d{3}(?:\2\d{3}){0,9})((?!\2)[.,]\d{1,60})?", re.A
)
_EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}", re.A)
_CLOCK = re.compile(
    r"(?:(\d{1,4}):)?(\d{1,4}):([0-5]\d(?:[.,]\d{1,12})?)(?: ?([ap])m)?", re.A | re.I
)
DATE = r"(\d{1,4})[-/.](\d{1,2})[-/.](\d{1,4})"
_DATE_TIME = re.compile(
    DATE + r"(?:T|,? +)(\d\d?:\d\d)(:\d\d(?:[.,]\d+)?)?( ?[ap]m)?"
    r" ?(Z|UTC|([+-])(\d\d):?(\d\d)?)?",
    re.A | re.I,
)


def split_heading(heading: str) -> tuple[str, str]:
    """The name and the unit of "speed [px/s]" or "speed (px/s)"."""
    heading = " ".join(heading.lstrip("#").split())
    for opening, closing in ("[]", "()"):
        name, found, unit = heading.partition(opening)
        if found and name and unit.endswith(closing):
            return name.strip(), unit[:-1].strip()
    return heading, ""


def name_key(name: str) -> str:
    """What is left of a name without its letter case and its choice of space, dash or _."""
    return "_".join(name.casefold().replace("_", " ").replace("-", " ").split())


def decimal_mark(cell: str) -> str | None:
    """The decimal mark that this cell proves, if it proves one."""
    if _EITHER_WAY.fullmatch(cell):
        return None
    if _PLAIN.fullmatch(cell):
        return "," if "," in cell else "." if "." in cell else None
    grouped = _GROUPED.fullmatch(cell)
    return grouped[3][0] if grouped and grouped[3] else None


def parse_number(cell: str, mark: str | None = ".") -> Decimal | None:
    """The exact value, or None for what is no number. `mark` is the table's decimal mark."""
    cell = cell.replace("\N{MINUS SIGN}", "-").removeprefix("'")
    if _EITHER_WAY.fullmatch(cell) and cell[-4] != mark:
        raise ContinuumError(
            f"{cell!r} could be {cell[:-4]}{cell[-3:]} or a decimal. Save the numbers with one "
            "decimal mark and no thousands separator"
        )
    if _PLAIN.fullmatch(cell):
        return Decimal(cell.replace(",", "."))
    if grouped := _GROUPED.fullmatch(cell):
        return Decimal(grouped[1].replace(grouped[2], "") + (grouped[3] or "").replace(",", "."))
    return None


def is_number(cell: str) -> bool:
    return parse_number(cell, mark=cell[-4:-3]) is not None


def parse_clock(cell: str) -> Decimal | None:
    """The seconds in "1:02.5" (minutes first), "0:01:02.5" or "2:01:02 pm"."""
    match = _CLOCK.fullmatch(cell)
    if not match or (match[4] and not match[1]):
        return None
    hours = int(match[1] or 0)
    if match[4]:
        hours = hours % 12 + (12 if match[4].lower() == "p" else 0)
    return hours * 3600 + int(match[2]) * 60 + Decimal(match[3].replace(",", "."))


def parse_date_time(cell: str, day_first: bool) -> tuple[Decimal, bool] | None:
    """Seconds since a fixed day, to the nanosecond, and whether the cell names its zone."""
    match = _DATE_TIME.fullmatch(cell)
    if not match:
        return None
    year, month, day = map(int, match.group(1, 2, 3))
    if len(match[1]) < 4:
        day_first = day_first or cell[len(match[1])] == "."  # nobody writes month.day.year
        year, month, day = (day, month, year) if day_first else (day, year, month)
    try:
        days = date(year, month, day).toordinal()
    except ValueError:
        return None
    clock = parse_clock(match[4] + (match[5] or ":00") + (match[6] or ""))
    if clock is None:
        return None
    offset = int(match[9] or 0) * 3600 + int(match[10] or 0) * 60
    return days * 86400 + clock + (offset if match[8] == "-" else -offset), bool(match[7])
