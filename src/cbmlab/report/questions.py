"""Concepts as the questions that an expert is asked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbmlab.data.kinds import Amount, Grade
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.names import name_key

_NONE = -1  # as the page numbers "no" and "none of these"
_MOST_STEPS = 20
_WORDS_FOR_NONE = ("nil", "none", "no", "absent", "neither", "nothing", "none of these", "other")


@dataclass(frozen=True)
class Question:
    title: str
    columns: Sequence[int]  # of the sheet's concepts; several make a choice of one
    concepts: Vocabulary

    @property
    def choices(self) -> list[str]:
        return [name.removeprefix(f"{self.title}: ") for name in self.concepts.names]

    @property
    def amount(self) -> Amount | None:
        kind = self.concepts.kinds[0]
        return kind if isinstance(kind, Amount) else None

    @property
    def scale(self) -> dict[str, Any] | None:
        """An amount's ends, and whether each whole step between them gets a button."""
        if (kind := self.amount) is None:
            return None
        is_grade = isinstance(kind, Grade)
        has_steps = is_grade and kind.high - kind.low <= _MOST_STEPS
        return {"low": kind.low, "high": kind.high, "isGrade": is_grade, "hasSteps": has_steps}

    @property
    def own_none(self) -> int | None:
        """The choice that already says "none of these", if there is one."""
        keys = list(map(name_key, self.choices))
        return next((keys.index(word) for word in _WORDS_FOR_NONE if word in keys), None)

    @property
    def definitions(self) -> list[tuple[str, str]]:
        """(choice, text). The lines that all choices share come first, and name no choice."""
        lines = [(concept.definition or "").splitlines() for concept in self.concepts]
        shared = [line for line in lines[0] if all(line in own for own in lines)]
        pairs = zip(readable(self.choices), lines, strict=True)
        named = [(choice, line) for choice, own in pairs for line in own if line not in shared]
        return [("", line) for line in shared] + named

    def answer_in(self, labels: np.ndarray) -> int | None:
        own = labels[list(self.columns)]
        if self.amount is not None:
            return int(own[0]) if isinstance(self.amount, Grade) and own[0] % 1 == 0 else None
        if (own == 1).any():
            return int(np.nanargmax(own))
        return _NONE if (own == 0).all() else None


def questions_of(vocabulary: Vocabulary) -> list[Question]:
    """One for each exclusive group, and one for each other concept."""
    groups = [(name, members) for name, members in vocabulary.groups.items() if len(members) > 1]
    grouped = {column for _, members in groups for column in members}
    lone = [(name, [j]) for j, name in enumerate(vocabulary.names) if j not in grouped]
    asked = [Question(name, members, vocabulary.take(members)) for name, members in groups + lone]
    return sorted(asked, key=lambda question: question.columns[0])


def readable(names: Sequence[str]) -> list[str]:
    """Column names as words, unless two would then read alike."""
    worded = [_in_words(name) for name in names]
    return worded if len(set(worded)) == len(set(names)) else list(names)


def _in_words(name: str) -> str:
    words = re.sub(r"(?<=[a-z]{2})[A-Z](?=[a-z]{2})", lambda found: f" {found[0].lower()}", name)
    return " ".join(words.replace("::", ": ").replace("_", " ").split()) or name
