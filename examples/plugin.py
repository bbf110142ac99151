"""A plugin: a concept embedding model (Espinosa Zarlenga et al., 2022), and the Brier score.

cbmlab run shapes --method cbm --method cem --metric brier --plugin examples/plugin.py --out out
"""

import copy

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy, cross_entropy

import cbmlab


class CemOptions(cbmlab.Options):
    embedding_size: int = Field(default=16, ge=1, description="The width of each embedding.")
    concept_weight: float = Field(default=5, ge=0, description="Of the concepts' loss.")
    interventions: float = Field(default=0.25, ge=0, le=1, description="Their rate in training.")
    lr: float = Field(default=3e-3, gt=0, description="The learning rate.")
    epochs: int = Field(default=60, ge=1, description="Passes over the train rows.")


class Cem(nn.Module):
    def __init__(self, width: int, concepts: int, classes: int, options: CemOptions) -> None:
        super().__init__()
        size = options.embedding_size
        self.states = nn.Sequential(  # an embedding for present, and one for absent
            nn.BatchNorm1d(width, affine=False),
            nn.Linear(width, concepts * 2 * size),
            nn.LeakyReLU(),
            nn.Unflatten(1, (concepts, 2, size)),
        )
        self.scorer = nn.Linear(2 * size, 1)
        self.head = nn.Linear(concepts * size, classes)

    def concepts(self, features: Tensor) -> Tensor:
        return self.scorer(self.states(features).flatten(2))[:, :, 0].sigmoid()

    def embeddings(self, features: Tensor, scores: Tensor) -> Tensor:
        present, absent = self.states(features).unbind(dim=2)
        return absent + scores[:, :, None] * (present - absent)

    def classify(self, features: Tensor, scores: Tensor) -> Tensor:
        return self.head(self.embeddings(features, scores).flatten(1))


def fit_cem(data: cbmlab.TrainingData, options: CemOptions) -> Cem:
    features, classes = data.tensor(data.features), data.tensor(data.classes)
    known = data.tensor(~np.isnan(data.concepts))
    truth = data.tensor(np.nan_to_num(data.concepts))
    model = Cem(features.shape[1], truth.shape[1], len(data.class_names), options).to(data.device)
    optimiser = torch.optim.AdamW(model.parameters(), options.lr)

    def loss(rows: Tensor, rate: float) -> Tensor:
        scores = model.concepts(features[rows])
        corrected = torch.where(torch.rand_like(scores) < rate * known[rows], truth[rows], scores)
        on_label = cross_entropy(model.classify(features[rows], corrected), classes[rows])
        on_concepts = binary_cross_entropy(scores, truth[rows], known[rows])
        return on_label + options.concept_weight * on_concepts

    train, val = (data.tensor(np.flatnonzero(rows)) for rows in (data.train, ~data.train))
    best, least = model, np.inf
    for _ in range(options.epochs):
        model.train()
        for rows in train[torch.randperm(len(train))].tensor_split(1 + len(train) // 128):
            optimiser.zero_grad()
            loss(rows, options.interventions).backward()
            optimiser.step()
        model.eval()
        current = loss(val, rate=0).item()
        if current < least:
            best, least = copy.deepcopy(model), current
    return best


def brier(scores: np.ndarray, truth: np.ndarray, scale: str) -> float | cbmlab.Result:
    """The mean squared gap between the concepts' probabilities and their truth."""
    if scale == "cosines":
        return cbmlab.Result(np.nan, note="needs probabilities or logits")
    chances = (1 + np.tanh(scores / 2)) / 2 if scale == "logits" else scores
    return float(np.nanmean((chances - truth) ** 2))


CEM = cbmlab.Method("cem", fit_cem, CemOptions, supervision="truth", network=Cem)
BRIER = cbmlab.Metric("brier", brier, better="lower", label="Brier")
