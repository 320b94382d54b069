"""A video file as a source of frames, upright and with square pixels."""

import warnings
import weakref
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.format import Flags

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.sources.base import FootageWarning, PictureSource, check_size
from continuum_mlx.footage.sources.decoder import Decoder
from continuum_mlx.footage.sources.display import Display
from continuum_mlx.footage.sources.packets import MISSING, list_packets, open_video

MAX_REORDERING = 64  # frames; codecs allow 16, so a stamp further out of place is a clock reset
TRIAL_FRAMES = 24


class VideoSource(PictureSource):
    """`order[i]` is the number of the packet that holds frame i."""

    is_video = True

    def __init__(self, path: Path) -> None:
        self.path = path
        container, stream = open_video(path)
        with container:
            self.packets = list_packets(path, container, stream)
            self.cut_short = self.packets.cut_short
            self.stated_fps = float(stream.average_rate or stream.guessed_rate or 0) or None
            self.capture_fps = _capture_fps(container.metadata | stream.metadata)
            self._tick = stream.time_base
            self._codec = stream.codec_context.name
            self._clockless = self.packets.invented or is_clockless(container.format)
            self._is_avi = container.format.name == "avi"
            may_reset = _has_flag(container.format, Flags.ts_discont)
            may_reorder = bool(stream.codec_context.has_b_frames)
            pixel_aspect = float(stream.sample_aspect_ratio or 1)
        first = self._find_order(may_reorder, may_reset)
        self.count = len(self.order)
        self._display = Display(first, pixel_aspect)
        self.frame_shape, self.raw = self._display.shape, self._display.raw
        check_size(path, self.count, self.frame_shape[0] * self.frame_shape[1])
        self._idle: list[_Cursor] = []

    def _find_order(self, may_reorder: bool, may_reset: bool) -> av.VideoFrame:
        """Take the order from the stamps if the first pictures bear it out. Returns the first."""
        packets = self.packets
        shown = np.flatnonzero(packets.shown)
        ranking = np.argsort(packets.stamps[shown], kind="stable")
        displacement = np.abs(ranking - np.arange(len(shown))).max(initial=0)
        decode_stamps = packets.decode_stamps[packets.decode_stamps != MISSING]
        self._resets = displacement > MAX_REORDERING or bool(
            may_reset and (np.diff(decode_stamps) < 0).any()
        )
        self.order_in_doubt = may_reorder and not displacement
        with closing(Decoder(self.path, packets, ahead=False)) as decoder:
            pictures = decoder.pictures(0)
            seen = [first.pts] if (first := next(pictures, None)) else []
            seen += [frame.pts for frame in islice(pictures, TRIAL_FRAMES * self.order_in_doubt)]
        order = shown[ranking]
        if first is not None and order.size:
            # Pictures before the first one lean on frames from before the start of the file.
            order = order[np.argmax(order == first.pts) :]
            # Interlaced video may spend a packet on each field.
            fields = first.interlaced_frame and self._codec in ("h264", "mpeg2video")
            if packets.irregular or self._resets or fields or seen != list(order[: len(seen)]):
                order = self._decoded_order()
        if first is None or not order.size:
            raise ContinuumError(f"{self.path} has no frame that can be decoded")
        self._set_order(order)
        return first

    def _decoded_order(self) -> np.ndarray:
        with closing(Decoder(self.path, self.packets)) as decoder:
            numbers = np.array([frame.pts for frame in decoder.pictures(0)], np.int64)
        self.order_in_doubt = False
        return numbers[self.packets.shown[numbers]]

    def _set_order(self, order: np.ndarray) -> None:
        self.order = order
        self.index_of = np.full(len(self.packets.shown), -1)
        self.index_of[order] = np.arange(len(order))
        # The first frame that each keyframe gives access to, even if the keyframe is hidden.
        keys, latest = self.packets.keys, np.maximum.accumulate(self.index_of)
        self.key_starts = latest[keys] + (self.index_of[keys] < 0)
        self.key_starts[0] = 0
        # Leaving pictures out hides a wrong order, so the order must already show B-frames.
        self.may_skip = self._codec == "h264" and bool((np.diff(order) < 0).any())

    def relearn_order(self) -> None:
        """Decode everything, for a file whose stamps go wrong only after its first frames."""
        decoded = self._decoded_order()
        # A frame that is lost keeps its place, because its time has been handed out.
        order, present = self.order.copy(), np.isin(self.order, decoded)
        decoded = decoded[self.index_of[decoded] >= 0]
        if len(decoded) == present.sum():
            order[present] = decoded
            self._set_order(order)

    def clock(self, time_unit: str | None) -> np.ndarray | None:
        # An AVI stores only each packet's slot. FFmpeg's guess from that misplaces gaps.
        stamps = (self.packets.decode_stamps if self._is_avi else self.packets.stamps)[self.order]
        if self._clockless or not self._tick or (stamps == MISSING).any():
            return None
        if self._resets and (np.diff(stamps) < 0).any():
            frame = np.diff(stamps).argmin() + 1
            self.no_clock = f"has a clock that jumps back at frame {frame}, as joined files do"
            return None
        ticks = np.sort(stamps) - stamps.min()
        return ticks.astype(np.float64) * self._tick.numerator / self._tick.denominator

    def _find_bits(self) -> int:
        return self._display.bits(self._decoded(np.arange(self.count)))

    def pictures(
        self, indices: np.ndarray, shape: tuple[int, ...], bits: int, deep: bool
    ) -> Iterator[np.ndarray]:
        return map(self._display.converter(shape, bits, deep), self._decoded(indices))

    def _decoded(self, indices: np.ndarray) -> Iterator[av.VideoFrame]:
        if len(indices) == 1:
            # The decoder is kept, so that a loop over clip[i] does not start again each time.
            cursor = self._idle.pop() if self._idle else _Cursor(self, None)
            frame = cursor.frame(int(indices[0]))
            self._idle[:] = [cursor]
            yield frame
            return
        cursor = _Cursor(self, indices)
        with closing(cursor.decoder):
            for index in indices:
                yield cursor.frame(int(index))


class _Cursor:
    """A place in a video, which moves to a frame by decoding on or by seeking."""

    def __init__(self, video: VideoSource, indices: np.ndarray | None) -> None:
        self.decoder = Decoder(video.path, video.packets)
        self._video = weakref.proxy(video)  # no cycle, so dropping a clip closes its file
        self._needed = None
        if indices is not None and video.may_skip and len(indices) < video.count:
            self._needed = np.zeros(len(video.index_of), bool)
            self._needed[video.order[indices]] = True
        self._pictures: Iterator[av.VideoFrame] = iter(())
        self._index = video.count
        self._frame: av.VideoFrame | None = None
        self._warned = False

    def frame(self, index: int) -> av.VideoFrame:
        if self._frame is None or index != self._index:
            self._frame = self._find(index)
        if self._frame is None:
            self._needed, self._index = None, self._video.count
            self._video.relearn_order()
            self._frame = self._find(index)
        if self._frame is None:
            raise ContinuumError(
                f"{self._video.path} is damaged: frame {index} of its {self._video.count} "
                "cannot be decoded"
            )
        if self._frame.is_corrupt and not self._warned:
            self._warned = True
            message = f"{self._video.path} is damaged: the decoder patched up frame {index}"
            warnings.warn(message, FootageWarning, stacklevel=2)
        return self._frame

    def _find(self, index: int) -> av.VideoFrame | None:
        video = self._video
        # A wrong order shows only between two frames, so a keyframe alone would not reveal it.
        key = int(video.key_starts.searchsorted(max(0, index - video.order_in_doubt), "right")) - 1
        if index > self._index and video.packets.keys[key] <= self.decoder.next_packet:
            return self._advance(index)
        # After some keyframes, such as those of a gradual refresh, pictures take a while to come.
        for start in sorted({key, max(key - 1, 0), 0}, reverse=True):
            self._pictures, self._index = self.decoder.pictures(start, self._needed), -1
            if (frame := self._advance(index)) is not None:
                return frame
        return None

    def _advance(self, index: int) -> av.VideoFrame | None:
        for frame in self._pictures:
            found = int(self._video.index_of[frame.pts])
            if found < 0:
                continue
            in_order = self._index < 0 or found == self._index + 1 or self._needed is not None
            if found > index or found <= self._index or not in_order:
                return None
            self._index = found
            if found == index:
                return frame
        return None


def _has_flag(container: av.ContainerFormat, flag: Flags) -> bool:
    return bool(container.flags & flag.value)


def is_clockless(container: av.ContainerFormat) -> bool:
    """Bare streams and stills, to which FFmpeg gives a rate of its own choosing."""
    return (
        _has_flag(container, Flags.no_timestamps)
        or container.name in ("image2", "mpjpeg")
        or container.name.endswith("_pipe")
    )


def _capture_fps(tags: dict[str, str]) -> float | None:
    try:
        rate = float({key.lower(): tag for key, tag in tags.items()}["com.android.capture.fps"])
    except (KeyError, ValueError):
        return None
    return rate if 0 < rate < np.inf else None
