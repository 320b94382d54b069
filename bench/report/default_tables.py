"""The tables of docs/RESULTS.md: what `train` and `eval` give with their defaults."""

from typing import Any

from bench.report.results import result
from bench.report.tables import measured_on, table, verdict


def _sweep(
    run: Any, schedule: str, metric: str, label: str, low: float = 0, high: float = 1e9
) -> dict[float, float]:
    cells = (c for c in run["cells"] if c["schedule"] == schedule and low <= c["fps"] <= high)
    return {cell["fps"]: cell[metric][label] for cell in cells}


def ball_targets() -> str:
    (run,) = result("ball")["runs"]

    def errors(schedule: str, low: float, label: str = "speed") -> list[float]:
        return list(_sweep(run, schedule, "normalised_mae", label, low).values())

    def worst_rise(schedule: str) -> float:
        sweep = errors(schedule, 0)
        return max(later - error for i, error in enumerate(sweep) for later in sweep[i:])

    accuracy = _sweep(run, "uniform", "accuracy", "speed", 2, 24)
    bounce = [e for s in ("uniform", "jittered") for e in errors(s, 4, "bounce_time")]
    gappy_bounce = errors("bursty", 4, "bounce_time") + errors("poisson", 4, "bounce_time")
    at_most = [
        ("Worst speed error, uniform, 2 to 60 fps", max(errors("uniform", 2)), 0.015),
        ("The same, jittered, from 2 fps", max(errors("jittered", 2)), 0.020),
        (
            "The same, bursty or Poisson, from 8 fps",
            max(errors("bursty", 8) + errors("poisson", 8)),
            0.020,
        ),
        ("Share of wrong classes at 4 fps", 1 - accuracy[4], 0.05),
        (
            "Largest change of that share, 2 to 24 fps",
            max(abs(a - accuracy[4]) for a in accuracy.values()),
            0.02,
        ),
        ("Worst bounce-time error, uniform or jittered, from 4 fps", max(bounce), 0.028),
        ("The same, bursty or Poisson", max(gappy_bounce), 0.028),
        ("Largest rise of the speed error with the rate, uniform", worst_rise("uniform"), 0),
        ("The same, noisy", worst_rise("noisy"), 0),
        ("Minutes of training", run["training_seconds"] / 60, 10),
    ]
    rows = [
        [name, f"{value:.3g}", f"{goal:g}", verdict(value <= goal + 1e-9)]
        for name, value, goal in at_most
    ]
    headings = ["`invariant`", "Measured", "At most", ""]
    return f"{table(headings, rows)}\n\n{measured_on(result('ball'))}"


def ball_cells() -> str:
    (run,) = result("ball")["runs"]
    rows: dict[float, dict[str, str]] = {}
    for c in run["cells"]:
        rows.setdefault(c["fps"], {})[c["schedule"]] = (
            f"{c['normalised_mae']['speed']:.4f} / {c['accuracy']['speed']:.2f} / "
            f"{c['normalised_mae']['bounce_time']:.3f}"
        )
    schedules = list(rows[run["trained_fps"]])
    return table(
        ["fps", *schedules],
        ([fps, *(row.get(s, "") for s in schedules)] for fps, row in rows.items()),
    )


def flies() -> str:
    (run,) = result("flies")["runs"]
    errors = _sweep(run, "uniform", "mae", "speed")
    constant = run["cells"][0]["constant"]["mae"]["speed"]
    row = [
        "`invariant`",
        *(f"{error:.1f}" for error in errors.values()),
        f"{constant:.1f}",
        verdict(max(errors.values()) <= 8),
    ]
    return table(
        ["Error, px/s", *(f"{fps:g} fps" for fps in errors), "Constant answer", "At most 8"], [row]
    )


def flies_irregular() -> str:
    rows, errors = [], []
    for name, title in (("flies", "Original"), ("flies_variable_rate", "Variable-rate copy")):
        (run,) = result(name)["runs"]
        uniform, dropped = (_sweep(run, s, "mae", "speed") for s in ("uniform", "dropped"))
        trained = run["trained_fps"]  # not exactly 5 on an irregular clock
        errors.append((uniform[max(uniform)], uniform[trained]))
        rows.append(
            [
                title,
                f"{errors[-1][0]:.1f} ({max(uniform):.3g} fps)",
                f"{uniform[trained]:.1f} ({trained:.3g} fps)",
                f"{dropped[trained]:.1f}",
            ]
        )
    changes = [copy / original - 1 for original, copy in zip(*errors, strict=True)]
    rows.append(
        ["Change (goal: at most +20%)", *(f"{c:+.0%}, {verdict(c <= 0.2)}" for c in changes), ""]
    )
    return table(
        ["Error, px/s", "Every frame", "The training rate", "As many frames, at random"], rows
    )


def missing_values() -> str:
    def line(noise: float, complete: float, half: float) -> list[object]:
        ratio = half / complete
        return [noise, f"{complete:.4f}", f"{half:.4f}", f"{ratio:.2f}x: {verdict(ratio <= 1.5)}"]

    headings = ["The sensor's noise", "Speed error / range", "With half of the values missing"]
    rows = result("missing_values")["rows"]
    return table([*headings, "Ratio (goal: at most 1.5x)"], (line(**row) for row in rows))


BLOCKS = {
    block.__name__: block
    for block in (ball_targets, ball_cells, flies, flies_irregular, missing_values)
}
