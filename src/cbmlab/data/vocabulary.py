"""The concepts of a bottleneck."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from cbmlab.names import check_unique, name_key


@dataclass(frozen=True)
class Concept:
    name: str
    prompts: tuple[str, ...] = ()  # phrasings for a vision-language model; none means the name
    group: str | None = None  # at most one concept of a group is true of an image
    contrast: str | None = None  # what the similarity annotator weighs the phrasings against
    classes: tuple[str, ...] = ()  # that it was proposed for

    @property
    def phrasings(self) -> tuple[str, ...]:
        return self.prompts or (self.name.replace("_", " "),)


@dataclass(frozen=True)
class Vocabulary:
    """Uniquely named concepts, in the order of the columns that they describe."""

    concepts: tuple[Concept, ...] = ()

    def __post_init__(self) -> None:
        check_unique(self.names, "concept")

    def __len__(self) -> int:
        return len(self.concepts)

    def __iter__(self) -> Iterator[Concept]:
        return iter(self.concepts)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(concept.name for concept in self.concepts)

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

    def take(self, columns: Iterable[int]) -> "Vocabulary":
        return Vocabulary(tuple(self.concepts[column] for column in columns))

    def as_json(self) -> list[dict[str, Any]]:
        return [asdict(concept) for concept in self.concepts]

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
                )
                for entry in entries
            )
        )
