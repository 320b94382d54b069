"""A clock as it is written, and its conversion to float64 seconds from the first frame."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from continuum_mlx.data.resample import usual_interval
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables.units import check_time_unit

# Recent dates as the days that spreadsheets, MATLAB and astronomers count.
_DAY_NUMBERS = ((25_569, 73_050), (719_529, 767_011), (2_440_587, 2_488_070))
_LOGGERS_MINUTES = np.array([2, 3, 5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720])


@dataclass(frozen=True)
class Stamps:
    """Times in one unit. `where` names the place of a time for a message."""

    origin: float
    offsets: np.ndarray  # from the origin, which went first, while the digits were still exact
    where: Callable[[int], str]
    unit: float | None = None  # in seconds, where the file states it
    written_as: str = "numbers"  # or "times", which need no unit, or "pairs" such as 09:15
    unknown_unit: str = ""  # what the heading has in the place of a unit of time

    def seconds(self, time_unit: str | None = None) -> np.ndarray:
        self._check()
        unit = self.known_unit(time_unit)
        if unit is None:
            raise ContinuumError(f"{self.where(min(1, len(self.offsets) - 1))}: {self._question()}")
        return self.offsets / round(1 / unit, 3) if unit < 1 else self.offsets * unit

    def known_unit(self, time_unit: str | None = None) -> float | None:
        """The seconds in a unit: as given, as stated, or as the values make evident."""
        if time_unit and self.written_as != "times":
            unit = check_time_unit(time_unit)
            return unit if self.written_as == "numbers" else 60.0 if unit >= 60 else 1.0
        if self.unit or self.written_as == "pairs":
            return self.unit
        step = usual_interval(self.offsets)
        if evident := unix_unit(self.origin, step):
            return evident
        return 1.0 if step < 0.999 and not (self.unknown_unit or self._may_be_days(step)) else None

    def _may_be_days(self, step: float) -> bool:
        if any(low <= self.origin < high for low, high in _DAY_NUMBERS):
            return 0 < step < 1e-3 or bool((abs(step * 1440 / _LOGGERS_MINUTES - 1) < 0.01).any())
        return 0 < self.origin < 1 and 0 < step < 1.2e-5  # a time of day, up to a second apart

    def _check(self) -> None:
        offsets, where = self.offsets, self.where
        if not (sane := np.abs(offsets) < 1e30).all():
            raise ContinuumError(f"{where(int(sane.argmin()))}: the time is not a finite number")
        if (back := np.diff(offsets) < 0).any():
            raise ContinuumError(f"{where(int(back.argmax()) + 1)}: the time steps backwards")
        if len(offsets) > 1 and not offsets[-1]:
            raise ContinuumError(
                f"{where(len(offsets) - 1)}: all the times are the same. Have they been rounded?"
            )

    def _question(self) -> str:
        if self.written_as == "pairs":
            return (
                "the times could be hours:minutes or minutes:seconds. Give --time-unit (h or s), "
                "or the heading 'time [hh:mm]' or 'time [mm:ss]'"
            )
        step = usual_interval(self.offsets)
        if self.unknown_unit:
            return (
                f"{self.unknown_unit!r} is not a known unit of time. Give --time-unit, or a "
                "heading such as 'time [ms]'"
            )
        if step < 0.999:
            return (
                "the times could be seconds, or days as a spreadsheet counts them. "
                "Give --time-unit (s or days), or a heading such as 'time [days]'"
            )
        return (
            f"the times are about {step:g} apart, which could be seconds or another unit. "
            "Give --time-unit (s, ms, us, ns, min, h or days), or a heading such as 'time [ms]'"
        )


def unix_unit(origin: float, step: float) -> float | None:
    """The unit that makes these Unix times at a camera's pace."""
    for unit in (1.0, 1e-3, 1e-6, 1e-9):
        if 9e8 < origin * unit < 4e9 and 1e-4 <= step * unit <= 2:
            return unit
    return None


def pair_unit(unit: str) -> float | None:
    """The seconds in the last part of "09:15", as far as a heading's unit tells."""
    if re.fullmatch(r"h+:m+", unit, re.I):
        return 60.0
    if re.fullmatch(r"m+(?:in)?:s+(?:ec)?", unit, re.I):
        return 1.0
    with suppress(ContinuumError):
        return {3600: 60.0, 1: 1.0}.get(round(check_time_unit(unit)))
    return None
