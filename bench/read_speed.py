"""Times reading and `sample` against a plain threaded PyAV loop, and measures peak memory.

python bench/read_speed.py [--save]    --save also writes results/read_speed.json
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from av.video.reformatter import Interpolation

from bench.report.results import save
from bench.speed.measure import peak_megabytes
from bench.speed.video import count, make_clip, plain_loop
from continuum_mlx import read_clip
from continuum_mlx.footage.sample_folder import write_samples
from continuum_mlx.footage.sampling import pick_frames

SAMPLES = 8
REPEATS = 3
MODEL_SHAPE = (48, 88, 3)
# The reader's own scaling, so that both sides make the same pixels.
AREA = Interpolation.AREA | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT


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
