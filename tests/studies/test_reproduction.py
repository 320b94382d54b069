"""The criterion by which new runs reproduce the published grid."""

import pytest

from bench.studies.reproduction import METRICS, compare, with_new_seed


def cells(by_rate):
    return [
        {"schedule": "uniform", "fps": fps} | {metric: {"seeds": seeds} for metric in METRICS}
        for fps, seeds in by_rate.items()
    ]


PUBLISHED = cells({4: [10, 11, 12], 8: [20, 24, 22]})


@pytest.mark.parametrize(
    ("at_4", "at_8", "distance", "within"),
    [(10, 20, 0, True), (15, 21, 3, True), (15, 22, 3.5, False), (6, 24, 4, False)],
)
def test_the_distance_from_seed_0_is_held_to_the_spread(at_4, at_8, distance, within):
    found = compare(PUBLISHED, cells({8: [at_8], 4: [at_4]}), "speed")
    assert (found.distance, found.spread, found.within) == (distance, 3, within)


def test_the_new_run_takes_the_place_of_seed_0():
    merged = with_new_seed(PUBLISHED, cells({4: [13], 8: [14]}))
    assert [cell["bounce"]["mean"] for cell in merged] == [12, 20]
