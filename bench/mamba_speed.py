"""Times mlx-lm's Mamba with and without `accelerate`, on random float32 weights.

python bench/mamba_speed.py    writes results/scan_speed_mamba.json
"""

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1]))

from continuum_mlx.mamba import accelerate

# isort: split
import mlx.core as mx
import mlx.nn as nn
from mlx_lm.generate import generate_step
from mlx_lm.models import mamba

from bench.report.results import save
from bench.speed.measure import in_fresh_process, median_seconds
from bench.speed.scan_contenders import memory_meter
from continuum_mlx.scan import backends

WIDTH, TOKENS = 768, 2048  # the width of the smallest published Mamba
PROMPT, GENERATED, TURNS = 16, 32, 5
# The second shows how much of the gain is the scan's: on Linux, accelerate also speeds up products.
CONTENDERS = ("mlx-lm", "the fused scan alone", "accelerate")
SLOW = 2  # seconds, past which a call is timed once


def make(contender: str, width: int, layers: int) -> Any:
    mx.random.seed(0)
    sizes = ("mamba", 256, width, 2 * width, 16, layers, 4)
    model = mamba.Model(mamba.ModelArgs(*sizes, False, True, "auto"))
    if contender != CONTENDERS[0]:
        accelerate(model)
    for layer in model.modules() if contender == CONTENDERS[1] else ():
        if isinstance(layer, nn.Linear):
            layer.__class__ = nn.Linear
    mx.eval(model.parameters())
    return model


def once(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def time_mixer(contender: str) -> dict[str, Any]:
    """The forward pass, and forward plus the gradients of the input and every weight."""
    mixer = make(contender, WIDTH, 1).layers[0].mixer
    weights, x = mixer.parameters(), mx.random.normal((1, TOKENS, WIDTH))

    def loss(weights: Any, x: mx.array) -> mx.array:
        return mixer.update(weights)(x, None).square().mean()

    passes, found = {"forward": loss, "both": mx.value_and_grad(loss, (0, 1))}, {}
    mx.eval(x, [function(weights, x[:, :8]) for function in passes.values()])
    growth = memory_meter(mx.default_device().type == mx.gpu)
    for name, function in passes.items():

        def call(function: Callable[..., Any] = function) -> None:
            mx.eval(function(weights, x))

        first = once(call)
        seconds = first if first > SLOW else median_seconds(call)
        found[name] = {"seconds": seconds, "peak_mb": growth()}
    return found


def time_generation(width: int) -> dict[str, float]:
    """Tokens a second from two layers after the prompt, with the two models taking turns."""

    def rate(model: Any) -> float:
        tokens = generate_step(mx.arange(PROMPT), model, max_tokens=GENERATED + 1)
        next(tokens)
        return GENERATED / once(lambda: list(tokens))

    models = {name: make(name, width, 2) for name in (CONTENDERS[0], CONTENDERS[-1])}
    turns = [[rate(model) for model in models.values()] for _ in range(TURNS)]
    return dict(zip(models, map(statistics.median, zip(*turns, strict=True)), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--job", type=json.loads, help=argparse.SUPPRESS)
    if job := parser.parse_args().job:
        print(json.dumps(time_mixer(job)))
        return
    report = {"backend": backends.choose("auto").name, "width": WIDTH, "tokens": TOKENS}
    report["generation"] = {width: time_generation(width) for width in (64, WIDTH)}
    report["mixer"] = {name: in_fresh_process("bench.mamba_speed", name) for name in CONTENDERS}
    print(json.dumps(report, indent=1))
    save("scan_speed_mamba", report, "mlx", "mlx-lm")


if __name__ == "__main__":
    main()
