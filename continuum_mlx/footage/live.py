"""Video from a pipe, read on a thread of its own so that a slow reader can leave out frames."""

import io
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import av
import numpy as np

from continuum_mlx.data.frames import FrameFormat
from continuum_mlx.data.framing import Framing
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.fitting import picture_mismatch
from continuum_mlx.footage.sources.base import FootageWarning
from continuum_mlx.footage.sources.display import Display
from continuum_mlx.footage.sources.packets import demux, main_track
from continuum_mlx.footage.sources.video import is_clockless

LATE = 0.5  # seconds behind its own clock, after which a frame gives way to the next
NAME = "the input"
ADVICE = "Send it in a format that streams with its stamps, such as ffmpeg's `-f nut`"
# FFmpeg would otherwise study the first 5 s before it gives a frame. A playlist may open nothing.
OPTIONS = {"analyzeduration": "100000", "fpsprobesize": "0", "protocol_whitelist": "none"}

Stamped = tuple[av.VideoFrame, float]


class _Pipe(io.FileIO):
    """Unbuffered, so that a read gives what has come and does not wait for more."""

    name = "pipe"


class LiveVideo:
    """Yields pictures as a model of `format` takes them, with their seconds from the first.

    Input that is ahead of its own clock, such as a file, waits for the reader and loses nothing.
    `fps` is for input that has no clock. With `skip` off, no frame is ever left out.
    """

    def __init__(self, descriptor: int, format: FrameFormat, fps: float | None, skip: bool) -> None:
        self._descriptor, self._format, self._fps, self._skip = descriptor, format, fps, skip
        self._change = threading.Condition()
        self._waiting: Stamped | None = None
        self._ended: BaseException | None = None
        self._origin: float | None = None  # the wall clock at 0 s of the input
        self._pixel_aspect = 1.0
        self.frames = self.skipped = 0

    def __iter__(self) -> Iterator[tuple[np.ndarray, float]]:
        threading.Thread(target=self._read, daemon=True).start()
        taken, format = iter(self._take, None), self._format
        if (first := next(taken, None)) is None:
            raise ContinuumError(f"{NAME} has no frame that can be decoded. {ADVICE}")
        display = Display(first[0], self._pixel_aspect)
        # Later frames may be brighter than the first, so only training can tell a raw depth.
        bits = (format.bits or 16) if display.raw else display.bits([])
        framing = Framing(format, display.shape)
        convert, latest = display.converter(framing.whole, bits, bits > 8), np.inf
        for frame, seconds in chain([first], taken):
            picture = framing(convert(frame))
            if frame is first[0] and (fault := picture_mismatch(display.shape, [picture], format)):
                warnings.warn(f"{NAME} {fault}", FootageWarning, stacklevel=2)
            yield picture, seconds
            if seconds < latest and self._skip:  # only now, since a first answer takes longer
                with self._change:
                    self._origin = time.monotonic() - seconds
                    self._change.notify_all()
            latest = seconds

    def _take(self) -> Stamped | None:
        with self._change:
            self._change.wait_for(lambda: self._waiting or self._ended)
            taken, self._waiting = self._waiting, None
            self._change.notify_all()
        if taken is None and self._ended and not isinstance(self._ended, EOFError):
            raise self._ended
        return taken

    def _offer(self, stamped: Stamped) -> None:
        with self._change:
            while self._waiting:
                left = None
                if self._origin is not None:
                    left = min(self._origin + self._waiting[1] + LATE - time.monotonic(), 60)
                if left is not None and left <= 0:
                    self.skipped += 1
                    break
                self._change.wait(left)
            self._waiting, self.frames = stamped, self.frames + 1
            self._change.notify_all()

    def _read(self) -> None:
        ended: BaseException = EOFError()
        try:
            for stamped in self._decoded():
                self._offer(stamped)
        except Exception as error:  # raised again on the reader's thread
            ended = error
        with self._change:
            self._ended = ended
            self._change.notify_all()

    def _decoded(self) -> Iterator[Stamped]:
        with _Pipe(self._descriptor, closefd=False) as pipe:
            try:
                container = av.open(pipe, "r", container_options=OPTIONS)
            except (av.FFmpegError, EOFError) as error:
                raise ContinuumError(f"{NAME} is empty, or is not a video. {ADVICE}") from error
            with container:
                stream = main_track(container, NAME)
                self._pixel_aspect = float(stream.sample_aspect_ratio or 1)
                clockless = is_clockless(container.format)
                if clockless and not self._fps:
                    raise ContinuumError(f"{NAME} has no frame times. {ADVICE}, or give --fps")
                if self._fps and not clockless:
                    raise ContinuumError(f"{NAME} has a clock of its own. Leave out --fps")
                yield from self._stamped(_frames(container, stream), stream)

    def _stamped(
        self, frames: Iterator[av.VideoFrame], stream: av.VideoStream
    ) -> Iterator[Stamped]:
        first = None
        for number, frame in enumerate(frames):
            if self._fps:
                yield frame, number / self._fps
            elif frame.pts is not None and stream.time_base:
                first = frame.pts if first is None else first
                yield frame, float((frame.pts - first) * stream.time_base)


def _frames(
    container: av.container.InputContainer, stream: av.VideoStream
) -> Iterator[av.VideoFrame]:
    """A packet that is damaged costs only its own pictures."""
    for packet in chain(demux(container, stream), [None]):
        with suppress(av.FFmpegError):
            yield from stream.codec_context.decode(packet)
