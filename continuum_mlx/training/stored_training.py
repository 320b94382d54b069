"""Training into a run's folder, with checkpoints, resuming and several processes."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from continuum_mlx.data.dataset import Dataset
from continuum_mlx.errors import ContinuumError
from continuum_mlx.inference.loading import load
from continuum_mlx.runs import folder as run_folder
from continuum_mlx.runs.config import Recipe, RunConfig
from continuum_mlx.runs.folder import CHECKPOINT, CONFIG, WEIGHTS
from continuum_mlx.training.datasets import open_dataset
from continuum_mlx.training.distributed import ALONE, World
from continuum_mlx.training.loop import Diverged, Progress
from continuum_mlx.training.recipes import configure
from continuum_mlx.training.training import Training

PATHS = ("data", "validate")  # of a recipe; the files may move, and their fingerprints decide


class StoredTraining(Training):
    folder: Path
    replacing = False  # another run is in the folder, and stays until this one has weights

    def keep_best(self, progress: Progress, finished: bool = False) -> None:
        super().keep_best(progress)
        files = self.model.files(asdict(progress) | {"finished": finished})
        if self.replacing:
            run_folder.replace_run(self.folder, self.model.run, files)
            self.replacing = False
        else:
            run_folder.write_files(self.folder, files)

    def keep_checkpoint(self, progress: Progress) -> None:
        if not self.replacing:
            run_folder.write_arrays(
                self.folder / CHECKPOINT, self.trainer.checkpoint(), asdict(progress)
            )

    def restore(self, checkpoint: bytes) -> None:
        if checkpoint:
            saved, notes = run_folder.read_arrays(self.folder / CHECKPOINT, checkpoint)
            self.trainer.restore(saved, self.folder / CHECKPOINT)
            self.progress = Progress(**notes)


def train(
    recipe: Recipe,
    folder: Path,
    dataset: Dataset | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    world: World = ALONE,
    model_changes: dict[str, Any] | None = None,
) -> Training:
    """Train alone, or as the first of several processes. `model_changes` go to `configure`."""
    resume = resume and (folder / CONFIG).exists()
    if not resume:
        run_folder.check_free(folder, overwrite)
    dataset = dataset or open_dataset(recipe)
    with run_folder.locked(folder):
        if resume:
            config = _resumed(run_folder.read_config(folder), recipe, dataset)
        else:
            run_folder.check_free(folder, overwrite)
            config = configure(recipe, dataset, **model_changes or {})
        training, path = StoredTraining(config, dataset, world=world), folder / CHECKPOINT
        training.folder, training.replacing = folder, not resume and (folder / CONFIG).exists()
        checkpoint = path.read_bytes() if resume and path.exists() else b""
        if resume and path.exists() and not checkpoint:
            raise ContinuumError(f"{path} is damaged: it is empty")
        training.restore(checkpoint)
        if not training.replacing:
            run_folder.write_config(folder, config)
        world.exchange(run_folder.CONFIG_FILE.text(config).encode())
        world.exchange(checkpoint)
        try:
            training.optimize()
        except Diverged as error:
            raise Diverged(
                f"{error}. Anything saved in {folder} before then is intact. Start again with a "
                "lower --learning-rate, and --overwrite or another --out"
            ) from None
        _finish(training, folder)
        return training


def _finish(training: StoredTraining, folder: Path) -> None:
    kept = load(folder)
    training.best = kept.network.parameters()
    if run_folder.read_arrays(folder / WEIGHTS)[1].get("finished"):
        training.model.network.update(training.best).eval()
        training.model.calibration = kept.calibration
    else:
        training.finish()
        training.keep_best(training.progress, finished=True)


def follow(world: World, folder: Path) -> None:
    """Work on the first process's run, which is in `folder` on its machine. This writes nothing."""
    if not (text := world.exchange()[0]):  # it has a model that takes no steps
        return
    config, checkpoint = run_folder.read_config(folder, text), world.exchange()[0]
    dataset = open_dataset(config.recipe)
    if changed := _changed(config, dataset):
        raise ContinuumError(f"process {world.rank} has other data than the first: {changed}")
    training = StoredTraining(config, dataset, world=world)
    training.folder = folder
    training.restore(checkpoint)
    training.optimize()


def _resumed(config: RunConfig, recipe: Recipe, dataset: Dataset) -> RunConfig:
    for name, before in asdict(config.recipe).items():
        if name not in PATHS and (now := getattr(recipe, name)) != before:
            option = "--" + name.replace("_", "-")
            raise ContinuumError(f"cannot resume with {option} {now}: the run began with {before}")
    if changed := _changed(config, dataset):
        raise ContinuumError(
            f"cannot resume: {recipe.data} is not the data that the run began with: {changed}"
        )
    return replace(config, recipe=recipe, fingerprints=dataset.fingerprints)


def _changed(config: RunConfig, dataset: Dataset) -> str:
    """What differs from the run's data, or nothing."""
    then, now = config.fingerprints, dataset.fingerprints
    names = [name for name in then | now if then and then.get(name) != now.get(name)]
    labels = [[(x.heading, x.classes) for x in each.labels] for each in (config.model, dataset)]
    if not names and (labels[0] != labels[1] or config.model.frames.shape != dataset.frames.shape):
        names = ["the labels or the frames"]
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    return f"{', '.join(names[:3])}{more} changed" if names else ""
