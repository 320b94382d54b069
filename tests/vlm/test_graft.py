"""The graft, on a tiny random language model, and one real call to a small one."""

import importlib
import json
import shutil
import string
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest
from clips import write_video
from mlx.utils import tree_flatten

from continuum_mlx import ContinuumError, load
from continuum_mlx.cli.main import main
from continuum_mlx.data.ball_dataset import BallDataset
from continuum_mlx.nn import attention, ops
from continuum_mlx.training import loop
from continuum_mlx.training.distributed import ALONE
from continuum_mlx.training.trainer import Trainer
from continuum_mlx.vlm import DEFAULT_LANGUAGE_MODEL, cpu, graft_training
from continuum_mlx.vlm.graft import load_graft
from continuum_mlx.vlm.graft_training import GraftObjective, train_graft
from continuum_mlx.vlm.language import LanguageModel
from continuum_mlx.vlm.questions import TOPICS, WORDINGS, right_answer, seconds_in

llama = pytest.importorskip("mlx_lm.models.llama")

TEMPLATE = "{% for m in messages %}Q:{{ m.content }}<end>{% endfor %}A:"


def write_tiny_model(folder, seed):
    """A Llama that reads one character a token."""
    from tokenizers import Tokenizer, decoders, models
    from transformers import PreTrainedTokenizerFast

    vocabulary = {token: i for i, token in enumerate(["<end>", *string.printable])}
    characters = Tokenizer(models.BPE(vocabulary, []))
    characters.decoder = decoders.Fuse()
    PreTrainedTokenizerFast(
        tokenizer_object=characters, eos_token="<end>", chat_template=TEMPLATE
    ).save_pretrained(folder)
    config = {"model_type": "llama", "hidden_size": 32, "intermediate_size": 64}
    config |= {"num_hidden_layers": 2, "num_attention_heads": 4, "num_key_value_heads": 2}
    config |= {"rms_norm_eps": 1e-5, "vocab_size": len(vocabulary), "tie_word_embeddings": False}
    (folder / "config.json").write_text(json.dumps(config))
    mx.random.seed(seed)
    llama.Model(llama.ModelArgs(**config)).save_weights(str(folder / "model.safetensors"))
    return folder


@pytest.fixture(scope="module")
def language(tmp_path_factory):
    return LanguageModel(str(write_tiny_model(tmp_path_factory.mktemp("tiny"), 0)))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "ball"
    assert main(["train", "--steps", "2", "--batch-size", "4", "--out", str(folder)]) == 0
    return folder


@pytest.fixture(scope="module")
def trained(run, language, tmp_path_factory):
    folder = tmp_path_factory.mktemp("grafts") / "graft"
    train_graft(run, folder, language, steps=6)
    return folder


@pytest.fixture
def clip(tmp_path):
    return write_video(tmp_path / "clip.mp4", [0, 0.1, 0.5, 0.6, 2])


def weights(module):
    return {name: np.array(array) for name, array in tree_flatten(module.parameters())}


def same(a, b):
    return a.keys() == b.keys() and all(np.array_equal(a[name], b[name]) for name in a)


def test_a_batch_of_prompts_continues_as_each_does_in_mlx_lm(language):
    from mlx_lm.generate import generate_step

    prompts = [language.prompt(text) for text in ("How fast?", "How?", "How long is the wait?")]
    context = language.read([prompt[:-1] for prompt in prompts])
    last = language.embed(mx.array([prompt[-1:] for prompt in prompts]))
    logits, said = language.step(context, last)[0], language.generate(context, last, 5)
    for row, prompt in enumerate(prompts):
        expected = language.model(mx.array([prompt]))[0, -1]
        np.testing.assert_allclose(np.array(logits[row, 0]), np.array(expected), atol=1e-4)
        tokens = [t for t, _ in generate_step(mx.array(prompt), language.model, max_tokens=5)]
        assert said[row] == language.tokenizer.decode(tokens).split("<end>")[0].strip()


def loss_of(graft):
    objective = GraftObjective(graft)
    return float(objective.loss(objective.draw(np.random.default_rng(0), ALONE, False)))


def test_only_the_projector_learns(run, trained, language, tmp_path):
    brief, longer = load_graft(trained, language), train_graft(run, tmp_path, language, steps=30)
    assert loss_of(longer) < loss_of(brief)
    stored = mx.load(f"{language.name}/model.safetensors")
    assert same({name: np.array(a) for name, a in stored.items()}, weights(language.model))
    assert same(weights(longer.run.network), weights(load(run).network))
    before, after = weights(brief.projector), weights(longer.projector)
    assert {k for k in before if np.array_equal(before[k], after[k])} == {"centre", "spread"}
    np.testing.assert_array_equal(after["centre"], longer.references.mean(axis=0))


def test_mlx_alone_in_bfloat16_has_the_same_loss(trained, language, monkeypatch):
    """As on a Mac, where nothing goes to NumPy and the weights keep their type."""
    expected = loss_of(load_graft(trained, language))
    for module in (cpu, ops, attention):
        monkeypatch.setattr(module, "uses_numpy", lambda: False)
    narrow = LanguageModel(language.name)
    narrow.model.set_dtype(mx.bfloat16)
    assert loss_of(load_graft(trained, narrow)) == pytest.approx(expected, rel=0.01)


def test_states_are_what_the_head_reads(trained, language, run):
    clips, _ = BallDataset().sample(3, np.random.default_rng(0))
    network, states = load(run).network, load_graft(trained, language).states(clips)
    np.testing.assert_allclose(network.head(mx.array(states)), network.outputs_of(clips), atol=1e-5)


def interrupt_at_five(*arguments, **options):
    update = Trainer.update

    def stopping(trainer, step, data):
        if step == 5:
            raise KeyboardInterrupt
        return update(trainer, step, data)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "VALIDATE_EVERY", 2)
        patch.setattr(Trainer, "update", stopping)
        train_graft(*arguments, steps=6, **options)


def test_resuming_is_exact(run, language, trained, tmp_path):
    interrupt_at_five(run, tmp_path, language)
    with pytest.raises(ContinuumError, match="--resume"):
        load_graft(tmp_path, language)
    with pytest.raises(ContinuumError, match="began with 6"):
        train_graft(run, tmp_path, language, steps=7, resume=True)
    resumed = train_graft(run, tmp_path, language, resume=True)
    assert same(weights(resumed.projector), weights(load_graft(trained, language).projector))


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_graft_stays_until_its_replacement_is_finished(run, language, trained, tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored_grafts/1/graft", tmp_path / "g")
    before = contents(folder)
    interrupt_at_five(run, folder, language, overwrite=True)
    assert before.items() < contents(folder).items()
    train_graft(run, folder, language, resume=True)
    assert contents(folder).keys() == contents(trained).keys()
    now, wanted = load_graft(folder, language), load_graft(trained, language)
    assert same(weights(now.projector), weights(wanted.projector))
    assert same(weights(now.run.network), weights(wanted.run.network))


def test_a_kill_while_a_graft_is_replaced_loses_nothing(run, language, trained, tmp_path):
    train_graft(run, tmp_path, language, steps=1)
    copy = graft_training._copy

    def killed(source, target, names):
        copy(source, target, names)
        if target == tmp_path / "run":
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(graft_training, "_copy", killed)
        train_graft(run, tmp_path, language, steps=6, overwrite=True)
    with pytest.raises(ContinuumError, match="--resume"):
        load_graft(tmp_path, language)
    resumed = train_graft(run, tmp_path, language, resume=True)
    assert same(weights(resumed.projector), weights(load_graft(trained, language).projector))


def test_a_graft_outlives_its_run(run, language, clip, cli, tmp_path):
    copy = shutil.copytree(run, tmp_path / "ball")
    cli("graft", copy, "--model", language.name, "--steps", 1)
    ask = ("ask", clip, "how fast?", "--graft", tmp_path / "ball-graft", "--json")
    before = json.loads(cli(*ask).out)
    cli("train", "--steps", 1, "--batch-size", 2, "--out", copy, "--overwrite")
    assert "not the run" in cli("graft", copy, "--resume", status=1).err
    assert json.loads(cli(*ask).out) == before == before | {"model": language.name}


def test_nothing_is_overwritten_unasked(run, trained, cli):
    assert "--overwrite" in cli("graft", run, "--out", trained, status=1).err
    assert "not a graft" in cli("graft", run, "--out", run, "--overwrite", status=1).err


def test_another_language_model_is_refused(trained, tmp_path):
    with pytest.raises(ContinuumError, match="does not have the weights"):
        load_graft(trained, str(write_tiny_model(tmp_path, 1)))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("graft.json", '{"format_version": 2}', "upgrade"),
        ("graft.json", "[", "damaged"),
        ("projector.safetensors", "", "damaged"),
    ],
)
def test_a_spoilt_folder(trained, language, tmp_path, name, text, message):
    (shutil.copytree(trained, tmp_path / "graft") / name).write_text(text)
    with pytest.raises(ContinuumError, match=message):
        load_graft(tmp_path / "graft", language)


@pytest.mark.parametrize(
    ("question", "message"), [(" ", "empty"), ("a<end>", "control token"), ("a" * 300, "at most")]
)
def test_bad_questions(language, question, message):
    with pytest.raises(ContinuumError, match=message):
        language.prompt(question)


def test_a_text_model_is_not_asked_about_pictures(language, clip, cli):
    pytest.importorskip("mlx_vlm")
    assert "only text" in cli("ask", clip, "Why?", "--model", language.name, status=1).err


def test_wordings_are_held_out():
    sets = [
        {t.lower().strip("?.") for ts in split.values() for t in ts} for split in WORDINGS.values()
    ]
    assert len(set.union(*sets)) == sum(map(len, sets))
    assert {"how fast is it moving", "when did it first bounce"} <= sets[0]


def test_scoring():
    assert [right_answer("speed", x) for x in (0.43, 0.44, 0.8, 0.82)] == [
        "slow",
        "medium",
        "brisk",
        "fast",
    ]
    assert seconds_in(right_answer("bounce_time", 1.26)) == 1.3
    answers = {"speed": ["slow", "very fast"], "bounce_time": ["1.5 seconds", "fast"]}
    scores = importlib.import_module("bench.graft_study").score(
        answers, np.array([[0.3, 1], [0.9, 2]]), 1
    )
    assert scores == {
        "speed_accuracy": 0.5,
        "bounce_error": 0.75,
        "not_a_speed": 1,
        "not_a_time": 1,
    }


@pytest.mark.hub
def test_a_real_language_model(run, tmp_path, monkeypatch):
    language = LanguageModel(DEFAULT_LANGUAGE_MODEL)
    *prompt, last = language.prompt("What is the capital of France?")
    (said,) = language.generate(language.read([prompt]), language.embed(mx.array([[last]])), 10)
    assert "Paris" in said

    before = weights(language.model)
    monkeypatch.setitem(WORDINGS, "train", {t: WORDINGS["train"][t][:1] for t in TOPICS})
    graft = train_graft(run, tmp_path, language, steps=1)
    assert same(before, weights(language.model))
    clips, _ = BallDataset().sample(1, np.random.default_rng(0))
    assert isinstance(graft.ask(clips.frames[0], clips.times[0], "how fast is it moving?"), str)
