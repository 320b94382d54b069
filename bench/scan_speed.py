"""Times the scan beside the installed peers that run on the same device.

python bench/scan_speed.py            writes results/scan_speed_BACKEND.json
python bench/scan_speed.py --quick    three shapes, and writes nothing
"""

import argparse
import json
import math
import statistics
import subprocess
import sys
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

import continuum_mlx  # noqa: F401 (before NumPy, as in the command line)

# isort: split
from bench.report.results import save
from bench.report.tables import PASSES
from bench.speed import scan_contenders
from bench.speed.measure import in_fresh_process, median_seconds
from bench.speed.scan_contenders import Contender

# (batch, length, channels, n)
QUICK = [(32, 16, 256, 16), (8, 96, 256, 16), (2, 2048, 256, 16)]
SHAPES = [
    (1, 16, 48, 4),
    (1, 256, 50, 8),
    (4, 64, 100, 16),
    *QUICK,
    (64, 16, 1024, 4),
    (64, 128, 75, 8),
    (3, 500, 333, 24),
    (4, 256, 1021, 64),
    (16, 1024, 512, 16),
    (1, 4096, 1024, 32),
    (1, 65536, 48, 4),
    (1, 65536, 130, 16),
]
LENGTHS = [(1, length, 64, 16) for length in (1000, 10_000, 100_000, 1_000_000)]
DECAYS = ("usual", "strong decay", "fading through denormals")
UNFUSED_LIMITS = {"elements": 1 << 22, "length": 256}

Row = dict[str, Any]


def measure(name: str, variant: int, shape: list[int], case: str) -> Row:
    """Seconds a call, and the growth of peak memory over the inputs, outputs included."""
    import mlx.core as mx

    contender = scan_contenders.installed()[name]
    prepare = contender.variants[variant]
    if not contender.on_gpu:
        mx.set_default_device(mx.cpu)
    for call in prepare(scan_contenders.make_inputs((1, 32, 32, shape[3]))):
        call()  # loads the libraries and their compilers
    inputs = scan_contenders.make_inputs(shape, case)
    calls, row = prepare(inputs), {}
    growth = scan_contenders.memory_meter(contender.on_gpu)
    for which, call in zip(PASSES, calls, strict=True):
        row[which] = {"seconds": median_seconds(call), "peak_mb": growth()}
    return row


def race(shape: tuple[int, ...], names: list[str], case: str = "usual") -> Row:
    found = {}
    elements = math.prod(shape)
    small = elements <= UNFUSED_LIMITS["elements"] and shape[1] <= UNFUSED_LIMITS["length"]
    print(f"\n{shape}, {case}: million state elements a second, peak MB; forward, then both passes")
    for name in names:
        contender = scan_contenders.installed()[name]
        if not (contender.fused or small):
            continue
        try:
            jobs = [[name, variant, shape, case] for variant in range(len(contender.variants))]
            rows = [in_fresh_process("bench.scan_speed", job) for job in jobs]
        except subprocess.CalledProcessError:
            if contender.ours:
                raise
            print(f"  {name:24} failed on this shape")
            continue
        found[name] = {p: min((row[p] for row in rows), key=lambda r: r["seconds"]) for p in PASSES}
        cells = (
            f"{elements / r['seconds'] / 1e6:10.1f} {r['peak_mb']:8.1f}"
            for r in found[name].values()
        )
        print(f"  {name:24}", *cells, flush=True)
    return {"shape": shape, "case": case, "contenders": found}


def same_device(ours: str, contenders: dict[str, Contender]) -> dict[str, Contender]:
    """A GPU's lead over a peer on the CPU would say nothing about either one's code."""
    return {name: c for name, c in contenders.items() if c.on_gpu == contenders[ours].on_gpu}


def speedups(row: Row, ours: str, peers: list[str]) -> dict[str, float]:
    times = row["contenders"]
    return {
        p: min(times[peer][p]["seconds"] for peer in peers if peer in times)
        / times[ours][p]["seconds"]
        for p in PASSES
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.job:
        print(json.dumps(measure(*args.job)))
        return
    from continuum_mlx.scan import backends

    ours = backends.choose("auto").name
    field = same_device(ours, scan_contenders.installed())
    peers = [name for name, contender in field.items() if not contender.ours]
    if not any(field[name].fused for name in peers):
        print("No fused peer is installed for this device, so the large shapes have no ratio.")
    rows = [race(shape, list(field)) for shape in (QUICK if args.quick else SHAPES)]
    raced = [row for row in rows if set(peers) & set(row["contenders"])]
    print(f"\n{ours} over the fastest of {', '.join(peers)}: forward, then both passes")
    for row in raced:
        row["speedup"] = speedups(row, ours, peers)
        print(f"  {row['shape']!s:24}", *(f"{ratio:7.2f}x" for ratio in row["speedup"].values()))
    means = {p: statistics.geometric_mean(row["speedup"][p] for row in raced) for p in PASSES}
    print(f"  {'geometric mean':24}", *(f"{ratio:7.2f}x" for ratio in means.values()))
    if args.quick:
        return
    report = {"backend": ours, "shapes": rows, "geometric_mean": means}
    report["lengths"] = [race(shape, [ours]) for shape in LENGTHS]
    report["decays"] = [race(QUICK[-1], [ours], case) for case in DECAYS]
    if ours == "cpu":
        from bench.speed.cpu_limits import limits

        report["limits"] = limits(SHAPES[0])
    save(f"scan_speed_{ours}", report, "mlx", *["jax"] * ("JAX lax.scan" in peers))


if __name__ == "__main__":
    main()
