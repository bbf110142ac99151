"""ParsedReply yes or no from a chat model's reply."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cbmlab.annotators.chat.reasoning import end_of_reasoning, has_untagged_start, without_reasoning

FOLLOW_UP = "Answer with one word, Yes or No."
LEAST_MASS = 0.5  # that yes and no must have together for their ratio to be an answer
_ANSWER = re.compile(r"(?:^|\banswer(?: is)?)\W*(yes|no)\b(?![-'])")
_HEDGE = re.compile(r"\bno (idea|way|image|picture|clear|answer)\b|\byes\W+(and|or)?\W*no\b")


@dataclass(frozen=True)
class ParsedReply:
    chance: float  # of yes; NaN if there is no answer
    cause: str | None = None  # of there being none
    is_final: bool = True  # if not, a rerun asks again
    is_outage: bool = False  # the server gave no reply
    is_direct: bool = False  # the reply opened with the answer, or with tagged reasoning


def read_reply(text: str, is_cut: bool = False) -> ParsedReply:
    """A reply must open with yes or no, or call it the answer: a passing "no" doesn't count."""
    spoken = without_reasoning(text)
    if is_cut and not is_one_word_answer(text):
        return ParsedReply(math.nan, "the reply was cut off. Raise max_tokens")
    if not spoken:
        return ParsedReply(math.nan, "the reply was empty")
    answers = list(_ANSWER.finditer(spoken.lower()))
    if len({answer[1] for answer in answers}) != 1 or _HEDGE.search(spoken.lower()):
        return ParsedReply(math.nan, f"the reply was neither yes nor no: {spoken[:80]!r}")
    is_direct = answers[0].start() <= len("the ") and not has_untagged_start(text)
    return ParsedReply(float(answers[0][1] == "yes"), is_direct=is_direct)


def is_one_word_answer(text: str) -> bool:
    """Such a reply is whole, even if it used up its tokens, as under max_tokens=1."""
    return word_of(without_reasoning(text)) in ("yes", "no")


def chance_of_yes(
    tokens: Sequence[tuple[str, Mapping[str, float]]], said_yes: bool
) -> float | None:
    """From the tokens and their rivals' log probabilities, if the answer is their first word.

    Tokens of reasoning don't count.
    """
    start = end_of_reasoning("".join(token for token, _ in tokens))
    offset = 0
    for token, rivals in tokens:
        if offset >= start and word_of(token):
            if word_of(token) != ("yes" if said_yes else "no") or len(rivals) < 2:
                return None
            yes, no = (
                sum(math.exp(log) for rival, log in rivals.items() if word_of(rival) == word)
                for word in ("yes", "no")
            )
            return yes / (yes + no) if yes + no > 0 else None
        offset += len(token)
    return None


def word_of(token: str) -> str:
    """`yes` for "Yes", " yes" and the marks that tokenizers put for a space."""
    return re.sub(r"^[\W_Ġ]+|\W+$", "", token).lower()


def about_text(text: str, question: str) -> str:
    return f'Text: """{text}"""\n\n{question}'
