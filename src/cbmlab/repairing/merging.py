"""New sheets and the record as one: which reader each is from, and which answers conflict."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from cbmlab.data.dataset import Dataset
from cbmlab.errors import counted, warn
from cbmlab.repairing.answers import Answers
from cbmlab.report.questions import Question, questions_of


@dataclass(frozen=True)
class Conflict:
    image: str
    question: str
    answers: str  # each with its source
    kept: str


def merge(record: Answers, new: Sequence[Answers], data: Dataset) -> tuple[Answers, list[Conflict]]:
    """One row for each image and reader. A reader's answer on `record` stands, and new ones of
    theirs that contradict one another are all left out.
    """
    given: dict[tuple[int, str], list[tuple[Answers, np.ndarray, np.ndarray]]] = {}
    for answers in (record, *_with_readers(record, new, len(data))):
        each = zip(answers.rows, answers.raters, answers.values, answers.unsure, strict=True)
        for row, rater, values, unsure in each:
            given.setdefault((int(row), rater), []).append((answers, values, unsure))
    merged = np.full((len(given), len(data.vocabulary)), np.nan)
    conflicts = []
    for question in questions_of(data.vocabulary):
        members = list(question.columns)
        for place, ((row, _), said) in enumerate(given.items()):
            values = _agreed([v[members] for _, v, _ in said], question)
            if values is None:
                values = _agreed([v[members] for s, v, _ in said if s is record], question)
                versions = (f"{_in_words(v[members], question)} ({s.source})" for s, v, _ in said)
                is_open = values is None or np.isnan(values).all()
                kept = "none" if is_open else _in_words(np.asarray(values), question)
                conflicts.append(Conflict(data.ids[row], question.title, "; ".join(versions), kept))
            merged[place, members] = np.nan if values is None else values
    if conflicts:
        first = conflicts[0]
        warn(
            f"{counted(len(conflicts), 'conflict')} among the answers, such as "
            f"'{first.question}' of {first.image}: {first.answers}. conflicts.csv lists them; "
            "settle them in labels.csv. If two experts gave them, give both sheets together."
        )
    rows = np.array([row for row, _ in given], dtype=int)
    raters = np.array([rater for _, rater in given], dtype=object)
    doubts = [np.any([unsure for *_, unsure in said], axis=0) for said in given.values()]
    is_unsure = np.array(doubts, dtype=bool).reshape(merged.shape) & np.isnan(merged)
    return Answers(record.source, rows, merged, is_unsure, raters), conflicts


def _with_readers(record: Answers, new: Sequence[Answers], n: int) -> list[Answers]:
    """A sheet that names no rater is from a reader whom it doesn't contradict. If there is none, it
    revises one's answers. But if it contradicts a sheet given beside it, it is another reader's.
    """
    names = dict.fromkeys(["", *record.raters])
    on_record = {name: record.take(record.raters == name).spread_over(n) for name in names}
    beside: dict[str, list[np.ndarray]] = {name: [] for name in names}
    unnamed = {i: own.spread_over(n) for i, own in enumerate(new) if not any(own.raters)}

    def is_revised(place: int) -> bool:
        return all(_contradict(unnamed[place], said) for said in on_record.values())

    named = list(new)
    for place in sorted(unnamed, key=is_revised):
        values = unnamed[place]
        free = [
            n for n, others in beside.items() if not any(_contradict(values, o) for o in others)
        ]
        agreeing = [n for n in free if n not in on_record or not _contradict(values, on_record[n])]
        name = next(iter(agreeing or free), f"reader {len(beside) + 1}")
        beside.setdefault(name, []).append(values)
        named[place] = replace(new[place], raters=np.full(len(new[place].rows), name, dtype=object))
    return named


def _contradict(first: np.ndarray, second: np.ndarray) -> bool:
    return bool((np.abs(first - second) > 0).any())


def _agreed(versions: Sequence[np.ndarray], question: Question) -> np.ndarray | None:
    """The answers to one question as one, with a yes ruling out the rest; None if they clash."""
    if not versions:
        return None
    if question.amount is not None:
        value = np.fmax.reduce(versions)
        return None if _contradict(np.array(versions), value) else np.asarray(value)
    yes, no = (np.equal(versions, value).any(axis=0) for value in (1, 0))
    if yes.sum() > 1 or (yes & no).any():
        return None
    return np.where(yes, 1.0, np.where(no | yes.any(), 0.0, np.nan))


def _in_words(values: np.ndarray, question: Question) -> str:
    names = question.concepts.names
    if np.isnan(values).all():
        return "no answer"
    if question.amount is not None:
        return f"{values[0]:g}"
    if len(names) == 1:
        return "yes" if values[0] else "no"
    yes, no = ([n for n, v in zip(names, values, strict=True) if v == value] for value in (1, 0))
    return " and ".join(yes) or f"not {', '.join(no)}"
