"""The registered settings, from protocol/settings.toml."""

import tomllib

from continuum_mlx.files import data_folder

SETTINGS = tomllib.loads((data_folder("protocol") / "settings.toml").read_text(encoding="utf-8"))
TRAINING, STREAMS, TEST = SETTINGS["training"], SETTINGS["streams"], SETTINGS["test"]

# Not registered: the default model's steps are cheap, and the ball never runs out of episodes.
INVARIANT_BALL_STEPS = 6000
