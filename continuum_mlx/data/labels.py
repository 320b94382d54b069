"""What a model predicts."""

from dataclasses import dataclass

# How the answers for a long recording's windows become its own: their mean, their sum, or the
# time of the first event. A label that is given for every frame has the latest frame's.
RULES = ("mean", "total", "first", "latest")

YES_OR_NO = ("no", "yes")


@dataclass(frozen=True)
class Label:
    """A number in `unit` or, where `classes` is not empty, one of those words.

    In an array of targets a class is its index in `classes`, and a missing value is NaN.
    """

    name: str
    unit: str = ""
    classes: tuple[str, ...] = ()
    rule: str = "mean"
    overlaps_in: str = ""  # of a yes-or-no label: the manifest's column in which it is one class

    @property
    def heading(self) -> str:
        return f"{self.name} [{self.unit}]" if self.unit else self.name
