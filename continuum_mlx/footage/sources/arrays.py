"""NumPy files of pictures or of feature vectors as sources of frames."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from tokenize import TokenError

import numpy as np

from continuum_mlx.data.frames import as_frames, check_vectors, vector_type
from continuum_mlx.data.pictures import Scaler, bits_to_hold, is_raw
from continuum_mlx.data.points import points_of_shape
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.sources.base import PictureSource, check_size
from continuum_mlx.footage.tables.timestamps import array_seconds, time_heading

MAX_NPZ_BYTES = 8 * 2**30
FRAME_KEYS = ("frames", "features")


class ArraySource(PictureSource):
    """Pictures, or vectors if `frame_shape` says so."""

    no_clock = "is an array with no frame times"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._times: np.ndarray | None = None
        self._unit: str | None = None
        try:
            # NumPy maps only a file that it opens, and leaves a damaged archive open.
            with path.open("rb") as file:
                mapped = path.suffix.lower() == ".npy"
                loaded = np.load(
                    path if mapped else file, "r" if mapped else None, allow_pickle=False
                )
                frames = loaded if isinstance(loaded, np.ndarray) else self._unpack(loaded)
        except ContinuumError:
            raise
        except (ValueError, EOFError, OSError, TokenError, zipfile.BadZipFile, zlib.error) as error:
            raise ContinuumError(
                f"{path} is not a NumPy array of numbers, or is damaged or cut short"
            ) from error
        except MemoryError as error:
            raise ContinuumError(f"{path} does not fit in memory; save it as .npy") from error
        self._frames = as_frames(frames, path)
        if self._frames.ndim == 2:
            self.points = points_of_shape(frames.shape[1:])
        frames = self._frames
        self.count, self.frame_shape = len(frames), frames.shape[1:]
        self.raw = is_raw(frames.dtype)
        check_size(path, self.count, int(np.prod(frames.shape[1:3])))

    def _unpack(self, archive: np.lib.npyio.NpzFile) -> np.ndarray:
        with archive:
            if archive.zip and sum(m.file_size for m in archive.zip.infolist()) > MAX_NPZ_BYTES:
                raise ContinuumError(
                    f"{self._path} unpacks to more than {MAX_NPZ_BYTES >> 30} GB. Save the frames "
                    "as .npy, which is read from disk as needed"
                )
            times = {key: heading for key in archive if (heading := time_heading(key))}
            others = [key for key in archive if key not in times]
            keys = [key for key in others if key.lower() in FRAME_KEYS] or others
            if len(keys) != 1:
                raise ContinuumError(
                    f"{self._path} holds the arrays {list(archive)}; name one of them 'frames' "
                    "or 'features', and its times 'timestamps'"
                )
            if times:
                key = min(times, key=lambda key: times[key].vague)
                self._times, self._unit = archive[key], times[key].unit
            return np.asarray(archive[keys[0]])

    def clock(self, time_unit: str | None) -> np.ndarray | None:
        if self._times is None:
            return None
        return array_seconds(self._times, time_unit or self._unit, str(self._path))

    def read(self, indices: np.ndarray, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        return (
            self._each(indices, self._vector) if len(shape) == 1 else super().read(indices, shape)
        )

    def vectors(self, indices: np.ndarray | slice) -> np.ndarray:
        features = np.asarray(self._frames[indices])
        try:
            check_vectors(features)
        except ContinuumError:
            # This raises it again, with the frame's number.
            list(self._each(np.arange(self.count)[indices], self._vector))
        return features.astype(self._vector_type, copy=False)

    def pictures(
        self, indices: np.ndarray, shape: tuple[int, ...], bits: int, deep: bool
    ) -> Iterator[np.ndarray]:
        return self._each(indices, Scaler(shape, bits, deep).array)

    def _find_bits(self) -> int:
        if self.raw:
            return bits_to_hold(self._frames)
        return 16 if self._frames.dtype.kind == "f" else 8

    @cached_property
    def _vector_type(self) -> type[np.floating]:
        return vector_type(self._frames)

    def _vector(self, features: np.ndarray) -> np.ndarray:
        check_vectors(features)
        return features.astype(self._vector_type)

    def _each(
        self, indices: np.ndarray, convert: Callable[[np.ndarray], np.ndarray]
    ) -> Iterator[np.ndarray]:
        for index in indices:
            try:
                yield convert(np.array(self._frames[index]))
            except ContinuumError as error:
                raise ContinuumError(f"{self._path}, frame {index}: {error}") from error
