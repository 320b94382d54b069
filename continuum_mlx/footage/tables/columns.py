"""Reads a table's columns with Arrow's CSV parser, a block of rows at a time."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.table import (
    SPACES,
    Table,
    body_rows,
    check_line_count,
    open_text,
    read_line,
)
from continuum_mlx.footage.threads import map_in_threads

BLOCK_BYTES = 2**19
MAX_LINES_IN_A_CELL = 1000
MAX_THREADS = 4  # each holds a few blocks' worth of memory

Result = TypeVar("Result")


@dataclass(frozen=True)
class Block:
    """Some rows of a table. A column is an Arrow array of text, with null for an empty cell."""

    table: Table
    lines: np.ndarray
    columns: dict[int, pa.Array]

    def where(self, row: int) -> str:
        return f"{self.table.path}, line {self.lines[row]}"

    def filled(self, index: int) -> np.ndarray:
        return to_mask(self.columns[index].is_valid())

    def rows(self, kept: np.ndarray) -> "Block":
        if kept.all():
            return self
        mask = pa.array(kept)
        columns = {index: column.filter(mask) for index, column in self.columns.items()}
        return Block(self.table, self.lines[kept], columns)

    def numbers(self, index: int) -> np.ndarray:
        """float64, with NaN for an empty cell, and 1 and 0 for true and false."""
        column, mark = self.columns[index], self.table.decimal_mark
        if isinstance(column, pa.DoubleArray):
            return to_floats(column)
        if mark == "," and not pc.any(pc.match_substring(column, ".")).as_py():
            column, mark = pc.replace_substring(column, ",", "."), "."
        if mark == ".":
            with suppress(pa.ArrowInvalid):
                return to_floats(column)
            missing = pc.is_in(pc.utf8_lower(column), pa.array(sorted(cells.MISSING)))
            with suppress(pa.ArrowInvalid):
                return to_floats(pc.if_else(missing, None, column))
        return self.parse(index, lambda cell: self._number(cell, index))

    def matrix(self, indices: list[int]) -> np.ndarray:
        """The `numbers` of several columns, as (columns, rows)."""
        arrays = [self.columns[index] for index in indices]
        if not all(isinstance(array, pa.DoubleArray) for array in arrays):
            return np.array([self.numbers(index) for index in indices])
        batch = pa.RecordBatch.from_arrays(arrays, names=[""] * len(arrays))
        return np.asarray(batch.to_tensor(null_to_nan=True, row_major=False)).T

    def parse(self, index: int, parse: Callable[[str], float]) -> np.ndarray:
        """Apply `parse` to each different cell, and add the line to its complaint."""
        texts, codes = distinct(self.columns[index])
        values = np.empty(len(texts))
        for code, text in enumerate(texts):
            try:
                values[code] = parse(text)
            except ContinuumError as error:
                where = self.where(int((codes == code).argmax()))
                raise ContinuumError(f"{where}: {error}") from error
        return values[codes]

    def _number(self, cell: str, index: int) -> float:
        if not cells.is_filled(cell):
            return np.nan
        value = cells.TRUTHS.get(cell.casefold(), self.table.number(cell))
        if value is None:
            title = self.table.title(index)
            name = f"column {title!r}" if self.table.headings[index].text else title
            raise ContinuumError(f"{cell[:60]!r} in {name} is no number")
        return value


def count_lines(table: Table) -> int:
    """At least as many as the table has rows. It takes a small part of the time of parsing."""
    count = 0
    with open_text(table.path) as text:
        while data := text.buffer.read(2**18):
            codes = np.frombuffer(data, np.uint8)
            count += int(np.count_nonzero(codes == ord("\n")))
            if b"\r" in data:
                count += int(np.count_nonzero((codes[:-1] == ord("\r")) & (codes[1:] != ord("\n"))))
                count += data.endswith(b"\r")
            check_line_count(table.path, count, table.width)
    return count + 1


def map_blocks(
    table: Table, convert: Callable[[Block], Result], numbers: Collection[int] = ()
) -> Iterator[Result]:
    """Convert all rows of the table of which `table` is the head, with those of empty cells.

    The columns in `numbers` come as float64 where they hold only plain numbers, which is quicker.
    """
    plain = numbers if table.decimal_mark == "." else ()

    def parse(piece: tuple[bytes, np.ndarray]) -> Result:
        nonlocal plain
        (data, lines), tried = piece, plain
        block = _regular_block(table, data, lines, tried)
        if tried and not block:
            block, plain = _regular_block(table, data, lines, ()), ()
        return convert(block or _untidy_block(table, data.decode(), int(lines[0]) - 1))

    return map_in_threads(parse, _numbered_pieces(table), MAX_THREADS)


def _numbered_pieces(table: Table) -> Iterator[tuple[bytes, np.ndarray]]:
    above = len(table.preamble)
    for data in _whole_lines(table):
        count = int(np.count_nonzero(np.frombuffer(data, np.uint8)[:-1] == ord("\n"))) + 1
        check_line_count(table.path, above + count, table.width)
        yield data, np.arange(above + 1, above + count + 1, dtype=np.int32)
        above += count


def _whole_lines(table: Table) -> Iterator[bytes]:
    """The text under the header, as UTF-8 in pieces that end with a row."""
    skip = len("".join(table.preamble).encode())
    with open_text(table.path) as text:
        file = text.buffer
        while data := file.read(2 * skip + max(BLOCK_BYTES, 4096 * table.width)):
            data += read_line(table.path, file)
            if b'"' in data and data.count(b'"') % 2:
                for line in islice(file, MAX_LINES_IN_A_CELL):
                    data += line
                    if line.count(b'"') % 2:
                        break
            if not data.isascii():
                data = data.decode("utf-8-sig").encode()
            if b"\r" in data:
                data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
            data, skip = data[skip:], 0
            if data:
                yield data


def join_blocks(table: Table, blocks: list[Block]) -> Block:
    """One block with the rows of all, which have the same columns."""
    columns = {
        index: pa.concat_arrays([block.columns[index] for block in blocks])
        for index in blocks[0].columns
    }
    return Block(table, np.concatenate([block.lines for block in blocks]), columns)


def _regular_block(
    table: Table, data: bytes, lines: np.ndarray, numbers: Collection[int]
) -> Block | None:
    """The block, if each of its lines is a row with as many cells as the table's first row."""
    if b"#" in data and (data.startswith(b"#") or b"\n#" in data):
        return None
    if (b'"' in data and b' "' in data) or (table.delimiter == SPACES and b"  " in data):
        return None
    if table.header and table.preamble[-1].encode() in data:
        return None
    names = list(map(str, range(len(table.rows[0]) if table.rows else table.width)))
    try:
        parsed = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
            csv.ParseOptions(delimiter=table.delimiter),
            csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string())
                | dict.fromkeys(map(str, numbers), pa.float64()),
                null_values=["", " "],
                strings_can_be_null=True,
                check_utf8=False,
            ),
            pa.system_memory_pool(),  # Arrow's own keeps several MB for each thread
        )
    except pa.ArrowInvalid:
        return None
    if len(parsed) != len(lines):
        return None
    columns = parsed.combine_chunks().to_batches()[0].columns
    if any(column.null_count < len(lines) for column in columns[table.width :]):
        return None
    if table.delimiter != SPACES and b" " in data:
        columns = [c if i in numbers else pc.utf8_trim_whitespace(c) for i, c in enumerate(columns)]
    return Block(table, lines, dict(enumerate(columns[: table.width])))


def _untidy_block(table: Table, text: str, above: int) -> Block:
    """Arrow cannot pass over comments, fill up short rows or count blank lines."""
    lines, rows = [], []
    for line, row in body_rows(
        table, [f"{x}\n" for x in text.removesuffix("\n").split("\n")], above
    ):
        if surplus := table.surplus(row):
            raise ContinuumError(f"{table.path}, line {line} {surplus}")
        if len(row) > 1 or any(row) or table.width == 1:
            lines.append(line)
            rows.append(row + [""] * (table.width - len(row)))
    columns = {
        index: pa.array([row[index] or None for row in rows], pa.string())
        for index in range(table.width)
    }
    return Block(table, np.array(lines, np.int32), columns)


def distinct(column: pa.Array) -> tuple[list[str], np.ndarray]:
    """The different cells in their order of appearance, and each row's place among them."""
    encoded = column.dictionary_encode("encode")
    return [text or "" for text in encoded.dictionary.to_pylist()], np.from_dlpack(encoded.indices)


# Arrow's own `to_numpy` imports pandas where that is installed, which takes longer than a short
# track does to read.
def to_mask(flags: pa.Array) -> np.ndarray:
    return np.from_dlpack(flags.cast(pa.uint8())).view(bool)


def from_floats(values: np.ndarray) -> pa.Array:
    return pa.Array.from_buffers(pa.float64(), len(values), [None, pa.py_buffer(values.copy())])


def to_floats(column: pa.Array) -> np.ndarray:
    numbers = column if column.type == pa.float64() else column.cast(pa.float64())
    values = np.frombuffer(numbers.buffers()[1], np.float64, len(numbers), 8 * numbers.offset)
    return np.where(to_mask(numbers.is_valid()), values, np.nan) if numbers.null_count else values
