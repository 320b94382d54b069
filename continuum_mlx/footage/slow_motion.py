"""The physical clock of slow-motion and time-lapse files, whose stamps are playback time."""

import numpy as np

from continuum_mlx.data.resample import usual_interval


def physical_time_scale(timestamps: np.ndarray, capture_fps: float | None) -> float | None:
    """Real seconds per second of the file's clock, or None where the file does not settle it."""
    usual = usual_interval(timestamps)
    if capture_fps is None or not usual or 2 / 3 < usual * capture_fps < 3 / 2:
        return 1.0
    intervals = np.diff(timestamps)
    steady = intervals[np.abs(intervals / usual - 1) < 0.1]
    # A file that plays at several rates was edited, and only its editor knows which part is real.
    if len(steady) < 0.75 * len(intervals) or intervals.min() < usual / 2:
        return None
    scale = float(1 / (capture_fps * steady.mean()))
    # An ordinary camera also falls below its tagged rate in dim light, on a true clock.
    return None if scale < 1 and capture_fps < 90 else scale
