"""Turns a manifest's label columns into labels and targets."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from continuum_mlx.data.labels import Label
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables import cells
from continuum_mlx.footage.tables.headings import Heading, name_key
from continuum_mlx.footage.tables.roles import ROWS_FOR_EVIDENCE
from continuum_mlx.footage.tables.table import Table
from continuum_mlx.footage.tables.units import conversion, seconds_in

MAX_CLASSES = 1000
MAX_CODE = 30  # whole numbers up to here may stand for classes
_ORDINAL = re.compile(r"\d+(?:st|nd|rd|th)\b", re.I)
_INVISIBLE = re.compile("[\xad\u200b-\u200f\u2060\ufeff]")  # these shape the letters of a word
_TOTAL = re.compile(r"\b(?:total|count|counts|cumulative|number of|num|n(?= ))\b")
_NOT_A_TOTAL = re.compile(r"\b(?:per|rate|mean|average|avg)\b")
_FIRST = re.compile(r"\b(?:first|onset|latency)\b")
_CLASS = re.compile(
    r"\b(?:class|kind|type|category|code|label|id|state|species|behaviou?r|activity|action)\b"
)
_RULES = {
    "mean": "the mean over a recording",
    "total": "the total over a recording",
    "first": "the time of the first event",
}


@dataclass(frozen=True)
class LabelColumn:
    label: Label
    index: int | None  # None where a test manifest lacks the label
    scale: float = 1.0  # from the column's unit to the label's
    offset: float = 0.0

    def targets(self, table: Table, complain: Callable[[int, str], None]) -> np.ndarray:
        """A number, a class's index or NaN for each row. A bad cell goes to `complain`."""
        targets = np.full(len(table.rows), np.nan)
        classes = {_word(word): index for index, word in enumerate(self.label.classes)}
        read = cache(partial(_class, classes) if classes else partial(_value, table))
        for row, cell in enumerate([] if self.index is None else table.column(self.index)):
            try:
                targets[row] = read(cell)
            except ContinuumError as error:
                complain(row, f"{self.label.name}: {error}")
        return targets * self.scale + self.offset

    def describe(self, table: Table, targets: np.ndarray) -> str:
        label = self.label
        if label.classes:
            text = f"a label with the classes {_listing(label.classes)}"
        else:
            converted = "converted to" if (self.scale, self.offset) != (1, 0) else "in"
            unit = f" {converted} {label.unit}" if label.unit else ""
            text = f"a label: a number{unit}, {_RULES.get(label.rule, label.rule)}"
        assert self.index is not None
        if unlabelled := [table.rows[row][self.index] for row in np.flatnonzero(np.isnan(targets))]:
            spellings = _listing(sorted({repr(cell) if cell else "empty" for cell in unlabelled}))
            text += f"; no value in {len(unlabelled):,} of {len(targets):,} rows ({spellings})"
        return text


def infer_label(
    table: Table, index: int, durations: np.ndarray, between: str | None = None
) -> LabelColumn:
    """The label that a column holds. `durations` has each row's seconds, or NaN for a bad row."""
    heading, column = table.headings[index], table.column(index)
    if _holds_classes(table, heading, [cell for cell in column if cells.is_filled(cell)]):
        classes = _classes(table, heading, [*column, between or ""])
        return LabelColumn(Label(heading.name, classes=classes), index)
    rule = {"number": "mean"}.get(heading.tag, heading.tag) or _rule(heading, column, durations)
    if rule != "first":
        return LabelColumn(Label(heading.name, heading.unit, rule=rule), index)
    if not (seconds := seconds_in(heading.unit)):
        raise ContinuumError(
            f"{table.path}: {heading.text!r} is the time of a first event, so it needs a unit of "
            f"time, as in '{heading.name} [s] [first]'"
        )
    return LabelColumn(Label(heading.name, "s", rule=rule), index, seconds)


def match_label(table: Table, columns: list[int], label: Label) -> LabelColumn:
    """The column of a trained run's label."""
    for index in columns:
        heading = table.headings[index]
        if name_key(label.name) == name_key(f"{heading.name} ({heading.unit})"):
            return LabelColumn(label, index)
        if name_key(label.heading) == name_key(heading.name.replace("(", "[").replace(")", "]")):
            return LabelColumn(label, index)
        if name_key(label.name) != heading.key:
            continue
        if label.classes:
            return LabelColumn(label, index)
        try:
            if bool(heading.unit) == bool(label.unit):
                return LabelColumn(label, index, *conversion(heading.unit, label.unit))
        except ContinuumError:
            pass
        raise ContinuumError(
            f"{table.path} has the column {heading.text!r}, but the model was trained on "
            f"{label.heading!r}. The units must agree, or measure the same thing"
        )
    return LabelColumn(label, None)


def _holds_classes(table: Table, heading: Heading, filled: list[str]) -> bool:
    """A typing slip, or a unit in the cells, must not turn a column of numbers into classes."""
    if heading.tag or heading.unit:
        return heading.tag == "class"
    numeric = sum(cells.starts_as_a_number(cell) and not _ORDINAL.match(cell) for cell in filled)
    if 2 * numeric < len(filled):
        return True
    values, name = set(map(cells.likely_number, set(filled))), " ".join(heading.words)
    whole = all(value is not None and value.is_integer() for value in values)
    if not whole or len(values) < 2 or _TOTAL.search(name):
        return False
    repeated = len(filled) >= 2 * len(values) or values == {0, 1, 2}
    small = values <= set(range(-1, MAX_CODE + 1))
    if names_a_class(heading) and (small or repeated):
        return True
    if small and repeated and values != {0, 1}:
        raise ContinuumError(
            f"{table.path}: {heading.text!r} holds only a few whole numbers, which could be "
            f"classes or amounts. Write '{heading.name} [class]', '{heading.name} [number]' or, "
            f"for a count that grows with the window, '{heading.name} [total]'"
        )
    return values == {0, 1}


def _classes(table: Table, heading: Heading, column: list[str]) -> tuple[str, ...]:
    distinct = list(dict.fromkeys(column))
    words = [cell for cell in distinct if cells.is_filled(cell)]
    # Among codes such as EU and AS, or K and Cl, NA is one more.
    codes = [w for w in words if len(w) == 2 and w.isalpha() and w.lower() not in cells.TRUTHS]
    cases = {(code[0].isupper(), code[1].isupper()) for code in codes}
    if all(len(word) <= 4 for word in words):
        nas = (cell for cell in distinct if cell.casefold() == "na")
        words += [cell for cell in nas if (cell[0].isupper(), cell[1].isupper()) in cases]
    spellings = {_word(cell): _spelling(cell) for cell in reversed(words)}
    if not 2 <= len(spellings) <= MAX_CLASSES:
        raise ContinuumError(
            f"{table.path}: the column {heading.name!r} is a class label, so it needs 2 to "
            f"{MAX_CLASSES} different ones, not {len(spellings)}. Add [ignore] to its heading if "
            "it is no label"
        )
    order = sorted(spellings, key=lambda word: (len(word) if word.isdigit() else np.inf, word))
    return tuple(spellings[word] for word in order)


def names_a_class(heading: Heading) -> bool:
    return bool(_CLASS.search(" ".join(heading.words)))


def named_rule(heading: Heading) -> str | None:
    """The rule that a heading's words show, if they show one."""
    name = " ".join(heading.words)
    if _FIRST.search(name) and seconds_in(heading.unit):
        return "first"
    if "/" in heading.unit + heading.name or "%" in heading.unit or _NOT_A_TOTAL.search(name):
        return "mean"
    return "total" if _TOTAL.search(name) else None


def _rule(heading: Heading, column: list[str], durations: np.ndarray) -> str:
    if rule := named_rule(heading):
        return rule
    return "total" if _grows_with_duration(column, durations) else "mean"


def _grows_with_duration(column: list[str], durations: np.ndarray) -> bool:
    """Whether the values are in proportion to durations that differ widely."""
    if not (durations > 0).any() or np.nanmax(durations) < 2 * np.nanmin(durations):
        return False
    values = np.array([cells.likely_number(cell) for cell in column], float)
    known = np.isfinite(values) & (durations > 0)
    if (values[known] < 0).any() or (known := known & (values > 0)).sum() < ROWS_FOR_EVIDENCE:
        return False
    x, y = np.log(durations[known]), np.log(values[known])
    if np.ptp(np.quantile(x, [0.1, 0.9])) < np.log(2):
        return False
    return bool(abs(np.polyfit(x, y, 1)[0] - 1) < 0.15 and np.std(y - x) < 0.5 * np.std(y))


def _spelling(cell: str) -> str:
    """pandas writes the code 1 as 1.0 in a column that has an empty cell, and `predict --csv`
    puts a quote before what a spreadsheet would run."""
    cell = re.sub(r"^'(?=[-=+@])", "", cell)
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", " ".join(cell.split()))


def _word(cell: str) -> str:
    visible = _INVISIBLE.sub("", unicodedata.normalize("NFKC", cell))
    return _spelling(visible.casefold()).rstrip(".")


def _listing(words: Sequence[str], most: int = 12) -> str:
    return ", ".join(words[:most]) + (f" and {len(words) - most} more" if words[most:] else "")


def class_index(label: Label, word: str) -> float:
    """NaN where the label has no such class."""
    words = list(map(_word, label.classes))
    return words.index(_word(word)) if _word(word) in words else np.nan


def _class(classes: dict[str, int], cell: str) -> float:
    if not _word(cell).isprintable():
        raise ContinuumError(f"{cell[:60]!r} holds a character that cannot be printed")
    if _word(cell) in classes and cell:
        return classes[_word(cell)]
    if cells.is_filled(cell):
        raise ContinuumError(
            f"{cell[:60]!r} is none of the model's classes: {_listing([*classes])}"
        )
    return np.nan


def _value(table: Table, cell: str) -> float:
    if not cells.is_filled(cell):
        return np.nan
    value = table.number(cell)
    if value is None:
        raise ContinuumError(
            f"{cell[:60]!r} is not a number. A unit goes in the heading, and so does [class] for "
            "classes that start with a digit"
        )
    if abs(value) > 1e30:
        raise ContinuumError(f"{cell} is too large")
    return value
