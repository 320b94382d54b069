import pytest

from continuum_mlx import ContinuumError
from continuum_mlx.footage.tables.units import conversion


@pytest.mark.parametrize(
    ("given", "wanted", "expected"),
    [
        ("ft", "m", (0.3048, 0)),
        ("°C", "°F", (1.8, 32)),
        ("g", "m/s2", (9.80665, 0)),
        ("g", "kg", (0.001, 0)),
        ("km/h", "m/s", (1 / 3.6, 0)),
        ("rpm", "°/s", (6, 0)),
        ("boxes/min", "boxes/s", (1 / 60, 0)),
        ("pixels/s", "px/s", (1, 0)),
        ("", "m", (1, 0)),
    ],
)
def test_a_conversion(given, wanted, expected):
    assert conversion(given, wanted) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("given", "wanted"), [("px", "m"), ("Hz", "rad/s"), ("kg", "m"), ("9**9**9", "m"), ("(", "m")]
)
def test_units_of_different_things_are_refused(given, wanted):
    with pytest.raises(ContinuumError, match="cannot be converted"):
        conversion(given, wanted)
