"""The tables of results/interfaces.json."""

from collections.abc import Iterable
from decimal import Decimal
from functools import partial
from typing import Any

from bench.report.results import result
from bench.report.tables import short_commit, table, verdict, versions
from bench.speed.interface_rows import GROUPS, ROWS, STREAM_ARMS

PEERS = {
    "python": "starting Python",
    "jax": "JAX",
    "pytorch": "PyTorch",
    "noise": "drawing the noise alone",
    "pyav": "a plain PyAV loop",
    "recode": "PyAV's encoding alone",
    "gru": "PyTorch's GRU",
    "pandas": "pandas",
    "h5py": "h5py alone",
}
STEP_GOALS = {"pytorch": 2, "jax": 1}
GOAL_ARMS, GOAL_BATCHES = ("invariant", "continuum"), (24, 240)
STREAM_GOAL = 1000  # frames a second
UNTIMED = "not yet timed"
STREAMING = ("push", "watch", "predict video", "read_clip")  # the starts of their names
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


def _joined(values: Iterable[object], form: str) -> str:
    return " / ".join(form.format(value) for value in values)


def interface_origins() -> str:
    report, names = result("interfaces"), {}
    for row in report["rows"]:
        origin = f"{short_commit(row)} ({versions(row)})"
        names.setdefault(origin, []).append(f"`{row['name']}`")
    each = (f" At commit {origin}: {', '.join(rows)}." for origin, rows in names.items())
    return f"Measured on {report['hardware']}.{''.join(each)}"


def _usual(values: list[float]) -> float:
    return values[len(values) // 2]


def _number(value: float) -> str:
    return f"{Decimal(f'{value:.3g}'):f}"


def interfaces(group: str) -> str:
    """Columns that no row fills are left out."""
    lines = []
    for name, row in _rows().items():
        if (source := name.partition(",")[0]) not in GROUPS[group]:
            continue
        (_, unit), _, limit, *_ = ROWS[source]
        sizes = ("x".join(map(str, n)) if isinstance(n, list) else n for n in row["sizes"])
        peers = (
            f"{PEERS[peer]}: {_joined(_speedups(row, peer), '{:.2f}x')}"
            for peer in row["contenders"]
            if peer != "ours"
        )
        lines.append({
            "Interface": name + " (once)" * (row.get("rounds") == 1),
            "Input": unit and f"{_joined(sizes, '{}')} {unit}",
            "Seconds": " / ".join(map(_number, _ours(row))),
            "Limit": limit and f"{limit:g}: {verdict(_usual(_ours(row)) <= limit)}",
            "Peak MB": _joined(_ours(row, "peak_mb"), "{:.0f}"),
            "Our speed over": "; ".join(peers),
        })  # fmt: skip
    headings = [key for key in lines[0] if any(line[key] for line in lines)] if lines else [UNTIMED]
    return table(headings, ([line[key] or "" for key in headings] for line in lines))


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
        """Names each row that misses, or else the nearest to it."""
        if not found:
            return [text, UNTIMED, ""]
        ranked = sorted(found, key=found.__getitem__, reverse=True)
        missed = [name for name in ranked if found[name] > most]
        worst = ", ".join(f"{form.format(found[n])} (`{n}`)" for n in missed or ranked[:1])
        return [
            text,
            worst,
            verdict(not missed) + f" by {len(missed)} of {len(found)}" * bool(missed),
        ]

    def growth(names: Iterable[str], what: str) -> dict[str, float]:
        return {name: _ours(rows[name], what)[2] / _ours(rows[name], what)[1] for name in names}

    sized = [name for name, row in rows.items() if len(row["sizes"]) == 3]
    waiting = {name: row["waiting"] for name, row in steps.items()}
    limited = {
        n: _usual(_ours(rows[n])) / r.limit for n, r in ROWS.items() if r.limit and n in rows
    }
    cold = {name: _ours(row)[0] for name, row in rows.items() if name.startswith("predict")}
    lines = [
        at_most("The usual input takes at most 1x its limit", limited, 1, "{:.2f}x"),
        at_most("A cold `predict` on a small input within 2 s", cold, 2, "{:.2f} s"),
        at_most("Waiting for data: under 10% of a step", waiting, 0.1, "{:.1%}"),
        at_most("Ten times the input: 11 times the time", growth(sized, "seconds"), 11, "{:.1f}x"),
        at_most(
            f"And for streaming, the same memory ({SAME_MEMORY}x)",
            growth(filter(lambda name: name.startswith(STREAMING), rows), "peak_mb"),
            SAME_MEMORY,
            "{:.2f}x",
        ),
    ]
    return table(["Target", "The misses, or else the worst", ""], lines)


def streams() -> str:
    def rate(frames_a_second: float) -> str:
        return f"{frames_a_second:,.0f}: {verdict(frames_a_second >= STREAM_GOAL)}"

    def figures(row: Any) -> list[str]:
        found = row["contenders"]["ours"][-1]
        opening, later = 1 / found["opening"], row["sizes"][-1] / found["seconds"]
        return [rate(opening), rate(later), f"{1e3 * found['day']:.1f}"]

    rows, long = _rows(), result("long_stream")
    lines = (
        [f"`{arm}`", *(figures(row) if (row := rows.get(f"push {arm}")) else [UNTIMED] * 3)]
        for arm in STREAM_ARMS
    )
    headings = [
        "Model",
        f"Frames a second, first 4 s (goal {STREAM_GOAL:,})",
        "The same, in a long stream",
        "A frame after a day's gap, ms",
    ]
    peaks = zip(_ours(long, "peak_mb"), long["sizes"], strict=True)
    after = " and at ".join(f"{peak:.0f} MB after {frames:,} frames" for peak, frames in peaks)
    memory = f"With `invariant` at commit {short_commit(long)}, the process peaked at {after}."
    return f"{table(headings, lines)}\n\n{memory}"


BLOCKS = {b.__name__: b for b in (interface_origins, interface_targets, step_targets, streams)} | {
    f"interfaces_{group}": partial(interfaces, group) for group in GROUPS
}
