"""Reading yes or no from a chat model's reply."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

FOLLOW_UP = "Answer with one word, Yes or No."
LEAST_MASS = 0.5  # that yes and no must have together for their ratio to be an answer
_THINKING = re.compile(r"<think>.*?(</think>|$)", re.DOTALL)
_HEDGE = re.compile(r"\bno (idea|way|image|picture|clear|answer)\b|\byes\W+(and|or)?\W*no\b")


@dataclass(frozen=True)
class Reading:
    chance: float  # of yes; NaN if there is no answer
    cause: str | None = None  # of there being none
    is_final: bool = True


def read_reply(text: str) -> Reading:
    """A reply must open with yes or no, or call it the answer: a passing "no" doesn't count."""
    spoken = _THINKING.sub("", text).strip()
    found = re.search(r"(?:^|\banswer(?: is)?)\W*(yes|no)\b(?![-'])", spoken.lower())
    if found and not _HEDGE.search(spoken.lower()):
        return Reading(float(found[1] == "yes"))
    if spoken:
        return Reading(math.nan, f"the reply was neither yes nor no: {spoken[:80]!r}")
    return Reading(math.nan, "the reply was empty")


def chance_of_yes(
    tokens: Sequence[tuple[str, Mapping[str, float]]], said_yes: bool
) -> float | None:
    """From the tokens and their rivals' log probabilities, if the first word is the answer."""
    first = next(((token, rivals) for token, rivals in tokens if word_of(token)), None)
    if first is None or word_of(first[0]) != ("yes" if said_yes else "no"):
        return None
    yes, no = (
        sum(math.exp(log) for token, log in first[1].items() if word_of(token) == word)
        for word in ("yes", "no")
    )
    return yes / (yes + no) if yes + no > 0 and len(first[1]) > 1 else None


def word_of(token: str) -> str:
    """`yes` for "Yes", " yes" and the marks that tokenizers put for a space."""
    return re.sub(r"^[\W_Ġ]+|\W+$", "", token).lower()
