"""Finds the header and the delimiter of a text table, and reads its rows as text."""

import csv
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import IO, AnyStr, TextIO

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.headings import Heading, parse_headings

MAX_BYTES = 2**31
MAX_BYTES_AT_ONCE = 2**28  # of a table that is held as text, as a manifest is
MAX_CELLS = 2**28
MAX_LINE_BYTES = 2**24
MAX_LINES = 5_000_000
MAX_TITLE_LINES = 100
HEAD_LINES = 300
SPACES = " "
# Where they do equally well the first wins, which keeps a lone "0,04" in one piece.
DELIMITERS = (";", "\t", ",", "|", SPACES)
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]$|N/A$)")  # but not a spreadsheet's #DIV/0! or #N/A
_WORD = re.compile(rf"{cells.NUMERIC_DATE} \d\d?:\S*|\S+(?: [\[(]\S+[\])])?")


@dataclass(frozen=True)
class Table:
    path: Path
    preamble: list[str]  # the lines above the first row, the header included
    header: list[str]  # empty where the file has none
    lines: list[int]
    rows: list[list[str]]  # stripped, not empty, and at least `width` long
    delimiter: str

    @cached_property
    def width(self) -> int:
        return len(self.header or (self.rows[0] if self.rows else ()))

    @cached_property
    def headings(self) -> list[Heading]:
        return parse_headings(self.header or [""] * self.width)

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows]

    def where(self, row: int) -> str:
        return f"{self.path}, line {self.lines[row]}"

    def title(self, index: int) -> str:
        """A column's heading, or its number where it has none."""
        return self.headings[index].text or f"column {index + 1}"

    def surplus(self, row: list[str]) -> str | None:
        """The complaint about a row with more cells than the table has columns."""
        if not any(row[self.width :]):
            return None
        hint = ". A decimal comma needs quotes or semicolons" if self.delimiter == "," else ""
        return f"has {len(row)} cells, but the table has {self.width} columns{hint}"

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

    def number(self, cell: str) -> float | None:
        return cells.parse_number(cell, self.decimal_mark)


def read_table(path: Path, is_key_column: Callable[[str], object]) -> Table:
    """Read all rows under the heading that `is_key_column` knows, or else the likeliest header."""
    lines = _all_lines(path)
    return _table(path, lines, _find_start(lines, is_key_column), whole=True)


def read_head(path: Path, is_key_column: Callable[[str], object]) -> Table:
    """Read the first rows of a table of values. A row of units goes into the headings."""
    lines = _head_lines(path)
    table = _table(path, lines, _find_start(lines, is_key_column), whole=False)
    united = with_units(table)
    return table if united is table else replace(united, preamble=lines[: table.lines[0]])


def with_units(table: Table) -> Table:
    """The table with its first row in its headings, if that is a row of units."""
    if not table.header or len(table.rows) < 2 or not is_text(table.rows[0]):
        return table
    header = [
        f"{heading.text} [{unit.strip('[]()')}]"
        if heading.name
        and cells.is_filled(unit.strip("[]()"))
        and not (heading.unit or heading.tag)
        else heading.text
        for heading, unit in zip(table.headings, table.rows[0], strict=False)
    ]
    return replace(table, header=header, lines=table.lines[1:], rows=table.rows[1:])


def read_top(path: Path, is_heading: Callable[[list[str]], bool]) -> Table | None:
    """The file's first rows with no header, split at a delimiter that shows a row of headings."""
    lines = _head_lines(path, MAX_TITLE_LINES)
    for delimiter in DELIMITERS[:-1]:
        rows = _top_rows(lines, delimiter) if any(delimiter in line for line in lines) else []
        if any(is_heading(row) for _, row in rows):
            return Table(path, [], [], [n for n, _ in rows], [row for _, row in rows], delimiter)
    return None


def read_head_under(path: Path, line: int, header: list[str], delimiter: str) -> Table:
    """Read the first rows under that line, of a table whose headings the caller has read."""
    return _table(path, _head_lines(path), (delimiter, line, header), whole=False)


def read_table_under(path: Path, line: int, header: list[str], delimiter: str) -> Table:
    """Read all rows under that line, of a table whose headings the caller has read."""
    return _table(path, _all_lines(path), (delimiter, line, header), whole=True)


def _all_lines(path: Path) -> list[str]:
    with open_text(path, MAX_BYTES_AT_ONCE) as text:
        lines = list(islice(text, MAX_LINES + 1))
    check_line_count(path, len(lines))
    return lines


def _head_lines(path: Path, count: int = HEAD_LINES) -> list[str]:
    with open_text(path) as text:
        lines: list[str] = []
        filled = 0
        # An animal may be out of view at first, so lines of empty cells do not count.
        while filled < count and len(lines) < MAX_LINES // 20 and (line := read_line(path, text)):
            lines.append(line)
            filled += bool(line.strip(',;|" \t\n'))
    return lines


def read_line(path: Path, file: IO[AnyStr]) -> AnyStr:
    if len(line := file.readline(MAX_LINE_BYTES)) == MAX_LINE_BYTES:
        raise ContinuumError(f"{path} has a line past the limit of {MAX_LINE_BYTES >> 20} MB")
    return line


def is_text(row: list[str]) -> bool:
    """Whether a row has words and no values, as a row of units does."""
    words = [cell for cell in row if cells.is_filled(cell)]
    values = (cells.is_value(w) or w.lower() in cells.TRUTHS or w[0] == "#" for w in words)
    return bool(words) and not any(values)


@contextmanager
def open_text(path: Path, limit: int = MAX_BYTES) -> Iterator[TextIO]:
    try:
        if not path.is_file():
            raise ContinuumError(f"{path}: no such file")
        if path.stat().st_size > limit:
            raise ContinuumError(f"{path} is larger than the limit of {limit >> 20:,} MB")
        with path.open(encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError as error:
        raise ContinuumError(f'{path} is not UTF-8 text. Save it as "CSV UTF-8"') from error
    except OSError as error:
        raise ContinuumError(f"{path} cannot be read: {error.strerror}") from error


def check_line_count(path: Path, lines: int, width: int = 0) -> None:
    if lines > MAX_LINES:
        raise ContinuumError(f"{path} has more than the limit of {MAX_LINES:,} lines")
    if lines * width > MAX_CELLS:
        raise ContinuumError(f"{path} has more than the limit of {MAX_CELLS:,} cells")


def body_rows(
    table: Table, lines: list[str], above: int, strict: bool = True
) -> Iterator[tuple[int, list[str]]]:
    """The rows in `lines` with their line numbers, without comments and repeats of the header."""
    number = 0
    try:
        for number, row in _split(lines, table.delimiter, strict):
            # A file name may start with #, but then the row goes on.
            comment = row and _COMMENT.match(row[0])
            if comment and (table.delimiter == SPACES or " " in row[0][:2] or not any(row[1:])):
                continue
            if not row or row != table.header:
                yield above + number, row
    except csv.Error as error:
        raise ContinuumError(
            f"{table.path}, line {above + number + 1}: a quote is out of place ({error})"
        ) from error


def _find_start(
    lines: list[str], is_key_column: Callable[[str], object]
) -> tuple[str, int, list[str]]:
    """The delimiter, the count of the lines above the first row, and the header."""
    return _find_header(lines, is_key_column) or _find_numbers(lines)


def _table(path: Path, lines: list[str], found: tuple[str, int, list[str]], whole: bool) -> Table:
    delimiter, start, header = found
    table = Table(path, lines[:start], header, [], [], delimiter)
    for number, row in body_rows(table, lines[start:], start, strict=whole):
        if any(row):
            table.lines.append(number)
            table.rows.append(row)
    check_line_count(path, len(table.rows), table.width)
    for row in table.rows:
        row.extend([""] * (table.width - len(row)))
    return table


def _split(lines: list[str], delimiter: str, strict: bool) -> Iterator[tuple[int, list[str]]]:
    """The rows, each with the number of its last line."""
    if delimiter == SPACES:
        for number, line in enumerate(lines, 1):
            yield number, [word[0] for word in _WORD.finditer(re.sub(r"^#\s+", "#", line))]
        return
    # Strict reading refuses even a space after a closing quote, so it is kept for open quotes.
    strict = strict and sum(line.count('"') for line in lines) % 2 == 1
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    for row in reader:
        yield reader.line_num, [cell.strip() for cell in row]


def _top_rows(lines: list[str], delimiter: str) -> list[tuple[int, list[str]]]:
    try:
        rows = _split(lines[:MAX_TITLE_LINES], delimiter, strict=False)
        return [(line, row) for line, row in rows if any(row)]
    except csv.Error:
        return []


def _find_header(
    lines: list[str], is_key_column: Callable[[str], object]
) -> tuple[str, int, list[str]] | None:
    """The row of words that best spans the rows under it. A title may name a key column too."""
    found: list[tuple[tuple[bool, bool, int], tuple[str, int, list[str]]]] = []
    for delimiter in DELIMITERS:
        if delimiter == SPACES and any(has_key for (_, has_key, _), _ in found):
            break
        rows = _top_rows(lines, delimiter)
        body = [row for _, row in rows if row[0][:1] != "#" or row[0] == "#"][-9:]
        width = sorted(map(_filled_width, body))[len(body) // 2] if body else 0
        values_above = 0
        for place, (line, row) in enumerate(rows):
            # Any sentence splits at its spaces, so there the next row has to line up.
            below = (other for _, other in islice(rows, place + 1, None) if other[0][:1] != "#")
            following = next(below, [])
            if delimiter == SPACES and len(following) != len(row):
                continue
            words = [cell for cell in row if cell.lstrip("# ")[:1].isalpha()]
            has_key = any(map(is_key_column, words))
            spans = _filled_width(row) >= max(2, width)
            alone = len(row) == 1 and width == 1 and not _is_split_otherwise(lines)
            # Just above the values, a header may be too short, or have numbers as names.
            tops = row[0][:1].isalpha() and not cells.is_value(row[0]) and cells.is_filled(row[0])
            tops = tops and _filled_width(row) > 1 and any(map(cells.is_value, following[:1]))
            named = any(map(cells.is_filled, words)) and not any(map(cells.is_value, row))
            if has_key or (not values_above and (tops or (named and (spans or alone)))):
                found.append(((spans, has_key, sum(map(bool, row))), (delimiter, line, row)))
            values_above += cells.is_value(row[0]) and _filled_width(row) >= width
            if values_above > 2:
                break
    return max(found, key=lambda option: option[0], default=(None, None))[1]


def _filled_width(row: list[str]) -> int:
    return max(place for place, cell in enumerate(row, 1) if cell)


def _is_split_otherwise(lines: list[str]) -> bool:
    """Whether the lines that one delimiter leaves whole are more than one value each."""
    last = next(line for line in reversed(lines[:MAX_TITLE_LINES]) if line.strip()).strip()
    return cells.is_filled(last.strip('"')) and not cells.is_value(last.strip('"'))


def _find_numbers(lines: list[str]) -> tuple[str, int, list[str]]:
    """The first line that starts with a number or a time, and the delimiter that shows it."""
    found = []
    for delimiter in DELIMITERS:
        rows = _top_rows(lines, delimiter)
        starts = [line for line, row in rows if cells.is_value(row[0])]
        if starts:
            found.append((len(starts), delimiter, starts[0] - 1))
    _, delimiter, start = max(found, key=lambda option: option[0], default=(0, ",", len(lines)))
    return delimiter, start, []
