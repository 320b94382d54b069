"""Puts the events that a person coded on a video onto the clock of a clip."""

import warnings
from dataclasses import replace

import numpy as np

from continuum_mlx.data.resample import usual_interval
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip
from continuum_mlx.footage.manifests.boris_exports import Event, Observation
from continuum_mlx.footage.sources.base import FootageWarning

BEHAVIOUR = "behaviour"  # the label that annotations give
NOTHING = "none"  # its class between bouts
POINT_SECONDS = 0.5  # around a point event; a key press is no more exact than that
OVERHANG = 1.0  # seconds by which a video's sound may outlast its pictures
LENGTH_TOLERANCE = 0.02


def bouts_on_clock(observation: Observation, clip: Clip, in_part: bool) -> list[Event]:
    """With `in_part`, the manifest gives an end, so the clip may be shorter than the video."""
    played, bouts = _played_times(observation, clip), []
    length = played[-1] + usual_interval(played)
    for event in observation.events:
        start, end = event.start, event.end
        late = (end or start) > length + OVERHANG and not (in_part or clip.may_end_early)
        if late or start < -OVERHANG:
            raise ContinuumError(
                f"{event.where}: {event.behaviour[:60]!r} at {end if late and end else start:g} s "
                f"lies outside {clip.path.name}, which lasts {length:.3f} s. Check that the files "
                "belong together, and the clip's clock. If it is only the start of the video, "
                "give the row an 'end'"
            )
        if end is None:
            start, end = start - POINT_SECONDS / 2, start + POINT_SECONDS / 2
        if start <= played[-1] and end >= 0:
            start, end = np.interp([start, end], played, clip.timestamps).tolist()
            bouts.append(replace(event, start=start, end=end))
    coded = observation.length or length
    surplus = length - coded if in_part or clip.may_end_early else abs(length - coded)
    if surplus > max(OVERHANG, LENGTH_TOLERANCE * coded):
        message = (
            f"{clip.path} lasts {length:.1f} s, but {observation.path.name} was coded on a video "
            f"of {coded:.1f} s. Check that they belong together, and the clip's clock"
        )
        warnings.warn(message, FootageWarning, stacklevel=2)
    return bouts


def _played_times(observation: Observation, clip: Clip) -> np.ndarray:
    """When the coder's player showed each frame.

    A camera that drops frames may log their true times, and yet write a video at a steady rate.
    The length of the video that was coded tells whether it did.
    """
    played, fps, length = clip.playback_times, observation.fps, observation.length
    if clip.video or not (fps and length and clip.has_logged_times):
        return played
    steady = clip.frame_numbers / fps
    own_miss, steady_miss = (abs(times[-1] + 1 / fps - length) for times in (played, steady))
    return steady if steady_miss < min(OVERHANG, own_miss - 2 / fps) else played
