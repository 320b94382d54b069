"""Converts between the units that headings name."""

import re
from functools import cache
from typing import TYPE_CHECKING

from continuum_mlx.errors import ContinuumError

if TYPE_CHECKING:
    import pint

# The units of time that a name may end in, as in "time_ms". They need no import of Pint.
SECONDS_IN = {
    spelling: seconds
    for seconds, spellings in {
        1e-9: "ns nsec nsecs nanos nanosec nanosecond nanoseconds",
        1e-6: "us \N{GREEK SMALL LETTER MU}s usec usecs micros microsec microsecond microseconds",
        1e-3: "ms msec msecs millis millisec millisecond milliseconds",
        1.0: "s sec secs second seconds",
        60.0: "min mins minute minutes",
        3600.0: "h hr hrs hour hours",
        86400.0: "d day days",
        604800.0: "week weeks",
        31557600.0: "years",
    }.items()
    for spelling in spellings.split()
}
_NAME = re.compile(r"[^\W\d²³¹]+")
# Pint evaluates arithmetic, so it gets only names with small powers.
_FACTOR = r"(?:[^\W\d]|[°%])+(?:(?:\^|\*\*)?-?\d|⁻[¹²³])?"
_UNIT = re.compile(rf"(?:{_FACTOR}|1)(?:[ */·]{{1,3}}{_FACTOR}){{0,5}}")
# What these mean in a sensor's log, where Pint reads grams, coulombs and farads.
_SENSOR_UNITS = {"g": "standard_gravity", "G": "standard_gravity", "C": "degC", "F": "degF"}


def conversion(given: str, wanted: str) -> tuple[float, float]:
    """The scale and the offset that turn a value in `given` into one in `wanted`.

    A value with no unit, or one for which no unit is wanted, stays as it is.
    """
    if given == wanted or not given or not wanted:
        return 1.0, 0.0
    if given in SECONDS_IN and wanted in SECONDS_IN:
        return SECONDS_IN[given] / SECONDS_IN[wanted], 0.0
    for pair in (given, wanted), (_SENSOR_UNITS.get(given), _SENSOR_UNITS.get(wanted)):
        if found := _convert(pair[0] or given, pair[1] or wanted):
            return found
    if given.casefold() == wanted.casefold():
        return 1.0, 0.0
    raise ContinuumError(f"{given!r} cannot be converted to {wanted!r}")


def seconds_in(unit: str) -> float | None:
    """The length of a unit of time, or None for any other unit."""
    if unit.casefold() in SECONDS_IN or not unit:
        return SECONDS_IN.get(unit.casefold())
    found = _convert(unit, "s")
    return found[0] if found else None


def check_time_unit(unit: str) -> float:
    """The length in seconds of a unit that has to be one of time."""
    if (seconds := seconds_in(unit)) is None:
        raise ContinuumError(f"{unit!r} is not a unit of time; use s, ms, us, ns, min, h or days")
    return seconds


@cache
def _convert(given: str, wanted: str) -> tuple[float, float] | None:
    if not all(len(unit) <= 40 and _UNIT.fullmatch(unit) for unit in (given, wanted)):
        return None
    import pint

    registry = _registry()
    try:
        source, target = _parse(given), _parse(wanted)
        # Pint takes an angle for a plain number, which would make 1 Hz the same as 1 rad/s.
        if registry.get_root_units(source)[1] != registry.get_root_units(target)[1]:
            return None
        zero, far = (registry.Quantity(x, source).to(target).magnitude for x in (0.0, 1e6))
    except (pint.PintError, ValueError, TypeError, ArithmeticError, AssertionError):
        return None
    return float(f"{(far - zero) / 1e6:.14g}"), float(f"{zero:.14g}")


def _parse(unit: str) -> "pint.Unit":
    """A word that Pint does not know, as in "boxes/s", becomes a dimension of its own."""
    registry = _registry()
    unit = re.sub(r"\bpx\b", "pixel", unit)  # to Pint, px is 1/96 inch
    unit = re.sub(r"(?<=[^\W\d])(?=-?\d)", "^", unit)  # as in m/s2
    for name in _NAME.findall(unit):
        if name.isascii() and name != "per" and not registry.parse_unit_name(name):
            registry.define(f"{name} = [{name}_dimension]")
    return registry.parse_units(unit)


@cache
def _registry() -> "pint.UnitRegistry":
    import pint

    return pint.UnitRegistry()
