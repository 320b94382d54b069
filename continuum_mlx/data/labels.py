"""What a model predicts."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Label:
    """A number in `unit` or, where `classes` is not empty, one of those words.

    In an array of targets a class is its index in `classes`, and a missing value is NaN.
    """

    name: str
    unit: str = ""
    classes: tuple[str, ...] = ()

    @property
    def heading(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit else self.name
