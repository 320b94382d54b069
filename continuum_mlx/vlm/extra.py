"""The optional libraries, and the models that they load."""

import hashlib
import importlib
import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

import mlx.core as mx
import numpy as np
from huggingface_hub import try_to_load_from_cache
from huggingface_hub.utils import disable_progress_bars
from mlx.utils import tree_flatten

from continuum_mlx.errors import ContinuumError

MAX_QUESTION = 10_000  # characters


def library(name: str) -> ModuleType:
    """A module that comes with the extra."""
    if not find_spec(package := name.partition(".")[0]):
        raise ContinuumError(
            f"this needs {package.replace('_', '-')}, from the extra continuum-mlx[vlm]. "
            "In a clone: pip install '.[vlm]'"
        )
    with quietly():
        return importlib.import_module(name)


@contextmanager
def quietly() -> Iterator[None]:
    """The libraries print and warn of their own affairs, which would mix with the answer."""
    with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
        yield


def recorded_name(model: str) -> str:
    return str(Path(model).resolve()) if Path(model).is_dir() else model


def fingerprint(model: Any) -> str:
    """Of the start of every weight as it is stored, which is the same on every machine."""
    digest = hashlib.sha256()
    for _, array in sorted(dict(tree_flatten(model.parameters())).items()):
        digest.update(np.array(array.reshape(-1)[:1024].view(mx.uint8)).tobytes())
    return digest.hexdigest()[:16]


@contextmanager
def loading(model: str) -> Iterator[Path]:
    """Gives its folder. The hub, the tokenizer and the weights each fail in ways of their own."""
    utils = library("mlx_vlm.utils")
    try:
        with quietly():
            with nullcontext() if _needs_download(model) else disable_progress_bars():
                folder = utils.get_model_path(model)
            yield folder
    except Exception as error:
        cause = " ".join(str(error).split())[:400] or repr(error)
        raise ContinuumError(
            f"the model {model} could not be loaded, as a folder or from the Hugging Face hub: "
            f"{cause}"
        ) from error


def _needs_download(model: str) -> bool:
    if Path(model).exists():
        return False
    config = try_to_load_from_cache(model, "config.json")
    return not (isinstance(config, str) and any(Path(config).parent.glob("*.safetensors")))


def control_tokens(tokenizer: Any) -> list[str]:
    return [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]


def check_question(question: str, tokenizer: Any) -> None:
    """A control token in the text would be taken for a picture or for the end of the turn."""
    if not question.strip():
        raise ContinuumError("the question is empty")
    if len(question) > MAX_QUESTION:
        raise ContinuumError(f"a question has at most {MAX_QUESTION:,} characters")
    for token in control_tokens(tokenizer):
        if token in question:
            raise ContinuumError(f"the question holds {token}, a control token of the model")
