"""`predict --ask`: an expert answers a model's questions at the terminal."""

import sys
from collections.abc import Mapping
from typing import Any

from cbmlab.console import say
from cbmlab.models.concept_model import ConceptModel
from cbmlab.report.explanation import chance
from cbmlab.report.questions import Question, questions_of


def ask_in_turn(model: ConceptModel, image: Any, given: Mapping[str, float]) -> dict[str, float]:
    """Returns the interventions: those given, and the answers. The end of the input stops it."""
    questions = {question.title: question for question in questions_of(model.vocabulary)}
    answers = dict(given)
    asked: set[str] = set()
    while True:
        row = model.predict_table(image, answers).iloc[0]
        say(f"It says {row['prediction']} ({chance(row['prob:' + row['prediction']])}).")
        worth_asking = model.questions(image, answers)["concept"]
        title = next((title for title in worth_asking if title not in asked), None)
        if title is None:
            unanswered = "Only what you skipped could change that."
            say(unanswered if len(worth_asking) else "No answer would change that.")
            return answers
        asked.add(title)
        answer = _ask(questions[title])
        if answer is None:
            return answers
        answers |= answer


def _ask(question: Question) -> dict[str, float] | None:
    """Empty if it is skipped, and None if the expert stops."""
    names = question.concepts.names
    none = dict.fromkeys(names, 0.0)
    replies = {"": {}, "?": {}, "n": none, "no": none}
    if len(names) == 1:
        replies |= dict.fromkeys(("y", "yes", "1"), dict.fromkeys(names, 1.0)) | {"0": none}
        offered = "y or n"
    else:
        for number, (name, choice) in enumerate(zip(names, question.choices, strict=True), 1):
            replies |= dict.fromkeys((choice.casefold(), str(number)), none | {name: 1.0})
        numbered = [f"{number} {choice}" for number, choice in enumerate(question.choices, 1)]
        offered = ", ".join([*numbered, "n none of these"])
    while True:
        say(f"{question.title}? {offered}; Enter skips, q stops")
        line = sys.stdin.readline()
        reply = line.strip().casefold()
        if not line or reply == "q":
            return None
        if reply in replies:
            return replies[reply]
