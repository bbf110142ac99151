"""Attention over patches, learned from concept labels where no mark says where to look."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logit

from cbmlab.console import progress
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.models.method import TrainingData
from cbmlab.models.training.adamw import AdamW

if TYPE_CHECKING:
    from torch import Tensor

_BATCH, _LEARNING_RATE, _WEIGHT_DECAY = 32, 3e-3, 0.05
_MOST_EPOCHS = 8  # longer, it memorises a small set, whose held-out scores then flatter it
_SCALE_IMAGES = 64


def fit_queries(
    data: TrainingData, encoder: PatchEncoder, choices: Sequence[Sequence[int]], steps: int
) -> np.ndarray:
    """(choices, width): a query for each list of columns of `data.concepts`, which are yes or no.

    Each learns together with a linear classifier on what it pools, which is then thrown away.
    """
    from torch.nn.functional import binary_cross_entropy_with_logits

    if not choices:
        return np.zeros((0, encoder.width), dtype=np.float32)
    rng = np.random.default_rng(data.seed)
    labels = data.concepts[:, np.concatenate(choices)]
    query_of = data.tensor(np.repeat(np.arange(len(choices)), list(map(len, choices))))
    rows = np.flatnonzero(data.train & ~np.isnan(labels).all(axis=1))
    steps = min(steps, -(-_MOST_EPOCHS * len(rows) // _BATCH))

    def drawn(count: int) -> np.ndarray:
        return rng.choice(rows, min(count, len(rows)), replace=False)

    def patches_of(batches: list[np.ndarray]) -> Iterator["Tensor"]:
        images = data.inputs.take(np.concatenate(batches))
        for _, patches in encoder.stream_patches(images, [encoder.depth], len(batches[0])):
            yield patches[encoder.depth]

    (sample,) = patches_of([drawn(_SCALE_IMAGES)])
    batches = [drawn(_BATCH) for _ in range(steps)]
    mean = sample.mean(dim=(0, 1))
    spread = sample.std(dim=(0, 1)).clamp(min=1e-6)
    queries = data.parameter(np.zeros((len(choices), encoder.width)))
    weight = data.parameter(np.zeros((labels.shape[1], encoder.width)))
    bias = data.parameter(logit(np.nanmean(labels[rows], axis=0).clip(0.01, 0.99)))
    optimiser = AdamW([queries, weight, bias], _LEARNING_RATE, _WEIGHT_DECAY)
    with progress("Learning attention", steps, passing=True) as advance:
        for step, patches in enumerate(patches_of(batches)):
            attention = (patches @ (queries / spread).T).softmax(dim=1)
            pooled = (attention.mT @ patches - mean) / spread
            logits = (pooled[:, query_of] * weight).sum(dim=-1) + bias
            wanted = data.tensor(labels[batches[step]])
            is_known = ~wanted.isnan()
            optimiser.rate = _LEARNING_RATE * (1 - step / steps)
            optimiser.descend(
                binary_cross_entropy_with_logits(logits, wanted.nan_to_num(), is_known)
            )
            advance(1)
    return (queries / spread).detach().cpu().numpy()
