"""The tables of docs/VLM.md on grafts and on frames from bouts. The criteria are the protocol's."""

from collections.abc import Callable
from typing import Any

from bench.report.results import result
from bench.report.tables import short_commit, table, verdict, versions

SPEED_ROWS = {
    "new": "Graft, new test wordings",
    "first": "Graft, first set of test wordings",
    "training": "Graft, training wordings",
    "run": "The run alone, with no question",
    "text": "Untrained soft tokens, which are plain text",
    "status_quo": "A run that counts frames (`status_quo`)",
    "shuffled": "Another episode's finding",
}
KINDS = {
    "speed": "Speed",
    "bounce_time": "First bounce",
    "at": "What happens at a time",
    "mostly": "What mostly happens",
    "first": "When a class first starts",
    "total": "A class's total time",
    "count": "A class's number of bouts",
    "appearance": "Appearance",
    "unmeasured": "Not measured",
}


def _uniform(row: str) -> list[float]:
    rows = result("graft_ball")["rows"]
    return [each["speed"][row] for each in rows if each["schedule"] == "uniform"]


def _share(entry: Any) -> float:
    return 1 - len(entry["misses"]) / entry["n"]


def _range(values: list[float]) -> str:
    return " to ".join(dict.fromkeys(f"{value:.3f}" for value in (min(values), max(values))))


def _origin(report: Any, *others: Any) -> str:
    commits = " and ".join(map(short_commit, (report, *others)))
    graft = report["graft"]
    return (
        f"The model is {graft['model']}, with {graft['sentence_model']}, {graft['steps']} steps "
        f"and one seed. Measured at commit {commits}; {versions(report)}."
    )


def graft_criteria() -> str:
    phones, pictures = result("graft_phones"), result("graft_pictures")
    refused = [_share(result(f"graft_{x}")["routing"]["unmeasured"]) for x in ("ball", "phones")]
    seen = [row["with"] for row in pictures["rows"]]
    rows = [
        [name, _range(found), verdict(min(found) >= goal)]
        for name, found, goal in (
            ("G1. Ball speed in training wordings, at least 0.90", _uniform("training"), 0.9),
            ("G2. In the first set of test wordings, at least 0.90", _uniform("first"), 0.9),
            ("G4. In the new test wordings, at least 0.95", _uniform("new"), 0.95),
            ("G5. In the first set, at least 0.95", _uniform("first"), 0.95),
            (
                "G6. `phones` in test wordings, at least 0.95",
                [r["new"] for r in phones["rows"]],
                0.95,
            ),
            ('G7. "I can\'t tell" on the ball, at least 0.90', refused[:1], 0.9),
            ("G7. The same on `phones`", refused[1:], 0.9),
            ("V1. Speed beside pictures, at least 0.90", seen, 0.9),
        )
    ]
    shuffled = _uniform("shuffled")
    rows.insert(2, ["G3. Shuffled, at most 0.35", _range(shuffled), verdict(max(shuffled) <= 0.35)])
    better = all(row["with"] > row["without"] and row["p"] < 0.05 for row in pictures["rows"])
    without = _range([row["without"] for row in pictures["rows"]])
    rows.append(["V2. Better than without the graft", f"{without} without", verdict(better)])
    right = [sum(look["right"][k] for look in pictures["appearance"]) for k in ("with", "without")]
    found = "{} right with it and {} without, of {}".format(*right, len(pictures["appearance"]))
    rows.append(["V3. Appearance survives", found, verdict(right[0] >= right[1] - 1)])
    return table(["Criterion", "Over the uniform rates", ""], rows)


def graft_ball() -> str:
    report = result("graft_ball")
    captures = report["rows"]
    headings = [f"{'bursty ' * (c['schedule'] == 'bursty')}{c['fps']} fps" for c in captures]
    rows = [
        [title, *(f"{capture['speed'][name]:.3f}" for capture in captures)]
        for name, title in SPEED_ROWS.items()
    ]
    errors = [
        [
            SPEED_ROWS[name],
            *(
                f"{found['error']:.2f}" + f" ({found['not_a_time']})" * bool(found["not_a_time"])
                for found in (capture["bounce"][name] for capture in captures)
            ),
        ]
        for name in ("new", "run")
    ]
    return "\n\n".join(
        [
            table([f"Speed accuracy, {report['n']} episodes", *headings], rows),
            table(["Bounce error, s (answers that were not a time)", *headings], errors),
        ]
    )


def graft_phones() -> str:
    report = result("graft_phones")
    rows = [
        [title, *(f"{row[name]:.3f}" for row in report["rows"])]
        for name, title in (("new", "Graft, test wordings"), ("run", SPEED_ROWS["run"]))
    ]
    return table([f"Accuracy, {report['n']} moments", *(r["rate"] for r in report["rows"])], rows)


def graft_routing() -> str:
    reports = {name: result(f"graft_{name}") for name in ("ball", "phones")}
    rows = [
        [f"`{name}`", KINDS[kind], entry["n"], f"{_share(entry):.2f}", f"{_share(plain[kind]):.2f}"]
        for name, report in reports.items()
        for plain in [report["routing_without_synonyms"]]
        for kind, entry in report["routing"].items()
    ]
    right, count = (sum(r["fidelity"][key] for r in reports.values()) for key in ("right", "n"))
    headings = ["Run", "Kind of question", "Wordings", "Routed rightly", "Without events' synonyms"]
    return (
        f"{table(headings, rows)}\n\nThe language model said exactly the finding that it was given "
        f"in {right:,} of {count:,} different cases. {_origin(*reports.values())}"
    )


def graft_pictures() -> str:
    report = result("graft_pictures")
    rows = [
        [f"{way.capitalize()} the graft", *(f"{row[way]:.3f}" for row in report["rows"])]
        for way in ("with", "without")
    ]
    headings = [
        f"Speed accuracy, {report['n']} episodes",
        *(f"{r['fps']} fps" for r in report["rows"]),
    ]
    same = sum(len(set(look["answers"].values())) == 1 for look in report["appearance"])
    return (
        f"{table(headings, rows)}\n\nOf {len(report['appearance'])} answers about appearance, "
        f"{same} were word for word the same with the graft as without it. {_origin(report)}"
    )


def bout_frames() -> str:
    report = result("bout_frames")
    by_way = {way: [r for r in report["rows"] if r["way"] == way] for way in ("bouts", "even")}
    rows = [
        [title, *(f"{row['hit']:.3f}" for row in by_way[way])]
        for way, title in (("bouts", "From the run's bouts"), ("even", "Evenly in time"))
    ]
    first = by_way["bouts"][0]
    headings = [
        f"Share of {first['n']} true bouts",
        *(f"{r['frames']} frames" for r in by_way["even"]),
    ]
    joined = report["joined"]
    usual = {
        way: next(r for r in each if r["frames"] == joined["frames"])
        for way, each in by_way.items()
    }
    counts = joined["in_the_class"]
    seen = {way: sum(bool(each[way]) for each in counts.values()) for way in by_way}
    unseen = ", ".join(f"`{word}`" for word, each in counts.items() if not each["bouts"])
    worse = [w for w in counts if usual["bouts"]["classes"][w] < usual["even"]["classes"][w]]
    return (
        f"{table(headings, rows)}\n\nB1, more hits with {joined['frames']} frames, is "
        f"{verdict(usual['bouts']['hit'] > usual['even']['hit'])}"
        + f", though even frames hit more of {', '.join(f'`{w}`' for w in worse)}"
        * bool(worse)
        + f". Joined end to end, the {report['recordings']} recordings last "
        f"{joined['seconds'] / 60:.0f} minutes. Asked about one class, "
        f"{joined['frames']} frames hit "
        f"a true bout of it for {seen['bouts']} of {len(counts)} classes, and even frames for "
        f"{seen['even']}. "
        f"B2, every class, is {verdict(not unseen)}{f', on {unseen}' * bool(unseen)}."
    )


BLOCKS: dict[str, Callable[[], str]] = {
    block.__name__: block
    for block in (
        graft_criteria,
        graft_ball,
        graft_phones,
        graft_routing,
        graft_pictures,
        bout_frames,
    )
}
