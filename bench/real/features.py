"""What the peers see of each set. Unlike our defaults, these are made for the set by hand."""

from abc import ABC, abstractmethod

import numpy as np
from scipy.spatial.transform import Rotation

from continuum_mlx.data.paths import path_at


def _change(values: np.ndarray) -> np.ndarray:
    return np.diff(values, axis=0, prepend=values[:1])


class Features(ABC):
    """A recording is cleaned, thinned in training, filled, varied in training, resampled,
    and then described."""

    def cleaned(self, frames: np.ndarray, times: np.ndarray) -> np.ndarray:
        return frames.astype(np.float32)

    def filled(self, frames: np.ndarray, times: np.ndarray) -> np.ndarray:
        """With no missing value."""
        return frames

    @abstractmethod
    def varied(self, frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """With the same labels."""

    def described(self, frames: np.ndarray) -> np.ndarray:
        """The network's input."""
        return frames

    @abstractmethod
    def signals(self, frames: np.ndarray) -> np.ndarray:
        """A few numbers for each frame, whose windowed statistics the trees get."""

    def evenly(
        self, frames: np.ndarray, times: np.ndarray, interval: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """A whole recording, cleaned and resampled, and its new times."""
        grid = np.arange(times[0], times[-1] + interval / 2, interval)
        return path_at(self.filled(self.cleaned(frames, times), times), times, grid), grid


class Inertial(Features):
    def varied(self, frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        tilt = Rotation.from_rotvec(rng.normal(0, 0.12, 3)).as_matrix()
        return frames @ np.kron(np.eye(2), tilt).astype(np.float32)

    def signals(self, frames: np.ndarray) -> np.ndarray:
        sensors = np.hstack([frames, _change(frames)]).reshape(len(frames), -1, 3)
        return np.hstack([frames, np.linalg.norm(sensors, axis=2)])


class Thermal(Features):
    def cleaned(self, frames: np.ndarray, times: np.ndarray) -> np.ndarray:
        pictures = frames[..., 0].astype(np.float32)
        pictures -= np.median(pictures, axis=(1, 2), keepdims=True)  # the sensor drifts
        return pictures - np.quantile(pictures, 0.25, axis=0).astype(np.float32)

    def varied(self, frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        turned = np.rot90(frames, rng.integers(4), axes=(1, 2))[:, :: rng.choice([-1, 1])]
        return turned * np.float32(rng.uniform(0.75, 1.33))

    def signals(self, frames: np.ndarray) -> np.ndarray:
        flat = frames.reshape(len(frames), -1)
        warm = np.maximum(flat - np.quantile(flat, 0.95), 0) + 1e-3
        places = np.indices(frames.shape[1:]).reshape(2, -1).T
        shares = warm / warm.sum(axis=1, keepdims=True)
        centre = shares @ places
        offsets = places - centre[:, None]
        axes = np.linalg.eigvalsh((shares[..., None] * offsets).mT @ offsets)
        warmest = np.sort(flat, axis=1)[:, [-1, -4, -10, -20]]
        motion = np.linalg.norm(_change(centre), axis=1), np.abs(_change(warm)).sum(axis=1)
        return np.column_stack([warmest, warm.sum(axis=1), axes, *motion])


class Poses(Features):
    """Of two animals. A filled point is x, y, whether it was missing, and the frame's gap."""

    def filled(self, frames: np.ndarray, times: np.ndarray) -> np.ndarray:
        points = frames.reshape(len(frames), -1, 2).astype(np.float32)
        missing = np.isnan(points).any(axis=2)
        for point, seen in enumerate(~missing.T):
            known = points[seen, point]
            points[:, point] = path_at(known, times[seen], times) if seen.any() else 0
        gaps = np.log(np.gradient(times) if len(times) > 1 else np.ones(1), dtype=np.float32)
        return np.dstack([points, missing, np.broadcast_to(gaps[:, None] / 2 + 1, missing.shape)])

    def varied(self, frames: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        scale = np.float32([*[rng.uniform(0.8, 1.25)] * 2, 1, 1])
        return np.roll(frames, rng.integers(2) * frames.shape[1] // 2, axis=1) * scale

    def described(self, frames: np.ndarray) -> np.ndarray:
        points = frames[..., 0] + 1j * frames[..., 1]
        first, second = np.triu_indices(points.shape[1], 1)
        distances = np.log(np.abs(points[:, first] - points[:, second]) + 20)
        speeds = np.log1p(np.abs(_change(points)))
        return np.hstack([distances, speeds, frames[..., 2], frames[:, :1, 3]])

    def signals(self, frames: np.ndarray) -> np.ndarray:
        return self.described(frames)


FEATURES: dict[str, Features] = {"phones": Inertial(), "thermal": Thermal(), "rats": Poses()}
