"""NumPy files of pictures or of feature vectors as sources of frames."""

import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np

from continuum_mlx.data.resample import Scaler
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.sources.base import Source, check_size
from continuum_mlx.footage.tables.timestamps import array_seconds, time_heading

MAX_NPZ_BYTES = 8 * 2**30
FRAME_KEYS = ("frames", "features")


class ArraySource(Source):
    no_clock = "is an array with no frame times"

    def __init__(self, path: Path) -> None:
        self._path = path
        self._times: np.ndarray | None = None
        self._unit: str | None = None
        try:
            loaded = np.load(path, mmap_mode="r", allow_pickle=False)
            frames = loaded if isinstance(loaded, np.ndarray) else self._unpack(loaded)
        except ContinuumError:
            raise
        except (ValueError, EOFError, OSError, TokenError, zipfile.BadZipFile, zlib.error) as error:
            raise ContinuumError(
                f"{path} is not a NumPy array of numbers, or is damaged or cut short"
            ) from error
        except MemoryError as error:
            raise ContinuumError(f"{path} does not fit in memory; save it as .npy") from error
        if frames.ndim in (1, 3):
            frames = frames[..., None]
        pictures = frames.ndim == 4 and frames.shape[3] in (1, 3, 4)
        if frames.dtype.kind not in "buif" or not frames.size or not (pictures or frames.ndim == 2):
            raise ContinuumError(
                f"{path} holds {frames.dtype} of shape {frames.shape}; expected numbers of shape "
                "(length, features) or (length, height, width[, 1, 3 or 4])"
            )
        self._frames, self.count = frames, len(frames)
        check_size(path, self.count, int(np.prod(frames.shape[1:3])))
        self.frame_shape = frames[0][..., :3].shape if pictures else frames.shape[1:]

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
        convert = _vector if len(shape) == 1 else Scaler(shape).array
        for index in indices:
            try:
                yield convert(np.array(self._frames[index]))
            except ContinuumError as error:
                raise ContinuumError(f"{self._path}, frame {index}: {error}") from error


def _vector(features: np.ndarray) -> np.ndarray:
    if not (np.abs(features) <= np.finfo(np.float32).max).all():
        raise ContinuumError("a feature is NaN or infinite; fill it in or leave the frame out")
    return features.astype(np.float32)
