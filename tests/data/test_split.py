import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from continuum_mlx.data.split import split_rows


def split(recordings, classes=None, groups=None, length=0.9):
    """Each recording's rows start a second apart."""
    recordings = np.array(recordings)
    starts = np.array([(recordings[:row] == each).sum() for row, each in enumerate(recordings)])
    spans = np.c_[starts, starts + length]
    classes = np.empty((len(starts), 0)) if classes is None else np.array(classes, float)[:, None]
    groups = np.full(len(starts), -1) if groups is None else np.array(groups)
    train, validation = split_rows(recordings, spans, groups, classes)
    for row in validation:
        near = np.abs(starts[train] - starts[row]) <= length
        assert not (near & (recordings[train] == recordings[row])).any()
    assert set(classes[train].ravel()) == set(classes.ravel())
    return train, validation


def test_six_recordings_of_one_class_each_train_and_validate_every_class():
    recordings = np.repeat(np.arange(6), 20)
    _, validation = split(recordings, classes=recordings)
    assert np.bincount(recordings[validation]).tolist() == [3] * 6


def test_whole_recordings_validate_every_class():
    recordings = np.repeat(np.arange(40), 3)
    classes = np.where(recordings < 3, 0, 1 + recordings % 2)
    train, validation = split(recordings, classes)
    assert len(validation) == 18 and set(classes[validation]) == {0, 1, 2}
    assert not set(recordings[train]) & set(recordings[validation])


def test_a_class_that_fills_a_block_of_time_is_trained():
    classes = np.r_[[0] * 95, [1] * 5]
    _, validation = split([0] * 100, classes, length=1.5)
    assert set(classes[validation]) == {0, 1}


@pytest.mark.parametrize(("count", "held"), [(2, 60), (3, 40), (20, 18)])
def test_no_group_is_on_both_sides(count, held):
    groups = np.arange(120) % count
    train, validation = split(np.arange(120), groups=groups)
    assert len(validation) == held and not set(groups[train]) & set(groups[validation])


def test_one_group_splits_as_no_group_does():
    recordings = np.repeat(np.arange(20), 2)
    validation = split(recordings, groups=[0] * 40)[1]
    assert len(validation) == 6 and len(set(recordings[validation])) == 3


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.lists(st.tuples(st.integers(0, 7), st.integers(0, 3), st.integers(-1, 3)), min_size=1),
    st.sampled_from([0.5, 1, 3]),
)
def test_any_rows_train_every_class_and_share_no_frame(rows, length):
    train, validation = split(*zip(*rows, strict=True), length=length)
    assert len(train) and not set(train) & set(validation)
