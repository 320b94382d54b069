"""Frozen language models with a sense of time. They need the `vlm` extra."""

from typing import NamedTuple

# Its training labels frames with times in text, as `ask` does, and it suits a Mac with 8 GB.
DEFAULT_VLM = "mlx-community/Qwen3-VL-4B-Instruct-4bit"
DEFAULT_VLM_ON_LINUX_CPU = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
# A graft answers in a few words, and its training runs back through every layer.
DEFAULT_LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DEFAULT_SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L12-v2"
GRAFT_STEPS = 80


class View(NamedTuple):
    """How a vision-language model is shown a clip, and how much it may say."""

    frames: int = 8
    size: int = 768  # pixels on the longest side
    overlay: bool = False
    max_tokens: int = 200


USUAL_VIEW = View()
