"""Types for options."""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


def positive(text: str) -> float:
    if not 0 < (value := float(text)) < math.inf:
        raise argparse.ArgumentTypeError(f"must be a number above 0, not {text}")
    return value


def whole(low: int, high: int) -> Callable[[str], int]:
    def integer(text: str) -> int:
        if not low <= (value := int(text)) <= high:
            raise argparse.ArgumentTypeError(f"must be from {low} to {high:,}, not {text}")
        return value

    return integer


def box(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(",")))


def plot_file(text: str) -> Path:
    if Path(text).suffix.lower() not in PLOT_SUFFIXES:
        raise argparse.ArgumentTypeError(f"must end in one of {', '.join(PLOT_SUFFIXES)}")
    return Path(text)


def share(text: str) -> float:
    if not 0 <= (value := float(text)) < 1:
        raise argparse.ArgumentTypeError(f"must be from 0 to below 1, not {text}")
    return value
