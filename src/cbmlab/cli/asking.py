"""`predict --ask`: an expert answers a model's questions at the terminal."""

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.console import say
from cbmlab.data.kinds import ConceptKind
from cbmlab.models.concept_model import ConceptModel
from cbmlab.report.explanation import chance
from cbmlab.report.questions import Question, questions_of

_SKIPS = ("", "?")


def ask_in_turn(model: ConceptModel, image: Any, given: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the interventions: those given, and the answers. The end of the input stops it."""
    questions = {question.title: question for question in questions_of(model.vocabulary)}
    answers = dict(given)
    asked: set[str] = set()
    while True:
        row = model.predict_table(image, answers).iloc[0]
        said = row["prediction"]
        is_class = isinstance(said, str)
        say(
            f"It says {said} ({chance(row['prob:' + said])})."
            if is_class
            else f"It says {said:.3g}."
        )
        worth_asking = model.questions(image, answers)["concept"]
        title = next((title for title in worth_asking if title not in asked), None)
        if title is None:
            unanswered = "Only what you skipped could change that."
            say(unanswered if len(worth_asking) else "No answer would change that.")
            return answers
        asked.add(title)
        present = row.reindex([f"present:{name}" for name in questions[title].concepts.names])
        answer = _ask(questions[title], present.to_numpy(float))
        if answer is None:
            return answers
        answers |= answer


def _ask(question: Question, chances: np.ndarray) -> dict[str, float] | None:
    """Empty if it is skipped, and None if the expert stops. `chances` are the model's own."""
    names = question.concepts.names
    if (kind := question.concepts.kinds[0]).is_ordered:
        return _ask_for_amount(names[0], kind)
    none = dict.fromkeys(names, 0.0)
    replies: dict[str, dict[str, float]] = {skip: {} for skip in _SKIPS}
    if len(names) == 1:
        replies |= dict.fromkeys(("y", "yes", "1"), dict.fromkeys(names, 1.0))
        replies |= dict.fromkeys(("n", "no", "0"), none)
        offered = ["y or n"]
    else:
        offered = [f"{number} {choice}" for number, choice in enumerate(question.choices, 1)]
        if not np.isclose(chances.sum(), 1):  # else some member is always true
            offered.append("n none of these")
            replies["n"] = none
        numbers = range(1, len(names) + 1)
        for keys in (map(str.casefold, question.choices), map(str, numbers)):
            replies |= {key: none | {name: 1.0} for key, name in zip(keys, names, strict=True)}
    for reply in _replies(f"{question.title}? {', '.join(offered)}"):
        if reply.casefold() in replies:
            return replies[reply.casefold()]
        say(f"'{reply}' is not one of the answers.")
    return None


def _ask_for_amount(name: str, kind: ConceptKind) -> dict[str, float] | None:
    for reply in _replies(f"{name}? {kind.values_in_words}"):
        if reply in _SKIPS:
            return {}
        value = float(pd.to_numeric(reply, errors="coerce"))
        if np.isfinite(value) and kind.admits(np.array(value)):
            return {name: value}
        say(f"'{reply}' is not {kind.values_in_words}.")
    return None


def _replies(question: str) -> Iterator[str]:
    """Asks again for each, until the expert stops or the input ends."""
    while True:
        say(f"{question}; Enter skips, q stops")
        line = sys.stdin.readline()
        if not line or line.strip().casefold() == "q":
            return
        yield line.strip()
