"""The one training loop: steps, validation, the best weights and checkpoints."""

import math
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, Protocol

import mlx.core as mx
import numpy as np
from tqdm.auto import tqdm

from continuum_mlx.data.dataset import STREAMS
from continuum_mlx.errors import ContinuumError
from continuum_mlx.training.objective import Objective
from continuum_mlx.training.trainer import Trainer

VALIDATE_EVERY = 100  # steps
SAVE_EVERY = 30  # seconds, and after each validation
SETTLING_SHARE = 0.5  # of all the steps that are taken
LOG_EVERY = 30  # seconds between the lines of a progress bar that goes to a file


class Diverged(ContinuumError):
    """The loss is no longer finite."""


@dataclass
class Progress:
    step: int = 0
    best_step: int = 0
    best_loss: float | None = None  # None where the data allow no validation
    settled_at: int | None = None  # see `Objective.patience`
    findings: dict[str, Any] = field(default_factory=dict)


class Store(Protocol):
    def keep_best(self, progress: Progress) -> None:
        """Called while the module has the best weights so far."""

    def keep_checkpoint(self, progress: Progress) -> None: ...


def drawn_ahead(trainer: Trainer, objective: Objective, seed: int, first: int) -> Iterator[Any]:
    """A batch depends on the seed and its step alone, so that resuming is exact."""

    def draw(step: int) -> Any:
        rng = np.random.default_rng([STREAMS["train"], seed, step + 1])
        return objective.draw(rng, trainer.world, trainer.compiled)

    with ThreadPoolExecutor(1) as worker:
        pending = worker.submit(draw, first)
        for step in range(first, trainer.steps):
            ready, pending = pending, worker.submit(draw, step + 1)
            mx.random.seed(seed << 32 | step)  # for dropout
            yield ready.result()


def optimize(
    trainer: Trainer, objective: Objective, store: Store, progress: Progress, seed: int, name: str
) -> None:
    """Go on from `progress`. Of several processes, only the first validates and stores."""
    leads, most = trainer.world.rank == 0, trainer.steps
    pace = 0.1 if sys.stderr.isatty() or "ipykernel" in sys.modules else LOG_EVERY
    bar = tqdm(
        desc=name, total=most, initial=progress.step, unit="step",
        mininterval=pace, maxinterval=max(pace, 10), disable=not leads,
    )  # fmt: skip
    with bar:
        if objective.patience is not None:
            trainer.decay_share = SETTLING_SHARE
            if progress.settled_at is None:
                _steps(
                    trainer, objective, store, progress, seed, bar, int(most * (1 - SETTLING_SHARE))
                )
                with trainer.averaged():
                    progress.findings = objective.findings() if leads else {}
                progress.settled_at = progress.step
            objective.settle(progress.findings)
            if progress.settled_at < int(most * (1 - SETTLING_SHARE)):
                bar.total = trainer.steps = round(progress.settled_at / (1 - SETTLING_SHARE))
        _steps(trainer, objective, store, progress, seed, bar)


def _steps(
    trainer: Trainer,
    objective: Objective,
    store: Store,
    progress: Progress,
    seed: int,
    bar: Any,
    settle_by: int | None = None,
) -> None:
    leads, saved_at, shown = trainer.world.rank == 0, time.monotonic(), {}
    for data in drawn_ahead(trainer, objective, seed, progress.step):
        if settle_by is not None and (
            progress.step >= settle_by or _stalled(trainer, objective, progress)
        ):
            return
        shown["loss"] = _finite(trainer.update(progress.step, data), progress.step)
        progress.step += 1
        due = progress.step % VALIDATE_EVERY == 0 or progress.step == trainer.steps
        if due and leads:
            with trainer.averaged():
                if (loss := objective.validate()) is not None:
                    shown["validation"] = _finite(loss, progress.step)
                if loss is None or progress.best_loss is None or loss < progress.best_loss:
                    progress.best_step, progress.best_loss = progress.step, loss
                    # Before the checkpoint: a kill in between replays to this very point.
                    store.keep_best(progress)
        if leads and (due or time.monotonic() > saved_at + SAVE_EVERY):
            store.keep_checkpoint(progress)
            saved_at = time.monotonic()
        bar.set_postfix({name: f"{value:.3f}" for name, value in shown.items()}, refresh=False)
        bar.update()


def _stalled(trainer: Trainer, objective: Objective, progress: Progress) -> bool:
    if progress.step % VALIDATE_EVERY:
        return False
    stalled = progress.step - progress.best_step >= (objective.patience or 0)
    return bool(trainer.world.exchange(b"stalled" * stalled)[0])  # only the first process knows


def _finite(value: float, step: int) -> float:
    if not math.isfinite(value):
        raise Diverged(f"the loss stopped being finite at step {step}")
    return value
