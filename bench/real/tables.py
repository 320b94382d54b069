"""The tables of docs/REAL_DATA.md. A run that has not been made is said to be so."""

from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import fmean

from bench.real import settings
from bench.real.runs import Record, mean_score, of_model, saved_runs
from bench.real.settings import PEER_SEEDS, RATES, SEEDS, Rate
from bench.report.results import RESULTS, result
from bench.report.tables import measured_on, table, verdict

NOT_RUN = "not run"
PEERS = {"lightgbm": "LightGBM", "gru": "Two-way GRU", "gru_thinned": "Two-way GRU, thinned"}
ABLATIONS = {
    "default": "Default",
    "no_real_time": "No real time",
    "no_scan": "No scan",
    "no_thinning": "No thinning",
    "no_augmentation": "No augmentation",
}


def _ours(name: str, folder: Path) -> list[Record]:
    return of_model(saved_runs(f"ours_{name}", folder), "ours")


def _peers(name: str, folder: Path) -> dict[str, list[Record]]:
    return {peer: of_model(saved_runs(f"peers_{name}", folder), peer) for peer in PEERS}


def _mean(records: Sequence[Record], rate: Rate, key: str = "scores") -> float:
    return fmean(record[key][rate.name] for record in records)


def _figure(records: Sequence[Record], rate: Rate, key: str = "scores") -> str:
    return f"{_mean(records, rate, key):.3f}" if records else NOT_RUN


def _cpu_seconds(records: Sequence[Record]) -> float:
    return fmean(record["cpu_seconds"] for record in records)


def _judged(ours: Sequence[Record], rate: Rate) -> str:
    if rate.target is None:
        return "none"
    if len(ours) < len(SEEDS):
        return f"{rate.target:.2f}: {len(ours)} of {len(SEEDS)} seeds run"
    return f"{rate.target:.2f}: {verdict(_mean(ours, rate) >= rate.target)}"


def _at_most(value: float, limit: float, style: str = "{:.2f}") -> str:
    return f"{style.format(value)}: {verdict(value <= limit)}"


def _for_each_set(rows: Callable[[str], list[list[object]]], *last_headings: str) -> str:
    """A table for each, with a column for each rate."""
    return "\n\n".join(
        table([f"`{name}`", *(rate.name for rate in rates), *last_headings], found)
        if (found := rows(name))
        else f"`{name}`: {NOT_RUN}."
        for name, rates in RATES.items()
    )


def real_headline(folder: Path = RESULTS) -> str:
    def rows(name: str) -> list[list[str]]:
        ours, peers = _ours(name, folder), _peers(name, folder).values()
        judged = [rate for rate in RATES[name] if rate.every]
        return [
            [
                f"`{name}`, {rate.name}",
                _figure(ours, rate),
                max((_figure(peer, rate) for peer in peers if peer), key=float, default=NOT_RUN),
                _judged(ours, rate),
            ]
            for rate in (judged[0], judged[-1])
        ]

    lines = (row for name in RATES for row in rows(name))
    return table(["Macro F1", "Ours", "Best peer", "Target"], lines)


def real_scores(folder: Path = RESULTS) -> str:
    def rows(name: str) -> list[list[object]]:
        def row(title: str, records: list[Record], key: str = "scores") -> list[object]:
            cost = f"{_cpu_seconds(records):.0f}" if records else ""
            return [title, *(_figure(records, rate, key) for rate in rates), len(records), cost]

        ours, rates = _ours(name, folder), RATES[name]
        return [
            *(row(PEERS[peer], records) for peer, records in _peers(name, folder).items()),
            row("Ours", ours),
            ["Target", *(_judged(ours, rate) for rate in rates), "", ""],
            row("Ours, causal", ours, "causal"),
        ]

    return _for_each_set(rows, "Seeds", "CPU seconds to train")


def real_training(folder: Path = RESULTS) -> str:
    def row(name: str) -> list[str]:
        ours, peer = _ours(name, folder), _peers(name, folder)["gru_thinned"]
        ladder, cells = saved_runs(f"time_{name}", folder), [NOT_RUN] * 5
        if ours:
            # A run on one thread shared the machine, so its wall clock says nothing.
            alone = [record["seconds"] for record in ours if record["threads"] > 1]
            cells[0] = ", ".join(str(record["steps"]) for record in ours)
            if alone:
                cells[1] = _at_most(max(alone), settings.TRAINING_SECONDS, "{:.0f}")
        if len(peer) == len(PEER_SEEDS["gru_thinned"]):
            cells[2] = f"{mean_score(peer):.3f} in {_cpu_seconds(peer):.0f} s"
            reaching = (run for run in ladder.values() if mean_score([run]) >= mean_score(peer))
            if first := next(reaching, None):
                cells[3] = f"{mean_score([first]):.3f} in {first['cpu_seconds']:.0f} s"
                cells[4] = _at_most(first["cpu_seconds"] / _cpu_seconds(peer), settings.TIME_RATIO)
            elif len(ladder) == len(settings.LADDER):
                cells[3:] = "none", verdict(False)
        return [f"`{name}`", *cells]

    headings = [
        "Set", "Our steps, by seed",
        f"Seconds on 2 idle cores (at most {settings.TRAINING_SECONDS})",
        "The thinned GRU's mean score, and CPU time", "Our shortest run to reach it",
        f"Ratio (at most {settings.TIME_RATIO})",
    ]  # fmt: skip
    return table(headings, map(row, RATES))


def real_ablations(folder: Path = RESULTS) -> str:
    def rows(name: str) -> list[list[object]]:
        if not (runs := saved_runs(f"ablations_{name}", folder)):
            return []
        runs["no_real_time"] = {"scores": runs["default"]["without_real_time"]}

        def change(key: str) -> str:
            by = mean_score([runs[key]]) - mean_score([runs["default"]])
            return (
                "" if key == "default" else f"{by:+.3f}" + ", little" * (abs(by) < settings.LITTLE)
            )

        return [
            [title, *(_figure([runs[key]], rate) for rate in RATES[name]), change(key)]
            for key, title in ABLATIONS.items()
            if key in runs
        ]

    return _for_each_set(rows, "Mean change")


def real_limits(folder: Path = RESULTS) -> str:
    def rows(name: str) -> list[list[object]]:
        def warned(rate: Rate) -> str:
            if any(record["unfamiliar"][rate.name] is None for record in ours):
                return f"never warns: {verdict(False)}"
            return _at_most(_mean(ours, rate, "unfamiliar"), settings.FALSE_ALARMS, "{:.1%}")

        if not (ours := _ours(name, folder)):
            return []
        errors = (_figure(ours, rate, "calibration_error") for rate in RATES[name])
        title = f"Recordings with a warning (at most {settings.FALSE_ALARMS:.0%})"
        return [["Expected calibration error", *errors], [title, *map(warned, RATES[name])]]

    return _for_each_set(rows)


def real_long(folder: Path = RESULTS) -> str:
    phones, rats = (saved_runs(f"ours_{name}", folder).get("long") for name in ("phones", "rats"))
    cells = [NOT_RUN] * 5
    if phones:
        hour, ten = phones["timelines"]
        peak, data = (ten[key] - hour[key] for key in ("peak_megabytes", "data_megabytes"))
        cells[:4] = (
            _at_most(hour["seconds"], settings.HOUR_SECONDS),
            f"{ten['seconds']:.1f}",
            f"{hour['peak_megabytes']:.0f} and {ten['peak_megabytes']:.0f}",
            _at_most(peak / data, settings.MEMORY_GROWTH),
        )
    if rats:
        cells[4] = _at_most(rats["predict_seconds"], settings.PREDICT_SECONDS)
    titles = (
        f"`timeline` of an hour at 50 Hz, s (at most {settings.HOUR_SECONDS})",
        "The same for ten hours, s",
        "Peak memory for one hour and for ten, MB",
        f"Its growth over the data's growth (at most {settings.MEMORY_GROWTH})",
        f"`predict` on a CSV file of an hour of two rats, s (at most {settings.PREDICT_SECONDS})",
    )
    return table(["Measure", "Result"], zip(titles, cells, strict=True))


def real_ball(folder: Path = RESULTS) -> str:
    runs, cells, fps = saved_runs("ball", folder), settings.BALL_CELLS, settings.BALL_FPS
    if len(runs) < len(settings.BALL_ARMS):
        return f"The study has been run for {len(runs)} of its {len(settings.BALL_ARMS)} arms."
    errors = {
        arm: {(cell["seconds"], cell["fps"]): cell["mean"] for cell in run["cells"]}
        for arm, run in runs.items()
    }
    invariant, continuum, transformer = (errors[arm] for arm in settings.BALL_ARMS)
    claims = {
        "Every model learns the task": [
            e[4, fps] <= settings.BALL_LEARNED for e in errors.values()
        ],
        "`invariant` is accurate at any duration": [
            invariant[s, f] <= (settings.BALL_ERROR if s > 1 else settings.BALL_SHORT_ERROR)
            for s, f in cells
            if f == fps
        ],
        "`invariant` beats the transformer": [invariant[c] < transformer[c] for c in cells],
        "Real time beats frame counting": [
            transformer[s, f] >= settings.BALL_RATIO * continuum[s, f] for s, f in cells if f > fps
        ],
    }
    lines = ([f"{s} s at {f} fps", *(f"{e[s, f]:.3f}" for e in errors.values())] for s, f in cells)
    figures = table(["Speed error / range", *(f"`{arm}`" for arm in errors)], lines)
    verdicts = ([claim, verdict(all(held))] for claim, held in claims.items())
    return f"{figures}\n\n{table(['Claim', 'Verdict'], verdicts)}"


def real_machines(folder: Path = RESULTS) -> str:
    reports = (result(path.stem, folder) for path in sorted(folder.glob("real_*.json")))
    return "\n".join(dict.fromkeys(map(measured_on, reports)))


BLOCKS = {
    block.__name__: block
    for block in (
        real_headline, real_scores, real_training, real_ablations, real_limits, real_long,
        real_ball, real_machines,
    )
}  # fmt: skip
