"""The pages and plots in results/, written whole from the raw JSON of bench/grid.py."""

import statistics
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from bench.real.runs import saved_runs
from bench.report.plots import TITLES, plot_study
from bench.report.results import RESULTS, result
from bench.report.tables import measured_on, short_commit, table, verdict
from bench.studies.claims import HOME, figure, judge
from bench.studies.protocol import MIXED, TEST
from bench.studies.reproduction import METRICS, compare, with_new_seed
from continuum_mlx.files import write_text

# Quoted from the earlier study that the protocol names, not rerun: speed error and accuracy at
# each uniform rate, and accuracy on bursty 24 fps after training at mixed rates.
EARLIER = {
    "continuum": {4: (0.045, 0.88), 8: (0.100, 0.68), 12: (0.131, 0.58), 24: (0.161, 0.46)},
    "status_quo": {4: (0.045, 0.88), 8: (0.243, 0.24), 12: (0.330, 0.20), 24: (0.407, 0.20)},
    "dt_feature": {4: (0.046, 0.87), 8: (0.255, 0.23), 12: (0.350, 0.20), 24: (0.414, 0.21)},
    "transformer": {4: (0.060, 0.80), 8: (0.223, 0.28), 12: (0.239, 0.30), 24: (0.248, 0.30)},
}
EARLIER_MIXED = {"continuum": 0.78, "dt_feature": 0.74, "status_quo": 0.53, "transformer": 0.49}
# Quoted from table 9 of Smith et al. 2023 (arXiv:2208.04933), in thousandths.
PUBLISHED = {
    "S5": "3.41 ± 0.27",
    "CRU, rerun there": "3.94 ± 0.21",
    "S5 told the interval as an input": "4.13 ± 0.43",
    "S5 without the interval": "6.68 ± 0.38",
}
PENDULUM_GOAL = 3.0
KEY_CELLS = [
    ("uniform", 2),
    ("uniform", 4),
    ("uniform", 8),
    ("uniform", 24),
    ("jittered", 4),
    ("bursty", 4),
    ("bursty", 24),
]


def _with_interval(found: Any, digits: int, scale: float = 1) -> str:
    mean, low, high = (f"{scale * x:.{digits}f}" for x in (found["mean"], *found["interval"]))
    return f"{mean} ({low} to {high})"


def _cell_tables(rows: dict[str, Any], rates: Sequence[float]) -> Iterator[str]:
    for metric, title in TITLES.items():
        digits = 3 if metric == "accuracy" else 4
        lines = (
            [s, fps, *(_with_interval(figure(c, s, fps, metric), digits) for c in rows.values())]
            for s in TEST["schedules"]
            for fps in rates
        )
        yield f"### {title.capitalize()}"
        yield table(["Schedule", "fps", *(f"`{row}`" for row in rows)], lines)


def _key_cells(rows: dict[str, list[Any]], title: str, cells: Sequence[Any] = KEY_CELLS) -> str:
    lines = ([n, *(f"{figure(c, *cell)['mean']:.4f}" for cell in cells)] for n, c in rows.items())
    return table([title, *(f"{schedule} {fps}" for schedule, fps in cells)], lines)


def _method(report: Any, study: str) -> str:
    recipes = [run["recipe"] for run in report["runs"].values()]
    count = len({recipe["seed"] for recipe in recipes})
    seeds = f"the mean of {count} seeds" if count > 1 else "**one seed**"
    return (
        f"Written by `python bench/grid.py {study}` from [grid_{study}.json](grid_{study}.json), "
        "which has each run's options and commit, each seed's figures and the protocol's hash. "
        f"{recipes[0]['steps']} steps; {seeds}; "
        f"{report['episodes']} test episodes. Brackets hold 95% bootstrap intervals over episodes, "
        "which leave out the spread between seeds."
    )


def claims(folder: Path = RESULTS) -> str:
    judged = judge(result("grid_registered", folder)["rows"])
    lines = ([c.number, c.text, verdict(c.met), c.evidence] for c in judged)
    return table(["#", "Registered claim", "", "Evidence"], lines)


def headline() -> str:
    rows = {f"`{arm}`": cells for arm, cells in result("grid_registered")["rows"].items()}
    rows["classical tracker"] = result("grid_ablations")["rows"]["classical tracker"]
    return _key_cells(rows, "Speed error / range, at fps")


def reproduction(folder: Path = RESULTS) -> str:
    published, report = result("grid_registered")["rows"], result("grid_reproduction", folder)
    lines = []
    for arm, cells in published.items():
        found = [compare(cells, report["rows"][arm], metric) for metric in METRICS]
        lines.append([
            f"`{arm}`",
            f"{found[0].published:.4f} / {found[0].new:.4f}",
            *(f"{c.distance:.4f} / {c.spread:.4f}" + " (over)" * (not c.within) for c in found),
            verdict(all(c.within for c in found)) if found[0].distance else "the same run",
        ])  # fmt: skip
    rows = {arm: with_new_seed(cells, report["rows"][arm]) for arm, cells in published.items()}
    changed = [
        f"claim {new.number} ({new.text}) is {verdict(new.met)}: {new.evidence}"
        for old, new in zip(judge(published), judge(rows), strict=True)
        if old.met != new.met
    ]
    headings = [
        "Mean over 30 schedules and rates",
        "Speed error, published / new",
        "Speed error, distance / spread",
        "Accuracy, distance / spread",
        "Bounce time, distance / spread",
        "Reproduced",
    ]
    return (
        f"{table(headings, lines)}\n\nThe new runs are from commit {short_commit(report)}. With "
        f"them in the place of seed 0, {'; and '.join(changed) or 'every claim keeps its verdict'}."
    )


def _beside_the_earlier_study(rows: dict[str, Any]) -> Iterator[str]:
    def ours(arm: str, fps: int) -> tuple[float, ...]:
        return tuple(figure(rows[arm], "uniform", fps, m)["mean"] for m in ("speed", "accuracy"))

    lines = []
    for arm, theirs in EARLIER.items():
        for study, pairs in (
            ("ours", {fps: ours(arm, fps) for fps in theirs}),
            ("earlier", theirs),
        ):
            cells = (f"{error:.3f} / {accuracy:.2f}" for error, accuracy in pairs.values())
            lines.append([f"`{arm}`", study, *cells, f"{pairs[24][0] / pairs[HOME][0]:.1f}x"])
    yield (
        "Speed error / accuracy, uniform. The earlier figures are quoted, from one seed and "
        "another generator, so only the pattern compares. "
        "[Results](../docs/RESULTS.md#the-registered-study) says where it differs."
    )
    yield table(["Model", "Study", "4 fps", "8 fps", "12 fps", "24 fps", "Error, 24 over 4"], lines)


def _registered(folder: Path) -> Iterator[str]:
    report = result("grid_registered", folder)
    rows, size = report["rows"], report["batch_size"]
    yield "# The registered study of the ball"
    yield (
        "Every model is trained at 4 fps only, under [the protocol](../protocol/PROTOCOL.md). "
        "[Results](../docs/RESULTS.md#the-ball) explains the task and the schedules, and judges "
        "the protocol's claims."
    )
    yield _method(report, "registered")
    yield "![Speed error, accuracy and bounce-time error against the rate](grid_registered.png)"
    yield from ("## The main rates", *_cell_tables(rows, TEST["fps"]))
    yield from ("## Further rates", *_cell_tables(rows, TEST["off_grid_fps"]))
    yield "## Size and cost"
    yield table(
        [
            "Model",
            "Parameters",
            "Training, clips/s",
            "Peak memory, MB",
            f"Speed error at {HOME} fps, by seed",
        ],
        (
            [
                f"`{arm}`",
                f"{cost['parameters']:,}",
                f"{size / cost['seconds']:.0f}",
                f"{cost['peak_mb']:.0f}",
                ", ".join(f"{x:.4f}" for x in figure(rows[arm], "uniform", HOME)["seeds"]),
            ]
            for arm, cost in report["costs"].items()
        ),
    )
    yield (
        f"A whole training step on a prepared batch of {size}, in a process of its own, at commit "
        f"{short_commit(report)}. {measured_on(report)}"
    )
    yield from ("## Beside the earlier study", *_beside_the_earlier_study(rows))
    if (folder / "grid_ablations.json").exists():
        yield from _ablations(result("grid_ablations", folder), rows["invariant"])


def _ablations(report: Any, full: list[Any]) -> Iterator[str]:
    first_seed = [c | {"speed": {"mean": c["speed"]["seeds"][0]}} for c in full]
    yield "## What makes `invariant` work"
    yield f"Not registered. {_method(report, 'ablations')}"
    yield _key_cells(
        {"`invariant`, that seed": first_seed} | report["rows"], "Speed error / range, at fps"
    )
    yield (
        "With no derivative filters, the features are joined by straight lines and read at the "
        "ticks. With no fixed clock, the filters are read at the frames. A baseline that is "
        "'equipped alike' has the encoder, size, frame dropping and pixel noise of "
        "`invariant`. The [tracker](../bench/studies/tracker.py) learns nothing, and is told the "
        "physics."
    )


def _mean_error(cells: list[Any], schedules: Sequence[str]) -> str:
    errors = [cell["speed"]["mean"] for cell in cells if cell["schedule"] in schedules]
    return f"{statistics.mean(errors):.4f}"


def _mixed(folder: Path) -> Iterator[str]:
    report = result("grid_mixed", folder)
    rows = report["rows"]
    yield "# Training at mixed rates"
    yield (
        "**Exploratory:** this has no criteria, and is never merged with the registered study. "
        "Each training batch is at 2, 4, 8, 12 or 24 fps, uniform or jittered, so only bursty is "
        "new at test. A model's training interval is the mean over all training frames."
    )
    yield _method(report, "mixed")
    yield "![Speed error, accuracy and bounce-time error against the rate](grid_mixed.png)"
    yield "## Does `dt_feature` catch up?"
    yield table(
        [
            "Model",
            "Mean speed error, uniform and jittered",
            "Mean speed error, bursty",
            "Accuracy, bursty 24",
            "The same in the earlier study (quoted)",
        ],
        (
            [
                f"`{arm}`",
                *(_mean_error(cells, schedules) for schedules in (MIXED["schedules"], ["bursty"])),
                _with_interval(figure(cells, "bursty", 24, "accuracy"), 3),
                EARLIER_MIXED.get(arm, ""),
            ]
            for arm, cells in rows.items()
        ),
    )
    yield from ("## Every schedule and rate", *_cell_tables(rows, TEST["fps"]))


def pendulum(folder: Path = RESULTS) -> str:
    rows = result("grid_pendulum", folder)["rows"]
    lines = [
        [
            arm,
            _with_interval(found, 2, 1000),
            ", ".join(f"{1000 * x:.2f}" for x in found["seeds"]),
            "no",
            "our generator",
            verdict(1000 * found["mean"] <= PENDULUM_GOAL),
        ]
        for arm, found in rows.items()
    ]
    timeline = saved_runs("pendulum", folder).get("two_way", {})
    for way, ahead in (("causal", "no"), ("two_way", "yes")) if timeline else ():
        mse = 1000 * timeline[way]
        judged = verdict(mse <= PENDULUM_GOAL) if way == "causal" else "not judged"
        lines.append(["two_way", *[f"{mse:.2f}"] * 2, ahead, "our generator", judged])
    lines += [[name, mse, "", "no", "theirs; quoted", ""] for name, mse in PUBLISHED.items()]
    headings = ["Pendulum", "Test MSE x 1000", "By seed", "Sees future frames", "Data"]
    return table([*headings, f"At most {PENDULUM_GOAL}"], lines)


def _pendulum(folder: Path) -> Iterator[str]:
    yield "# The irregularly sampled pendulum"
    yield (
        "The regression benchmark of Schirmer et al. 2022 (CRU), in the form of Smith et al. 2023 "
        "(S5), **on a re-implemented generator**. [The method](../docs/RESULTS.md#the-pendulum) "
        "says how our training differs from theirs. Their ± is the standard deviation over seeds. "
        "`continuum` did better than `invariant` on validation, so it is the default and has three "
        "seeds. Figures from different generators cannot be ranked."
    )
    yield from (_method(result("grid_pendulum", folder), "pendulum"), pendulum(folder))


def pages(folder: Path = RESULTS) -> dict[Path, str]:
    return {
        folder / name: "\n\n".join(parts(folder)) + "\n"
        for study, name, parts in (
            ("registered", "RESULTS.md", _registered),
            ("mixed", "RESULTS_mixed.md", _mixed),
            ("pendulum", "RESULTS_pendulum.md", _pendulum),
        )
        if (folder / f"grid_{study}.json").exists()
    }


def write_pages(folder: Path = RESULTS) -> None:
    for path, text in pages(folder).items():
        write_text(path, text)
    for study in ("registered", "mixed"):
        if (folder / f"grid_{study}.json").exists():
            rows = result(f"grid_{study}", folder)["rows"]
            plot_study(rows, list(TITLES), folder / f"grid_{study}.png")
            if study == "registered":
                plot_study(rows, ["speed"], folder / "rates.png")


BLOCKS = {block.__name__: block for block in (claims, headline, reproduction)}
