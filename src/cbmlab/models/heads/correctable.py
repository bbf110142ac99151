"""A head that reads calibrated probabilities, and has learned from corrected ones."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from cbmlab.models.heads.fitting import fit_weights
from cbmlab.models.heads.linear import LinearHead, SparseHeadOptions
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.method import FittedCBM, TrainingData

_LOGITS_APART = 8.0  # absent and present, so that a penalty weighs as it does on logits
_ROWS = 6000  # that the copies of the train rows come to
_LEAST_COPIES = 2
_STEPS = 4  # of an amount, within which rows count as having the same label
_TOLERANCE = 1e-4


class CorrectableHeadOptions(SparseHeadOptions):
    signs: bool = Field(
        default=True,
        description="Let a concept count only for the classes that it goes with in its labels.",
    )
    lam: float = Field(
        default=1e-3,
        ge=0,
        description="The head's l1 penalty; more gives fewer concepts for each class.",
    )
    alpha: float = Field(
        default=0.02, gt=0, le=1, description="The l1 share of the head's penalty."
    )


def correctable_cbm(
    data: TrainingData,
    extractor: Extractor,
    options: CorrectableHeadOptions,
    probabilities: np.ndarray,
    labels: np.ndarray,
    is_held_out: np.ndarray | None = None,
) -> FittedCBM:
    """`extractor` gives calibrated log odds. `probabilities` and `labels` are (n, k).

    The head learns from copies of the train rows, each with a random share of its concepts set to
    their labels. The mask `is_held_out` has the rows whose probabilities are like a new image's;
    None stands for all. Each other row borrows those of a held-out row with the same label.
    """
    from cbmlab.models.sparse_head import SparseHead

    rng = np.random.default_rng(data.seed)
    train = np.flatnonzero(data.train)
    rows = np.tile(train, max(_LEAST_COPIES, _ROWS // len(train)))
    shares = rng.uniform(-0.25, 1.25, len(rows))  # so some have no correction, and some all
    mixed = probabilities[rows]
    for members in data.vocabulary.choices:
        own = labels[:, members]
        is_known = ~np.isnan(own).any(axis=1)
        if is_held_out is not None:
            answers = (_STEPS * np.nan_to_num(own)).round() @ np.arange(1, len(members) + 1)
            donors = _donors(answers, is_held_out & is_known, rows, rng)
            borrows = (is_known & ~is_held_out)[rows]
            mixed[np.ix_(borrows, members)] = probabilities[np.ix_(donors[borrows], members)]
        # A row without the label is corrected to that of another row of its class.
        donors = np.where(is_known[rows], rows, _donors(data.classes, is_known, rows, rng))
        is_corrected = is_known[donors] & (rng.random(len(rows)) < shares)
        mixed[np.ix_(is_corrected, members)] = own[donors[is_corrected]]
    head = SparseHead(options.lam, options.alpha, tol=_TOLERANCE)
    found = fit_weights(mixed, rows, data, head, options.signs, _LOGITS_APART)
    return FittedCBM(
        data,
        replace(extractor, activation="sigmoid"),
        LinearHead(found.weight, found.bias),
        "probabilities",
        is_calibrated=True,
        is_correctable=True,
    )


def _donors(
    keys: np.ndarray, may_give: np.ndarray, rows: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each of `rows`, a random one among itself and the rows in `may_give` with its key."""
    pool = np.flatnonzero(may_give)
    pool = pool[np.argsort(keys[pool], kind="stable")]
    first = np.searchsorted(keys[pool], keys[rows], side="left")
    end = np.searchsorted(keys[pool], keys[rows], side="right")
    drawn = rng.integers(first, end + 1)
    return np.where(drawn < end, np.append(pool, 0)[drawn], rows)
