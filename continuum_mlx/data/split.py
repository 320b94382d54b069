"""Splits rows into those that train and those that validate."""

import zlib

import numpy as np

FRACTION = 0.15  # of the rows
RECORDINGS_FOR_A_SPLIT_BY_RECORDING = 5


def split_rows(
    recordings: np.ndarray, spans: np.ndarray, groups: np.ndarray, classes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The indices of the training rows and of the validation rows.

    Whole groups are held out if there are any, else whole recordings if there are enough, else
    blocks of time. Every class is trained. A row that overlaps a held-out row is in neither set.
    Where no split is possible, as for a single row, the validation set is empty.

    Args:
        recordings: Each row's recording, as an integer, shape (rows,).
        spans: The times of each row's first and last frames in seconds, shape (rows, 2).
        groups: Each row's group, as an integer, or -1 for none, shape (rows,).
        classes: Each row's class for each class label, or NaN, shape (rows, class labels).
    """
    rows = _Rows(np.asarray(recordings), np.asarray(spans), np.asarray(classes, float))
    groups = np.asarray(groups)
    held = np.zeros(len(groups), bool)
    if (groups >= 0).any():
        held = _hold_out_units(rows, np.where(groups >= 0, groups, -1 - rows.recordings))
    if not held.any():
        held = _hold_out_recordings_or_blocks(rows)
    return np.flatnonzero(~rows.touching(held)), np.flatnonzero(held)


def overlapping(recordings: np.ndarray, spans: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A mask of these rows and of all that share a frame with them."""
    return _Rows(recordings, spans, np.zeros((len(rows), 0))).touching(rows)


class _Rows:
    """Sets of rows are boolean masks."""

    def __init__(self, recordings: np.ndarray, spans: np.ndarray, classes: np.ndarray) -> None:
        self.count, self.recordings = len(recordings), _ranks(recordings)
        # All recordings lie on one axis, one after the other.
        self.firsts, self.lasts = (_ranks(spans) + self.recordings[:, None] * spans.size).T
        # The classes of all labels share one numbering, in which -1 is an empty cell.
        self.classes, self.class_count = np.full(classes.shape, -1), 0
        for label, column in enumerate(classes.T):
            known = ~np.isnan(column)
            self.classes[known, label] = self.class_count + _ranks(column[known])
            self.class_count = max(self.class_count, self.classes.max(initial=-1) + 1)

    def class_sizes(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return np.bincount(self.classes[rows].ravel() + 1, minlength=self.class_count + 1)[1:]

    def of_class(self, number: int | np.integer) -> np.ndarray:
        return (self.classes == number).any(axis=1)

    def touching(self, rows: np.ndarray) -> np.ndarray:
        """These rows, and all that overlap them."""
        order = np.argsort(self.firsts[rows])
        reach = np.maximum.accumulate(np.append(-1, self.lasts[rows][order]))
        return reach[self.firsts[rows][order].searchsorted(self.lasts, "right")] >= self.firsts

    def leaves_all_trained(self, held: np.ndarray) -> bool:
        train = ~self.touching(held)
        return bool(train.any() and self.class_sizes(train).all())


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1].reshape(values.shape)


def _members(units: np.ndarray) -> list[np.ndarray]:
    """The rows of each unit, where the units are numbered from 0."""
    return np.split(np.argsort(units, kind="stable"), np.cumsum(np.bincount(units))[:-1])


def _hold_out_recordings_or_blocks(rows: _Rows) -> np.ndarray:
    def validated(held: np.ndarray) -> int:
        return int(np.count_nonzero(rows.class_sizes(held)))

    whole = _hold_out_units(rows, rows.recordings)
    enough = rows.recordings.max() + 1 >= RECORDINGS_FOR_A_SPLIT_BY_RECORDING
    suits = enough and FRACTION / 2 <= whole.mean() <= FRACTION * 2
    if suits and validated(whole) == rows.class_count:
        return whole
    blocks = _mend_classes(rows, _hold_out_blocks(rows))
    if suits:
        # One rare class is not worth a validation set that is too small, or much easier.
        better = validated(whole) < 0.75 * validated(blocks) and blocks.mean() >= FRACTION / 2
    else:
        better = blocks.any() and validated(blocks) >= validated(whole)
    return blocks if better else whole


def _hold_out_units(rows: _Rows, units: np.ndarray) -> np.ndarray:
    """Whole groups or recordings: first one for each class, then more in a fixed shuffled order."""
    units = _ranks(units)
    members, sizes = _members(units), np.bincount(units)
    # Unlike a random generator's, this order is the same in every version of NumPy.
    order = np.argsort([zlib.crc32(f"unit {unit}".encode()) for unit in range(len(sizes))])
    totals, wanted = rows.class_sizes(), FRACTION * rows.count
    held, held_classes, held_rows = np.zeros(rows.count, bool), np.zeros_like(totals), 0
    share_frames = _share_frames(rows, units)

    def hold(unit: int, most_rows: float, most_of_a_class: float) -> bool:
        nonlocal held_classes, held_rows
        if held[members[unit][0]] or held_rows + sizes[unit] > most_rows:
            return False
        with_unit = held_classes + rows.class_sizes(members[unit])
        if (with_unit > np.maximum(held_classes, most_of_a_class * totals)).any():
            return False
        held[members[unit]] = True
        if share_frames and not rows.leaves_all_trained(held):
            held[members[unit]] = False
            return False
        held_classes, held_rows = with_unit, held_rows + sizes[unit]
        return True

    for number in np.argsort(totals, kind="stable"):
        if not held_classes[number]:
            holders = order[np.isin(order, units[rows.of_class(number)])]
            limits = (1.5 * wanted, rows.count / 2)
            any(hold(unit, limit, 2 / 3) for limit in limits for unit in holders)
    for unit in order:
        hold(unit, wanted + sizes[unit] / 2, 1 / 2)
    if not held_rows:
        smallest_first = order[np.argsort(sizes[order], kind="stable")]
        any(hold(unit, rows.count - 1, 1 - 1e-9) for unit in smallest_first)
    return held


def _share_frames(rows: _Rows, units: np.ndarray) -> bool:
    """Whether a recording has rows of several units, as for two animals in one video."""
    pairs = np.unique(rows.recordings * rows.count + units)
    return len(pairs) > rows.recordings.max() + 1


def _hold_out_blocks(rows: _Rows) -> np.ndarray:
    """Three blocks spread over a recording represent it better than one, but cost more rows."""
    result = np.zeros(rows.count, bool)
    for numbers in _members(rows.recordings):
        numbers = numbers[np.argsort(rows.firsts[numbers], kind="stable")]
        firsts, lasts = rows.firsts[numbers], rows.lasts[numbers]
        for blocks, share_to_keep in ((3, 0.8), (1, 0.0)):
            size = max(1, round(FRACTION * len(numbers) / blocks))
            held, touched = np.zeros((2, len(numbers)), bool)
            for stop in np.arange(1, blocks + 1) * len(numbers) // blocks:
                block = slice(max(0, stop - size), max(1, stop))
                held[block] = True
                touched |= (firsts <= lasts[block].max()) & (lasts >= firsts[block].min())
            if (~touched).sum() > share_to_keep * (1 - FRACTION) * len(numbers):
                result[numbers[held]] = True
                break
    return result


def _mend_classes(rows: _Rows, held: np.ndarray) -> np.ndarray:
    """Give back classes that the blocks took whole, and hold out the end of those they missed."""
    for number in np.flatnonzero(rows.class_sizes(~rows.touching(held)) == 0):
        held = held & ~rows.touching(rows.of_class(number))
    for number in np.flatnonzero(rows.class_sizes(held) == 0):
        members = np.flatnonzero(rows.of_class(number))
        members = members[np.argsort(rows.firsts[members], kind="stable")]
        more = held.copy()
        more[members[-max(1, round(FRACTION * len(members))) :]] = True
        if rows.leaves_all_trained(more):
            held = more
    return held
