"""Writes picked frames to a folder, with their indices and times in frames.csv."""

import re
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.clip import Clip
from continuum_mlx.footage.sampling import Picks, check_overlay, overlay
from continuum_mlx.footage.threads import map_in_threads

LISTING, HEADER, OVERLAY = "frames.csv", "index,time\n", "overlay.png"
_OUR_NAMES = re.compile(r"sample_\d+\.png|samples\.npy|overlay\.png|frames\.csv")


def write_samples(clip: Clip, picks: Picks, folder: Path, with_overlay: bool = False) -> None:
    """Earlier samples in the folder are replaced, once all the new ones have been made."""
    if with_overlay:
        check_overlay(len(picks.indices), clip.frame_shape)
    earlier = _earlier_samples(clip, folder)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as name:
        scratch = Path(name)
        frames = clip.frames(picks.indices)
        if with_overlay:
            pictures = list(frames)
            _save_picture(overlay(pictures), scratch / OVERLAY)
            frames = iter(pictures)
        if len(clip.frame_shape) == 1:
            np.save(scratch / "samples.npy", np.stack(list(frames)))
        else:
            digits = max(4, len(str(len(picks.indices) - 1)))

            def save(numbered: tuple[int, np.ndarray]) -> None:
                _save_picture(numbered[1], scratch / f"sample_{numbered[0]:0{digits}}.png")

            list(map_in_threads(save, enumerate(frames)))
        rows = (f"{i},{time:.6f}\n" for i, time in zip(picks.indices, picks.times, strict=True))
        (scratch / LISTING).write_text(HEADER + "".join(rows), encoding="utf-8")
        # The listing goes first, since it marks the other files as ours to replace.
        written = sorted(scratch.iterdir(), key=lambda file: file.name != LISTING)
        for file in written:
            file.replace(folder / file.name)
        for stale in earlier - {file.name for file in written}:
            (folder / stale).unlink()


def _earlier_samples(clip: Clip, folder: Path) -> set[str]:
    if not folder.exists():
        return set()
    if not folder.is_dir():
        raise ContinuumError(f"{folder} is a file, not a folder")
    names = {file.name for file in folder.iterdir() if _OUR_NAMES.fullmatch(file.name)}
    if any(clip.path.samefile(path) for path in [folder, *(folder / name for name in names)]):
        raise ContinuumError(f"the samples would overwrite the clip in {folder}; choose another")
    ours = LISTING in names and (folder / LISTING).read_bytes().startswith(HEADER.encode())
    if names and not ours:
        raise ContinuumError(
            f"{folder / min(names)} is in the way, and is not from an earlier sampling. "
            "Choose another folder"
        )
    return names


def _save_picture(picture: np.ndarray, path: Path) -> None:
    image = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
    image.save(path, compress_level=1)  # higher levels take longer than the decoding
