"""Generated video to read, and the plain PyAV loop that reading is timed beside."""

from collections.abc import Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

FPS = 25
LOOP_SECONDS = 10  # also the distance between keyframes, as in x264's default


def make_clip(folder: Path, height: int, width: int, seconds: int) -> Path:
    """H.264 with B-frames: a panning texture, encoded once and then repeated."""
    loop, path = folder / f"loop-{height}.mp4", folder / f"{height}-{seconds}.mp4"
    if not loop.exists():
        coarse = np.random.default_rng(0).integers(0, 256, (24, 64, 3), np.uint8)
        texture = av.VideoFrame.from_ndarray(coarse).to_ndarray(height=height, width=width + 500)
        with av.open(str(loop), "w") as output:
            stream = output.add_stream("libx264", rate=FPS, options={"preset": "veryfast"})
            stream.height, stream.width = height, width
            for index in range(FPS * LOOP_SECONDS):
                picture = np.ascontiguousarray(texture[:, 2 * index : 2 * index + width])
                output.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
            output.mux(stream.encode())
    with av.open(str(loop)) as source, av.open(str(path), "w") as output:
        stream = output.add_stream_from_template(source.streams.video[0])
        for start in range(0, seconds, LOOP_SECONDS):
            source.seek(0)
            for packet in source.demux(video=0):
                if packet.pts is not None and packet.dts is not None:
                    shift = round(Fraction(start) / packet.time_base)
                    packet.pts, packet.dts = packet.pts + shift, packet.dts + shift
                    packet.stream = stream
                    output.mux(packet)
    return path


def plain_loop(path: Path) -> Iterator[av.VideoFrame]:
    with av.open(str(path)) as container:
        container.streams.video[0].thread_type = "AUTO"
        yield from container.decode(video=0)


def count(frames: Iterator[object]) -> int:
    return sum(1 for _ in frames)
