"""Answers that were cached when reasoning, cut replies and an expired key could pass for answers.

Only their values were stored. They cost money, so they are kept if the model shows, on a few of the
same questions, that it replies in a way that was read correctly.
"""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from cbmlab.annotators.cached import ImageQuestions, Vectors, answer_key, stored_answers
from cbmlab.annotators.chat.local import LocalChat
from cbmlab.annotators.chat.remote import ServerChat
from cbmlab.cache import VectorCache
from cbmlab.console import say
from cbmlab.errors import InputError

_VERDICT = "earlier answers are sound"
_ASKED_AGAIN = 8
_LEAST_AGREEMENT = 0.75  # a hosted model's close calls vary from run to run


def keep_sound_answers(
    model: LocalChat | ServerChat,
    earlier: VectorCache,
    cache: VectorCache,
    tasks: Sequence[ImageQuestions],
) -> None:
    """Copy them from `earlier` to `cache`. Unknown ones are always asked again."""

    def candidates() -> Iterator[tuple[ImageQuestions, Vectors]]:
        for task in tasks:
            current = stored_answers(cache, task.image, task.questions)
            missing = [question for question in task.questions if question not in current]
            found = stored_answers(earlier, task.image, missing)
            # In process, only a 0 or a 1 was read from text, and asking again is free.
            if isinstance(model, LocalChat):
                found = {q: vector for q, vector in found.items() if 0 < vector[0] < 1}
            if known := {q: vector for q, vector in found.items() if not np.isnan(vector[0])}:
                yield task, known

    if not earlier.path.exists() or not (sample := list(islice(candidates(), _ASKED_AGAIN))):
        return
    if verdict := cache.read([_VERDICT]):
        are_sound = bool(verdict[_VERDICT][0])
    else:
        are_sound = (
            not model.thinks_first if isinstance(model, LocalChat) else _hold_up(model, sample)
        )
        cache.write({_VERDICT: np.array([are_sound])})
    if not are_sound:
        say("Answers that an earlier cbmlab cached from this model may be misread, and are unused.")
        return
    for task, known in candidates():
        cache.write({answer_key(task.image, q): vector for q, vector in known.items()})


def _hold_up(model: ServerChat, sample: Sequence[tuple[ImageQuestions, Vectors]]) -> bool:
    tasks = []
    said_yes = []
    for place, (task, known) in enumerate(sample):
        question = list(known)[place % len(known)]
        tasks.append(ImageQuestions(place, task.image, [question]))
        said_yes.append(known[question][0] > 0.5)
    again = {place: reading for place, found in model.ask(tasks) for reading in found.values()}
    for reading in again.values():
        if reading.is_outage:
            raise InputError(f"The cached answers could not be checked: {reading.cause}.")
    agree = [(reading.chance > 0.5) == said_yes[place] for place, reading in again.items()]
    are_direct = all(reading.is_direct for reading in again.values())
    return are_direct and sum(agree) >= _LEAST_AGREEMENT * len(agree)
