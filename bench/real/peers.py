"""Trains and tests the peers on one set."""

import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from threadpoolctl import threadpool_limits

from bench.real.features import FEATURES
from bench.real.gru import train_gru
from bench.real.recordings import read_test_set, read_training_set
from bench.real.runs import Record, once
from bench.real.scoring import scores
from bench.real.settings import PEER_SEEDS, RATES
from bench.real.trees import train_trees


def run_peer(peer: str, name: str, folder: Path, seed: int) -> Record:
    train = {
        "lightgbm": train_trees,
        "gru": partial(train_gru, rates=RATES[name][:1]),
        "gru_thinned": partial(train_gru, rates=RATES[name]),
    }[peer]
    with threadpool_limits(1):
        start = time.process_time()
        data = read_training_set(folder)
        predict_at, notes = train(data, FEATURES[name], seed)
        seconds = time.process_time() - start
        found = scores(predict_at, read_test_set(folder, data.label), RATES[name])
    return {"model": peer, "seed": seed, "cpu_seconds": seconds, "scores": found} | notes


def peers(name: str, folder: Path, seeds: Sequence[int], results: Path) -> None:
    for seed in seeds:
        for peer in (peer for peer, registered in PEER_SEEDS.items() if seed in registered):
            run = partial(run_peer, peer, name, folder, seed)
            once(f"peers_{name}", f"{peer}-{seed}", results, run, "torch", "lightgbm")
