"""The registered settings, from protocol/settings.toml."""

import hashlib
import tomllib

from bench.report.results import ROOT

FOLDER = ROOT / "protocol"
SETTINGS = tomllib.loads((FOLDER / "settings.toml").read_text(encoding="utf-8"))
TRAINING, TEST, MIXED = SETTINGS["training"], SETTINGS["test"], SETTINGS["mixed"]


def protocol_hashes() -> dict[str, str]:
    return {
        name: hashlib.sha256((FOLDER / name).read_bytes()).hexdigest()
        for name in ("PROTOCOL.md", "settings.toml")
    }
