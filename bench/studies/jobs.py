"""What bench/grid.py trains, and where it tests each run."""

from dataclasses import dataclass, field, replace
from itertools import product, starmap
from typing import Any

from bench.studies.protocol import TEST, TRAINING
from continuum_mlx.data.dataset import Capture
from continuum_mlx.presets import PRESETS
from continuum_mlx.runs.config import Recipe
from continuum_mlx.training.recipes import make_recipe

INVARIANT_SIZE = {name: PRESETS["invariant"].options[name] for name in ("width", "channels", "n")}
GRID = tuple(starmap(Capture, product(TEST["schedules"], TEST["fps"])))
OFF_GRID = tuple(starmap(Capture, product(TEST["schedules"], TEST["off_grid_fps"])))
PENDULUM_ARMS = ("continuum", "status_quo")  # on validation, the first also beats invariant


@dataclass(frozen=True)
class Job:
    """One trained run, tested as each of `rows`: a row's name and the arm that it runs as."""

    study: str
    name: str
    recipe: Recipe
    rows: dict[str, str]
    cells: tuple[Capture, ...] = GRID
    model_changes: dict[str, Any] = field(default_factory=dict)
    episodes: int = TEST["episodes"]

    @property
    def key(self) -> str:
        return f"{self.study}/{self.name}-{self.recipe.seed}"

    def matches(self, recorded: dict[str, Any]) -> bool:
        """Whether a run with this recorded recipe is this job. Not every record has `shorten`."""
        return make_recipe(**{"shorten": 0} | recorded) == self.recipe

    def shrunk(self) -> "Job":
        """Enough to see that everything runs."""
        recipe = replace(self.recipe, steps=2, batch_size=2)
        return replace(self, recipe=recipe, episodes=3)


def _budgeted(arm: str, **options: Any) -> Recipe:
    """As registered: with no early answers, which the default `invariant` also trains on."""
    return make_recipe(arm=arm, steps=TRAINING["steps"], shorten=0, **options)


def registered() -> list[Job]:
    """At the training rate resampling changes nothing, so one run serves as two arms."""
    return [
        Job(
            "registered",
            arm,
            _budgeted(arm, seed=seed),
            {name: name for name in [arm, *["resampled"] * (arm == "status_quo")]},
            GRID + OFF_GRID,
        )
        for seed in TRAINING["seeds"]
        for arm in TRAINING["arms"]
        if arm != "resampled"
    ]


def ablations() -> list[Job]:
    def job(name: str, title: str, recipe: Recipe, **changes: Any) -> Job:
        return Job("ablations", name, recipe, {title: recipe.arm}, model_changes=changes)

    full = _budgeted("invariant")
    # Everything that `invariant` has apart from its clock and filters.
    equipped = {
        arm: replace(full, arm=arm, encoder="keypoints")
        for arm in ("continuum", "dt_feature", "resampled")
    }
    # At the rate of the others, its validation loss stays at that of a constant answer.
    slower = TRAINING["baseline_learning_rate"]
    equipped["continuum"] = replace(equipped["continuum"], learning_rate=slower)
    return [
        # One filter, so quick that it only joins the frames by straight lines.
        job("no-filters", "no derivative filters", full, time_constants=(1e-3,)),
        job("no-clock", "no fixed clock", full, tick=0),
        job("no-dropping", "no frame dropping", replace(full, drop=0)),
        *(
            job(arm, f"{arm}, equipped alike", recipe, **INVARIANT_SIZE)
            for arm, recipe in equipped.items()
        ),
    ]


def mixed() -> list[Job]:
    return [
        Job("mixed", arm, _budgeted(arm, data="ball-mixed"), {arm: arm}) for arm in TRAINING["arms"]
    ]


def pendulum() -> list[Job]:
    def job(name: str, title: str, **options: Any) -> Job:
        recipe = make_recipe("pendulum", shorten=0, **options)
        return Job("pendulum", name, recipe, {title: recipe.arm})

    return [
        *(job(arm, arm, arm=arm, seed=seed) for seed in TRAINING["seeds"] for arm in PENDULUM_ARMS),
        job("invariant", "invariant", arm="invariant"),
        job("no-noise", "continuum, no added noise", arm="continuum", augment=False),
    ]


STUDIES = {study.__name__: study for study in (registered, ablations, mixed, pendulum)}
