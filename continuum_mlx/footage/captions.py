"""Writes a video again with a caption on each frame."""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from functools import lru_cache, partial
from pathlib import Path

import av
import numpy as np
from matplotlib.font_manager import findfont
from PIL import Image, ImageDraw, ImageFont
from tqdm import tqdm

from continuum_mlx.data.resample import usual_interval
from continuum_mlx.errors import ContinuumError
from continuum_mlx.files import atomic_path
from continuum_mlx.footage.clip import Clip

CONTAINERS = {".mp4": "mp4", ".mov": "mov", ".mkv": "matroska"}  # these keep each frame's time
TICKS_A_SECOND = 90_000
COMMENT = "Captioned by continuum-mlx"  # shows that a video may be replaced
SMALLEST_WIDTH = 320  # smaller pictures are enlarged, so that a caption fits


def check_captioned_path(path: Path) -> None:
    """Only a video that was written here is replaced, as any other may be a recording."""
    if path.suffix.lower() not in CONTAINERS:
        raise ContinuumError(f"{path} must end in one of {', '.join(CONTAINERS)}")
    if not path.exists():
        return
    with (
        suppress(av.FFmpegError, OSError, ValueError),
        path.open("rb") as file,
        av.open(file, "r", CONTAINERS[path.suffix.lower()]) as container,
    ):
        if COMMENT in container.metadata.values():
            return
    raise ContinuumError(f"{path} exists, and is no overlay. Choose another name")


def pictures_of(clip: Clip) -> Clip:
    """The clip itself, or the video that a track was tracked on."""
    video = clip.video or clip
    if len(video.frame_shape) != 3:
        raise ContinuumError(
            f"{clip.path} holds no pictures for --overlay. Give the video that was tracked as "
            "--timestamps"
        )
    return video


def write_captioned_video(path: Path, video: Clip, captions: Sequence[str]) -> None:
    """H.264 without sound, with one caption a frame. Frames keep the times of the clip's file."""
    check_captioned_path(path)
    if path.exists() and path.samefile(video.path):
        raise ContinuumError(f"the overlay would overwrite {video.path}")
    if len(captions) != len(video):
        raise ContinuumError(
            f"{video.path} has {len(video)} frames, but there are {len(captions)} captions"
        )
    zoom = -(-SMALLEST_WIDTH // video.frame_shape[1])
    height, width = (side * zoom + side * zoom % 2 for side in video.frame_shape[:2])
    ticks, lengths = _ticks(video.timestamps / video.time_scale)
    label = lru_cache(64)(partial(_label, height=height, width=width))
    try:
        with (
            atomic_path(path) as scratch,
            av.open(scratch, "w", CONTAINERS[path.suffix.lower()]) as container,
        ):
            container.metadata["comment"] = COMMENT
            # Without B-frames the packets keep the frames' order, so each gets its length.
            options = {"crf": "20", "preset": "veryfast", "bf": "0"}
            rate = Fraction(TICKS_A_SECOND, int(lengths[-1])).limit_denominator(1001)
            stream = container.add_stream("libx264", rate or 1, options)
            assert isinstance(stream, av.VideoStream)
            codec = stream.codec_context
            codec.height, codec.width, codec.pix_fmt = height, width, "yuv420p"
            codec.thread_type = "AUTO"  # PyAV's default makes each frame wait for the one before
            stream.time_base = codec.time_base = Fraction(1, TICKS_A_SECOND)
            length_at = dict(zip(ticks.tolist(), lengths.tolist(), strict=True))

            def encode(frame: av.VideoFrame | None) -> None:
                for packet in stream.encode(frame):
                    packet.duration = length_at[packet.pts]
                    container.mux(packet)

            frames = tqdm(video, "captioning", unit=" frames", disable=None, leave=False)
            for picture, caption, tick in zip(frames, captions, length_at, strict=True):
                canvas = _canvas(picture, zoom, height, width)
                if caption:
                    box = label(caption)
                    canvas[: box.shape[0], : box.shape[1]] = box
                frame = av.VideoFrame.from_ndarray(canvas, "rgb24")
                frame.pts, frame.time_base = tick, codec.time_base
                encode(frame)
            encode(None)
    except av.FFmpegError as error:
        raise ContinuumError(f"{path} cannot be written: {error.strerror}") from error


def _ticks(times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each frame's start and length. A repeated time moves on by one tick, as containers demand."""
    steps = np.arange(len(times))
    ticks = np.maximum.accumulate(np.round(times * TICKS_A_SECOND).astype(np.int64) - steps) + steps
    last = max(1, round((usual_interval(times) or 1) * TICKS_A_SECOND))
    return ticks, np.append(np.diff(ticks), last)


def _canvas(picture: np.ndarray, zoom: int, height: int, width: int) -> np.ndarray:
    if zoom > 1:
        picture = picture.repeat(zoom, axis=0).repeat(zoom, axis=1)
    canvas = np.zeros((height, width, 3), np.uint8)
    canvas[: picture.shape[0], : picture.shape[1]] = picture
    return canvas


def _label(caption: str, height: int, width: int) -> np.ndarray:
    """White on black, for the top left corner, and smaller where it would not fit."""
    size = max(14, height // 18)
    font = ImageFont.truetype(findfont("DejaVu Sans"), size)
    _, _, right, bottom = ImageDraw.Draw(Image.new("L", (1, 1))).textbbox((0, 0), caption, font)
    margin = size // 3
    box = Image.new("RGB", (int(right) + 2 * margin, max(int(bottom), size) + 2 * margin))
    ImageDraw.Draw(box).text((margin, margin), caption, "white", font)
    box.thumbnail((width, height))
    return np.asarray(box)
