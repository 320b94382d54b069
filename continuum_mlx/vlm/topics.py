"""What a run can be asked about, as follows from its labels."""

from collections.abc import Mapping
from dataclasses import dataclass

from continuum_mlx.data.builtin import BUILT_IN
from continuum_mlx.data.labels import YES_OR_NO, Label
from continuum_mlx.runs.config import RunConfig

BOUT_ASPECTS = ("first", "total", "count")


@dataclass(frozen=True)
class Topic:
    """A label's value or, in a timeline, an aspect of the bouts of one of its classes."""

    label: str  # or the column that holds behaviours which overlap
    aspect: str = "value"
    of_class: str = ""

    @property
    def event(self) -> str:
        return self.label if self.of_class == "yes" else self.of_class

    def __str__(self) -> str:
        name = self.event
        return {
            "value": self.label,
            "first": f"the start of the first bout of {name}",
            "total": f"the total time of {name}",
            "count": f"the number of bouts of {name}",
        }[self.aspect]


def bands_of(run: RunConfig) -> Mapping[str, Mapping[str, float]]:
    return BUILT_IN[run.recipe.data].bands if run.recipe.data in BUILT_IN else {}


def asked_labels(run: RunConfig) -> dict[str, Label]:
    """The labels as people ask for them. Behaviours that overlap are the classes of one."""
    labels, bands = {}, bands_of(run)
    for label in run.model.labels:
        if column := label.overlaps_in:
            classes = tuple(x.name for x in run.model.labels if x.overlaps_in == column)
            labels[column] = Label(column, classes=classes)
        elif label.name in bands:
            labels[label.name] = Label(label.name, label.unit, tuple(bands[label.name]))
        else:
            labels[label.name] = label
    return labels


def topics_of(run: RunConfig) -> tuple[Topic, ...]:
    topics = [Topic(name) for name in asked_labels(run)]
    if run.recipe.task == "timeline":
        topics += [
            Topic(label.name, aspect, word)
            for label in run.model.labels
            for word in (("yes",) if label.classes == YES_OR_NO else label.classes)
            for aspect in BOUT_ASPECTS
        ]
    return tuple(topics)
