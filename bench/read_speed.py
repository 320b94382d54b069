"""Times reading and `sample` against a plain threaded PyAV loop, and measures peak memory.

python bench/read_speed.py [--save]    --save also writes results/read_speed.json
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Interpolation
from measure import peak_megabytes, save

from continuum_mlx import read_clip
from continuum_mlx.footage.sample_folder import write_samples
from continuum_mlx.footage.sampling import pick_frames

FPS = 25
LOOP_SECONDS = 10  # also the distance between keyframes, as in x264's default
SAMPLES = 8
REPEATS = 3
MODEL_SHAPE = (48, 88, 3)
# The reader's own scaling, so that both sides make the same pixels.
AREA = Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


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


def sample(path: Path) -> int:
    clip = read_clip(path)
    write_samples(clip, pick_frames(clip.timestamps, SAMPLES), path.parent / "samples")
    return len(clip)


def compare(case: str, plain: Callable[[], int], ours: Callable[[], int]) -> dict[str, object]:
    """The two take turns, so that a busy moment slows both. Each returns its count of frames."""
    seconds: tuple[list[float], list[float]] = [], []
    counts = set()
    for _ in range(REPEATS):
        for read, times in zip((plain, ours), seconds, strict=True):
            start = time.perf_counter()
            counts.add(read())
            times.append(time.perf_counter() - start)
    (frames,) = counts
    plain_s, ours_s = map(statistics.median, seconds)
    print(f"{case:<50} plain {plain_s:6.2f} s   ours {ours_s:6.2f} s   {plain_s / ours_s:5.2f}x")
    times = {"plain_s": plain_s, "ours_s": ours_s, "speedup": plain_s / ours_s}
    return {"case": case, "frames": frames, **times}


def memory(folder: Path, minutes: int) -> dict[str, object]:
    command = [sys.executable, __file__, "--peak-of", make_clip(folder, 180, 320, 60 * minutes)]
    peak = float(subprocess.run(command, check=True, capture_output=True).stdout)
    case = f"every frame, {minutes} min at 320 x 180"
    print(f"{case:<50} peak memory {peak:.0f} MB")
    return {"case": case, "peak_mb": peak}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--save", action="store_true")
    parser.add_argument("--peak-of", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.peak_of:
        count(read_clip(args.peak_of).frames())
        print(peak_megabytes())
        return
    height, width, _ = MODEL_SHAPE
    small = {"height": height, "width": width, "format": "rgb24", "interpolation": AREA}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        short, long = make_clip(folder, 720, 1280, 30), make_clip(folder, 360, 640, 600)
        speed = [
            compare(
                "every frame as RGB, 30 s at 1280 x 720",
                lambda: count(frame.to_ndarray(format="rgb24") for frame in plain_loop(short)),
                lambda: count(read_clip(short).frames()),
            ),
            compare(
                f"the same, scaled to {width} x {height}",
                lambda: count(frame.to_ndarray(**small) for frame in plain_loop(short)),
                lambda: count(read_clip(short).frames(shape=MODEL_SHAPE)),
            ),
            # This loop only decodes, while ours also converts its frames and writes them.
            compare(
                f"sample {SAMPLES} frames, 10 min at 640 x 360",
                lambda: count(plain_loop(long)),
                lambda: sample(long),
            ),
        ]
        peaks = [memory(folder, minutes) for minutes in (6, 60)]
    if args.save:
        save("read_speed", {"speed": speed, "memory": peaks}, "av")


if __name__ == "__main__":
    main()
