"""Writes the figures in results/*.json into the pages, and draws their plots.

A page holds `<!-- NAME -->` and `<!-- /NAME -->` around the block of that name.
tests/test_docs.py fails if a page is out of date.
"""

import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from bench.real import tables as real_tables
from bench.report import (
    default_tables,
    duration_tables,
    gpu_tables,
    graft_tables,
    grid_pages,
    interface_tables,
    reading_tables,
    speed_tables,
    video_tables,
    vlm_tables,
)
from bench.report.plots import plot_scan
from bench.report.results import RESULTS, ROOT, result
from continuum_mlx.files import write_text

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SOURCES = (
    default_tables,
    duration_tables,
    gpu_tables,
    graft_tables,
    grid_pages,
    interface_tables,
    reading_tables,
    real_tables,
    speed_tables,
    video_tables,
    vlm_tables,
)
BLOCKS = {name: block for source in SOURCES for name, block in source.BLOCKS.items()}


def filled(page: Path) -> str:
    def block(match: re.Match[str]) -> str:
        return f"<!-- {match[1]} -->\n{BLOCKS[match[1]]()}\n<!-- /{match[1]} -->"

    return re.sub(r"<!-- (\w+) -->.*?<!-- /\1 -->", block, page.read_text(), flags=re.DOTALL)


def main() -> None:
    for page in PAGES:
        write_text(page, filled(page))
    grid_pages.write_pages()
    plot_scan(result("scan_speed_cpu"), RESULTS / "scan_speed_cpu.png")


if __name__ == "__main__":
    main()
