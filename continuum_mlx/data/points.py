"""Finds the animals and their points among a track's features."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

# For each animal, for each of its points, the indices of its coordinates among the features.
Points = tuple[tuple[tuple[int, ...], ...], ...]
NamedPoints = dict[str, dict[str, tuple[int, ...]]]

_LENGTH = (
    r"px|pix|pixels?|[kcmu\N{GREEK SMALL LETTER MU}]?m|(?:kilo|centi|milli|micro)?met(?:re|er)s?"
    r"|microns?|in|inch|inches|ft|foot|feet|yd|yards?"
)
_COORDINATES = [
    re.compile(pattern)
    for pattern in (
        rf"(?P<name>.+?)[._:/]+(?P<axis>[xyzw])(?:_(?:{_LENGTH}))?",  # nose_x, nose.x
        r"(?P<name>.+?)_\((?P<axis>[xyzw])\)",  # nose (x)
        r"(?P<axis>[xyzw])(?:[._:]+|(?=\d))(?P<name>.+)",  # x_nose, x1
        r"(?P<name>.{3,}|.+\d)(?P<axis>[xyzw])",  # NoseX, p1x
    )
]
# These also have an x and a y, but are no places.
_OTHER_VECTOR = re.compile(
    r"[a-z]*(?:accel|gyr|magnet|gravity|velocit|rotat|orientat|quat|angular|force|torque)[a-z]*"
    r"|(?:user|lin|body|total|raw)?accl?|acce|magn?|grav?|rot|ori|ang|angle|euler|attitude|omega"
    r"|vel|speed|rate|jerk|imu|sensor|axis|compass|field|moment|grf|flow|wind|dir|direction|gaze"
    r"|heading|tilt|delta|diff|std|sd|var|sigma|cov|err|error|bias|size|scale|linear|value"
)
_ANIMAL = re.compile(
    r"((?:animal|individual|ind|subject|track|id|person|player|mouse|rat|fly|fish|bird|ant|bee)"
    r"(?:_?\d+|_[a-z])|resident|intruder|male|female)(?:_(.+))?"
)


def named_points(names: Sequence[str], units: Sequence[str] = ()) -> NamedPoints:
    """The coordinates' indices by animal and point, from feature names such as "rat1.nose.x".

    All have the same unit and the same number of coordinates. A lone animal's name may be empty.
    """
    axes: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for index, name in enumerate(names):
        if match := next(filter(None, (p.fullmatch(name.casefold()) for p in _COORDINATES)), None):
            axes[match["name"]].setdefault(match["axis"], index)
    units = units or [""] * len(names)
    found = {name: own for name, own in axes.items() if _is_a_point(name, own, units)}
    if not found:
        return {}
    unit = Counter(units[own["x"]] for own in found.values()).most_common(1)[0][0]
    found = {name: own for name, own in found.items() if units[own["x"]] == unit}
    used = "xyz" if all("z" in own for own in found.values()) else "xy"
    animals: NamedPoints = {}
    order: dict[str, int] = {}
    for (animal, point), own in zip(_animals_of(list(found)), found.values(), strict=True):
        animals.setdefault(animal, {})[point] = tuple(own[axis] for axis in used)
        order.setdefault(point, len(order))
    return {
        animal: {point: points[point] for point in sorted(points, key=order.__getitem__)}
        for animal, points in animals.items()
    }


def points_of_names(names: Sequence[str], units: Sequence[str] = ()) -> Points:
    return tuple(tuple(points.values()) for points in named_points(names, units).values())


def points_of_shape(shape: tuple[int, ...]) -> Points:
    """The points of vectors that were flattened from frames of ([animals,] points, 2 or 3)."""
    if len(shape) not in (2, 3) or shape[-1] not in (2, 3):
        return ()
    indices = np.arange(np.prod(shape)).reshape(-1, *shape[-2:]).tolist()
    return as_points(indices)


def as_points(indices: Sequence[Sequence[Sequence[int]]]) -> Points:
    return tuple(tuple(map(tuple, animal)) for animal in indices)


def _is_a_point(name: str, axes: dict[str, int], units: Sequence[str]) -> bool:
    own = {units[index].casefold() for index in axes.values()}
    if "w" in axes or not axes.keys() >= {"x", "y"} or len(own) > 1:
        return False
    if unit := own.pop():
        return bool(re.fullmatch(_LENGTH, unit)) and not re.fullmatch(_LENGTH, name)
    if re.fullmatch(rf"[a-z]|{_LENGTH}", name):  # a_x is an acceleration, and x_mm has no name
        return False
    return not any(map(_OTHER_VECTOR.fullmatch, re.findall(r"[a-z]+", name)))


def _animals_of(names: list[str]) -> list[tuple[str, str]]:
    """The animal and the point in each name. Without a sign of several, all is one animal."""
    if all("." in name for name in names):
        return [(name.split(".", 1)[0], name.split(".", 1)[1]) for name in names]
    matches = [match for name in names if (match := _ANIMAL.fullmatch(name))]
    if len(matches) == len(names):
        return [(match[1], match[2] or "") for match in matches]
    # nose_1 and nose_2 are two animals only if every one of several points is there twice.
    stems = {name[:-2] for name in names}
    if len(stems) >= 3 and set(names) == {f"{stem}_{n}" for stem in stems for n in (1, 2)}:
        return [(name[-1], name[:-2]) for name in names]
    return [("", name) for name in names]
