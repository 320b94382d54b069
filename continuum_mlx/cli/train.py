"""`continuum-mlx train`."""

import argparse
import shlex
import sys
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from continuum_mlx.cli.values import box, positive, share, whole
from continuum_mlx.data.builtin import BUILT_IN, DEFAULT_DATA
from continuum_mlx.data.front_end import FRONT_ENDS, KERNEL, PRETRAINED
from continuum_mlx.errors import ContinuumError
from continuum_mlx.presets import DEFAULT_ARMS, PRESETS
from continuum_mlx.runs.config import TASKS, WHOLE, Recipe

if TYPE_CHECKING:
    from continuum_mlx.footage.manifests.manifest import Manifest
    from continuum_mlx.training.distributed import World
    from continuum_mlx.training.loop import Progress
    from continuum_mlx.training.training import Training


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    usual_arms = ", ".join(f"{arm} for a {task}" for task, arm in DEFAULT_ARMS.items())
    parser.epilog = (
        "An option that names no default takes the one that suits the model and the data."
    )
    add(
        "--data",
        metavar="MANIFEST|NAME",
        help=f"a table of your recordings and labels, or generated data: {', '.join(BUILT_IN)}",
    )
    add(
        "--task",
        choices=TASKS,
        help="one answer a clip, or one at every moment (the default where the rows are bouts)",
    )
    add("--between", metavar="NAME", help="the class of the time outside every bout")
    add(
        "--validate",
        metavar="MANIFEST",
        help="validate on these rows (default: a part of the data)",
    )
    add("--arm", choices=PRESETS, help=f"which model to train (default: {usual_arms})")
    add("--fps", type=positive, help="drop frames down to this rate (default: the data's own)")
    add("--out", type=Path, metavar="DIR", help="the run's folder (default runs/DATA-ARM)")
    add("--steps", type=whole(*WHOLE["steps"]), help="the most steps to train for")
    add("--seed", type=whole(*WHOLE["seed"]), help="default 0")
    add("--batch-size", type=whole(*WHOLE["batch_size"]), help="clips or stretches in a step")
    add("--learning-rate", type=positive, metavar="RATE", help="the peak learning rate")
    add("--drop", type=share, metavar="SHARE", help="drop up to this share of frames at random")
    add(
        "--shorten",
        type=share,
        metavar="SHARE",
        help="also learn to answer with up to this share of a clip still to come",
    )
    add(
        "--augment", action=argparse.BooleanOptionalAction, help="vary the training input (default)"
    )
    add(
        "--encoder",
        metavar="NAME",
        help=f"how frames become features. For video: {', '.join(FRONT_ENDS)}, or a learned one",
    )
    add("--size", type=int, metavar="PIXELS", help="scale the pictures' longer side down to this")
    add(
        "--crop",
        type=box,
        metavar="LEFT,TOP,WIDTH,HEIGHT",
        help="use only this part of the pictures",
    )
    add("--pretrained", metavar="FOLDER", help=f"a copy of {PRETRAINED}, or of a model like it")
    existing = parser.add_mutually_exclusive_group()
    existing.add_argument("--resume", action="store_true", help="continue the run in that folder")
    existing.add_argument("--overwrite", action="store_true", help="replace the run in it")


def run(args: argparse.Namespace) -> None:
    from continuum_mlx.footage.manifests.bouts import holds_bouts
    from continuum_mlx.footage.manifests.manifest import read_manifest
    from continuum_mlx.runs import folder as runs
    from continuum_mlx.scan.backends import choose
    from continuum_mlx.training.distributed import World
    from continuum_mlx.training.recipes import make_recipe
    from continuum_mlx.training.stored_training import follow

    if args.data not in (None, *BUILT_IN):
        args.data = str(Path(args.data).absolute())
    args.validate = args.validate and str(Path(args.validate).absolute())
    if args.pretrained and Path(args.pretrained).is_dir():
        args.pretrained = str(Path(args.pretrained).absolute())
    given: dict[str, Any] = {
        field.name: getattr(args, field.name, None) for field in fields(Recipe)
    }
    given = {name: value for name, value in given.items() if value is not None}
    if (world := World.join()).rank:
        follow(world, args.out or Path("runs"))
        return
    folder, recipe, manifest = args.out, None, None
    if not (args.resume and folder and (folder / runs.CONFIG).exists()):
        if args.resume and folder and not (args.data or args.arm):
            raise ContinuumError(
                f"there is no run in {folder} to resume. To start one there, give --data, such as "
                f"--data {DEFAULT_DATA}"
            )
        if folder:
            runs.check_free(folder, args.overwrite)
        if args.data not in (None, *BUILT_IN):
            manifest = read_manifest(args.data, between=args.between)
        implied = "timeline" if manifest and not args.arm and holds_bouts(manifest) else None
        between = manifest.between if manifest and (args.task or implied) == "timeline" else None
        implied_options: dict[str, Any] = {"task": implied, "between": between}
        recipe = make_recipe(
            has_points=bool(manifest and manifest.points), **implied_options | given
        )
        folder = folder or Path("runs", f"{Path(recipe.data).stem}-{recipe.arm}")
    if recipe is None or (args.resume and (folder / runs.CONFIG).exists()):
        recipe = replace(runs.read_config(folder).recipe, **given)
    if not recipe.data:
        raise ContinuumError(f"{folder} was fitted on arrays in memory, and has finished")

    shared = f", in {world.size} processes" * (world.size > 1)
    print(
        f"{recipe.arm} on {recipe.data}, with the {choose('auto').name} scan{shared}",
        file=sys.stderr,
    )
    if recipe.data not in BUILT_IN:
        manifest = manifest or read_manifest(recipe.data, between=recipe.between)
        print_roles(manifest)
        print(task_note(recipe, manifest), file=sys.stderr)
    quoted = shlex.quote(str(folder))
    try:
        train_into(folder, recipe, manifest, args, world)
    except KeyboardInterrupt:
        if (folder / runs.CONFIG).exists() and runs.read_config(folder).recipe == recipe:
            print(f"To continue: continuum-mlx train --resume --out {quoted}", file=sys.stderr)
        raise
    print(f"Next: continuum-mlx eval {quoted}" + " --data TEST.csv" * bool(manifest))


def train_into(
    folder: Path,
    recipe: Recipe,
    manifest: "Manifest | None",
    args: argparse.Namespace,
    world: "World",
) -> None:
    from continuum_mlx.runs import folder as runs
    from continuum_mlx.training.contest import contest
    from continuum_mlx.training.datasets import ManifestData
    from continuum_mlx.training.stored_training import train

    resumes = args.resume and (folder / runs.CONFIG).exists()
    if not resumes:
        runs.check_free(folder, args.overwrite)
    elif runs.read_config(folder).model.backbone == KERNEL:
        world.exchange(b"")
        print(f"The run in {folder} has finished.")
        return
    data = ManifestData(recipe, manifest) if manifest else None
    read_out = data.read_out() if data else None
    if resumes and read_out and not read_out.has_rival:
        read_out = None  # the run that goes on is a network's

    def train_network() -> "Training":
        if read_out:
            print(f"{read_out.report}\nA learned encoder of pixels may do better.", file=sys.stderr)
        dataset = data.dataset() if data else None
        if dataset and dataset.report:
            print(dataset.report)
        return train(
            recipe, folder, dataset, resume=args.resume, overwrite=args.overwrite, world=world
        )

    model, report, _, training = winner = contest(read_out, train_network)
    if not training:
        world.exchange(b"")  # the other processes are not needed
    if report:
        print(report)
    if training and model is training.model:
        print(saved_note(training.progress, folder))
    else:
        model.save(folder, overwrite=args.overwrite or bool(training))
        print(f"Saved the run in {folder}. It was fitted by regression, which takes no steps.")
    winner.warn_if_no_use()


def saved_note(progress: "Progress", folder: Path) -> str:
    if progress.best_loss is None and progress.findings:
        return (
            f"Saved the weights of step {progress.step} in {folder}. It validated on held-out rows "
            f"until step {progress.settled_at}, and then trained on all of them."
        )
    if progress.best_loss is None:
        return f"Saved the last weights in {folder}. There were too few rows to validate on."
    return (
        f"Saved the weights of step {progress.best_step} in {folder}, "
        f"which had the lowest validation loss, {progress.best_loss:.4f}."
    )


def task_note(recipe: Recipe, manifest: "Manifest") -> str:
    if recipe.task == "clip":
        return "Each row is a clip with one answer. If the rows are bouts, use --task timeline."
    outside = f"is {manifest.between!r}" if manifest.between else "is unlabelled (see --between)"
    other = "" if manifest.between else " For one answer a row, use --task clip."
    return f"The rows are bouts, so this trains a timeline. Time outside them {outside}.{other}"


def print_roles(manifest: "Manifest") -> None:
    tables = {
        "The manifest's": manifest.roles,
        "The first track's": manifest.rows[0].clip.open().roles,
    }
    for owner, roles in tables.items():
        by_role: dict[str, list[str]] = {}
        for heading, role in roles:
            by_role.setdefault(role, []).append(heading)
        lines = (f"  {', '.join(headings)}: {role}" for role, headings in by_role.items())
        if roles:
            print(f"{owner} columns:", *lines, sep="\n", file=sys.stderr)
