"""The frames that a model takes, and how that format follows from the training footage."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from continuum_mlx.data.pictures import Scaler, bits_to_hold, has_bars, is_raw
from continuum_mlx.data.points import Points, as_points, points_of_shape
from continuum_mlx.errors import ContinuumError

INPUT_AREA, LARGEST_SIDE = 64 * 64, 512
RECORDINGS_TO_LOOK_AT = 16
SMALLEST_PICTURE = 8  # pixels a side; a shorter axis is more likely animals or coordinates


@dataclass(frozen=True)
class FrameFormat:
    """What training saw. Whatever is empty or None is unknown, and is not checked."""

    shape: tuple[int, ...]  # (height, width, channels) or (features,)
    feature_names: tuple[str, ...] = ()
    feature_units: tuple[str, ...] = ()
    source_sizes: tuple[tuple[int, int], ...] = ()  # the footage's (height, width), before scaling
    bits: int | None = None  # that the camera fills, of pictures in integers wider than 8 bits
    bars: bool = False  # whether the footage had black bars at its sides
    points: Points = ()  # for each animal, for each point, its 2 or 3 features' indices
    crop: tuple[float, ...] = ()  # left, top, width and height, as shares of the footage's sides
    padded: bool = False  # whether pictures of another aspect are padded, and not stretched

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", as_points(self.points))  # JSON gives lists


def choose_format(
    frame_shapes: Sequence[tuple[int, ...]],
    look: Callable[[int, tuple[int, ...]], Iterable[np.ndarray]],
    raw_bits: Iterable[int],
    feature_names: tuple[str, ...] = (),
    feature_units: tuple[str, ...] = (),
    points: Points = (),
) -> FrameFormat:
    """Vectors as they are, and pictures at their usual aspect and about 64 x 64.

    Args:
        frame_shapes: One for each recording.
        look: Gives a few uint8 pictures of the recording with that number, at that shape.
        raw_bits: The depths of those recordings that hold raw levels.
    """
    kinds = {f"{shape[0]} features" if len(shape) == 1 else "pictures" for shape in frame_shapes}
    if len(kinds) != 1:
        raise ContinuumError(
            "the recordings must all hold pictures or all the same features, but they hold "
            + (" and ".join(sorted(kinds)) or "nothing")
        )
    if len(frame_shapes[0]) == 1:
        return FrameFormat(frame_shapes[0], feature_names, feature_units, points=points)
    sizes = np.array([shape[:2] for shape in frame_shapes], float)
    aspect = np.sort(sizes[:, 1] / sizes[:, 0])[len(sizes) // 2]
    area = min(INPUT_AREA, np.median(sizes.prod(axis=1)))
    height, width = sides_of(area, aspect)
    numbers = [n for n, shape in enumerate(frame_shapes) if shape[2] > 1] or range(len(sizes))
    seen = [
        picture
        for number in numbers[:: -(-len(numbers) // RECORDINGS_TO_LOOK_AT)]
        for picture in look(number, (height, width, 3))
    ]
    # Grey footage is usually saved in a colour format, whose compression tints it a little.
    in_colour = any(np.ptp(picture, axis=2).max() > 10 for picture in seen)
    return FrameFormat(
        (height, width, 3 if in_colour else 1),
        source_sizes=tuple(sorted({(shape[0], shape[1]) for shape in frame_shapes})),
        bits=max(raw_bits, default=None),
        bars=any(map(has_bars, seen)),
    )


def sides_of(area: float, aspect: float, multiple: int = 8) -> tuple[int, ...]:
    sides = np.sqrt([area / aspect, area * aspect])
    return tuple(min(LARGEST_SIDE, multiple * max(1, int(s / multiple + 0.5))) for s in sides)


def format_of_arrays(recordings: Sequence[np.ndarray]) -> FrameFormat:
    """The format for training on arrays in memory, each of a shape that `as_frames` takes."""
    arrays = [as_frames(np.asarray(array), f"recording {n}") for n, array in enumerate(recordings)]
    bits = {n: bits_to_hold(a) for n, a in enumerate(arrays) if a.ndim == 4 and is_raw(a.dtype)}

    def look(number: int, shape: tuple[int, ...]) -> Iterable[np.ndarray]:
        pictures = arrays[number]
        scaler = Scaler(shape, bits.get(number, 8))
        return (scaler.array(pictures[index]) for index in ends_and_middle(range(len(pictures))))

    layouts = [points_of_shape(np.shape(array)[1:]) for array in recordings]
    shapes = [array.shape[1:] for array in arrays]
    return choose_format(shapes, look, bits.values(), points=common_points(layouts))


def common_points(layouts: Iterable[Points]) -> Points:
    """The points of arrays that name no features. Those that were given flat have no say."""
    found = set(layouts) - {()}
    if len(found) > 1:
        shapes = " and ".join(sorted(str(np.shape(points)) for points in found))
        raise ContinuumError(f"the recordings differ in (animals, points, coordinates): {shapes}")
    return found.pop() if found else ()


def ends_and_middle(indices: range) -> tuple[int, int, int]:
    return indices[0], indices[len(indices) // 2], indices[-1]


def as_frames(array: np.ndarray, name: object) -> np.ndarray:
    """Pictures as (length, height, width, 1 or 3), or vectors as (length, features).

    Poses of shape (length, [animals,] points, 2 or 3) become vectors.
    """
    if array.dtype.kind in "buif" and array.size and array.ndim:
        if array.ndim <= 2 or _holds_points(array, name):
            return array.reshape(len(array), -1)
        if array.ndim == 3:
            return array[..., None]
        if array.ndim == 4 and array.shape[3] in (1, 3, 4):
            return array[..., :3]
    raise ContinuumError(
        f"{name} holds {array.dtype} of shape {array.shape}; expected numbers of shape "
        "(length, features), (length, [animals,] points, 2 or 3) or "
        "(length, height, width[, 1, 3 or 4])"
    )


def _holds_points(array: np.ndarray, name: object) -> bool:
    shape, bytes_only = array.shape, array.dtype.kind != "f" and array.itemsize == 1
    if array.ndim in (3, 4) and shape[-1] == 2:
        return True
    if array.ndim == 3 and shape[-1] == 3:
        if bytes_only:
            raise ContinuumError(
                f"{name} has the shape {shape}, which may be one colour picture or points. Give "
                "pictures a first axis of frames, or reshape points to (length, features)"
            )
        return True
    small = min(shape[1:3]) < SMALLEST_PICTURE
    if bytes_only or not small or not (array.ndim == 3 or shape[3:] in ((3,), (4,))):
        return False
    low, high = array.min(), array.max()
    if not (low >= 0 and high <= (1 if array.dtype.kind == "f" else 65535)):
        return True
    raise ContinuumError(
        f"{name} has the shape {shape}, which may be points or pictures of {shape[1]} x "
        f"{shape[2]}. Reshape points to (length, features), or give pictures as uint8"
    )


def vector_type(vectors: np.ndarray) -> type[np.floating]:
    """float32, or float64 where that would round the steps between (length, features) values."""
    if np.can_cast(vectors.dtype, np.float32):
        return np.float32
    rows = max(2, 2**20 // vectors.shape[1])
    for first in range(0, len(vectors), rows):
        for column in np.array(vectors[first : first + rows + 1].T, np.float64):
            values = column[np.isfinite(column)]
            steps = np.abs(np.diff(values))
            if steps.any() and np.abs(values).max() * 2.0**-23 > np.median(steps[steps > 0]) / 100:
                return np.float64
    return np.float32


def check_vectors(vectors: np.ndarray) -> None:
    if (np.abs(vectors) > np.finfo(np.float32).max).any():
        raise ContinuumError("a feature is infinite or too large; write NaN for a missing value")
