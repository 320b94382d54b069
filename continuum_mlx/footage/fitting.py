"""Compares a clip with what a model's training saw."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.framing import ASPECT_TOLERANCE
from continuum_mlx.data.pictures import DARK, brightness, has_bars
from continuum_mlx.data.points import NamedPoints, named_points
from continuum_mlx.errors import ContinuumError

if TYPE_CHECKING:
    from continuum_mlx.footage.clip import Clip


def feature_matcher(clip: "Clip", format: FrameFormat) -> Callable[[np.ndarray], np.ndarray]:
    """A function that puts the clip's vectors in the format's order and units."""
    given, wanted = clip.feature_names, format.feature_names
    order = list(range(clip.frame_shape[0]))
    if given and wanted and given != wanted:
        order = _order(clip, format)
    elif clip.points and format.points and not (given and wanted):
        found, expected = (tuple(map(np.shape, p)) for p in (clip.points, format.points))
        if found != expected:
            raise ContinuumError(
                f"{clip.path} has animals of (points, coordinates) {', '.join(map(str, found))}; "
                f"expected {', '.join(map(str, expected))}"
            )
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
        same = order == sorted(order)
        return lambda vectors: vectors if same else vectors.take(columns, axis=-1)
    return lambda vectors: vectors.take(columns, axis=-1) * scales + offsets


def joint_format(format: FrameFormat, clip: "Clip") -> FrameFormat:
    """The format once it has seen this clip too. One with other features is refused.

    The first track that has names sets them, and a feature's unit is the first that any states.
    """
    names = clip.feature_names
    if names and not format.feature_names:
        units, points = clip.feature_units, clip.points
        return replace(format, feature_names=names, feature_units=units, points=points)
    feature_matcher(clip, format)
    if not names:
        settled = format.feature_names or format.points
        return format if settled else replace(format, points=clip.points)
    own = (clip.feature_units[column] for column in _order(clip, format))
    units = tuple(known or unit for known, unit in zip(format.feature_units, own, strict=True))
    return replace(format, feature_units=units)


def _order(clip: "Clip", format: FrameFormat) -> list[int]:
    """Where the clip has each of the format's features. Animals of other names go in order."""
    given, wanted = clip.feature_names, format.feature_names
    places = {name: index for index, name in enumerate(given)}
    if sorted(given) == sorted(wanted) and len(places) == len(given):
        return [places[name] for name in wanted]
    own = named_points(given, clip.feature_units)
    expected = named_points(wanted, format.feature_units)
    if own and expected:
        if len(own) != len(expected):
            raise ContinuumError(f"{clip.path} has {_animals(own)}; expected {_animals(expected)}")
        shared = own.keys() & expected.keys()
        others = (animal for animal in own if animal not in shared)
        for animal, points in expected.items():
            partner = own[animal if animal in shared else next(others)]
            if partner.keys() != points.keys():
                raise ContinuumError(
                    f"{clip.path} has the points {', '.join(partner)}; expected {', '.join(points)}"
                )
            for point, indices in points.items():
                places.update(zip((wanted[i] for i in indices), partner[point], strict=False))
        order = [places.get(name, -1) for name in wanted]
        if sorted(order) == list(range(len(given))):
            return order
    raise ContinuumError(
        f"{clip.path} has the features {', '.join(given)}; expected {', '.join(wanted)}"
    )


def _animals(points: NamedPoints) -> str:
    return f"{len(points)} animals ({', '.join(points)})" if len(points) > 1 else "1 animal"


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
    how = "scaled" if format.padded else "stretched"
    return (
        f"{', and '.join(faults)}. Pictures are {how} to the model's size, so sizes and "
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
