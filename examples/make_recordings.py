"""Writes made-up recordings of a worn sensor, and tables of their bouts, to try a timeline on.

python examples/make_recordings.py FOLDER

Each recording has its own rate, between 15 and 60 Hz, and loses a fifth of its samples.
"""

import sys
from pathlib import Path

import numpy as np

# Each activity's rhythm in Hz, its strength and its tilt on the three axes, and its usual seconds.
ACTIVITIES = {
    "rest": (0.3, (0.02, 0.02, 0.02), (0, 0, 1), 9),
    "walk": (1.7, (0.15, 0.3, 0.1), (0, 0.8, 0.6), 8),
    "run": (2.8, (0.3, 0.5, 0.2), (0.2, 0.8, 0.5), 6),
    "wave": (2.2, (0.5, 0.1, 0.3), (0.4, 0.5, 0.7), 2.5),
}
SECONDS, NOISE = 120, 0.15


def record(path: Path, rng: np.random.Generator) -> list[str]:
    """Writes one recording, and gives its rows of a manifest."""
    rate = rng.uniform(15, 60)
    times = np.cumsum(rng.uniform(0.7, 1.3, int(SECONDS * rate)) / rate)
    times = times[rng.random(len(times)) > 0.2]
    times -= times[0]
    values, rows, start, name = rng.normal(0, NOISE, (len(times), 3)), [], 0.0, ""
    while start < times[-1] - 1:
        name = rng.choice([other for other in ACTIVITIES if other != name])
        rhythm, strength, tilt, usual = ACTIVITIES[name]
        end = min(start + usual * rng.uniform(0.5, 1.6), times[-1])
        inside = (times >= start) & (times <= end)
        phase = 2 * np.pi * rhythm * rng.uniform(0.85, 1.15) * times[inside, None]
        swing = np.sin(phase + rng.uniform(0, 7, 3)) * strength * rng.uniform(0.7, 1.3)
        values[inside] += swing + tilt + rng.normal(0, 0.1, 3)
        rows.append(f"{path.parent.name}/{path.name},{start:.3f},{end:.3f},{name}")
        start = end
    header = "time [s],x [g],y [g],z [g]"
    np.savetxt(path, np.c_[times, values], "%.3f", ",", header=header, comments="")
    return rows


def main(folder: Path) -> None:
    rng = np.random.default_rng(0)
    (folder / "recordings").mkdir(parents=True, exist_ok=True)
    for part, count in (("train", 10), ("test", 3)):
        paths = (folder / "recordings" / f"{part}{number}.csv" for number in range(count))
        rows = [row for path in paths for row in record(path, rng)]
        (folder / f"{part}.csv").write_text("\n".join(["clip,start,end,activity", *rows, ""]))
    record(folder / "recordings" / "new.csv", rng)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    if Path(sys.argv[1]).exists():
        sys.exit(f"{sys.argv[1]} exists already: name a new folder")
    main(Path(sys.argv[1]))
