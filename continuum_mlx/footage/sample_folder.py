"""Writes picked frames to a folder, with their indices and times in frames.csv."""

import os
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from continuum_mlx.errors import ContinuumError
from continuum_mlx.files import write_text
from continuum_mlx.footage.checksums import file_checksum
from continuum_mlx.footage.clip import Clip
from continuum_mlx.footage.sampling import Picks, check_overlay, overlay
from continuum_mlx.footage.threads import map_in_threads

LISTING, HEADER, OVERLAY = "frames.csv", "index,time\n", "overlay.png"
RECEIPT = ".samples.sha256"  # what was written, in the format of `sha256sum`
_ENTRY = re.compile(r"^(\w{64})  (sample_\d+\.png|samples\.npy|overlay\.png|frames\.csv)$", re.M)


def write_samples(clip: Clip, picks: Picks, folder: Path, with_overlay: bool = False) -> None:
    """Earlier samples in the folder are replaced, once all the new ones have been made."""
    if with_overlay:
        check_overlay(len(picks.indices), clip.frame_shape)
    names = _frame_names(clip, len(picks.indices))
    earlier = _earlier_samples(folder)
    _check_free(clip, folder, [LISTING, *names, *[OVERLAY] * with_overlay], earlier)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder) as name:
        scratch = Path(name)
        frames = clip.frames(picks.indices)
        if with_overlay:
            pictures = list(frames)
            _save_picture(overlay(pictures), scratch / OVERLAY)
            frames = iter(pictures)
        if len(clip.frame_shape) == 1:
            np.save(scratch / names[0], np.stack(list(frames)))
        else:
            jobs = zip(frames, (scratch / name for name in names), strict=True)
            list(map_in_threads(lambda job: _save_picture(*job), jobs))
        rows = (f"{i},{time:.6f}\n" for i, time in zip(picks.indices, picks.times, strict=True))
        (scratch / LISTING).write_text(HEADER + "".join(rows), encoding="utf-8")
        written = {file.name: file_checksum(file) for file in scratch.iterdir()}
        # While the files are swapped, the receipt covers both the old and the new ones.
        _write_receipt(folder, [*earlier.items(), *written.items()])
        for name in written:
            (scratch / name).replace(folder / name)
        for stale in earlier.keys() - written.keys():
            (folder / stale).unlink()
        _write_receipt(folder, written.items())


def _frame_names(clip: Clip, count: int) -> list[str]:
    if len(clip.frame_shape) == 1:
        return ["samples.npy"]
    digits = max(4, len(str(count - 1)))
    return [f"sample_{number:0{digits}}.png" for number in range(count)]


def _earlier_samples(folder: Path) -> dict[str, str]:
    """The checksums, by name, of the files that are still as an earlier sampling wrote them."""
    if not (folder / RECEIPT).is_file():
        return {}
    entries = _ENTRY.findall((folder / RECEIPT).read_text(encoding="utf-8", errors="replace"))
    return {
        name: checksum
        for checksum, name in entries
        if (folder / name).is_file() and file_checksum(folder / name) == checksum
    }


def _check_free(clip: Clip, folder: Path, names: list[str], earlier: dict[str, str]) -> None:
    if not folder.exists():
        return
    if not folder.is_dir():
        raise ContinuumError(f"{folder} is a file, not a folder")
    if any(clip.path.samefile(path) for path in [folder, *(folder / name for name in earlier)]):
        raise ContinuumError(f"the samples would overwrite the clip in {folder}; choose another")
    for name in names:
        if name not in earlier and os.path.lexists(folder / name):
            raise ContinuumError(
                f"{folder / name} is in the way: it is not from an earlier sampling, or was "
                "changed since. Move it, or choose another folder"
            )


def _write_receipt(folder: Path, checksums: Iterable[tuple[str, str]]) -> None:
    write_text(folder / RECEIPT, "".join(f"{checksum}  {name}\n" for name, checksum in checksums))


def _save_picture(picture: np.ndarray, path: Path) -> None:
    image = Image.fromarray(picture[..., 0] if picture.shape[2] == 1 else picture)
    image.save(path, compress_level=1)  # higher levels take longer than the decoding
