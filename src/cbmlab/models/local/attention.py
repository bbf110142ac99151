"""Attention over patches, learned from concept labels where no mark says where to look."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logit

from cbmlab.console import progress
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.models.method import TrainingData

_BATCH, _LEARNING_RATE, _WEIGHT_DECAY = 32, 3e-3, 0.05
_MOST_EPOCHS = 8  # longer, it memorises a small set, whose held-out scores then flatter it
_SCALE_IMAGES = 64


def fit_queries(
    data: TrainingData, encoder: PatchEncoder, choices: Sequence[Sequence[int]], steps: int
) -> np.ndarray:
    """(choices, width): a query for each list of columns of `data.concepts`, which are yes or no.

    Each learns together with a linear classifier on what it pools, which is then thrown away.
    """
    import torch
    from torch.nn.functional import binary_cross_entropy_with_logits

    if not choices:
        return np.zeros((0, encoder.width), dtype=np.float32)
    rng = np.random.default_rng(data.seed)
    labels = data.concepts[:, np.concatenate(choices)]
    query_of = np.repeat(np.arange(len(choices)), list(map(len, choices)))
    rows = np.flatnonzero(data.train & ~np.isnan(labels).all(axis=1))
    steps = min(steps, -(-_MOST_EPOCHS * len(rows) // _BATCH))

    def patches_of(count: int) -> tuple[np.ndarray, torch.Tensor]:
        batch = rng.choice(rows, min(count, len(rows)), replace=False)
        patches = encoder.patches(data.inputs.take(batch), [encoder.depth])
        return batch, torch.from_numpy(patches[encoder.depth]).to(data.device)

    _, sample = patches_of(_SCALE_IMAGES)
    mean = sample.mean(dim=(0, 1))
    spread = sample.std(dim=(0, 1)).clamp(min=1e-6)
    queries = data.parameter(np.zeros((len(choices), encoder.width)))
    weight = data.parameter(np.zeros((labels.shape[1], encoder.width)))
    bias = data.parameter(logit(np.nanmean(labels[rows], axis=0).clip(0.01, 0.99)))
    optimiser = torch.optim.AdamW([queries, weight, bias], weight_decay=_WEIGHT_DECAY)
    with progress("Learning attention", steps, passing=True) as advance:
        for step in range(steps):
            batch, patches = patches_of(_BATCH)
            attention = (patches @ (queries / spread).T).softmax(dim=1)
            pooled = (attention.mT @ patches - mean) / spread
            logits = (pooled[:, query_of] * weight).sum(dim=-1) + bias
            wanted = data.tensor(labels[batch])
            is_known = ~wanted.isnan()
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * (1 - step / steps)
            optimiser.zero_grad()
            binary_cross_entropy_with_logits(logits, wanted.nan_to_num(), is_known).backward()
            optimiser.step()
            advance(1)
    return (queries / spread).detach().cpu().numpy()
