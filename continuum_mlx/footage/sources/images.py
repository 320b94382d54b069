"""A folder of images, or one TIFF of many pages, as a source of frames."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import groupby
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps, ImageSequence, UnidentifiedImageError

from continuum_mlx.data.pictures import Scaler, bits_to_hold
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.sources.base import PictureSource, check_size
from continuum_mlx.footage.threads import map_in_threads

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
FORMATS = ["PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM"]


@dataclass(frozen=True, slots=True)
class _Page:
    """One picture, as its file's header describes it."""

    file: Path
    number: int | None  # None if it is the file's only one
    sides: tuple[int, ...]  # sorted, since EXIF may turn the picture
    mode: str
    raw: bool

    def __str__(self) -> str:
        return f"{self.file}" + ("" if self.number is None else f", page {self.number + 1},")

    @property
    def grey(self) -> bool:
        return self.mode in ("1", "L", "LA", "F") or self.mode.startswith("I")


class ImageSource(PictureSource):
    no_clock = "holds still images, which have no frame times"

    def __init__(self, path: Path) -> None:
        files = image_files(path) if path.is_dir() else [path]
        if not files:
            raise ContinuumError(f"{path} holds no images ({', '.join(sorted(SUFFIXES))})")
        check_size(path, len(files))
        self._pages = [page for file in files for page in _list_pages(file)]
        self.count = len(self._pages)
        check_size(path, self.count)
        usual = Counter(page.sides for page in self._pages).most_common(1)[0][0]
        first = next(self._load([next(page for page in self._pages if page.sides == usual)]))
        channels = 1 if all(page.grey for page in self._pages) else 3
        self.frame_shape = (*first.shape[:2], channels)
        self.raw = any(page.raw for page in self._pages)
        # Reading a stray picture refuses it by name.
        list(self._read([page for page in self._pages if page.sides != usual][:1]))

    def _find_bits(self) -> int:
        if self.raw:
            pictures = self._read([page for page in self._pages if page.raw])
            return bits_to_hold(pictures)
        return 16 if any(page.mode == "F" for page in self._pages) else 8

    def pictures(
        self, indices: np.ndarray, shape: tuple[int, ...], bits: int, deep: bool
    ) -> Iterator[np.ndarray]:
        scaler, pages = Scaler(shape, bits, deep), [self._pages[index] for index in indices]
        for page, picture in zip(pages, self._read(pages), strict=True):
            try:
                yield scaler.array(picture)
            except ContinuumError as error:
                raise ContinuumError(f"{page} cannot be used: {error}") from error

    def _read(self, pages: Sequence[_Page]) -> Iterator[np.ndarray]:
        height, width = self.frame_shape[:2]
        for page, picture in zip(pages, self._load(pages), strict=True):
            if picture.shape[:2] != (height, width):
                raise ContinuumError(
                    f"{page} is {picture.shape[1]} x {picture.shape[0]}, but the other pictures "
                    f"are {width} x {height}. Move it away, or bring it to their size"
                )
            yield picture

    @staticmethod
    def _load(pages: Sequence[_Page]) -> Iterator[np.ndarray]:
        for file, run in groupby(pages, lambda page: None if page.number is None else page.file):
            if file is None:
                yield from map_in_threads(_load_only_page, run)
                continue
            # Pages are a linked list, so the file stays open from one to the next.
            with _opened(file) as image:
                for page in run:
                    image.seek(page.number or 0)
                    yield _pixels(image)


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


@contextmanager
def _opened(file: Path) -> Iterator[Image.Image]:
    try:
        # Given a name, Pillow maps a plain TIFF into memory, and scrambles one that is turned.
        with file.open("rb") as stream, Image.open(stream, formats=FORMATS) as image:
            yield image
    except ContinuumError:
        raise
    except UnidentifiedImageError as error:
        raise ContinuumError(f"{file} cannot be read: it is damaged, or not an image") from error
    except (OSError, ValueError, SyntaxError, TypeError, Image.DecompressionBombError) as error:
        raise ContinuumError(f"{file} cannot be read as an image: {error}") from error


def _list_pages(file: Path) -> list[_Page]:
    with _opened(file) as image:
        # A JPEG's further pictures are previews and depth maps.
        several = image.format != "MPO" and getattr(image, "is_animated", False)
        pages: list[_Page] = []
        for number, page in enumerate(ImageSequence.Iterator(image) if several else [image]):
            check_size(file, number, page.width * page.height)
            if several and _is_thumbnail(page):
                continue
            if (deep_colour := _is_deep_colour(page)) and number and pages:
                raise ContinuumError(
                    f"{file} has several pages in 16-bit colour. Save each page as a file"
                )
            sides, raw = tuple(sorted(page.size)), deep_colour or page.mode.startswith("I")
            place = number if several and not deep_colour else None
            pages.append(_Page(file, place, sides, page.mode, raw))
    if not pages:
        raise ContinuumError(f"{file} holds only thumbnails")
    return pages


def _is_thumbnail(page: Image.Image) -> bool:
    return page.format == "TIFF" and bool(page.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1)


def _is_deep_colour(page: Image.Image) -> bool:
    """Pillow keeps only the upper 8 bits of these."""
    tiles = getattr(page, "tile", [])
    return (
        page.mode in ("RGB", "RGBA")
        and any(";16" in str(tile.args) for tile in tiles[:1])
        and page.format != "BMP"
    )


def _load_only_page(page: _Page) -> np.ndarray:
    if page.raw and not page.grey:
        from continuum_mlx.footage.sources.video import VideoSource

        # FFmpeg reads a still as a video of one frame.
        video = VideoSource(page.file)
        picture = next(video.pictures(np.array([0]), video.frame_shape, 16, deep=True))
        return np.rint(picture * 65535).astype(np.uint16)
    with _opened(page.file) as image:
        return _pixels(image)


def _pixels(image: Image.Image) -> np.ndarray:
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode in ("L", "RGB", "F") or image.mode.startswith("I"):
        return np.asarray(image)
    return np.asarray(image.convert("L" if image.mode in ("1", "LA") else "RGB"))
