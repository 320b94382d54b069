"""The one reader behind every command: frames, with the times at which they were taken."""

import operator
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.framing import Framing
from continuum_mlx.data.resample import check_fits, usual_interval
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.fitting import feature_matcher, picture_mismatch
from continuum_mlx.footage.slow_motion import physical_time_scale
from continuum_mlx.footage.sources.base import FootageWarning, PictureSource, Source, VectorSource
from continuum_mlx.footage.tables.timestamps import array_seconds, read_timestamps, unit_named

ClipPath = str | os.PathLike[str]
RATE_TOLERANCE = 0.02
BLOCK = 4096  # feature vectors that are converted at once
TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
HDF5_SUFFIXES = (".h5", ".hdf5", ".hdf", ".slp")
# Not .ts, which cameras also use for a list of timestamps.
_VIDEO_SUFFIX = re.compile(r"\.(?:mp4|m4v|mov|avi|mkv|webm|mpe?g|m2?ts|wmv|flv|ogv|3gp|mxf)", re.I)


class Clip:
    """Frames that decode when they are asked for.

    Attributes:
        timestamps: float64 seconds from the first frame.
        frame_shape: (height, width, 1 or 3) as displayed, or (features,).
        time_scale: what the file's clock was multiplied by.
        stated_fps: the rate in a video's header, if any.
        capture_fps: the rate at which a video says that it was captured, if any.
        cut_short: whether the file is truncated, so that this is only its beginning.
        feature_names: a track's columns.
        points: for each animal, for each of its points, the indices of its coordinates.
        tracker: the pose tracker that wrote the file, or "".
        has_logged_times: whether its clock is a list of times, not a rate or a video's clock.
    """

    def __init__(
        self,
        path: Path,
        source: Source,
        times: np.ndarray,
        time_scale: float,
        clock: "Clip | None" = None,
        has_logged_times: bool = False,
    ) -> None:
        self.path = path
        self.timestamps = times * time_scale
        self.time_scale = time_scale
        self.frame_shape = source.frame_shape
        self.stated_fps = source.stated_fps
        self.capture_fps = source.capture_fps
        self.cut_short = source.cut_short
        self.feature_names = source.feature_names
        self.feature_units = source.feature_units
        self.points = source.points
        self.roles = source.roles
        self.tracker = source.tracker
        self.may_end_early = source.may_end_early
        self.has_logged_times = has_logged_times
        self.in_memory = isinstance(source, VectorSource)
        self._source, self._clock = source, clock

    def __len__(self) -> int:
        return len(self.timestamps)

    def __getitem__(self, index: int) -> np.ndarray:
        return next(self.frames([operator.index(index)]))

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.frames()

    def __repr__(self) -> str:
        return f"<Clip {self.path}: {len(self)} x {self.frame_shape}, {self.timestamps[-1]:.3f} s>"

    @property
    def video(self) -> "Clip | None":
        """Itself if it is a video, or else the video that gave it its clock, if one did."""
        return self if self._source.is_video else self._clock

    @property
    def frame_numbers(self) -> np.ndarray:
        """Each frame's number in its video. A tracker's file may leave frames out."""
        return self._source.numbers

    @property
    def playback_times(self) -> np.ndarray:
        """When a player shows each frame: the seconds before any scaling or new timestamps."""
        own = self._source.clock(None) if self._source.is_video else None
        return self.timestamps / self.time_scale if own is None or not own[-1] else own

    @property
    def bits(self) -> int:
        """The pictures' depth: the fewest of 8, 10, 12, 14 and 16 bits that hold them."""
        return self._pictures.bits if self._pictures else 8

    @property
    def raw(self) -> bool:
        """Whether its levels lie in wider integers, so that only their values show the depth."""
        return bool(self._pictures and self._pictures.raw)

    @property
    def _pictures(self) -> PictureSource | None:
        source = self._source
        return source if isinstance(source, PictureSource) and len(self.frame_shape) == 3 else None

    def frames(
        self, indices: Iterable[int] | None = None, shape: tuple[int, ...] | None = None
    ) -> Iterator[np.ndarray]:
        """Yield the frames at `indices`, or all: uint8 pictures or float feature vectors.

        Indices may repeat and come in any order; rising order is the fastest. Pictures are
        stretched to `shape`, (height, width, 1 or 3), by averaging over areas.
        """
        shape = self.frame_shape if shape is None else tuple(shape)
        self._check_fits(shape)
        return self._source.read(self._checked(indices), shape)

    def for_model(
        self, format: FrameFormat, indices: Iterable[int] | None = None, *, warn: bool = True
    ) -> Iterator[np.ndarray]:
        """Yield the frames at `indices`, or all, as a model trained on `format` takes them.

        Features are matched by name and converted to the format's units. Pictures are scaled to its
        shape, and come as uint8, or as float32 in 0..1 if they are deeper than 8 bits. With `warn`,
        a FootageWarning says where their size, aspect or bars are unlike the training footage's.
        """
        shape, chosen = tuple(format.shape), self._checked(indices)
        if self._pictures is None:
            match = feature_matcher(self, format)
            self._check_fits(shape)
            blocks = (chosen[first : first + BLOCK] for first in range(0, len(chosen), BLOCK))
            return chain.from_iterable(match(self._source.vectors(block)) for block in blocks)
        self._check_fits(shape)
        bits = format.bits if self.raw and format.bits else self.bits
        framing = Framing(format, self.frame_shape)
        read = partial(self._pictures.pictures, shape=framing.whole, bits=bits, deep=bits > 8)
        if warn and len(chosen):
            glimpses = map(framing, read(chosen[[0, len(chosen) // 2]]))
            if mismatch := picture_mismatch(self.frame_shape, glimpses, format):
                warnings.warn(f"{self.path} {mismatch}", FootageWarning, stacklevel=2)
        return map(framing, read(chosen))

    def vectors(self, format: FrameFormat | None = None, *, copy: bool = True) -> np.ndarray:
        """A track's frames as one (length, features) array, matched as `for_model` does.

        Without `copy` the array is read-only, and may be the clip's own.
        """
        if self._pictures:
            raise ContinuumError(f"{self.path} holds pictures, not feature vectors")
        vectors = own = self._source.vectors(slice(None))
        if format is not None:
            match = feature_matcher(self, format)
            self._check_fits(tuple(format.shape))
            vectors = match(own)
        if copy:
            return own.copy() if vectors is own else vectors
        vectors.flags.writeable = False
        return vectors

    def _check_fits(self, shape: tuple[int, ...]) -> None:
        try:
            check_fits(self.frame_shape, shape)
        except ContinuumError as error:
            raise ContinuumError(f"{self.path}: {error}") from error

    def _checked(self, indices: Iterable[int] | None) -> np.ndarray:
        if indices is None:
            return np.arange(len(self))
        chosen = np.fromiter(map(operator.index, indices), np.int64)
        if (outside := chosen[(chosen < -len(self)) | (chosen >= len(self))]).size:
            raise IndexError(f"frame {outside[0]} is outside a clip of {len(self)} frames")
        return chosen % len(self)


def read_clip(
    path: ClipPath,
    timestamps: ClipPath | ArrayLike | None = None,
    fps: float | None = None,
    *,
    time_unit: str | None = None,
    time_scale: float | None = None,
    replace_clock: bool = False,
) -> Clip:
    """Open a video, a folder of images, a .npy or .npz array, a CSV track or a tracker's poses.

    Args:
        timestamps: A timestamp file, the video that was tracked, or one number a frame. Replaces
            the file's own clock.
        fps: A constant rate, for a file with no clock. A file with one keeps it if it agrees
            with this rate, and is refused otherwise.
        time_unit: "s", "ms", "us" or "ns", for timestamps that do not say. An array given as
            `timestamps` is otherwise in seconds.
        time_scale: Real seconds per second of the clock: 0.125 for 240 fps played at 30. By
            default 1, or what a slow-motion file's capture rate implies.
        replace_clock: Let `fps` replace a clock that the file has.
    """
    path = Path(path)
    check_positive("fps", fps)
    check_positive("the time scale", time_scale)
    if timestamps is not None and fps is not None:
        raise ContinuumError(f"{path}: give either timestamps or fps, not both")
    if replace_clock and timestamps is None and fps is None:
        raise ContinuumError(f"{path}: --replace-clock needs --fps")
    time_unit = unit_named(time_unit) if time_unit else None
    source = _open(path)
    if (
        fps is not None
        and not replace_clock
        and _has_clock_at(fps, path, source, time_unit, time_scale)
    ):
        fps = None
    video = None
    if fps is not None:
        times = source.times_at(float(fps))
    elif isinstance(timestamps, str | os.PathLike) and _VIDEO_SUFFIX.fullmatch(
        Path(timestamps).suffix
    ):
        video = read_clip(timestamps, time_scale=time_scale)
        times, time_scale = video.timestamps / video.time_scale, video.time_scale
    elif isinstance(timestamps, str | os.PathLike):
        times = read_timestamps(Path(timestamps), time_unit, source.count)
    elif timestamps is not None:
        times = array_seconds(timestamps, time_unit or "s", str(path))
    else:
        times = _own_clock(path, source, time_unit)
        time_scale = time_scale or _own_time_scale(path, times, source.capture_fps)
    origin = f" in {timestamps}" if isinstance(timestamps, str | os.PathLike) else ""
    if timestamps is not None:
        times = source.times_among(times, origin)
    if len(times) != source.count:
        raise ContinuumError(
            f"{path} {'is cut short and ' if source.cut_short else ''}has {source.count} frames, "
            f"but there are {len(times)} timestamps{origin}"
        )
    clip = Clip(path, source, times, time_scale or 1.0, video, fps is None and video is None)
    if clip.cut_short:
        message = (
            f"{path} is truncated: only its first {len(clip)} frames "
            f"({clip.timestamps[-1]:.3f} s) could be read"
        )
        warnings.warn(message, FootageWarning, stacklevel=2)
    return clip


def holds_poses(path: Path) -> bool:
    """Whether this would be read as a pose tracker's file."""
    if path.suffix.lower() not in TEXT_SUFFIXES:
        return path.suffix.lower() in HDF5_SUFFIXES
    from continuum_mlx.footage.poses.formats import pose_headings

    return pose_headings(path) is not None


def check_positive(name: str, value: float | None) -> None:
    if value is not None and not 1e-12 < value < 1e12:
        raise ContinuumError(f"{name} must be a positive number, not {value}")


def _open(path: Path) -> Source:
    """Each kind is imported on use, so that a track does not wait for PyAV or Pillow."""
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists raises on a name that is too long)
        hint = ". Clips are local files, not URLs" if ":/" in str(path) else ""
        raise ContinuumError(f"{path}: no such file or folder{hint}")
    if not path.is_dir() and not (path.is_file() and path.stat().st_size):
        raise ContinuumError(f"{path} is {'empty' if path.is_file() else 'not a regular file'}")
    if path.is_dir() or path.suffix.lower() in (".tif", ".tiff"):
        from continuum_mlx.footage.sources.images import ImageSource

        return ImageSource(path)
    if path.suffix.lower() in (".npy", ".npz"):
        from continuum_mlx.footage.sources.arrays import ArraySource

        return ArraySource(path)
    if path.suffix.lower() in TEXT_SUFFIXES:
        from continuum_mlx.footage.poses.formats import read_pose_table
        from continuum_mlx.footage.sources.poses import PoseSource
        from continuum_mlx.footage.sources.tracks import TrackSource

        poses = read_pose_table(path)
        return PoseSource(path, poses) if poses else TrackSource(path)
    if path.suffix.lower() in HDF5_SUFFIXES:
        from continuum_mlx.footage.poses.formats import read_pose_hdf5
        from continuum_mlx.footage.sources.poses import PoseSource

        return PoseSource(path, read_pose_hdf5(path))
    from continuum_mlx.footage.sources.video import VideoSource

    return VideoSource(path)


def _own_clock(path: Path, source: Source, time_unit: str | None) -> np.ndarray:
    times = source.clock(time_unit)
    if times is None or (len(times) > 1 and not times[-1]):
        raise ContinuumError(f"{path} {source.no_clock}. Give --fps or --timestamps")
    return times


def _has_clock_at(
    fps: float, path: Path, source: Source, time_unit: str | None, time_scale: float | None
) -> bool:
    """Whether the file has a good clock at that rate. One at another rate is an error."""
    try:
        times = _own_clock(path, source, time_unit)
        times = times * (1 if time_scale else _own_time_scale(path, times, source.capture_fps))
    except ContinuumError:
        return False
    if len(times) < 2:
        return False
    # Stamps in whole milliseconds put the median a little off, so average those around it.
    intervals, usual = np.diff(times), usual_interval(times)
    steady = intervals[np.abs(intervals / usual - 1) < 0.4]
    rate = 1 / (steady.mean() if steady.size else usual)
    if abs(fps / rate - 1) > RATE_TOLERANCE:
        raise ContinuumError(
            f"{path} has a clock of its own, at about {rate:.4g} fps, not {fps:g}. Leave out --fps "
            "to keep it. If it is wrong, correct it with --time-scale or, outside a manifest, add "
            "--replace-clock"
        )
    return True


def _own_time_scale(path: Path, times: np.ndarray, capture_fps: float | None) -> float:
    scale = physical_time_scale(times, capture_fps)
    if scale is None:
        assert capture_fps
        playback = 1 / usual_interval(times)
        raise ContinuumError(
            f"{path} was captured at {capture_fps:g} fps but mostly plays at {playback:.4g}, and "
            "does not show whether its clock is real time. Give --time-scale 1 if it is, or "
            f"--time-scale {playback / capture_fps:.4g} if all of it plays at another speed"
        )
    return scale
