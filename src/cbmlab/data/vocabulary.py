"""The concepts of a bottleneck."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cbmlab.data.kinds import KINDS, YES_NO, Amount, ConceptKind, Measured
from cbmlab.errors import unknown_name
from cbmlab.names import as_words, check_unique, name_key


@dataclass(frozen=True)
class Concept:
    """One property of an image: a yes or no, a grade or a number.

    Attributes
    ----------
    name : unique in its vocabulary, whatever its case and spacing
    prompts : phrasings for a vision-language model; none means the name
    group : its exclusive group, of which at most one concept is true of an image
    region : the part of the image where it is to be seen; None for the whole image
    definition : what it means, for the expert who labels it; no model reads it
    kind : whose `name` is "yes/no", "grade", "number" or "measured"; the last three have a `low`
        and a `high`

    Examples
    --------
    >>> cbmlab.Concept("red wing", group="wing colour").group
    'wing colour'
    """

    name: str
    prompts: tuple[str, ...] = ()
    group: str | None = None
    contrast: str | None = None  # what the similarity annotator weighs the phrasings against
    classes: tuple[str, ...] = ()  # that it was proposed for
    region: str | None = None
    definition: str | None = field(default=None, compare=False)
    kind: ConceptKind = field(default=YES_NO, kw_only=True, repr=False)

    @property
    def phrasings(self) -> tuple[str, ...]:
        return self.prompts or (as_words(self.name),)


@dataclass(frozen=True)
class Vocabulary:
    """Uniquely named concepts, in the order of the columns that they describe.

    Examples
    --------
    >>> cbmlab.Vocabulary((cbmlab.Concept("red", group="hue"), cbmlab.Concept("big"))).groups
    {'hue': [0]}
    """

    concepts: tuple[Concept, ...] = ()

    def __post_init__(self) -> None:
        check_unique(self.names, "concept")

    def __len__(self) -> int:
        return len(self.concepts)

    def __iter__(self) -> Iterator[Concept]:
        return iter(self.concepts)

    @property
    def names(self) -> tuple[str, ...]:
        """(k,), in order."""
        return tuple(concept.name for concept in self.concepts)

    @property
    def kinds(self) -> tuple[ConceptKind, ...]:
        """(k,), in order."""
        return tuple(concept.kind for concept in self.concepts)

    @property
    def is_ordered(self) -> np.ndarray:
        """(k,) mask of the grades, numbers and measured values."""
        return np.array([kind.is_ordered for kind in self.kinds], dtype=bool)

    @property
    def is_measured(self) -> np.ndarray:
        """(k,) mask."""
        return np.array([isinstance(kind, Measured) for kind in self.kinds], dtype=bool)

    @property
    def measured(self) -> "Vocabulary":
        """The values that a model is given."""
        return self.take(np.flatnonzero(self.is_measured))

    @property
    def read(self) -> "Vocabulary":
        """The concepts that a model reads from its input: all but the measured ones."""
        return self.take(np.flatnonzero(~self.is_measured))

    @property
    def ends(self) -> np.ndarray:
        """(2, k): each concept's lowest and highest value."""
        return np.array([[kind.low, kind.high] for kind in self.kinds]).reshape(-1, 2).T

    def as_shares(self, values: np.ndarray) -> np.ndarray:
        """Returns (n, k) values as shares of the way between `ends`."""
        low, high = self.ends
        return np.asarray((values - low) / (high - low))

    def widened_to(self, values: np.ndarray) -> "Vocabulary":
        """Returns it with `ends` that hold the (n, k) values."""
        every = np.vstack([self.ends, values]).T
        return Vocabulary(
            tuple(
                replace(c, kind=c.kind.spanning(own)) if isinstance(c.kind, Amount) else c
                for c, own in zip(self.concepts, every, strict=True)
            )
        )

    @property
    def groups(self) -> dict[str, list[int]]:
        """The columns of each exclusive group."""
        members: dict[str, list[int]] = {}
        spellings: dict[str, str] = {}
        for column, concept in enumerate(self.concepts):
            if concept.group is not None:
                group = spellings.setdefault(name_key(concept.group), concept.group)
                members.setdefault(group, []).append(column)
        return members

    @property
    def choices(self) -> list[list[int]]:
        """The columns of each exclusive group, and then of each lone concept."""
        lone = [[column] for column, concept in enumerate(self.concepts) if concept.group is None]
        return [*self.groups.values(), *lone]

    def take(self, columns: Iterable[int]) -> "Vocabulary":
        return Vocabulary(tuple(self.concepts[column] for column in columns))

    def identity(self) -> list[object]:
        """What can change a model, for the keys of studies. Regions count with the marks."""
        return [
            [c.name, c.prompts, c.group, c.contrast, c.classes, *_stored_kind(c).values()]
            for c in self.concepts
        ]

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {key: value for key, value in vars(c).items() if key != "kind"} | _stored_kind(c)
            for c in self.concepts
        ]

    @classmethod
    def from_json(cls, entries: Iterable[Mapping[str, Any]]) -> "Vocabulary":
        return cls(
            tuple(
                Concept(
                    entry["name"],
                    tuple(entry["prompts"]),
                    entry["group"],
                    entry["contrast"],
                    tuple(entry.get("classes", ())),
                    entry.get("region"),
                    entry.get("definition"),
                    kind=_kind_of(entry),
                )
                for entry in entries
            )
        )


def _stored_kind(concept: Concept) -> dict[str, Any]:
    """Yes/no is left unsaid, as in the files and keys from before concepts had a kind."""
    kind = concept.kind
    return {} if kind == YES_NO else {"kind": kind.name, **vars(kind)}


def _kind_of(entry: Mapping[str, Any]) -> ConceptKind:
    kind = kind_named(entry.get("kind", YES_NO.name))
    return replace(kind, low=entry["low"], high=entry["high"]) if isinstance(kind, Amount) else kind


def kind_named(name: str) -> ConceptKind:
    if name not in KINDS:
        raise unknown_name("concept kind", name, KINDS)
    return KINDS[name]


def is_exhaustive(labels: np.ndarray, least_rows: int = 1, exactly_one: bool = False) -> bool:
    """Whether a group's (n, members) labels show that some member is always true.

    Only rows with a label for every member count, and there must be `least_rows` of them.
    """
    totals = labels.sum(axis=1).round(6)
    totals = totals[~np.isnan(totals)]
    has_member = totals == 1 if exactly_one else totals >= 1
    return labels.shape[1] > 1 and len(totals) >= least_rows and bool(has_member.all())
