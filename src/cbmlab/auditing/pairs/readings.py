"""What a score might read in place of its concept, and how each edit would then have moved it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from cbmlab.auditing.pairs.changes import Changes
from cbmlab.auditing.rows import AuditRows
from cbmlab.data.splits import codes_of

_KNOTS = 8  # of a curve along one number, such as the expected stars
_ROWS_A_KNOT = 20
_SMALLEST_PROBABILITY = 1e-12


@dataclass(frozen=True, eq=False)
class Reading:
    """Least squares from some features of a row to a score."""

    name: str
    features: np.ndarray  # (n, d), centred, with 0 for unknown
    gram: np.ndarray  # (d, d), with the ridge penalty
    changes: np.ndarray  # (p, d), with 0 for unknown
    is_by_concept: bool  # so that a concept's own features, and its alternatives', are left out

    @classmethod
    def of(cls, name: str, features: np.ndarray, edits: Changes, is_by_concept: bool) -> "Reading":
        frame = pd.DataFrame(features)
        scaled = ((frame - frame.mean()) / frame.std().where(frame.std() > 0)).to_numpy()
        filled = np.nan_to_num(scaled)
        # A function of the label must be fitted in full, however rare a class.
        penalty = features.shape[1] if is_by_concept else 1e-3
        gram = filled.T @ filled + penalty * np.eye(features.shape[1])
        return cls(name, filled, gram, np.nan_to_num(edits.of(scaled)), is_by_concept)

    def moves(self, edits: Changes, concept: int) -> np.ndarray:
        """(p,) how the best fit to this concept's score moves."""
        used = ~edits.alternatives[concept] if self.is_by_concept else np.ones(len(self.gram), bool)
        score = edits.scores[:, concept]
        products = np.nan_to_num(score - np.nanmean(score)) @ self.features
        weights = np.zeros(len(used))
        weights[used] = np.linalg.solve(self.gram[np.ix_(used, used)], products[used])
        return np.asarray(self.changes @ weights)


def readings_of(sample: AuditRows, edits: Changes) -> Iterator[Reading]:
    table = sample.table
    test = sample.test
    true = [_indicators(sample.strata[test])]
    if table.label_values is not None:
        true.append(_curve(table.label_values[test]))
    yield Reading.of("label", np.hstack(true), edits, False)
    if predicted := list(_predicted(sample)):
        yield Reading.of("prediction", np.hstack(predicted), edits, False)
    # Scores that all read one predicted label give it away, even where that is not given.
    yield Reading.of("scores", edits.scores, edits, True)
    yield Reading.of("concepts", edits.truth, edits, True)


def _predicted(sample: AuditRows) -> Iterator[np.ndarray]:
    """Of the logits only the main direction: all of a head's own would restate its scores."""
    table = sample.table
    if table.predictions is not None:
        yield _indicators(table.predictions[sample.test])
    if table.predicted_values is not None:
        yield _curve(table.predicted_values[sample.test])
    if table.probabilities is not None:
        chances = table.probabilities.to_numpy(float)[sample.test]
        yield chances
        logits = np.log(chances.clip(min=_SMALLEST_PROBABILITY))
        logits = logits - logits.mean(axis=1, keepdims=True)
        logits = logits - logits.mean(axis=0)
        yield _curve(logits @ np.linalg.eigh(logits.T @ logits)[1][:, -1])


def _indicators(values: np.ndarray) -> np.ndarray:
    codes = codes_of(values)
    return np.eye(codes.max() + 1)[codes]


def _curve(values: np.ndarray) -> np.ndarray:
    """The basis of a piecewise linear function, with knots at quantiles."""
    count = int(np.clip(len(values) // _ROWS_A_KNOT, 1, _KNOTS))
    return np.asarray(np.maximum(values[:, None], np.quantile(values, np.arange(count) / count)))
