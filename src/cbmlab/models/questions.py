"""What an expert should check next in one image, until no answer would change the decision."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.data.kinds import corrected_scores
from cbmlab.metrics.questions import DOUBT_OF_AN_AMOUNT, question_gains
from cbmlab.models.calibration.thresholds import decide
from cbmlab.models.cbm import ForwardPass
from cbmlab.models.record import ModelRecord
from cbmlab.report.questions import Question, questions_of

_DRAWS = 400  # of all the open answers together
_AMOUNTS_TRIED = 5
_NEGLIGIBLE = 0.05  # the share of those that may change a settled decision


def open_questions(model: ModelRecord, found: ForwardPass) -> pd.DataFrame:
    """`found` is of one input."""
    cbm = model._cbm
    chances = found.presence[0]
    is_set = found.intervened[0]
    chances = np.where(np.isnan(chances), 0.5, chances)  # of a model without a calibration
    questions = questions_of(model.vocabulary)
    units = np.empty(len(chances), dtype=np.int64)
    for unit, question in enumerate(questions):
        units[question.columns] = unit

    def logits_given(settings: np.ndarray) -> np.ndarray:
        scores = np.repeat(found.scores, len(settings), axis=0)
        ends = cbm.intervention_values
        scores = corrected_scores(model.vocabulary.kinds, scores, settings, ends, cbm.is_monotone)
        return cbm.logits(np.repeat(found.features, len(settings), axis=0), scores)

    def changes_decision(settings: np.ndarray) -> np.ndarray:
        return decide(logits_given(settings), model.classes, cbm.threshold) != found.predictions

    lowest, highest = (np.where(np.eye(len(chances)), end, np.nan) for end in model.vocabulary.ends)
    effects = (logits_given(highest) - logits_given(lowest)).T
    doubts = np.where(model.vocabulary.is_ordered, DOUBT_OF_AN_AMOUNT, chances)
    gains = question_gains(found.probabilities, effects, doubts[None], units)[0]
    matters = (np.ptp(effects, axis=0) > 0) & ~model.vocabulary.is_measured
    asked = [
        unit
        for unit, question in enumerate(questions)
        if matters[question.columns].any() and not is_set[question.columns].all()
    ]

    rng = np.random.default_rng(0)
    singly = [np.full((1, len(chances)), np.nan)]
    together = np.full((_DRAWS, len(chances)), np.nan)
    for question in (questions[unit] for unit in asked):
        answers, odds = _answers(question, chances, is_set)
        singly.append(answers)
        drawn = answers[rng.choice(len(answers), _DRAWS, p=odds)]
        together[:, question.columns] = drawn[:, question.columns]
    may_change = changes_decision(np.vstack(singly)).any()
    if not may_change and changes_decision(together).mean() < _NEGLIGIBLE:
        asked = []
    table = pd.DataFrame({"concept": [questions[u].title for u in asked], "gain": gains[asked]})
    return table.sort_values("gain", ascending=False, kind="stable", ignore_index=True)


def _answers(
    question: Question, chances: np.ndarray, is_set: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The settings that each possible answer makes, (answers, k), and their probabilities."""
    columns = np.array(question.columns)
    if (kind := question.concepts.kinds[0]).is_ordered:
        shares = np.linspace(0, 1, _AMOUNTS_TRIED)
        odds = softmax(-((shares - chances[columns[0]]) ** 2) / (2 * DOUBT_OF_AN_AMOUNT))
        answers = np.full((len(shares), len(chances)), np.nan)
        answers[:, columns[0]] = kind.low + (kind.high - kind.low) * shares
        return answers, odds
    members = columns[~is_set[columns]]
    odds = np.append(chances[members], 1 - chances[members].sum()).clip(min=0)
    answers = np.full((len(odds), len(chances)), np.nan)
    answers[:, members] = np.eye(len(odds), len(members))
    if len(columns) > 1 and odds[-1] < 1e-9:  # some member is always true
        return answers[:-1], odds[:-1] / odds[:-1].sum()
    return answers, odds / odds.sum()
