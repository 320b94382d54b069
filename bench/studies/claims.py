"""The protocol's claims, judged on the raw results of the registered grid."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from bench.studies.protocol import SETTINGS, TEST, TRAINING

CRITERIA, HOME = SETTINGS["criteria"], TRAINING["fps"]
EVERY_RATE = TEST["fps"] + TEST["off_grid_fps"]


class Claim(NamedTuple):
    number: int
    text: str
    met: bool
    evidence: str


def figure(cells: list[Any], schedule: str, fps: float, metric: str = "speed") -> Any:
    return next(c[metric] for c in cells if (c["schedule"], c["fps"]) == (schedule, fps))


def judge(rows: dict[str, Any]) -> Iterator[Claim]:
    def mean(arm: str, schedule: str, fps: float, metric: str = "speed") -> float:
        return figure(rows[arm], schedule, fps, metric)["mean"]

    def least_ratio(
        arms: Iterable[str], under: str, schedules: Iterable[str], rates: Iterable[float]
    ) -> tuple[float, str]:
        ratio, arm, schedule, fps = min(
            (mean(arm, schedule, fps) / mean(under, schedule, fps), arm, schedule, fps)
            for arm in arms
            for schedule in schedules
            for fps in rates
        )
        return (
            ratio,
            f"at worst, `{arm}` has {ratio:.2f}x the error of `{under}` ({schedule} {fps})",
        )

    error, arm = max((mean(arm, "uniform", HOME), arm) for arm in rows)
    met = error <= CRITERIA["learned_speed_error"]
    yield Claim(1, "Every model learns the task", met, f"the worst is `{arm}`, {error:.4f}")

    for number, text, arms in (
        (2, "Real time beats frame counting", ["status_quo", "transformer"]),
        (3, "Being told the interval is not enough", ["dt_feature"]),
    ):
        ratio, evidence = least_ratio(arms, "continuum", ["uniform"], [8, 12, 24])
        yield Claim(number, text, ratio >= CRITERIA["twin_ratio"], evidence)

    for arm in ("continuum", "invariant"):
        accuracy = {fps: 100 * mean(arm, "uniform", fps, "accuracy") for fps in TEST["fps"]}
        points, fps = max((abs(a - accuracy[HOME]), fps) for fps, a in accuracy.items())
        met = points <= CRITERIA["flat_accuracy_points"] + 1e-9
        yield Claim(4, f"Accuracy is flat: `{arm}`", met, f"{points:.1f} points off at {fps} fps")

    ratio, evidence = least_ratio(["status_quo"], "continuum", ["jittered", "bursty"], TEST["fps"])
    yield Claim(5, "Real time helps under irregular capture", ratio > 1, evidence)
    ratio, evidence = least_ratio(["resampled"], "invariant", TEST["schedules"], EVERY_RATE)
    yield Claim(6, "`invariant` beats resampling", ratio > 1, evidence)

    def worst(schedule: str, lowest: float, metric: str = "speed") -> float:
        return max(mean("invariant", schedule, fps, metric) for fps in EVERY_RATE if fps >= lowest)

    wrong = 1 - mean("invariant", "uniform", HOME, "accuracy")
    irregular = max(worst("jittered", 2), worst("bursty", 8))
    limits = [
        ("uniform error", worst("uniform", 2), CRITERIA["invariant_speed_error"]),
        ("irregular error", irregular, CRITERIA["invariant_irregular_speed_error"]),
        ("wrong classes", wrong, 1 - CRITERIA["invariant_accuracy"]),
        ("bounce error", worst("uniform", HOME, "bounce"), CRITERIA["invariant_bounce_error"]),
    ]
    evidence = "; ".join(f"{name} {value:.4f} (at most {most:.3f})" for name, value, most in limits)
    yield Claim(7, "`invariant` is accurate", all(v <= most for _, v, most in limits), evidence)
