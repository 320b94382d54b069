"""Turns a manifest's label columns into labels and targets."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from continuum_mlx.data.labels import Label
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.table import Table

MAX_CLASSES = 1000
_STARTS_AS_A_NUMBER = re.compile(r"[-+\N{MINUS SIGN}$€£'(<>~]{0,2} ?[.,]?\d")


def read_labels(
    table: Table,
    columns: list[int],
    known: Sequence[Label] | None,
    complain: Callable[[int, str], None],
) -> tuple[tuple[Label, ...], np.ndarray]:
    """The labels, `known` ones if given, and their targets. A bad cell goes to `complain`."""
    if known is None:
        columns = [column for column in columns if any(map(_is_filled, table.column(column)))]
        pairs: list[tuple[Label, int | None]] = [(_infer(table, c), c) for c in columns]
        if not pairs:
            raise ContinuumError(
                f"{table.path} has no labels. Add a column such as 'speed [px/s]' and fill it in"
            )
    else:
        pairs = [(label, _match(table, columns, label)) for label in known]
        if all(column is None for _, column in pairs):
            headings = ", ".join(label.heading for label in known)
            raise ContinuumError(f"{table.path} has none of the model's labels: {headings}")
    targets = np.full((len(table.rows), len(pairs)), np.nan)
    for place, (label, column) in enumerate(pairs):
        classes = {_word(word): index for index, word in enumerate(label.classes)}
        for row, cell in enumerate([] if column is None else table.column(column)):
            try:
                if _is_filled(cell):
                    targets[row, place] = _class(cell, classes) if classes else _value(table, cell)
            except ContinuumError as error:
                complain(row, f"{label.name}: {error}")
    return tuple(label for label, _ in pairs), targets


def _is_filled(cell: str) -> bool:
    return cell.casefold() not in cells.MISSING


def _word(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split()).rstrip(".")


def _infer(table: Table, column: int) -> Label:
    """A typing slip, or a unit in the cells, must not turn a column of numbers into classes."""
    name, unit = cells.split_heading(table.header[column])
    filled = list(filter(_is_filled, table.column(column)))
    if unit or 2 * sum(bool(_STARTS_AS_A_NUMBER.match(cell)) for cell in filled) >= len(filled):
        return Label(name, unit)
    spellings = {_word(cell): " ".join(cell.split()) for cell in reversed(filled)}
    if not 2 <= len(spellings) <= MAX_CLASSES:
        raise ContinuumError(
            f"{table.path}: the column {name!r} holds words, so it is a class label and needs "
            f"2 to {MAX_CLASSES} different ones, not {len(spellings)}. Remove it if it is no label"
        )
    return Label(name, classes=tuple(spellings[word] for word in sorted(spellings)))


def _match(table: Table, columns: list[int], label: Label) -> int | None:
    for column in columns:
        name, unit = cells.split_heading(table.header[column])
        if cells.name_key(name) == cells.name_key(label.name):
            if unit.casefold() != label.unit.casefold():
                raise ContinuumError(
                    f"{table.path} has the column {table.header[column]!r}, but the model was "
                    f"trained on {label.heading!r}. The units must agree"
                )
            return column
    return None


def _class(cell: str, classes: dict[str, int]) -> int:
    if not " ".join(cell.split()).replace("\N{ZERO WIDTH JOINER}", "").isprintable():
        raise ContinuumError(f"{cell[:60]!r} holds a character that cannot be printed")
    if _word(cell) not in classes:
        raise ContinuumError(f"{cell[:60]!r} is none of the model's classes: {', '.join(classes)}")
    return classes[_word(cell)]


def _value(table: Table, cell: str) -> float:
    value = table.number(cell)
    if value is None:
        raise ContinuumError(
            f"{cell[:60]!r} is not a number. A unit goes in the heading, and classes start with "
            "a letter in a column with no unit"
        )
    if abs(value) > 1e30:
        raise ContinuumError(f"{cell} is too large")
    return float(value)
