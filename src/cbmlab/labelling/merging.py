"""Joining answers from several sheets, without losing or overwriting any."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from cbmlab.data.dataset import Dataset
from cbmlab.errors import counted, warn
from cbmlab.labelling.answers import Answers, questions_of


@dataclass(frozen=True)
class Conflict:
    image: str
    question: str
    answers: str  # each with its source
    kept: str


def merge(record: Answers, new: Iterable[Answers], data: Dataset) -> tuple[Answers, list[Conflict]]:
    """An answer on `record` stands. New ones that contradict one another are all left out."""
    given: dict[int, list[tuple[Answers, np.ndarray]]] = {}
    for answers in (record, *new):
        for row, values in zip(answers.rows.tolist(), answers.values, strict=True):
            given.setdefault(row, []).append((answers, values))
    merged, conflicts = np.full((len(given), len(data.vocabulary)), np.nan), []
    for question, members in questions_of(data.vocabulary).items():
        names = data.vocabulary.take(members).names
        for place, (row, said) in enumerate(given.items()):
            values = _agreed([v[members] for _, v in said])
            if values is None:
                values = _agreed([v[members] for source, v in said if source is record])
                versions = (f"{_in_words(v[members], names)} ({s.source})" for s, v in said)
                kept = (
                    "none" if values is None or np.isnan(values).all() else _in_words(values, names)
                )
                conflicts.append(Conflict(data.ids[row], question, "; ".join(versions), kept))
            merged[place, members] = np.nan if values is None else values
    if conflicts:
        first = conflicts[0]
        warn(
            f"{counted(len(conflicts), 'conflict')} among the answers, such as "
            f"'{first.question}' of {first.image}: {first.answers}. conflicts.csv lists them; "
            "settle them in labels.csv."
        )
    return Answers(record.source, np.array(list(given), dtype=int), merged), conflicts


def _agreed(versions: Sequence[np.ndarray]) -> np.ndarray | None:
    """The answers to one question as one, with a yes ruling out the rest; None if they clash."""
    if not versions:
        return None
    yes, no = (np.equal(versions, value).any(axis=0) for value in (1, 0))
    if yes.sum() > 1 or (yes & no).any():
        return None
    return np.where(yes, 1.0, np.where(no | yes.any(), 0.0, np.nan))


def _in_words(values: np.ndarray, names: Sequence[str]) -> str:
    if np.isnan(values).all():
        return "no answer"
    if len(names) == 1:
        return "yes" if values[0] else "no"
    yes, no = ([n for n, v in zip(names, values, strict=True) if v == value] for value in (1, 0))
    return " and ".join(yes) or f"not {', '.join(no)}"
