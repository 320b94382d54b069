"""A folder of images as a source of frames."""

import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from continuum_mlx.data.resample import Scaler, to_uint8
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.sources.base import Source, check_size
from continuum_mlx.footage.threads import map_in_threads

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
FORMATS = ["PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM"]


class ImageSource(Source):
    no_clock = "is a folder of images, which has no frame times"

    def __init__(self, folder: Path) -> None:
        self._files = image_files(folder)
        self.count = len(self._files)
        if not self.count:
            raise ContinuumError(f"{folder} holds no images ({', '.join(sorted(SUFFIXES))})")
        check_size(folder, self.count)
        first = _load(self._files[0])
        self.frame_shape = (*first.shape[:2], 1 if first.ndim == 2 else 3)

    def read(self, indices: np.ndarray, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
        files = (self._files[index] for index in indices)
        return map(Scaler(shape).array, map_in_threads(_load, files))


def image_files(folder: Path) -> list[Path]:
    """In natural order: 2 before 10, and names that are decimal times by their value."""
    files = [
        file
        for file in folder.iterdir()
        if file.suffix.lower() in SUFFIXES and not file.name.startswith(".")
    ]
    if all(re.fullmatch(r"\d+(\.\d+)?", file.stem) for file in files):
        return sorted(files, key=lambda file: (Decimal(file.stem), file.name))
    return sorted(files, key=lambda file: (_natural(file.stem), file.name))


def _natural(name: str) -> list[str | int]:
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]


def _load(file: Path) -> np.ndarray:
    try:
        with Image.open(file, formats=FORMATS) as image:
            check_size(file, 1, image.width * image.height)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):
                return to_uint8(np.asarray(image).clip(0, 65535).astype(np.uint16))
            if image.mode in ("L", "RGB", "F"):
                return to_uint8(np.asarray(image))
            return np.asarray(image.convert("L" if image.mode in ("1", "LA") else "RGB"))
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise ContinuumError(f"{file} cannot be read as an image: {error}") from error
