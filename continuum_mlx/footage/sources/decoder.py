"""Decodes a video from any keyframe, and tells which packet each picture came from."""

import weakref
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import av
import numpy as np

from continuum_mlx.footage.sources.packets import MISSING, Packets, demux, open_video, signature


class Decoder:
    """Stamps repeat, go missing and lie, so a picture is known by its packet's number instead."""

    def __init__(self, path: Path, packets: Packets, ahead: bool = True) -> None:
        """`ahead` decodes several frames at once, which is waste where only the first is wanted."""
        self._path, self._packets = path, packets
        self._threads = "AUTO" if ahead else "SLICE"
        self._seekable = True
        self._open()

    def _open(self) -> None:
        self._container, self._stream = open_video(self._path)
        # A container is in a cycle with its streams, so it would stay open until a collection.
        self._close = weakref.finalize(self, self._container.close)
        self._stream.codec_context.thread_type = self._threads
        self._unread = demux(self._container, self._stream)
        self.next_packet = 0

    def close(self) -> None:
        self._close()

    def pictures(self, key: int, needed: np.ndarray | None = None) -> Iterator[av.VideoFrame]:
        """Decode from the `key`th keyframe on. Each picture's `pts` is its packet's number.

        Where `needed` (a flag per packet) is given, a picture that is not needed and that no
        other depends on may be left out. So is any picture that fails to decode.
        """
        start = int(self._packets.keys[key])
        self._approach(key)
        codec = self._stream.codec_context
        codec.flush_buffers()
        codec.skip_frame = "DEFAULT"
        for packet in self._unread:
            number = self.next_packet
            self.next_packet += 1
            if number >= len(self._packets.shown):  # the file has grown since it was listed
                break
            if number >= start:
                packet.pts = packet.dts = number
                if needed is not None:
                    codec.skip_frame = "DEFAULT" if needed[number] else "NONREF"
                yield from self._decode(packet)
        yield from self._decode(None)

    def _decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        try:
            frames = self._stream.codec_context.decode(packet)
        except av.FFmpegError:
            return []
        return [frame for frame in frames if frame.pts is not None]

    def _approach(self, key: int) -> None:
        """Leave the file at or before that keyframe."""
        start = self._packets.keys[key]
        ahead = start >= self.next_packet
        if ahead and (key == 0 or start == self.next_packet or not self._seekable):
            return
        if key and self._seekable:
            # Some formats seek by the time of decoding, and land late.
            earlier = self._packets.decode_stamps[self._packets.keys[key - 1]]
            if self._seek(self._packets.stamps[start], start) or self._seek(earlier, start):
                return
            self._seekable = False
        self.close()
        self._open()

    def _seek(self, stamp: int, latest: int) -> bool:
        if stamp == MISSING:
            return False
        try:
            self._container.seek(int(stamp), stream=self._stream)
        except av.FFmpegError:
            return False
        unread = demux(self._container, self._stream)
        landed = next((packet for packet in unread if packet.is_keyframe), None)
        number = None if landed is None else self._packets.key_numbers.get(signature(landed))
        if landed is None or number is None or number > latest:
            return False
        self._unread, self.next_packet = chain([landed], unread), number
        return True
