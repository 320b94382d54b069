"""Markdown tables from the JSON in results/."""

from collections.abc import Iterable, Sequence
from typing import Any

PASSES = ("forward", "both")  # of the scan


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def shape_of(row: Any) -> str:
    return ", ".join(map(str, row["shape"]))


def versions(report: Any) -> str:
    return ", ".join(f"{name} {version}" for name, version in report["versions"].items())


def short_commit(report: Any) -> str:
    name, *changes = report["commit"].split()
    return " ".join([name[:7], *changes])


def measured_on(report: Any) -> str:
    return f"Measured on {report['hardware']}; {versions(report)}."


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"
