"""`accelerate` against mlx-lm's own Mamba, on random weights."""

import json
import re
import shutil
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import pytest
from mlx.utils import tree_flatten, tree_map
from oracle import assert_close, to_numpy

from continuum_mlx import ContinuumError
from continuum_mlx.scan import backends

pytest.importorskip("mlx_lm")

from mlx_lm import generate, load
from mlx_lm.generate import generate_step
from mlx_lm.models import mamba, mamba2
from mlx_lm.tuner.utils import linear_to_lora_layers

from continuum_mlx.mamba import accelerate

ROOT = Path(__file__).parents[2]
TOKENS = mx.random.randint(0, 50, (2, 20), key=mx.random.key(0))
both_kinds = pytest.mark.parametrize("kind", ["mamba", "falcon_mamba"])


def make(kind="mamba", n=8):
    """The same model at each call, with no parameter left at a value that could hide a mistake."""
    mx.random.seed(0)
    model = mamba.Model(mamba.ModelArgs(kind, 101, 32, 64, n, 2, 4, True, True, 32))
    model.update(tree_map(lambda p: p + 0.1 * mx.random.normal(p.shape), model.parameters()))
    return model


class Checkpointed(nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def __call__(self, x, cache):
        return nn.utils.checkpoint(self.layer)(x, cache)


def gradients(model):
    def loss():
        return nn.losses.cross_entropy(model(TOKENS[:, :-1]), TOKENS[:, 1:], reduction="mean")

    return dict(tree_flatten(nn.value_and_grad(model, loss)()[1]))


def assert_same_gradients(ours, theirs):
    got, want = gradients(ours), gradients(theirs)
    assert got.keys() == want.keys()
    for name in want:
        assert_close(got[name], to_numpy(want[name]), 1e-4, name)


@both_kinds
def test_logits_and_gradients(kind, scan, monkeypatch):
    chosen, calls = backends.choose(scan.keywords["backend"]), []
    counted = backends.Backend(chosen.name, lambda *args: calls.append(1) or chosen.scan(*args))
    monkeypatch.setattr(backends, "choose", lambda _: counted)
    ours, theirs = accelerate(make(kind)), make(kind)
    assert_close(ours(TOKENS), to_numpy(theirs(TOKENS)), 1e-5)
    assert len(calls) == len(ours.layers)
    assert_same_gradients(ours, theirs)


@both_kinds
def test_a_cache_carries_on_in_pieces_and_in_either_model(kind):
    ours, theirs = accelerate(make(kind)), make(kind)
    cache = ours.make_cache()
    turns = [(ours, 0, 2), (ours, 2, 3), (theirs, 3, 9), (ours, 9, 17), (theirs, 17, 20)]
    pieces = [model(TOKENS[:, start:end], cache) for model, start, end in turns]
    assert_close(mx.concatenate(pieces, axis=1), to_numpy(theirs(TOKENS)), 1e-5)


def test_generation():
    ours, theirs = (
        mx.stack([logprobs for _, logprobs in generate_step(TOKENS[0], model, max_tokens=5)])
        for model in (accelerate(make()), make())
    )
    assert_close(ours, to_numpy(theirs), 1e-5)


def test_the_five_lines_of_the_manual(tmp_path, monkeypatch, capsys):
    """mlx-lm takes a folder of that name before the hub's model."""
    monkeypatch.chdir(tmp_path)
    code = re.search(r"## Mamba.*?```python\n(.*?)```", (ROOT / "docs/SCAN.md").read_text(), re.S)[
        1
    ]
    folder, model = Path(re.search(r'load\("(.*)"', code)[1]), make()
    shutil.copytree(ROOT / "tests/stored_grafts/1/language", folder)  # for its tokenizer
    (folder / "config.json").write_text(json.dumps(asdict(model.args)))
    model.save_weights(str(folder / "model.safetensors"))
    exec(code, {})
    want = generate(*load(str(folder)), "Time is", max_tokens=20)
    assert want and capsys.readouterr().out == want + "\n"


def test_bfloat16_stays_bfloat16():
    ours, theirs = accelerate(make()), make()
    ours.set_dtype(mx.bfloat16)
    logits = ours(TOKENS, cache := ours.make_cache())
    assert {array.dtype for array in (logits, cache[0][0], cache[0][1])} == {mx.bfloat16}
    assert_close(logits, to_numpy(theirs(TOKENS)), 0.05)


@pytest.mark.parametrize("quantised", [False, True])
def test_lora_added_afterwards(quantised):
    models = accelerate(accelerate(make())), make()
    for model in models:
        if quantised:
            nn.quantize(model, group_size=32)
        model.freeze()
        mx.random.seed(1)
        linear_to_lora_layers(model, 2, {"rank": 2, "scale": 1.0, "dropout": 0.0})
        model.update(tree_map(lambda p: p + 0.05, model.trainable_parameters()))
    assert_same_gradients(*models)


def test_a_compiled_step_on_the_cpu_warns_and_is_right():
    if backends.missing("cpu"):
        pytest.skip(backends.missing("cpu"))
    ours, theirs, x = accelerate(make()), make(), mx.random.normal((1, 2, 32))
    with mx.stream(mx.cpu), pytest.warns(RuntimeWarning, match="disable_compile"):
        y = mx.compile(lambda x: ours.layers[0].mixer(x, None))(x)
    assert_close(y, to_numpy(theirs.layers[0].mixer(x, None)), 1e-5)


def test_gradient_checkpointing():
    ours = accelerate(make())
    ours.backbone.layers[0] = Checkpointed(ours.layers[0])
    got, want = gradients(ours), gradients(make())
    for name in ("backbone.layers.0.mixer.A_log", "backbone.embeddings.weight"):
        assert_close(got[name.replace(".0.", ".0.layer.")], to_numpy(want[name]), 1e-4, name)


def test_it_is_found_from_the_package_and_imports_mlx_lm_only_when_called():
    code = "import sys, continuum_mlx as c; c.mamba.accelerate; sys.exit('mlx_lm' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)


def test_other_models_are_refused_by_name():
    sizes = {"num_heads": 2, "head_dim": 4, "vocab_size": 9, "hidden_size": 4, "state_size": 4}
    sizes |= {"intermediate_size": 8, "num_hidden_layers": 1, "conv_kernel": 4, "n_groups": 1}
    options = dict.fromkeys(("use_bias", "use_conv_bias", "tie_word_embeddings"), True)
    options |= {"layer_norm_epsilon": 1e-5, "time_step_limit": (0, 1), "time_step_rank": 1}
    second = mamba2.Model(mamba2.ModelArgs("mamba2", **sizes, **options))
    for model, name in [(second, "mamba2"), ((make(), None), "tuple"), (make(n=300), "300")]:
        with pytest.raises(ContinuumError, match=f"not {name}"):
            accelerate(model)
