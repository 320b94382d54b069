"""The tables of results/interfaces.json."""

from collections.abc import Iterable
from typing import Any

from bench.report.results import result
from bench.report.tables import short_commit, table, verdict, versions

INPUTS = {
    "scan": "(batch, length, channels, n)",
    "generate": "clips",
    "step": "clips",
    "eval": "episodes",
    "push": "frames",
} | dict.fromkeys(("predict", "inspect", "sample", "read_clip"), "s of video")
PEERS = {
    "python": "starting Python",
    "jax": "JAX",
    "pytorch": "PyTorch",
    "noise": "drawing the noise alone",
    "pyav": "a plain PyAV loop",
}
STEP_GOALS = {"pytorch": 2, "jax": 1}
GOAL_ARMS, GOAL_BATCHES = ("invariant", "continuum"), (24, 240)
STREAM_GOAL = 1000  # frames a second
UNTIMED = "not yet timed"
STREAMING = ("push invariant", "push continuum", "push resampled", "predict", "read_clip")
SAME_MEMORY = 1.1  # what does not grow with the input still varies from run to run


def _rows() -> dict[str, Any]:
    rows = {row["name"]: row for row in result("interfaces")["rows"]}
    firsts = {
        who: [each | {"seconds": each["first"]} for each in found]
        for who, found in rows["scan"]["contenders"].items()
    }
    return rows | {"scan, first call": rows["scan"] | {"contenders": firsts}}


def _ours(row: Any, what: str = "seconds") -> list[float]:
    return [each[what] for each in row["contenders"]["ours"]]


def _speedups(row: Any, peer: str) -> list[float]:
    return [t["seconds"] / o for t, o in zip(row["contenders"][peer], _ours(row), strict=True)]


def _joined(values: Iterable[float], form: str) -> str:
    return " / ".join(form.format(value) for value in values)


def _origins() -> str:
    report, names = result("interfaces"), {}
    for row in report["rows"]:
        origin = f"{short_commit(row)} ({versions(row)})"
        names.setdefault(origin, []).append(f"`{row['name']}`")
    each = (f" At commit {origin}: {', '.join(rows)}." for origin, rows in names.items())
    return f"Measured on {report['hardware']}.{''.join(each)}"


def interfaces() -> str:
    lines = []
    for name, row in _rows().items():
        unit = INPUTS.get(name.replace(",", " ").split()[0])
        sizes = " / ".join(
            "x".join(map(str, size)) if isinstance(size, list) else str(size)
            for size in row["sizes"]
        )
        peers = (
            f"{PEERS[peer]}: {_joined(_speedups(row, peer), '{:.2f}x')}"
            for peer in row["contenders"]
            if peer != "ours"
        )
        lines.append([
            name,
            f"{sizes} {unit}" if unit else "",
            " / ".join(f"{float(f'{1e3 * s:.3g}'):g}" for s in _ours(row)),
            _joined(_ours(row, "peak_mb"), "{:.0f}"),
            "; ".join(peers),
        ])  # fmt: skip
    headings = ["Interface", "Input", "ms", "Peak MB", "Our speed over"]
    return f"{table(headings, lines)}\n\n{_origins()}"


def step_targets() -> str:
    def judged(row: Any, peer: str) -> str:
        by_batch = dict(zip(row["sizes"], _speedups(row, peer), strict=True))
        ratios = [by_batch[size] for size in GOAL_BATCHES]
        return f"{_joined(ratios, '{:.2f}x')}: {verdict(min(ratios) >= STEP_GOALS[peer])}"

    rows = {arm: _rows().get(f"step {arm}") for arm in GOAL_ARMS}
    lines = (
        [f"`{arm}`", *(judged(row, peer) if row else UNTIMED for peer in STEP_GOALS)]
        for arm, row in rows.items()
    )
    goals = (f"Over {PEERS[peer]} (goal {goal}x)" for peer, goal in STEP_GOALS.items())
    return table([f"A step, at batches of {_joined(GOAL_BATCHES, '{}')}", *goals], lines)


def interface_targets() -> str:
    rows = _rows()
    steps = {name: row for name, row in rows.items() if name.startswith("step")}

    def at_most(text: str, found: dict[str, float], most: float, form: str) -> list[str]:
        if not found:
            return [text, UNTIMED, ""]
        name = max(found, key=found.__getitem__)
        worst = form.format(found[name]) + f" ({name})" * (len(found) > 1)
        return [text, worst, verdict(found[name] <= most)]

    def growth(names: Iterable[str], what: str) -> dict[str, float]:
        return {name: _ours(rows[name], what)[2] / _ours(rows[name], what)[1] for name in names}

    sized = [name for name, row in rows.items() if len(row["sizes"]) == 3]
    waiting = {name: row["waiting"] for name, row in steps.items()}
    lines = [
        at_most("`--help` within 0.3 s", {"": _ours(rows["--help"])[0]}, 0.3, "{:.2f} s"),
        at_most("A cold `predict` within 2 s", {"": _ours(rows["predict"])[0]}, 2, "{:.2f} s"),
        at_most("Waiting for data: under 10% of a step", waiting, 0.1, "{:.1%}"),
        at_most("Ten times the input: 11 times the time", growth(sized, "seconds"), 11, "{:.1f}x"),
        at_most(
            f"And for streaming, the same memory ({SAME_MEMORY}x)",
            growth(filter(rows.__contains__, STREAMING), "peak_mb"),
            SAME_MEMORY,
            "{:.2f}x",
        ),
    ]
    return table(["Target", "Measured; the worst of several", ""], lines)


def streams() -> str:
    def rate(frames_a_second: float) -> str:
        return f"{frames_a_second:,.0f}: {verdict(frames_a_second >= STREAM_GOAL)}"

    def figures(row: Any) -> list[str]:
        found = row["contenders"]["ours"][-1]
        opening, later = 1 / found["opening"], row["sizes"][-1] / found["seconds"]
        return [rate(opening), rate(later), f"{1e3 * found['day']:.1f}"]

    rows, long = _rows(), result("long_stream")
    lines = (
        [f"`{name.split()[1]}`", *(figures(rows[name]) if name in rows else [UNTIMED] * 3)]
        for name in STREAMING
        if name.startswith("push")
    )
    headings = [
        "Arm",
        f"Frames a second, first 4 s (goal {STREAM_GOAL:,})",
        "The same, in a long stream",
        "A frame after a day's gap, ms",
    ]
    peaks = zip(_ours(long, "peak_mb"), long["sizes"], strict=True)
    after = " and at ".join(f"{peak:.0f} MB after {frames:,} frames" for peak, frames in peaks)
    memory = f"With `invariant` at commit {short_commit(long)}, the process peaked at {after}."
    return f"{table(headings, lines)}\n\n{memory}"


BLOCKS = {block.__name__: block for block in (interfaces, interface_targets, step_targets, streams)}
