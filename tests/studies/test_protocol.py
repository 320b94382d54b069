"""The package's defaults are the settings that the protocol registers."""

import pytest

from bench.studies.jobs import STUDIES
from bench.studies.protocol import MIXED, SETTINGS, TEST, TRAINING
from continuum_mlx.data import ball_dataset, dataset
from continuum_mlx.presets import PRESETS
from continuum_mlx.training import trainer
from continuum_mlx.training.recipes import make_recipe


def test_the_presets_are_the_registered_arms():
    assert set(PRESETS) == {*TRAINING["arms"], "two_way"}
    for arm in TRAINING["arms"]:
        recipe = make_recipe("clips.csv", arm)
        rate = TRAINING["learning_rate" if arm == "invariant" else "baseline_learning_rate"]
        assert recipe.learning_rate == rate
        assert (recipe.steps, recipe.batch_size) == (TRAINING["steps"], TRAINING["batch_size"])


def test_the_optimizer_is_as_registered():
    registered = [TRAINING[name] for name in ("warmup_steps", "weight_decay", "gradient_clip")]
    assert registered == [trainer.WARM_UP, trainer.WEIGHT_DECAY, trainer.GRADIENT_CLIP]


def test_the_ball_is_captured_as_registered():
    assert SETTINGS["streams"] == dataset.STREAMS
    assert TRAINING["fps"] == ball_dataset.TRAINING_FPS
    assert TEST["schedules"] == list(ball_dataset.SCHEDULES)
    assert MIXED["schedules"] == list(ball_dataset.MIXED_SCHEDULES)
    assert TEST["fps"] == MIXED["fps"] == ball_dataset.RATES
    assert TEST["off_grid_fps"] == ball_dataset.OTHER_RATES


@pytest.mark.parametrize("study", STUDIES)
def test_no_study_trains_on_early_answers(study):
    assert {job.recipe.shorten for job in STUDIES[study]()} == {0}
