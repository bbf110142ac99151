"""How far a concept's edits would move its score if the score never looked at the concept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

from cbmlab.auditing.pairs.changes import Changes
from cbmlab.auditing.pairs.readings import Reading
from cbmlab.auditing.ratios import Bootstrap, divided

_FEWEST_MATCHES = 5  # originals
_AS_MUCH = 0.5  # of the move under its own edits
_STRONG_INSTRUMENT = 10  # the first stage's F, by Staiger and Stock's rule of thumb
_RIVAL_LEVEL = 0.05  # over all of one score's rivals


@dataclass(frozen=True, eq=False)
class Control:
    name: str  # a reading's; "rival" for another concept's edits; "nothing" for no move at all
    move: np.ndarray  # (1 + resamples,) the mean towards the new truth, in the score's units
    is_matched: bool = True  # false if no other edits move the reading as much
    # Whether noise cannot have made it. A head's probabilities share the noise of its scores.
    can_refute: bool = False
    rival: int | None = None


def mean_over(edits: np.ndarray, values: np.ndarray, bootstrap: Bootstrap) -> np.ndarray:
    """(1 + resamples,) of (p,) values, over a (p,) mask."""
    return bootstrap.means(np.where(edits, values, np.nan)[:, None])[:, 0]


def controls_of(
    edits: Changes, concept: int, readings: Sequence[Reading], bootstrap: Bootstrap
) -> Iterator[Control]:
    """Each is the move of a reading under the concept's own edits, times how far the score goes
    along with that reading under the other edits. `bootstrap` is over the p edits.
    """
    own = edits.own[:, concept]
    spared = edits.spared[:, concept]
    score = np.where(spared, edits.moves[:, concept], 0)
    causes = edits.directions * spared[:, None]
    inverse = np.linalg.pinv(causes.T @ causes, rcond=1e-9, hermitian=True)
    rank = round(float(np.sum(inverse * (causes.T @ causes))))
    yield Control("nothing", np.zeros(len(bootstrap.weights)), can_refute=True)
    for reading in readings:
        moves = reading.moves(edits, concept)
        expected = mean_over(own, edits.directions[:, concept] * moves, bootstrap)
        if expected[0] <= 0:
            continue
        moves = moves * spared
        if edits.count(np.abs(moves) >= _AS_MUCH * expected[0]) < _FEWEST_MATCHES:
            yield Control(reading.name, expected, is_matched=False)
            continue
        yield Control(reading.name, expected * _slope(score, moves, moves, bootstrap))
        # Stars are a noisy measure of what a classifier makes of a review, which flattens that
        # slope. The part of their move that the edited concepts explain has no such noise.
        caused = causes @ (inverse @ (moves @ causes))
        rest = np.sum((moves - caused) ** 2) / max(spared.sum() - rank, 1)
        if caused @ caused > _STRONG_INSTRUMENT * rank * rest:
            slope = _slope(score, moves, caused, bootstrap)
            yield Control(reading.name, expected * slope, can_refute=True)


def _slope(
    score: np.ndarray, moves: np.ndarray, instrument: np.ndarray, bootstrap: Bootstrap
) -> np.ndarray:
    """A resample without any move keeps a blind score's slope, 1."""
    top, bottom = bootstrap.sums(np.column_stack([score, moves]) * instrument[:, None]).T
    return np.asarray(np.nan_to_num(divided(top, bottom), nan=1))


def rival_of(edits: Changes, concept: int, bootstrap: Bootstrap) -> Iterator[Control]:
    """The other concept whose edits move this score most, if any do beyond chance."""
    causes = edits.directions * edits.spared[:, [concept]]
    others = [
        other
        for other in np.flatnonzero(causes.any(axis=0))
        if edits.count(causes[:, other] != 0) >= _FEWEST_MATCHES
    ]
    if not others:
        return
    causes = causes[:, others]
    moves = bootstrap.means(np.where(causes != 0, causes * edits.moves[:, [concept]], np.nan))
    moves = moves * np.sign(moves[0])
    bars = stats.t.isf(_RIVAL_LEVEL / 2 / len(others), (causes != 0).sum(axis=0) - 1)
    clear = np.where(moves[0] > bars * moves[1:].std(axis=0), moves[0], 0)
    if clear.any():
        yield Control("rival", moves[:, clear.argmax()], rival=int(others[clear.argmax()]))
