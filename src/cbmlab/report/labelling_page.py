"""The page on which an expert labels images."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbmlab.data.images import ImageRef
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.names import name_key
from cbmlab.report.expert_page import picture_of, readable, render_expert_page, storage_key
from cbmlab.tables.table import escape_formula

_NONE = -1  # as the page numbers "no" and "none of these"
_WORDS_FOR_NONE = ("nil", "none", "no", "absent", "neither", "nothing", "none of these", "other")
_EXAMPLES_OF_A_CHOICE, _MOST_EXAMPLES, _EXAMPLE_SIDE = 3, 80, 448


@dataclass(frozen=True)
class Question:
    title: str
    columns: Sequence[int]  # of the sheet's concepts; several make a choice of one
    concepts: Vocabulary

    @property
    def choices(self) -> list[str]:
        return [name.removeprefix(f"{self.title}: ") for name in self.concepts.names]

    @property
    def own_none(self) -> int | None:
        """The choice that already says "none of these", if there is one."""
        keys = list(map(name_key, self.choices))
        return next((keys.index(word) for word in _WORDS_FOR_NONE if word in keys), None)

    def answer_in(self, labels: np.ndarray) -> int | None:
        own = labels[list(self.columns)]
        if (own == 1).any():
            return int(np.nanargmax(own))
        return _NONE if (own == 0).all() else None


def render_labelling_page(
    name: str,
    images: Mapping[str, ImageRef],
    headers: Sequence[str],
    questions: Sequence[Question],
    labelled: Sequence[tuple[ImageRef, np.ndarray]] = (),
) -> str:
    """`labelled` holds other images with their (k,) labels, of which some become examples."""
    sheet = {
        "ids": list(map(escape_formula, images)),
        "headers": list(map(escape_formula, headers)),
    }
    titles = readable([question.title for question in questions])
    asked = [
        {
            "title": title,
            "columns": question.columns,
            "names": readable(question.choices),
            "none": question.own_none,
            "definitions": [concept.definition for concept in question.concepts],
        }
        for title, question in zip(titles, questions, strict=True)
    ]
    shown = list(images.values())
    key = storage_key("labels", [json.dumps(sheet), list(map(_identity, questions))], shown)
    examples = _examples(labelled, questions)
    return render_expert_page(
        "labelling", name, key, shown, sheet, questions=asked, examples=examples
    )


def _identity(question: Question) -> dict[str, Any]:
    """Browsers hold answers under a hash of this, so it must not change."""
    return {
        "title": question.title,
        "columns": question.columns,
        "names": question.choices,
        "hints": [" / ".join(concept.prompts) for concept in question.concepts],
    }


def _examples(
    labelled: Sequence[tuple[ImageRef, np.ndarray]], questions: Sequence[Question]
) -> list[dict[str, Any]]:
    """A few images that show every choice between them: each once, before any is shown again."""
    answers = [[question.answer_in(labels) for question in questions] for _, labels in labelled]
    shows = [[pair for pair in enumerate(own) if pair[1] is not None] for own in answers]
    shown = Counter[tuple[int, int | None]]()
    chosen: dict[int, None] = {}
    for wanted in range(1, _EXAMPLES_OF_A_CHOICE + 1):
        for place, pairs in enumerate(shows):
            is_needed = place not in chosen and any(shown[pair] < wanted for pair in pairs)
            if is_needed and len(chosen) < _MOST_EXAMPLES:
                chosen[place] = None
                shown.update(pairs)
    return [
        {"picture": picture_of(labelled[place][0], _EXAMPLE_SIDE)[0], "answers": answers[place]}
        for place in chosen
    ]
