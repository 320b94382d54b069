"""Tells input that is unlike the training data, by measures that depend little on the rate."""

import warnings
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from continuum_mlx.data.batch import Timed
from continuum_mlx.data.resample import held_indices
from continuum_mlx.errors import UnfamiliarInput
from continuum_mlx.nn.config import ModelConfig

GLIMPSES = 12  # pictures that are looked at in a window
THUMBNAIL = 8  # cells a side
FLOOR = 1e-3  # of a measure whose logarithm is taken, in spreads of the training data
SMALL_MOVE = 0.02  # of a picture's side, in an interval
IN_A_ROW = 3
SHORTEST = 0.25  # of a training stretch; less of a timeline says too little


class Measure(NamedTuple):
    too_low: str  # what it means, or empty where that is no concern
    too_high: str
    slack: float  # the least margin: in spreads of the training data, or as a logarithm
    share: float = 0  # the margin as a share of the training range, if that is more


PICTURE = (
    Measure("it is darker", "it is brighter", 0.15, 0.25),
    Measure("it has less contrast", "it has more contrast", np.log(1.5)),
    Measure("", "it is noisier", np.log(1.5)),
    Measure("less moves in it", "more changes in it", np.log(2)),
    Measure("", "it changes faster", np.log(1.25)),
    Measure("", "it shows another scene", np.log(1.5)),
    Measure("", "something moves faster in it", np.log(1.25)),
)
FEATURE = (
    Measure("{} is lower", "{} is higher", 1, 0.5),
    Measure("{} varies less", "{} varies more", np.log(3)),
    Measure("", "{} changes faster", np.log(2)),
)
# A front end takes no notice of a moderate change of lighting.
FRONT_END = (
    Measure("it is darker", "it is brighter", 0.15, 0.25),
    Measure("it has less contrast", "it has more contrast", np.log(2)),
    Measure("less moves in it", "more moves in it", np.log(2)),
    Measure("", "it shows another scene", np.log(1.5)),
)
GAUGE_FLOORS = (0.01, 0.05, 0.1)  # of the last three
ANSWER = Measure("{} comes out lower", "{} comes out higher", 0, 0.15)


def thumbnail(pictures: np.ndarray) -> np.ndarray:
    """The mean of (length, height, width, channels), in a coarse grid and about its own mean."""
    cells = pictures.mean(axis=(0, 3))
    for axis in (0, 1):
        cells = np.stack([part.mean(axis) for part in np.array_split(cells, THUMBNAIL, axis)], axis)
    return cells - cells.mean()


def centres(pictures: np.ndarray) -> np.ndarray:
    """(length, 2): where what stands out most lies in each picture, as shares of its sides.

    The change of pixels stops growing once a thing moves further than its own size. This does not.
    """
    weights = np.square(
        np.square(pictures - pictures.mean(axis=(1, 2), keepdims=True)), dtype=float
    )
    sums = weights.sum(axis=(2, 3)), weights.sum(axis=(1, 3))
    return np.stack([s @ np.linspace(0, 1, s.shape[1]) / s.sum(axis=1) for s in sums], axis=1)


def measures(
    frames: np.ndarray, times: np.ndarray, interval: float, scene: np.ndarray
) -> np.ndarray:
    """Of a window of standardised frames: those of PICTURE, or of FEATURE for each feature."""
    count = GLIMPSES if frames.ndim > 2 else 64 * GLIMPSES
    at = np.unique(held_indices(times, np.linspace(times[0], times[-1], count)))
    later = times.searchsorted(times[at] + 0.9 * interval).clip(max=len(times) - 1)
    lags, seen = (times[later] - times[at]) / interval, frames[at]
    changes = np.abs(frames[later] - seen)[lags > 0.5]
    with warnings.catch_warnings(action="ignore"):  # a feature may never be observed
        if frames.ndim == 2:
            pace = np.nanmean(changes / lags[lags > 0.5, None], axis=0)
            sizes = np.log(np.stack([np.nanstd(seen, axis=0), pace]) + FLOOR)
            return np.vstack([np.nanmean(seen, axis=0), sizes]).T.ravel()
        moves = np.linalg.norm(centres(frames[later]) - centres(seen), axis=1)
        sizes = np.array(
            [
                seen.std(axis=(1, 2)).mean(),
                np.abs(np.diff(seen, 2, axis=2)).mean(),
                np.sqrt(seen.var(axis=0).mean()),
                (changes.mean(axis=(1, 2, 3)) / lags[lags > 0.5]).mean(),
                np.abs(thumbnail(seen) - scene).mean(),
                (moves[lags > 0.5] / lags[lags > 0.5]).mean() + SMALL_MOVE,
            ]
        )
    return np.append(seen.mean(), np.log(sizes + FLOOR))


def _scene(config: ModelConfig, frames: np.ndarray) -> np.ndarray:
    front = config.front_end
    return frames[:, front.parts["scene"]].mean(axis=0) if front else thumbnail(frames)


def _measured(
    config: ModelConfig, frames: np.ndarray, times: np.ndarray, scene: np.ndarray
) -> np.ndarray:
    if not config.front_end:
        return measures(frames, times, config.scales.interval, scene)
    parts = config.front_end.parts
    gauges, moved = frames[:, parts["gauges"]], frames[:, parts["steps"].start] > 0
    movement = gauges[moved, 2].mean() if moved.any() else np.nan
    sizes = gauges[:, 1].mean(), movement, np.abs(_scene(config, frames) - scene).mean()
    return np.append(gauges[:, 0].mean(), np.log(np.add(sizes, GAUGE_FLOORS)))


def _kinds(config: ModelConfig) -> list[tuple[Measure, str]]:
    """Those of `measures`, and then one for each number that is a mean."""
    shape, kinds = (
        config.frames.shape,
        [(kind, "") for kind in (FRONT_END if config.front_end else PICTURE)],
    )
    if len(shape) == 1:
        names = config.frames.feature_names or [f"feature {i}" for i in range(shape[0])]
        kinds = [(kind, name) for name in names for kind in FEATURE]
    return kinds + [(ANSWER, config.labels[i].name) for i in _means(config)]


def _means(config: ModelConfig) -> list[int]:
    return [
        i for i, label in enumerate(config.labels) if label.rule == "mean" and not label.classes
    ]


def learn_familiar(
    config: ModelConfig, windows: Callable[[], Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]]
) -> dict[str, np.ndarray]:
    """From training windows: their standardised frames, their times and the labels' values."""
    scene = np.zeros(1)
    if len(config.frames.shape) > 1:
        scene = np.mean([_scene(config, frames) for frames, _, _ in islice(windows(), 256)], axis=0)
    means = _means(config)
    found = np.stack([np.append(_measured(config, f, t, scene), v[means]) for f, t, v in windows()])
    low, high = np.fmin.reduce(found), np.fmax.reduce(found)
    slack, share = np.transpose([(kind.slack, kind.share) for kind, _ in _kinds(config)])
    margin = np.maximum(slack, share * (high - low))
    if config.encoder == "pose":  # it does not see where the points are, nor which way they go
        columns = np.ravel([axis for animal in config.frames.points for p in animal for axis in p])
        margin[len(FEATURE) * columns] = margin[len(FEATURE) * columns + 1] = np.inf
    return {"scene": scene, "familiar": np.stack([low - margin, high + margin])}


class Watch:
    """Warns once, where half of a recording's windows are unfamiliar, or several in a row."""

    def __init__(self, config: ModelConfig, calibration: Mapping[str, np.ndarray]) -> None:
        self._config, self._calibration, self._kinds = config, calibration, _kinds(config)
        self._seen = self._odd = self._in_a_row = 0
        self._cause, self._warned = "", False
        self._fed: list[Timed] = []

    def feed(self, frames: np.ndarray, seconds: np.ndarray) -> None:
        """Look at a recording that comes in pieces, a training stretch at a time."""
        duration = self._config.scales.duration
        while len(seconds) and not self._warned:
            start = self._fed[0][1][0] if self._fed else seconds[0]
            if count := int(seconds.searchsorted(start + duration, "right")):
                self._fed.append((frames[:count], seconds[:count]))
            frames, seconds = frames[count:], seconds[count:]
            if len(seconds):
                self._look_at_fed()

    def _look_at_fed(self) -> None:
        (frames, times), self._fed = map(np.concatenate, zip(*self._fed, strict=True)), []
        if times[-1] - times[0] >= SHORTEST * self._config.scales.duration:
            self.look(frames, times, np.zeros(0))

    def look(self, frames: np.ndarray, times: np.ndarray, values: np.ndarray) -> None:
        interval = self._config.scales.interval
        if "familiar" not in self._calibration or self._warned or times[-1] - times[0] < interval:
            return
        found = _measured(self._config, frames, times, self._calibration["scene"])
        found = np.append(found, values[_means(self._config)])
        rows = zip(found, *self._calibration["familiar"], self._kinds, strict=True)
        causes = [
            (kind.too_low if value < low else kind.too_high).format(name)
            for value, low, high, (kind, name) in rows
            if (value < low and kind.too_low) or (value > high and kind.too_high)
        ]
        if causes and not self._in_a_row:
            when = f" from {times[0]:.4g} s" if self._seen else ""
            self._cause = f"{when}: {'; '.join(causes[:3])}"
        self._seen, self._odd = self._seen + 1, self._odd + bool(causes)
        self._in_a_row = self._in_a_row + 1 if causes else 0
        if self._in_a_row >= IN_A_ROW:
            self._warn()

    def finish(self) -> None:
        if self._fed:
            self._look_at_fed()
        if self._odd and 2 * self._odd >= self._seen:
            self._warn()

    def _warn(self) -> None:
        if not self._warned:
            self._warned = True
            message = f"the input is unlike the training data{self._cause}. The answer may be wrong"
            warnings.warn(message, UnfamiliarInput, stacklevel=2)
