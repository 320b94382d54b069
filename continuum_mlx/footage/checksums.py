"""Knows a file by its content."""

import hashlib
from pathlib import Path


def file_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
