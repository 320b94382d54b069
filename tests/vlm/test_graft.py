"""The graft, on a tiny random language model, and one real call to a small one."""

import json
import shutil
from pathlib import Path

import mlx.core as mx
import numpy as np
import pytest
from clips import write_video
from mlx.utils import tree_flatten
from tiny_models import write_language_model, write_sentence_model

from continuum_mlx import ContinuumError, load
from continuum_mlx.cli.main import main
from continuum_mlx.data import ball
from continuum_mlx.nn import attention, ops
from continuum_mlx.training import loop
from continuum_mlx.training.distributed import ALONE
from continuum_mlx.training.trainer import Trainer
from continuum_mlx.vlm import DEFAULT_LANGUAGE_MODEL, cpu, graft_folder, graft_training
from continuum_mlx.vlm.graft import CANNOT_TELL, load_graft
from continuum_mlx.vlm.graft_training import GraftObjective, train_graft
from continuum_mlx.vlm.language import LanguageModel
from continuum_mlx.vlm.questions import make_questions
from examples import make_recordings

pytest.importorskip("mlx_lm")
# A model with random weights never says the finding.
pytestmark = pytest.mark.filterwarnings("ignore:the language model said", "ignore:.*unlike the")


@pytest.fixture(scope="module", autouse=True)
def sentence_model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        folder = write_sentence_model(tmp_path_factory.mktemp("sentences"))
        patch.setattr(graft_training, "DEFAULT_SENTENCE_MODEL", folder)
        patch.setattr(graft_training, "PROMPTS", 4)
        yield


@pytest.fixture(scope="module")
def language(tmp_path_factory):
    return LanguageModel(write_language_model(tmp_path_factory.mktemp("tiny"), 0))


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
    objective = GraftObjective(graft, make_questions(graft.run.run, 0))
    return float(objective.loss(objective.draw(np.random.default_rng(0), ALONE, False)))


def test_only_the_projector_learns(run, trained, language, tmp_path):
    brief, longer = load_graft(trained, language), train_graft(run, tmp_path, language, steps=30)
    assert loss_of(longer) < loss_of(brief)
    stored = mx.load(f"{language.name}/model.safetensors")
    assert same({name: np.array(a) for name, a in stored.items()}, weights(language.model))
    assert same(weights(longer.run.network), weights(load(run).network))


def test_padding_does_not_change_a_row(trained, language):
    graft = load_graft(trained, language)
    findings, prompts = [("slow",), (*"1234.5", " seconds")], graft.read(["Why?", "How fast?"])
    together = language.step(prompts, *graft.projector(findings))[0][0, -1]
    alone = language.step(graft.read(["Why?"]), *graft.projector(findings[:1]))[0][0, -1]
    np.testing.assert_allclose(together, alone, atol=1e-4)


def test_a_class_name_is_never_a_control_token(language):
    assert language.tokenizer.decode(tokens := language.encode("a<end>")) == "a<end>"
    assert len(tokens) == 6 and not language.ends & set(tokens)


def test_a_long_clip_gets_the_answer_of_predict(trained, language):
    graft, times = load_graft(trained, language), np.arange(121) / 4
    rng = np.random.default_rng(0)
    frames = ball.draw_episodes(1, rng).render(times[None], rng)[0]
    wanted = graft.run.predict(frames, times)
    with pytest.warns(UserWarning, match="so the run's own answer is given"):
        reply = graft.reply(iter(frames), times, "When is the first bounce?")
    assert (reply.answer, reply.rule) == (f"{wanted['bounce_time']:.2f} seconds", "first")
    speed = ball.SPEED_CLASSES[ball.speed_class(wanted["speed"])]
    assert graft.ask(frames, times, "How fast is it moving?") == speed
    assert graft.ask(frames, times, "How much does it weigh?") == CANNOT_TELL
    assert graft.ask(frames, times, "What colour is it?") == CANNOT_TELL


def test_a_timeline_from_a_manifest(language, cli, tmp_path):
    make_recordings.main(tmp_path)
    run, track = tmp_path / "run", tmp_path / "recordings" / "new.csv"
    cli("train", "--data", tmp_path / "train.csv", "--out", run, "--steps", 3)
    assert "What is the activity?" in cli("graft", run, "--model", language.name, "--steps", 1).out
    bouts = json.loads(cli("predict", run, track, "--json").out)["bouts"]
    (then,) = (bout["value"] for bout in bouts if bout["start"] < 31.03 < bout["end"])

    def ask(question, *options, status=0):
        return cli("ask", track, question, "--graft", f"{run}-graft", *options, status=status)

    printed = ask("What is the activity at 31.03 s?")
    assert printed.out == f"{then}\n" and "Answered from activity at 31.03 s" in printed.err
    assert ask("What is the activity at 9000 s?").out == f"{CANNOT_TELL}\n"
    assert "takes no --frames" in ask("What is it?", "--frames", 2, status=1).err


def test_mlx_alone_in_bfloat16_has_the_same_loss(trained, language, monkeypatch):
    """As on a Mac, where nothing goes to NumPy and the weights keep their type."""
    expected = loss_of(load_graft(trained, language))
    for module in (cpu, ops, attention):
        monkeypatch.setattr(module, "uses_numpy", lambda: False)
    narrow = LanguageModel(language.name)
    narrow.model.set_dtype(mx.bfloat16)
    assert loss_of(load_graft(trained, narrow)) == pytest.approx(expected, rel=0.01)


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
    copy = graft_folder.copy

    def killed(source, target, names):
        copy(source, target, names)
        if target == tmp_path / "run":
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(graft_folder, "copy", killed)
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


def test_a_language_model_is_no_sentence_encoder(run, language, cli, tmp_path):
    models = ["--model", language.name, "--sentence-model", language.name]
    assert "error: " in cli("graft", run, *models, "--out", tmp_path / "g", status=1).err
    assert not (tmp_path / "g").exists()


def test_a_vision_model_that_only_mlx_lm_runs_is_grafted_without_pictures(run, tmp_path):
    config = Path(name := write_language_model(tmp_path / "model", 0), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"vision_config": {}}))
    with pytest.warns(UserWarning, match="no pictures"):
        train_graft(run, tmp_path / "graft", name, steps=1)
    assert type(load_graft(tmp_path / "graft").language) is LanguageModel


def test_another_language_model_is_refused(trained, tmp_path):
    with pytest.raises(ContinuumError, match="does not have the weights"):
        load_graft(trained, write_language_model(tmp_path, 1))
    with pytest.raises(ContinuumError, match="does not have the weights"):
        load_graft(trained, sentence_model=write_sentence_model(tmp_path / "other", 1))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("graft.json", '{"format_version": 3}', "upgrade"),
        ("graft.json", "[", "damaged"),
        ("projector.safetensors", "", "damaged"),
        ("router.safetensors", "", "damaged"),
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


@pytest.mark.hub
def test_a_real_language_model(run, tmp_path):
    language = LanguageModel(DEFAULT_LANGUAGE_MODEL)
    *prompt, last = language.prompt("What is the capital of France?")
    (said,) = language.generate(language.read([prompt]), language.embed(mx.array([[last]])), 10)
    assert "Paris" in said

    before = weights(language.model)
    train_graft(run, tmp_path, language, steps=1)
    assert same(before, weights(language.model))
