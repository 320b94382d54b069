"""The registered analysis of the front-end study."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

RESAMPLES, LEVEL = 10_000, 0.05


def with_interval(statistic: Callable[..., Any], *columns: np.ndarray) -> dict[str, float]:
    """A percentile bootstrap over episodes. `statistic` reduces the last axis of the columns."""
    count = len(columns[0])
    drawn = np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
    resampled = statistic(*(column[drawn] for column in columns))
    low, high = np.quantile(resampled, [LEVEL / 2, 1 - LEVEL / 2])
    return {"value": float(statistic(*columns)), "low": float(low), "high": float(high)}


def spearman(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """0 where either is constant."""
    a, b = (stats.rankdata(x, axis=-1) - (x.shape[-1] + 1) / 2 for x in (a, b))
    return np.vecdot(a, b) / np.sqrt(np.vecdot(a, a) * np.vecdot(b, b)).clip(1e-12)


def area_under_roc(scores: np.ndarray, positive: np.ndarray) -> float:
    wins = stats.mannwhitneyu(scores[positive], scores[~positive]).statistic
    return float(wins / (positive.sum() * (~positive).sum()))


def mcnemar(index: np.ndarray, time: np.ndarray) -> dict[str, float]:
    """The exact test, on whether each episode was answered rightly."""
    gained, lost = int((time & ~index).sum()), int((index & ~time).sum())
    p = stats.binomtest(gained, gained + lost).pvalue if gained + lost else 1
    return {"only_time_right": gained, "only_index_right": lost, "p": float(p)}


def difference_in_differences(values: dict[str, np.ndarray], among: np.ndarray) -> dict[str, float]:
    bursty, uniform = (
        values[f"{capture} time"].astype(float) - values[f"{capture} index"]
        for capture in ("bursty", "uniform")
    )
    return with_interval(lambda each: each.mean(axis=-1), (bursty - uniform)[among])


def analyse(episodes: list[dict[str, Any]], threshold: float) -> dict[str, Any]:
    """Each episode has `roams`, `speed`, `rating`, and a `score` and a `coverage` by condition."""
    roams, speed, rating = (
        np.array([episode[key] for episode in episodes]) for key in ("roams", "speed", "rating")
    )
    score, coverage = (
        {name: np.array([episode[key][name] for episode in episodes]) for name in episodes[0][key]}
        for key in ("score", "coverage")
    )
    right = {name: (scores > threshold) == roams for name, scores in score.items()}
    groups = {"overall": np.ones_like(roams), "roaming": roams}
    report: dict[str, Any] = {
        group: {
            "accuracy": {name: float(right[name][among].mean()) for name in right},
            "coverage": {name: float(coverage[name][among].mean()) for name in right},
            "mcnemar": {
                capture: mcnemar(right[f"{capture} index"][among], right[f"{capture} time"][among])
                for capture in ("uniform", "bursty")
            },
            "accuracy_difference": difference_in_differences(right, among),
            "coverage_difference": difference_in_differences(coverage, among),
            "speed_correlation": with_interval(spearman, rating[among], speed[among]),
        }
        for group, among in groups.items()
    }
    report["area_under_roc"] = {name: area_under_roc(score[name], roams) for name in score}
    correct, roaming = int(right["uniform time"].sum()), report["roaming"]
    report["p_above_chance"] = float(
        stats.binomtest(correct, len(episodes), alternative="greater").pvalue
    )
    paired = roaming["mcnemar"]["bursty"]
    report["criteria"] = {
        "F1": report["p_above_chance"] < LEVEL,
        "F2": paired["p"] < LEVEL and paired["only_time_right"] > paired["only_index_right"],
        "F3": roaming["accuracy_difference"]["low"] > 0,
        "F4": roaming["coverage_difference"]["low"] > 0,
        "F5": roaming["speed_correlation"]["low"] > 0,
    }
    return report
