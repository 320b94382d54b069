"""The tables of results/interfaces.json."""

from collections.abc import Iterable
from typing import Any

from bench.report.results import result
from bench.report.tables import measured_on, table, verdict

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
    "stock": "stock MLX",
    "products": "its matrix products alone",
    "noise": "drawing the noise alone",
    "pyav": "a plain PyAV loop",
}
STEP_GOALS = {"pytorch": 2, "jax": 1}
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
    return f"{table(headings, lines)}\n\n{measured_on(result('interfaces'))}"


def step_targets() -> str:
    lines = []
    for name, row in _rows().items():
        if STEP_GOALS.keys() <= row["contenders"].keys():
            ratios = ((_speedups(row, peer), goal) for peer, goal in STEP_GOALS.items())
            cells = (f"{_joined(r, '{:.2f}x')}: {verdict(min(r) >= goal)}" for r, goal in ratios)
            lines.append([f"`{name.removeprefix('step ')}`", *cells])
            batches = _joined(row["sizes"], "{}")
    goals = (f"Over {PEERS[peer]} (goal {goal}x)" for peer, goal in STEP_GOALS.items())
    return table([f"A step, at batches of {batches}", *goals], lines)


def interface_targets() -> str:
    rows = _rows()
    steps = {name: row for name, row in rows.items() if name.startswith("step")}

    def at_most(text: str, found: dict[str, float], most: float, form: str) -> list[str]:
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
            growth(STREAMING, "peak_mb"),
            SAME_MEMORY,
            "{:.2f}x",
        ),
    ]
    return table(["Target", "Measured; the worst of several", ""], lines)


def streams() -> str:
    long, lines = result("long_stream"), []
    for name, row in _rows().items():
        if name.startswith("push"):
            rate = row["sizes"][-1] / _ours(row)[-1]
            lines.append(
                [
                    f"`{name.removeprefix('push ')}`",
                    f"{rate:,.0f}",
                    f"{1e3 * _ours(row, 'day')[-1]:.1f}",
                ]
            )
    peaks = zip(_ours(long, "peak_mb"), long["sizes"], strict=True)
    after = " and at ".join(f"{peak:.0f} MB after {frames:,} frames" for peak, frames in peaks)
    headings = ["Arm", "Frames a second", "A frame after a day's gap, ms"]
    return f"{table(headings, lines)}\n\nWith `invariant`, the process peaked at {after}."


BLOCKS = {block.__name__: block for block in (interfaces, interface_targets, step_targets, streams)}
