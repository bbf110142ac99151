"""The page on which an expert labels images."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from cbmlab.data.inputs import Shown
from cbmlab.report.expert_page import picture_of, render_expert_page, storage_key
from cbmlab.report.questions import Question, readable
from cbmlab.tables.table import escape_formula

_EXAMPLES_OF_A_CHOICE = 3
_MOST_EXAMPLES = 80
_EXAMPLE_SIDE = 448


def render_labelling_page(
    name: str,
    images: Mapping[str, Shown],
    headers: Sequence[str],
    questions: Sequence[Question],
    labelled: Sequence[tuple[Shown, np.ndarray]] = (),
) -> str:
    """`labelled` holds other images with their (k,) labels, of which some become examples."""
    titles = readable([question.title for question in questions])
    asked = [
        {
            "title": title,
            "columns": question.columns,
            "names": readable(question.choices),
            "none": question.own_none,
            "definitions": question.definitions,
            "scale": question.scale,
        }
        for title, question in zip(titles, questions, strict=True)
    ]
    return render_expert_page(
        "labelling",
        name,
        labelling_key(images, headers, questions),
        images,
        questions=asked,
        headers=list(map(escape_formula, headers)),
        examples=_examples(labelled, questions),
    )


def labelling_key(
    images: Mapping[str, Shown], headers: Sequence[str], questions: Sequence[Question]
) -> str:
    sheet = {
        "ids": list(map(escape_formula, images)),
        "headers": list(map(escape_formula, headers)),
    }
    asked = [json.dumps(sheet), list(map(_identity, questions))]
    return storage_key("labels", asked, list(images.values()))


def _identity(question: Question) -> dict[str, Any]:
    """Browsers hold answers under a hash of this, so it must not change."""
    return {
        "title": question.title,
        "columns": question.columns,
        "names": question.choices,
        "hints": [" / ".join(concept.prompts) for concept in question.concepts],
    } | ({"kind": question.amount.name} if question.amount else {})


def _examples(
    labelled: Sequence[tuple[Shown, np.ndarray]], questions: Sequence[Question]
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
