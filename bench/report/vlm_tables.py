"""The tables of docs/VLM.md, from results/vlm_frontend_*.json and results/graft.json."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.report.results import RESULTS, result
from bench.report.tables import table, verdict, versions

GRAFT_ROWS = {
    "graft, training wordings": "Graft on `{run}`, training wordings",
    "graft, test wordings": "Graft on `{run}`, test wordings",
    "control graft, training wordings": "Graft on `{control}`, training wordings",
    "control graft, test wordings": "Graft on `{control}`, test wordings",
    "shuffled": "Shuffled states, training wordings",
    "numbers as text": "Numbers as text, test wordings",
    "heads": "`{run}`'s heads, no language model",
    "control heads": "`{control}`'s heads, no language model",
}


def _interval(found: Any) -> str:
    return "{value:+.2f} ({low:+.2f} to {high:+.2f})".format(**found)


def _frontend_reports() -> list[Any]:
    return [result(path.stem) for path in sorted(RESULTS.glob("vlm_frontend_*.json"))]


def _frontend(report: Any) -> str:
    overall, roaming, met = report["overall"], report["roaming"], report["criteria"]
    conditions = list(overall["accuracy"])
    measures = [
        [f"{title}, {name}", *(f"{group[key][c]:.3f}" for c in conditions), _interval(difference)]
        for title, key in (("Accuracy", "accuracy"), ("Coverage", "coverage"))
        for name, group in (("overall", overall), ("roaming", roaming))
        for difference in [group[f"{key}_difference"]]
    ]
    areas = [f"{report['area_under_roc'][c]:.3f}" for c in conditions]
    measures.insert(2, ["Area under the ROC curve", *areas, ""])
    paired = "{only_time_right} right only by time, {only_index_right} only by index, p = {p:.3f}"

    def if_able(name: str) -> str:
        return verdict(met[name]) + ("" if met["F1"] else ", but **void** without F1")

    criteria = [
        [
            "F1. Above chance under uniform capture",
            f"{overall['accuracy']['uniform time']:.3f}, p = {report['p_above_chance']:.3f}",
            verdict(met["F1"]),
        ],
        [
            "F2. Time beats index on bursty roaming balls",
            f"{paired.format(**roaming['mcnemar']['bursty'])} "
            f"(all balls: {paired.format(**overall['mcnemar']['bursty'])})",
            if_able("F2"),
        ],
        [
            "F3. Difference in differences of their accuracy",
            _interval(roaming["accuracy_difference"]),
            if_able("F3"),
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
            f"**{report['model']} is {'above' if met['F1'] else 'at'} chance on this task.** "
            f"N = {report['n']}, K = {report['frames']}; {versions(report)}.",
            table([*headings, "Difference in differences"], measures),
            table(["Criterion", "Found, with 95% intervals", ""], criteria),
        ]
    )


def vlm_frontend() -> str:
    return "\n\n".join(map(_frontend, _frontend_reports()))


def _graft_table(title: str, show: Callable[[Any], str]) -> str:
    report = result("graft")
    arms = {name: report[name]["arm"] for name in ("run", "control")}
    headings = [
        f"{cell['fps']} fps" if cell["schedule"] == "uniform" else f"bursty {cell['fps']}"
        for cell in report["rows"]["heads"]
    ]
    rows = [
        [label.format(**arms), *map(show, report["rows"][name])]
        for name, label in GRAFT_ROWS.items()
    ]
    return table([title, *headings], rows)


def _uniform_accuracy(row: str) -> list[float]:
    cells = result("graft")["rows"][row]
    return [cell["speed_accuracy"] for cell in cells if cell["schedule"] == "uniform"]


def graft_criteria() -> str:
    report = result("graft")
    rows = [
        [f"{name}. {goal}", f"{worst(_uniform_accuracy(row)):.3f}", verdict(met)]
        for name, goal, row, worst in (
            ("G1", "At least 0.90 in training wordings", "graft, training wordings", min),
            ("G2", "At least 0.90 in test wordings", "graft, test wordings", min),
            ("G3", "At most 0.35 with shuffled states", "shuffled", max),
        )
        for met in [report["criteria"][name]]
    ]
    return (
        f"{report['model']}, {report['steps']} steps of {report['batch_size']} episodes, one seed, "
        f"n = {report['n']} test episodes a cell; {versions(report)}.\n\n"
        + table(["Speed accuracy", "At the worst uniform rate", ""], rows)
    )


def graft_speed() -> str:
    return _graft_table("Speed accuracy", lambda cell: f"{cell['speed_accuracy']:.3f}")


def graft_bounce() -> str:
    def show(cell: Any) -> str:
        unanswered = f" ({cell['not_a_time']})" if cell["not_a_time"] else ""
        return f"{cell['bounce_error']:.2f}{unanswered}"

    return _graft_table("Bounce error, s (answers that were not a time)", show)


def graft_wordings() -> str:
    pairs = result("graft")["wordings"]
    rows = [
        [p["speed"], f"{p['speed_accuracy']:.2f}", p["bounce_time"], p["not_a_time"]] for p in pairs
    ]
    unanswered = f"Not a time, of {pairs[0]['n']}"
    return table(["Test wording", "Accuracy", "Test wording", unanswered], rows)


def vlm_headline() -> str:
    rows = [
        [
            f"Front-end, {Path(report['model']).name}: does the ball roam?",
            f"{report['overall']['accuracy']['uniform time']:.2f}, "
            + ("above chance" if report["criteria"]["F1"] else "**at chance**"),
        ]
        for report in _frontend_reports()
    ]
    coverage, report = _frontend_reports()[0]["roaming"]["coverage"], result("graft")
    rows.append(
        [
            "Front-end: share of a bursty clip's path that six frames cover",
            f"{coverage['bursty time']:.2f} by time, {coverage['bursty index']:.2f} by index",
        ]
    )
    for name, split in (("G1", "training"), ("G2", "test")):
        found = _uniform_accuracy(f"graft, {split} wordings")
        rows.append(
            [
                f"Graft, {Path(report['model']).name}: speed, 2 to 24 fps, {split} wordings",
                f"{min(found):.3f} to {max(found):.3f} "
                f"(goal 0.90: {verdict(report['criteria'][name])})",
            ]
        )
    return table(["Study", "Result"], rows)


BLOCKS: dict[str, Callable[[], str]] = {
    block.__name__: block
    for block in (
        vlm_headline,
        vlm_frontend,
        graft_criteria,
        graft_speed,
        graft_bounce,
        graft_wordings,
    )
}
