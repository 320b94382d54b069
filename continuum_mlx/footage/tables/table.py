"""Reads the text tables behind manifests, tracks and timestamp files."""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from itertools import islice
from pathlib import Path

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables import cells

MAX_BYTES = 256 * 2**20
MAX_LINES = 5_000_000
MAX_TITLE_LINES = 100
SPACES = " "
# Where they do equally well the first wins, which keeps a lone "0,04" in one piece.
DELIMITERS = (";", "\t", ",", "|", SPACES)
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # but not a spreadsheet's #DIV/0! or #N/A
_WORD = re.compile(rf"{cells.DATE} \d\S*|\S+(?: [\[(]\w+[\])])?")


@dataclass(frozen=True)
class Table:
    path: Path
    preamble: list[str]  # the lines above the first row, the header included
    header: list[str]  # empty where the file has none
    lines: list[int]
    rows: list[list[str]]  # stripped, and at least as long as the header
    delimiter: str

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows]

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def surplus(self, row: int) -> str | None:
        """The complaint about a row with more cells than the table has columns."""
        width = len(self.header or self.rows[0])
        if not any(self.rows[row][width:]):
            return None
        hint = ". A decimal comma needs quotes or semicolons" if self.delimiter == "," else ""
        return f"has {len(self.rows[row])} cells, but the table has {width} columns{hint}"

    @cached_property
    def decimal_mark(self) -> str | None:
        """How to read 1.234 and 1,234, or None where the rest of the table leaves it open."""
        commas = (cell for row in self.rows for cell in row if "," in cell)
        has_commas = any(cells.decimal_mark(cell) == "," for cell in commas)
        if not has_commas and self.delimiter != ";":
            return "."
        if any(cells.decimal_mark(cell) == "." for row in self.rows for cell in row):
            return None if has_commas else "."
        return "," if has_commas or len(self.rows[0]) > 1 else "."

    def number(self, cell: str) -> Decimal | None:
        return cells.parse_number(cell, self.decimal_mark)


def read_table(
    path: Path, is_key_column: Callable[[str], object], max_rows: int | None = None
) -> Table:
    """Read the rows under the first heading that `is_key_column` knows.

    Without such a heading the rows start at the first line that starts with a number.
    """
    lines = _read_lines(path)
    delimiter, start, header = _find_header(lines, is_key_column) or _find_numbers(lines)
    numbers, rows = [], []
    try:
        for number, row in islice(_split(lines[start:], delimiter, strict=True), max_rows):
            # A file name may start with #, but then the row goes on.
            comment = _COMMENT.match(row[0]) and (delimiter == SPACES or not any(row[1:]))
            if row != header and not comment:
                numbers.append(start + number)
                rows.append(row)
    except csv.Error as error:
        line = numbers[-1] + 1 if numbers else start + 1
        raise ContinuumError(f"{path}, line {line}: a quote is out of place ({error})") from error
    width = len(header or (rows[0] if rows else ()))
    if width * len(rows) > MAX_BYTES:
        raise ContinuumError(f"{path} has more than the limit of {MAX_BYTES:,} cells")
    for row in rows:
        row.extend([""] * (width - len(row)))
    return Table(path, lines[:start], header, numbers, rows, delimiter)


def _read_lines(path: Path) -> list[str]:
    try:
        if not path.is_file():
            raise ContinuumError(f"{path}: no such file")
        if path.stat().st_size > MAX_BYTES:
            raise ContinuumError(f"{path} is larger than the limit of {MAX_BYTES >> 20} MB")
        with path.open(encoding="utf-8-sig") as text:
            lines = list(islice(text, MAX_LINES + 1))
    except UnicodeDecodeError as error:
        raise ContinuumError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8"') from error
    except OSError as error:
        raise ContinuumError(f"{path} cannot be read: {error.strerror}") from error
    if len(lines) > MAX_LINES:
        raise ContinuumError(f"{path} has more than the limit of {MAX_LINES:,} lines")
    return lines


def _split(lines: list[str], delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows that are not empty, each with the number of its last line."""
    if delimiter == SPACES:
        for number, line in enumerate(lines, 1):
            if words := [word[0] for word in _WORD.finditer(re.sub(r"^#\s+", "#", line))]:
                yield number, words
        return
    # Strict reading refuses even a space after a closing quote, so it is kept for open quotes.
    strict = strict and sum(line.count('"') for line in lines) % 2 == 1
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    for row in reader:
        if any(row := [cell.strip() for cell in row]):
            yield reader.line_num, row


def _top_rows(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    try:
        return list(_split(lines[:MAX_TITLE_LINES], delimiter, strict=False))
    except csv.Error:
        return []


def _find_header(
    lines: list[str], is_key_column: Callable[[str], object]
) -> tuple[str, int, list[str]] | None:
    """The widest row with a key column. A title may name one too, but in fewer cells."""
    found: list[tuple[str, int, list[str]]] = []
    for delimiter in DELIMITERS:
        if delimiter == SPACES and found:
            break
        rows = _top_rows(lines, delimiter)
        for place, (line, row) in enumerate(rows):
            below = (other for _, other in islice(rows, place + 1, None) if other[0][:1] != "#")
            # Any sentence splits at its spaces, so there the next row has to line up.
            lines_up = delimiter != SPACES or len(next(below, ())) == len(row)
            if lines_up and any(map(is_key_column, row)):
                found.append((delimiter, line, row))
    return max(found, key=lambda header: sum(map(bool, header[2])), default=None)


def _find_numbers(lines: list[str]) -> tuple[str, int, list[str]]:
    """The first line that starts with a number or a time, and the delimiter that shows it."""
    found = []
    for delimiter in DELIMITERS:
        rows = _top_rows(lines, delimiter)
        starts = [line for line, row in rows if _is_value(row[0])]
        if starts:
            found.append((len(starts), delimiter, starts[0] - 1))
    _, delimiter, start = max(found, key=lambda option: option[0], default=(0, ",", len(lines)))
    return delimiter, start, []


def _is_value(cell: str) -> bool:
    dates = cells.parse_date_time(cell, True), cells.parse_date_time(cell, False)
    return cells.is_number(cell) or cells.parse_clock(cell) is not None or any(dates)
