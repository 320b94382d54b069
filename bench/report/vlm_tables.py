"""The tables of the front-end study in docs/VLM.md, from results/vlm_frontend_*.json."""

from collections.abc import Callable
from typing import Any

from bench.report.results import RESULTS, result
from bench.report.tables import table, verdict, versions


def _interval(found: Any) -> str:
    return "{value:+.2f} ({low:+.2f} to {high:+.2f})".format(**found)


def _frontend_reports() -> list[Any]:
    reports = [result(path.stem) for path in sorted(RESULTS.glob("vlm_frontend_*.json"))]
    return sorted(reports, key=lambda report: not report["criteria"]["F1"])


def _frontend(report: Any) -> str:
    overall, roaming, met = report["overall"], report["roaming"], report["criteria"]
    if not met["F1"]:
        return (
            f"**{report['model']} is at chance on this task** (accuracy "
            f"{overall['accuracy']['uniform time']:.3f}, p = {report['p_above_chance']:.2g}), "
            "so it misses F1, and its other results say nothing about the choice of frames."
        )
    conditions = list(overall["accuracy"])
    measures = [
        [f"{title}, {name}", *(f"{group[key][c]:.3f}" for c in conditions), _interval(difference)]
        for title, key in (("Accuracy", "accuracy"), ("Coverage", "coverage"))
        for name, group in (("overall", overall), ("roaming", roaming))
        for difference in [group[f"{key}_difference"]]
    ]
    areas = [f"{report['area_under_roc'][c]:.3f}" for c in conditions]
    measures.insert(2, ["Area under the ROC curve", *areas, ""])
    paired = "{only_time_right} right only by time, {only_index_right} only by index, p = {p:.2g}"

    criteria = [
        [
            "F1. Above chance under uniform capture",
            f"{overall['accuracy']['uniform time']:.3f}, p = {report['p_above_chance']:.2g}",
            verdict(met["F1"]),
        ],
        [
            "F2. Time beats index on bursty roaming balls",
            f"{paired.format(**roaming['mcnemar']['bursty'])} "
            f"(all balls: {paired.format(**overall['mcnemar']['bursty'])})",
            verdict(met["F2"]),
        ],
        [
            "F3. Difference in differences of their accuracy",
            _interval(roaming["accuracy_difference"]),
            verdict(met["F3"]),
        ],
        [
            "F4. The same of their coverage",
            _interval(roaming["coverage_difference"]),
            verdict(met["F4"]),
        ],
        [
            "F5. Its rating follows their speed",
            f"Spearman {_interval(roaming['speed_correlation'])} "
            f"(all balls: {_interval(overall['speed_correlation'])})",
            verdict(met["F5"]),
        ],
    ]
    headings = ["", *(c.replace(" ", ", by ").capitalize() for c in conditions)]
    return "\n\n".join(
        [
            f"**{report['model']} is above chance on this task.** "
            f"N = {report['n']}, K = {report['frames']}; {versions(report)}.",
            table([*headings, "Difference in differences"], measures),
            table(["Criterion", "Found, with 95% intervals", ""], criteria),
        ]
    )


def vlm_frontend() -> str:
    return "\n\n".join(map(_frontend, _frontend_reports()))


BLOCKS: dict[str, Callable[[], str]] = {"vlm_frontend": vlm_frontend}
