"""The tables of docs/VIDEO.md."""

from typing import Any

from bench.report.results import result
from bench.report.tables import measured_on, table, verdict

NAMES = {"ours": "Ours", "stills": "Stills", "flow": "Optical flow"}


def _right(study: str, name: str, fps: int) -> int:
    return sum(part["right"][name][str(fps)] for part in result(f"video_{study}")["parts"])


def _clips(study: str) -> int:
    return sum(part["clips"] for part in result(f"video_{study}")["parts"])


def video_targets() -> str:
    rows, flies = [], result("video_flies")
    for fps, goal in ((10, 248), (2, 245)):
        right = [_right("traffic", name, fps) for name in NAMES]
        title = f"`traffic`, four folds, {fps} fps: clips right, of {_clips('traffic')}"
        rows.append([title, *right, f"at least {goal}", verdict(right[0] >= goal)])
    shares = [_right("days", name, 10) / _clips("days") for name in NAMES]
    cells = (f"{share:.3f}" for share in shares)
    rows.append(
        ["`traffic` across days: share right", *cells, "at least 0.95", verdict(shares[0] >= 0.95)]
    )
    for fps, error in flies["rates"]["ours"].items():
        cells = (f"{flies['rates'][name][fps]:.1f}" for name in NAMES)
        rows.append([f"Flies, {fps} fps: error in px/s", *cells, "at most 8", verdict(error <= 8)])
    true = flies["lighting"]["true"]
    for light, title in (
        ("brighter", "6% brighter"),
        ("darker", "6% darker"),
        ("dimmed", "at 0.8 of the brightness"),
    ):
        found = flies["lighting"][light]
        cells = (f"{found[n]:.1f} ({found[n] / true[n]:.2f}x)" if n in found else "" for n in NAMES)
        met = found["ours"] <= 1.2 * true["ours"]
        rows.append([f"Flies, 5 fps, {title}", *cells, "at most 1.2x", verdict(met)])
    rows.append(["Human actions", "", "", "", "at least 0.85", "not run"])
    alarms = max(found["warnings"] for found in flies["lighting"].values())
    return (
        f"{table(['', *NAMES.values(), 'Target', ''], rows)}\n\nA constant answer is "
        f"{flies['constant']:.1f} px/s off on the flies. Under any one lighting, at most "
        f"{alarms} of their {flies['windows']} windows raised `UnfamiliarInput`."
    )


def video_parts() -> str:
    def row(part: Any) -> list[object]:
        chosen = part["said"].split("it chose ")[1].split(".")[0]
        name = part["part"] if "fold" in part["part"] else f"days {part['part']}"
        return [name, part["clips"], *(part["right"][n]["10"] for n in NAMES), chosen]

    parts = result("video_traffic")["parts"] + result("video_days")["parts"]
    return table(
        ["Clips right at 10 fps", "Out of", *NAMES.values(), "`train` chose"], map(row, parts)
    )


def video_timing() -> str:
    found = result("video_timing")
    training, ratio = found["training_seconds"], found["footage_seconds"] / found["predict_seconds"]
    rate = found["megabits_a_second"]
    clip = f"{found['footage_seconds']} s of 720p H.264 at 30 fps and {rate:.1f} Mbit/s"
    rows = [
        [
            "`train` on fold 0 of `traffic`, with an empty cache",
            f"{training:.0f} s",
            "at most 300 s",
            verdict(training <= 300),
        ],
        [f"`predict` on {clip}", f"{ratio:.1f}x real time", "at least 5x", verdict(ratio >= 5)],
    ]
    return f"{table(['Whole commands', 'Measured', 'Target', ''], rows)}\n\n{measured_on(found)}"


def video_actions() -> str:
    found = result("video_actions")
    names = NAMES | {
        "network": f"`invariant` on the same front end, {found['network_steps']} steps"
    }
    rates, accuracy = list(found["accuracy"]["ours"]), found["accuracy"]
    rows = (
        [title, *(f"{accuracy[name][r]:.3f}" if r in accuracy[name] else "" for r in rates)]
        for name, title in names.items()
        if name in accuracy
    )
    return table(["Accuracy", *(f"{fps} fps" for fps in rates)], rows)


BLOCKS = {f.__name__: f for f in (video_targets, video_parts, video_timing, video_actions)}
