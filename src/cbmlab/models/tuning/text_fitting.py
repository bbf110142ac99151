"""Tuning a sentence encoder on the true concepts."""

import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cbmlab.cache_folder import Kind
from cbmlab.data.dataset import content_hash
from cbmlab.encoders.sentences import Pieces, SentenceEncoder
from cbmlab.encoders.transfers import send
from cbmlab.errors import InputError, listing
from cbmlab.models.method import TrainingData
from cbmlab.models.tuning.descent import cached_tuning, descend
from cbmlab.models.tuning.objective import Objective
from cbmlab.models.tuning.options import TuningOptions
from cbmlab.models.tuning.text_network import TunedTextNetwork, features_of, logits_of

if TYPE_CHECKING:
    from torch import Tensor

VERSION = 1  # raise it when the same data and options would tune another network
_RATE, _LAYER_RATE, _BATCH = 2e-4, 1e-3, 32
_WIDTH_OF_THE_RATE = 384  # a wider network takes a lower one
_TEXTS = 260  # are read in all, times the square root of the number that are labelled
_MOST_EPOCHS = 24
_SORTED_BATCHES = 16  # among so many, texts of like length go together, and need less padding
_SAMPLED_TEXTS = 64  # whose features centre and scale the layer's inputs
_OF_IMAGES = ("image_size", "magnification", "flips", "point_side")


def tune_on_texts(data: TrainingData, options: TuningOptions) -> TunedTextNetwork:
    """On the train rows' labels. The result is cached, so a run that is started again skips it."""
    encoder = data.encoder
    assert isinstance(encoder, SentenceEncoder)
    stated = options.model_dump(exclude_defaults=True)
    if unused := [name for name in _OF_IMAGES if name in stated]:
        raise InputError(f"Only images have {listing(unused)}. Leave that out for texts.")
    labels = np.where(data.train[:, None], data.concepts, np.nan)
    amounts = np.flatnonzero(data.vocabulary.is_ordered)
    objective = Objective(labels, data.vocabulary.choices, data.classes, amounts)
    choices = np.empty(len(data.vocabulary), dtype=np.int64)
    for number, members in enumerate(data.vocabulary.choices):
        choices[members] = number
    size = options.batch_size or _BATCH
    schedule = _schedule(data, labels, options.steps, size)

    store = encoder.cache(Kind.NETWORKS, input="tuning", version=VERSION)
    key = content_hash(options.lr, data.inputs.digests(), labels, data.classes, choices, schedule)

    def tuned(unfinished: str) -> tuple[dict[str, "Tensor"], dict[str, "Tensor"]]:
        network = encoder.load("float32")
        # Few of its words occur in any one data set, and they are half of a small network.
        network.get_input_embeddings().requires_grad_(False)
        learning = {name: own for name, own in network.named_parameters() if own.requires_grad}
        pieces = encoder.pieces(data.inputs)
        sample = [pieces[row] for row in schedule.ravel()[:_SAMPLED_TEXTS]]
        layer = _new_layer(features_of(encoder, network, sample).detach(), objective.bias)

        def losses(steps: Sequence[int]) -> Iterator["Tensor"]:
            for rows in schedule[list(steps)]:
                features = features_of(encoder, network, [pieces[row] for row in rows])
                yield objective(logits_of(features, layer), rows)

        data.workload.forecast(lambda: _seconds(losses, schedule, pieces, data))
        usual = _RATE * min(1, _WIDTH_OF_THE_RATE / network.config.hidden_size) ** 2
        groups: list[dict[str, Any]] = [
            {"params": list(learning.values()), "lr": options.lr or usual},
            {"params": [layer["weight"], layer["bias"]], "lr": _LAYER_RATE},
        ]
        descend(groups, losses, len(schedule), store, unfinished)
        return learning, layer

    weights, layer = cached_tuning(store, key, tuned)
    data.workload.count_fit()
    return TunedTextNetwork(choices, np.array(objective.may_be_none), weights, layer)


def _schedule(data: TrainingData, labels: np.ndarray, steps: int | None, size: int) -> np.ndarray:
    """(steps, size) rows. It goes through the labelled ones in epochs."""
    rng = np.random.default_rng(data.seed)
    labelled = np.flatnonzero(~np.isnan(labels).all(axis=1))
    usual = min(_TEXTS * np.sqrt(len(labelled)), _MOST_EPOCHS * len(labelled))
    count = size * (steps or int(np.ceil(usual / size)))
    epochs = [rng.permutation(labelled) for _ in range(0, count, len(labelled))]
    rows = np.concatenate(epochs)[:count]
    lengths = np.array(list(map(len, data.inputs)))
    # Within one epoch, or a text's repeats would meet in one batch.
    span = size * int(np.clip(len(labelled) // size, 1, _SORTED_BATCHES))
    runs = (rows[start : start + span] for start in range(0, count, span))
    ordered = (run[np.argsort(lengths[run], kind="stable")].reshape(-1, size) for run in runs)
    return np.concatenate([rng.permutation(batches) for batches in ordered])


def _new_layer(sample: "Tensor", bias: np.ndarray) -> dict[str, "Tensor"]:
    spread = sample.var(dim=0, correction=0).mean().sqrt()
    return {
        "centre": sample.mean(dim=0),
        "spread": spread.where(spread > 1e-6, 1).reshape(1),
        "weight": sample.new_zeros(len(bias), sample.shape[1]).requires_grad_(),
        "bias": send(bias, sample.device).requires_grad_(),
    }


def _seconds(losses: Any, schedule: np.ndarray, pieces: list[Pieces], data: TrainingData) -> float:
    """To tune, and to read the command's texts at a third of the cost. Time goes by the tokens."""
    tokens = np.array([sum(map(len, own)) for own in pieces])
    of_steps = tokens[schedule].sum(axis=1)
    typical = int(np.argsort(of_steps)[len(of_steps) // 2])
    times = []
    for _ in range(2):  # the first pass sets the device up
        start = time.perf_counter()
        (loss,) = losses([typical])
        loss.backward()
        loss.item()  # waits for the device
        times.append(time.perf_counter() - start)
    read = max(data.workload.images, len(pieces)) * tokens.mean() / 3
    return float(min(times) * (of_steps.sum() + read) / of_steps[typical])
