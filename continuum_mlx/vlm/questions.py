"""Makes questions about a run from its labels' names, units and classes, and about other things."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from continuum_mlx.data.labels import YES_OR_NO, Label
from continuum_mlx.errors import ContinuumError
from continuum_mlx.footage.tables.units import conversion
from continuum_mlx.runs.config import RunConfig
from continuum_mlx.vlm import wordings as ways
from continuum_mlx.vlm.topics import Topic, asked_labels, topics_of

OTHER, VISIBLE = "other", "visible"
IN_PASSING = 0.15  # the share of questions that also name an event
WITH_A_TIME = 0.15  # the share of those that a timeline cannot answer
MOST_QUESTIONS = 10_000  # the router's memory grows with their square, to 2 GB
ACTION_NAMES = {"action", "activity", "behaviour", "behavior", "state", "gesture", "label", "class"}
_AROUND_AN_EVENT = r"\b(time|first|latency|onset|start|delay|to|of|until|at)\b"


def in_words(name: str) -> str:
    """`bounceTime` and `bounce_time` are both "bounce time"."""
    return " ".join(re.sub(r"[_{}]|(?<=[a-z])(?=[A-Z])", " ", name).lower().split()) or "blank"


def mentions(question: str, name: str) -> bool:
    """Whether it has the name or a known synonym, in one of its regular forms."""
    words = re.findall(r"\w+", question.lower())
    stems = " ".join(_stem(re.sub(r"(?<=\w{3})(?:ed|e?s)$", "", word)) for word in words)
    asked = f" {stems} | {' '.join(words)} "
    return any(f" {_stem(word)} " in asked for word in _synonyms(in_words(name), set()))


def make_questions(run: RunConfig, seed: int) -> dict[Topic, list[str]]:
    """For each of the run's topics, and for many that it lacks."""
    timeline = run.recipe.task == "timeline"
    maker, labels, topics = _Maker(seed, timeline), asked_labels(run), topics_of(run)
    kinds = {name: _kinds_of(label) for name, label in labels.items()}
    names = {in_words(word) for x in labels.values() for word in (x.name, *x.classes)}
    events = {Topic(t.label, of_class=t.of_class): in_words(t.event) for t in topics if t.of_class}
    events |= {Topic(x.name): _event_in(x.name) for x in labels.values() if x.rule == "first"}
    maker.mentioned = [word for event in events.values() for word in _synonyms(event, names)]

    for label in labels.values():
        own = [k for k in kinds[label.name] if sum(k in each for each in kinds.values()) == 1]
        name, topic = in_words(label.name), Topic(label.name)
        nouns = [name] * 3 + [noun for kind in own for noun in kind.nouns if noun not in names]
        classes = list(map(in_words, label.classes))
        slots = {"n": nouns, "u": [label.unit], "c": classes, "d": classes}
        wordings = list(_wordings_of(label, list(labels.values()), timeline))
        wordings += [wording for kind in own for wording in kind.wordings]
        maker.add(topic, wordings, 8 * len(wordings), **slots)
        maker.add(replace(topic, aspect=OTHER), ways.BEYOND_A_LABEL * 2, **slots)
        if timeline:
            timed = [f"{text.rstrip('?.')} {{t}}?" for text in wordings]
            timed += ["{t}?", "And {t}?"] * (len(labels) == 1) * 2
            maker.add(topic, timed * 4 + list(ways.MOSTLY if classes else ()) * 4, **slots)

    others = [k for k in ways.KINDS if not any(k in each for each in kinds.values())]
    lacked = sorted(set(ways.OTHER_NAMES) - names)
    nouns = lacked + 3 * [k.nouns[0] for k in others if k.nouns[0] not in ("duration", "date")]
    for subject, event in events.items():
        forms = _forms(_synonyms(event, names))
        maker.add_event(subject, forms, times := 2 if subject.of_class else 5)
        beyond = replace(subject, aspect=OTHER)
        maker.add(beyond, ways.OF_AN_EVENT * times, e=forms, o=nouns, p=ways.THINGS, a=ways.STATES)

    for kind in others:
        topic = Topic("", VISIBLE if kind.visible else "value", kind.nouns[0])
        maker.add(topic, kind.wordings, 4 * len(kind.wordings))
        maker.add(topic, ways.ANY_LABEL, 6, n=kind.nouns)
    for name in lacked:
        maker.add(Topic("", "value", name), ways.ANY_LABEL + ways.NUMBER, 5, n=[name])
    known = {_stem(word) for each in (*names, *events.values()) for word in (each, *each.split())}
    for words in ways.EVENTS:
        if not known & set(map(_stem, words)):
            maker.add_event(Topic("", of_class=words[0]), _forms(words), 0.4)
    share = min(1, MOST_QUESTIONS / sum(map(len, maker.questions.values())))
    return {topic: each[: math.ceil(share * len(each))] for topic, each in maker.questions.items()}


class _Maker:
    def __init__(self, seed: int, timeline: bool) -> None:
        self._timeline = timeline
        self._rng, self.questions = np.random.default_rng(seed), dict[Topic, list[str]]()
        self.mentioned: list[str] = []  # the run's events

    def add(
        self, topic: Topic, wordings: Sequence[str], count: float = 0, /, **slots: Sequence[str]
    ) -> None:
        """By default each wording once."""
        chosen = np.resize(self._rng.permutation(wordings), round(count or len(wordings)))
        texts = self.questions.setdefault(topic, [])
        for text in chosen.tolist():
            if "e" not in slots and "{t}" not in text and self._rng.random() < IN_PASSING:
                text = self._in_passing(text)
            elif self._timeline and not topic.label and self._rng.random() < WITH_A_TIME:
                text = f"{text.rstrip('?.')} {{t}}?"
            texts.append(self._filled(text, slots))

    def _in_passing(self, wording: str) -> str:
        rng = self._rng
        own = self.mentioned and rng.random() < 0.7
        word = rng.choice(self.mentioned if own else ways.EVENTS[rng.integers(len(ways.EVENTS))])
        doing = next(form for form in _inflected(word) if form.split()[0].endswith("ing"))
        if "{s}" in wording and rng.random() < 0.5:
            return wording.replace("{s}", f"the {doing} {rng.choice(ways.ACTORS)}")
        phrase = rng.choice(ways.IN_PASSING).format(e=rng.choice([word, doing]))
        return f"{wording.rstrip('?.')} {phrase}?"

    def add_event(self, subject: Topic, forms: Sequence[str], times: float) -> None:
        for aspect, wordings in (ways.BOUTS | {OTHER: ways.BEYOND_AN_EVENT}).items():
            self.add(replace(subject, aspect=aspect), wordings, times * len(wordings), e=forms)

    def _filled(self, wording: str, slots: dict[str, Sequence[str]]) -> str:
        """With and without capitals, end marks and polite words, as people type."""
        rng = self._rng
        choices = {"s": ways.SUBJECTS, "t": ways.TIMES} | slots
        text = re.sub(r"\{(\w)\}", lambda slot: str(rng.choice(choices[slot[1]])), wording)
        bare = text.lower().rstrip("?.")
        opened = f"{rng.choice(ways.OPENINGS)} {bare}?"
        ended = f"{bare} {rng.choice(ways.ENDINGS)}?"
        return str(rng.choice([text, text, bare, opened, ended]))


def _wordings_of(label: Label, labels: list[Label], timeline: bool) -> Iterator[str]:
    yield from ways.ANY_LABEL
    if label.classes == YES_OR_NO:
        yield from () if timeline else ways.YES_OR_NO
    elif label.classes:
        yield from ways.CLASSES
        words = [in_words(word) for word in label.classes]
        doing = sum("ing " in f"{word} " for word in words) > len(words) / 3
        alone = timeline and sum(bool(other.classes) for other in labels) == 1
        if doing or alone or ACTION_NAMES & set(in_words(label.name).split()):
            yield from ways.ACTION
    elif label.rule != "first":
        yield from ways.TOTAL if label.rule == "total" and not label.unit else ways.NUMBER
    if label.unit:
        yield from ways.WITH_UNIT
        if label.rule != "first" and sum(other.unit == label.unit for other in labels) == 1:
            yield from ways.UNIT_ALONE


def _kinds_of(label: Label) -> list[ways.Kind]:
    """The name decides before the unit does."""
    name = f" {in_words(label.name)} "
    named = [kind for kind in ways.KINDS if any(f" {noun} " in name for noun in kind.nouns)]
    return named or [k for k in ways.KINDS if any(_converts(label.unit, u) for u in k.units)]


def _converts(unit: str, other: str) -> bool:
    with suppress(ContinuumError):
        return bool(unit and conversion(unit, other))
    return False


def _event_in(name: str) -> str:
    return " ".join(re.sub(_AROUND_AN_EVENT, " ", in_words(name)).split()) or in_words(name)


def _synonyms(event: str, taken: set[str]) -> list[str]:
    """The event's own name comes most often. None is the name of another label or class."""
    others = {_stem(name) for name in taken} - {_stem(event)}
    lines = [words for words in ways.EVENTS if _stem(event) in map(_stem, words)]
    found = [word for words in lines for word in words if _stem(word) not in others]
    return [event] * max(1, len(found) // 3) + found


def _stem(phrase: str) -> str:
    """Of its first word, so that "sitting down" is "sit down". It need not be English."""
    word, space, rest = phrase.partition(" ")
    return re.sub(r"(?<=\w\w)(?:([bdgmnpt])\1ing|ing|e)$", r"\1", word) + space + rest


def _forms(words: Sequence[str]) -> list[str]:
    return [form for word in words for form in _inflected(word)]


def _inflected(phrase: str) -> list[str]:
    word, space, rest = phrase.partition(" ")
    other = _stem(word) if word.endswith("ing") else word.removesuffix("e") + "ing"
    return [phrase, phrase, other + space + rest]
