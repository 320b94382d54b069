"""Compares a clip with what a model's training saw."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.pictures import DARK, brightness, has_bars
from continuum_mlx.errors import ContinuumError

if TYPE_CHECKING:
    from continuum_mlx.footage.clip import Clip

ASPECT_TOLERANCE = 1.03


def feature_matcher(clip: "Clip", format: FrameFormat) -> Callable[[np.ndarray], np.ndarray]:
    """A function that puts one of the clip's vectors in the format's order and units."""
    given, wanted = clip.feature_names, format.feature_names
    order = list(range(clip.frame_shape[0]))
    if given and wanted and given != wanted:
        if sorted(given) != sorted(wanted) or len(set(given)) < len(given):
            raise ContinuumError(
                f"{clip.path} has the features {', '.join(given)}; expected {', '.join(wanted)}"
            )
        order = [given.index(name) for name in wanted]
    scales, offsets = np.ones(len(order)), np.zeros(len(order))
    if clip.feature_units and len(format.feature_units) == len(order):
        for place, (column, unit) in enumerate(zip(order, format.feature_units, strict=True)):
            if unit and (own := clip.feature_units[column]) and own != unit:
                from continuum_mlx.footage.tables.units import conversion

                try:
                    scales[place], offsets[place] = conversion(own, unit)
                except ContinuumError as error:
                    name = given[column] if given else column + 1
                    raise ContinuumError(f"{clip.path}, feature {name}: {error}") from error
    columns = np.array(order)
    if (scales == 1).all() and not offsets.any():
        return lambda vector: vector[columns]
    return lambda vector: vector[columns] * scales + offsets


def picture_mismatch(
    frame_shape: tuple[int, ...], pictures: Iterable[np.ndarray], format: FrameFormat
) -> str | None:
    """How a clip is unlike the training footage, as the rest of a sentence about it.

    `pictures` are some of the clip's at the format's shape. The first that is not black is used.
    """
    faults = list(_size_faults(frame_shape[0], frame_shape[1], format))
    if not format.bars:
        lit = next((picture for picture in pictures if brightness(picture).max() > DARK), None)
        if lit is not None and has_bars(lit):
            faults.append("has black bars at its sides")
    if not faults:
        return None
    return (
        f"{', and '.join(faults)}. Pictures are stretched to the model's size, so sizes and "
        "speeds may be misread unless the view is the same as in training"
    )


def _size_faults(height: int, width: int, format: FrameFormat) -> Iterator[str]:
    aspect, sizes = width / height, format.source_sizes
    if not sizes:
        # The model's sides were rounded to multiples of 8.
        rows, columns = format.shape[:2]
        if not (columns - 4) / (rows + 4) <= aspect <= (columns + 4) / max(rows - 4, 1):
            yield (
                f"is {width} x {height}, an aspect of {aspect:.2f}, where the training footage "
                f"had about {columns / rows:.2f}"
            )
    elif all((height, width) != tuple(size) for size in sizes):
        rows, columns = min(sizes, key=lambda size: abs(np.log(size[1] / size[0] / aspect)))
        if abs(np.log(columns / rows / aspect)) > np.log(ASPECT_TOLERANCE):
            yield (
                f"is {width} x {height}, an aspect of {aspect:.2f}, where the training footage "
                f"was {columns} x {rows}, an aspect of {columns / rows:.2f}"
            )
        else:
            yield (
                f"has a size of {width} x {height}, where the training footage was "
                f"{columns} x {rows}"
            )
