"""Times every interface on a small input, a usual one and one ten times that.

python bench/interfaces.py                   times every row, and writes results/interfaces.json
python bench/interfaces.py --only 'step *'   times some rows, and keeps the other saved ones
python bench/interfaces.py --long-stream     writes results/long_stream.json
"""

import argparse
import os
import sys
import tempfile
from fnmatch import fnmatch
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench.report.results import RESULTS, commit, hardware, result, save, versions_of
from bench.speed.interface_rows import COMMAND, ROWS, cold, in_turns, long_stream


def time_rows(names: list[str], scratch: Path, results: Path) -> None:
    """Saves after each row, so that a failure loses only its own."""
    rows = {}
    if (results / "interfaces.json").exists():
        saved = result("interfaces", results)
        if saved["hardware"] == hardware():
            rows = {row["name"]: row for row in saved["rows"]}
        elif names != list(ROWS):
            sys.exit(f"the saved rows are from {saved['hardware']}: time all, or give --results")
    origin = {"commit": commit(), "versions": versions_of("mlx", "jax", "torch", "av")}
    for name in names:
        rows[name] = {"name": name} | origin | in_turns(ROWS[name], scratch)
        for who, each in rows[name]["contenders"].items():
            figures = (f"{r['seconds']:.4g} s {r['peak_mb']:.0f} MB" for r in each)
            print(name, who, ", ".join(figures), flush=True)
        save("interfaces", {"rows": [rows[n] for n in ROWS if n in rows]}, folder=results)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--only", action="append", metavar="PATTERN", help=f"repeatable; of {', '.join(ROWS)}")
    add("--long-stream", action="store_true", help="the memory after a million frames")
    add("--results", type=Path, default=RESULTS, metavar="DIR", help="default results/")
    args = parser.parse_args()
    patterns = args.only or ["*"]
    for pattern in patterns:
        if not any(fnmatch(name, pattern) for name in ROWS):
            parser.error(f"no row matches {pattern!r}: there are {', '.join(ROWS)}")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["CONTINUUM_CACHE"] = scratch
        cold(*COMMAND, "doctor")  # Numba compiles once after an installation
        if args.long_stream:
            report = {"commit": commit()} | long_stream(Path(scratch))
            save("long_stream", report, "mlx", folder=args.results)
        else:
            names = [name for name in ROWS if any(fnmatch(name, p) for p in patterns)]
            time_rows(names, Path(scratch), args.results)


if __name__ == "__main__":
    main()
