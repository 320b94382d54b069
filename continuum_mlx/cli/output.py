"""What several commands print."""

import csv
import os
import shlex
import sys
from pathlib import Path
from typing import Any

# How an answer was made of the windows of a long clip.
RULES = {"mean": "mean over", "total": "total over", "first": "first event in"}


def note_if_unfinished(folder: Path) -> None:
    from continuum_mlx.inference.loading import steps_left

    if left := steps_left(folder):
        print(
            f"note: {folder} is unfinished, with {left} steps to go. To continue it: "
            f"continuum-mlx train --resume --out {shlex.quote(str(folder))}",
            file=sys.stderr,
        )


def hide_notices() -> None:
    """Hugging Face's libraries log advice about themselves. They read these when imported."""
    for name in ("TRANSFORMERS_VERBOSITY", "HF_HUB_VERBOSITY"):
        os.environ.setdefault(name, "error")


def write_csv(rows: list[dict[str, Any]]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerows(map(_inert, cells) for cells in (rows[0], *(row.values() for row in rows)))


def _inert(cell: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(tuple("=+-@\t\r")) else cell
