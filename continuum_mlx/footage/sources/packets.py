"""Opens a video and lists its packets, which gives the clock without decoding a picture."""

import re
from array import array
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.sources.base import MAX_FRAMES, MAX_PIXELS, check_size

MISSING = -(2**63)
# FFmpeg also opens playlists, which point at other files, and draws text files as video.
NOT_CLIPS = {"hls", "dash", "concat", "imf", "tty", "bin", "xbin", "idf", "adf"}
# A graphic control extension whose delay is not 0 (GIF89a, section 23).
_GIF_DELAY = re.compile(rb"\x21\xf9\x04.(?!\x00\x00)...\x00", re.DOTALL)


Signature = tuple[int | None, int, int | None]


@dataclass(frozen=True)
class Packets:
    """One entry per packet, in the file's order. A packet's place in it is its number."""

    stamps: np.ndarray  # presentation times in ticks, or MISSING
    decode_stamps: np.ndarray
    shown: np.ndarray  # whether it should give a picture
    keys: np.ndarray  # the numbers of the packets at which decoding can start
    key_numbers: dict[Signature, int]  # tells where a seek has landed
    irregular: bool  # only decoding can tell which packets give pictures
    invented: bool  # FFmpeg made up some of the stamps
    cut_short: bool


def open_video(path: Path) -> tuple[InputContainer, av.VideoStream]:
    """The file and its main video track."""
    try:
        container = _open_file(path)
    except (av.FFmpegError, EOFError) as error:
        if isinstance(error, PermissionError):
            raise ContinuumError(f"{path} cannot be read: permission denied") from error
        raise ContinuumError(
            f"{path} cannot be read as a video: it is damaged, cut short before its index, "
            "or another kind of file"
        ) from error
    return container, main_track(container, path)


def main_track(container: InputContainer, name: object) -> av.VideoStream:
    """The container is closed if it has none."""
    covers = Disposition.attached_pic | Disposition.timed_thumbnails
    tracks = [track for track in container.streams.video if not track.disposition & covers]
    decodable = [track for track in tracks if track.codec_context is not None]
    problem = None
    if container.format.name in NOT_CLIPS:
        problem = "is a playlist or a text file, not a video"
    elif not tracks:
        problem = "has no video track" + (", only audio" if container.streams.audio else "")
    elif not decodable:
        problem = "uses a video codec that this build of PyAV cannot decode"
    if problem:
        container.close()
        raise ContinuumError(f"{name} {problem}")
    stream = max(decodable, key=_prominence)
    check_size(name, 0, stream.codec_context.width * stream.codec_context.height)
    stream.codec_context.options = {"max_pixels": str(2 * MAX_PIXELS)}  # sizes can change later
    return stream


def _open_file(path: Path) -> InputContainer:
    """This one file, even if its name looks like a URL or a series, or its tags are not UTF-8."""
    options = {"protocol_whitelist": "file"}
    if int(av.__version__.split(".")[0]) >= 19:
        return av.open(path, container_options=options)
    # PyAV 18 is the last for Python 3.11, and has to be told all that.
    older: dict[str, Any] = {"metadata_errors": "replace"}
    options["pattern_type"] = "none"
    return av.open(f"file:{path.absolute()}", "r", container_options=options, **older)


def _prominence(track: av.VideoStream) -> tuple[bool, bool, int]:
    # A cover picture is not always marked as one, but it is a single still.
    codec = track.codec_context
    still = track.frames == 1 or (codec.name in ("mjpeg", "png") and not track.frames)
    return not still, bool(track.disposition & Disposition.default), codec.width * codec.height


def demux(container: InputContainer, stream: av.VideoStream) -> Iterator[av.Packet]:
    """The packets that hold data, up to the end or to damage that stops the reading."""
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            if packet.size:
                yield packet


def signature(packet: av.Packet) -> Signature:
    return packet.pos, packet.size, packet.pts


def list_packets(path: Path, container: InputContainer, stream: av.VideoStream) -> Packets:
    stamps, decode_stamps, shown, keys = array("q"), array("q"), bytearray(), array("q")
    key_numbers: dict[Signature, int] = {}
    corrupt: list[int] = []
    undelayed: list[int] = []
    codec, irregular = stream.codec_context.name, False
    for number, packet in enumerate(demux(container, stream)):
        if number > MAX_FRAMES:
            check_size(path, number)
        pts, dts = packet.pts, packet.dts
        decode_stamps.append(MISSING if dts is None else dts)
        stamps.append(decode_stamps[-1] if pts is None else pts)
        # VP8 keeps its hidden reference pictures in packets of their own (RFC 6386, 9.1).
        shown.append(not (packet.is_discard or (codec == "vp8" and not bytes(packet)[0] & 0x10)))
        # These pictures are drawn over the earlier ones, whatever their flags say.
        if packet.is_keyframe and not (keys and codec in ("gif", "apng")):
            keys.append(number)
            key_numbers[signature(packet)] = number
        if packet.is_corrupt:
            corrupt.append(number)
        # MPEG-4 marks a skipped frame with a packet of a few bytes, which gives no picture.
        irregular |= codec == "mpeg4" and packet.size < 10
        if codec == "gif" and not _GIF_DELAY.search(bytes(packet)):
            undelayed.append(number)
    last = len(stamps) - 1
    torn = corrupt[-1:] == [last] or _ends_inside_a_transport_packet(container)
    if torn and shown:
        del stamps[last], decode_stamps[last], shown[last]
        keys = array("q", (key for key in keys if key != last))
    if keys:
        shown[: keys[0]] = bytes(keys[0])
    return Packets(
        stamps=np.asarray(stamps),
        decode_stamps=np.asarray(decode_stamps),
        shown=np.frombuffer(shown, bool),
        keys=np.asarray(keys or [0]),
        key_numbers=key_numbers,
        irregular=irregular or corrupt not in ([], [last]),
        invented=undelayed not in ([], [last]),
        cut_short=torn or _promises_more(path, container, stream, max(stamps, default=0)),
    )


def _ends_inside_a_transport_packet(container: InputContainer) -> bool:
    size = container.size or 0
    return container.format.name == "mpegts" and all(size % unit for unit in (188, 192, 204))


def _promises_more(
    path: Path, container: InputContainer, stream: av.VideoStream, last_stamp: int
) -> bool:
    """Whether the header describes data beyond the end of the file."""
    name, entries = container.format.name, stream.index_entries
    if name == "avi":
        return not len(entries) or last_stamp + 2 < stream.frames
    if name.startswith("mov"):
        return bool(len(entries)) and entries[-1].pos + entries[-1].size > (container.size or 0)
    if not name.startswith("matroska") or not container.duration or not stream.time_base:
        return False
    promised = container.duration / av.time_base - 0.25
    if last_stamp * stream.time_base >= promised:
        return False
    # The sound may run on after the last picture, or that picture may be held.
    again, _ = open_video(path)
    with again, suppress(av.FFmpegError):
        for packet in again.demux():
            end = (packet.pts or 0) + (packet.duration or 0)
            if packet.size and end * packet.time_base >= promised:
                return False
    return True
