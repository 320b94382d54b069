"""Draws docs/clocks.png: what the nonlinear layers of two arms see of one bounce at three rates.

python -m bench.report.clock_picture
"""

import mlx.core as mx
import numpy as np
from matplotlib.figure import Figure

from bench.report.results import ROOT
from continuum_mlx.data import ball
from continuum_mlx.nn.clocks import tick_events
from continuum_mlx.nn.config import ModelConfig
from continuum_mlx.nn.invariant import FilterClock

INTERVAL, TAU = 0.25, 0.25  # seconds: of the training frames, and of one state of `continuum`
STYLES = {4: ("tab:blue", 9), 7: ("tab:orange", 6), 24: ("tab:green", 3)}


def main() -> None:
    episode = ball.Episodes(np.array([[0.2, 0.5]]), np.array([[0.45, 0.0]]))
    clock = FilterClock(ModelConfig.tick, ModelConfig.time_constants, duration=3 / INTERVAL)
    figure = Figure((10, 3.4), layout="constrained")
    held, filtered = figure.subplots(1, 2, sharey=True)
    for fps, (colour, size) in STYLES.items():
        times = np.arange(3 * fps + 1) / fps
        x = episode.positions(times[None])[0, :, 0]
        style = {"color": colour, "ms": size, "label": f"{fps} fps"}

        state, lags = x[0], []
        for now in x:
            state += (now - state) * -np.expm1(-1 / fps / TAU)
            lags.append((now - state) / TAU)
        held.plot(times, lags, "o", **style)

        known, last = np.array([[np.nan, *times / INTERVAL]]), np.array([[len(x) - 1]])
        ticks = tick_events(known, last, clock.period, clock.phase, padded=False).time
        taps, _ = clock(mx.array(x[None, :, None], mx.float32), clock.plan(known, last), None)
        filtered.plot(ticks[0] * INTERVAL, np.array(taps[0, :, 1, 0]) / INTERVAL, "o", **style)
    held.set(title="continuum: held frames, one step a frame", ylabel="velocity as read [boxes/s]")
    filtered.set(title="invariant: joined frames, a fixed clock")
    for panel in (held, filtered):
        panel.plot([0, 1.6, 1.6, 3], [0.45, 0.45, -0.45, -0.45], "k:", label="truth")
        panel.set_xlabel("time [s]")
    held.legend(frameon=False)
    figure.savefig(ROOT / "docs" / "clocks.png", dpi=100)


if __name__ == "__main__":
    main()
