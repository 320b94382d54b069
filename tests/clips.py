"""Writes small videos whose pictures spell their own index, so a test knows which it got."""

from fractions import Fraction

import av
import numpy as np

BITS = 8
X264 = {"x264-params": "keyint=12:min-keyint=12:scenecut=0:bframes=3:b-adapt=0", "crf": "15"}


def numbered(index, height=32, width=64):
    """Eight grey bars, the highest bit on the left, white for 1."""
    bits = (index >> np.arange(BITS)[::-1]) & 1
    row = np.repeat(bits * 255, width // BITS).astype(np.uint8)
    return np.tile(row[None, :, None], (height, 1, 3))


def number_of(picture, bits=BITS):
    height, width = picture.shape[:2]
    centres = picture[height // 2, (np.arange(bits) * 2 + 1) * width // (2 * bits), 0]
    return int("".join("1" if value > 127 else "0" for value in centres), 2)


def uneven_times(count, seed=0):
    """Whole milliseconds, 10 to 200 apart."""
    steps = np.random.default_rng(seed).integers(10, 200, count - 1)
    return np.concatenate([[0], np.cumsum(steps)]) / 1000


def write_video(
    path,
    times,
    pictures=None,
    *,
    codec="libx264",
    pix_fmt="yuv420p",
    options=None,
    container_format=None,
    container_options=None,
    tick=Fraction(1, 1000),
    prepare=None,
):
    """`prepare(container, stream)` runs before the header is written."""
    pictures = [numbered(index) for index in range(len(times))] if pictures is None else pictures
    options = (X264 if codec == "libx264" else {}) if options is None else options
    with av.open(str(path), "w", container_format, container_options=container_options) as output:
        stream = output.add_stream(codec, rate=25, options=dict(options))
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        stream.time_base = stream.codec_context.time_base = tick
        if prepare:
            prepare(output, stream)
        for time, picture in zip(times, pictures, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(picture), "rgb24")
            frame.pts, frame.time_base = round(time / tick), tick
            output.mux(stream.encode(frame))
        output.mux(stream.encode())
    return path


def remux(source, path, edit, container_options=None):
    """Copy the packets that `edit(packets)` returns, with any changes it made to their stamps."""
    with (
        av.open(str(source)) as given,
        av.open(str(path), "w", container_options=container_options) as output,
    ):
        stream = output.add_stream_from_template(given.streams.video[0])
        for packet in edit([packet for packet in given.demux(video=0) if packet.size]):
            packet.stream = stream
            output.mux(packet)
    return path


def add_silence(container, seconds, codec="aac"):
    """Add a sound track, and return the call that fills it once all tracks exist."""
    stream = container.add_stream(codec, rate=8000, layout="mono")
    frame = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * seconds), np.int16), "s16", "mono")
    frame.sample_rate, frame.pts = 8000, 0
    return lambda: container.mux([*stream.encode(frame), *stream.encode()])


def plain_decode(path):
    """Every picture and time from a plain PyAV loop, as an independent reference."""
    with av.open(str(path)) as container:
        frames = list(container.decode(video=0))
        return [f.to_ndarray(format="rgb24") for f in frames], [f.time for f in frames]
