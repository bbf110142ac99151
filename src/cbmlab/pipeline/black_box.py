"""The reference that shows what a bottleneck costs: a linear probe on a model's own features."""

from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.cache import VectorCache
from cbmlab.cache_folder import Kind
from cbmlab.data.dataset import Dataset, content_hash
from cbmlab.data.score_tables import Outputs
from cbmlab.encoders.protocol import Encoder
from cbmlab.models.calibration.thresholds import decide, log_odds
from cbmlab.models.training.data import learning_rows
from cbmlab.pipeline.evaluation import Evaluation, deal
from cbmlab.pipeline.operating_point import LogOdds, choose_threshold
from cbmlab.solvers.linear import Linear
from cbmlab.solvers.linear_probe import tuned_probe
from cbmlab.solvers.ridge import fit_ridge

_VERSION = 1  # of what is cached
_Embed = Callable[[Dataset], np.ndarray]
_ENOUGH_VAL_ROWS, _INNER_FOLDS = 200, 4


def black_box(encoder: Encoder, data: Dataset, evaluation: Evaluation) -> Outputs:
    """Cached, since all the methods and seeds on one backbone have the same."""
    recipe = {key: value for key, value in encoder.provenance.items() if key != "model"}
    cache = VectorCache(recipe | {"input": "black box", "version": _VERSION}, Kind.NETWORKS)
    wanted = evaluation.sensitivity and (evaluation.positive, evaluation.sensitivity)
    key = content_hash(data.digest(), data.split, data.cases, wanted, *_measured(data).T)
    if (outputs := cache.read([key]).get(key)) is None:
        outputs = _outputs(encoder, data, evaluation).astype(np.float32)
        cache.write({key: outputs})
    if data.label_values is not None:
        return Outputs(values=outputs.astype(float))
    classes = learning_rows(data)[0].classes
    table = outputs.reshape(len(data), -1).astype(float)
    chances = pd.DataFrame(softmax(table[:, 1:], axis=1), columns=list(classes))
    return Outputs(
        np.array(classes, dtype=object)[table[:, 0].astype(int)],
        chances.reindex(columns=list(data.classes), fill_value=0.0),
    )


def _outputs(encoder: Encoder, data: Dataset, evaluation: Evaluation) -> np.ndarray:
    """Each row's class number, and then its logits; or its grade or number."""
    features = pd.DataFrame(encoder.embed(data.inputs), data.inputs.digests())
    features = features[~features.index.duplicated()]

    learned, is_train = learning_rows(data)
    # Each measured value gets as much variance as all the features together.
    size = np.sqrt(features.loc[learned.inputs.digests()].var().sum())
    scales = size / _measured(learned).std(axis=0).clip(min=1e-12)

    def embed(rows: Dataset) -> np.ndarray:
        own = features.loc[rows.inputs.digests()].to_numpy()
        return np.hstack([own, (scales * _measured(rows)).astype(own.dtype)])

    if learned.label_values is not None:
        train = learned.take(is_train)
        line = fit_ridge(
            embed(train).astype(float), learned.label_values[is_train, None], train.cases
        )
        return np.asarray(embed(data) @ line.weight.T + line.bias)[:, 0]
    probe, classes = _fit(embed, data)
    threshold = None
    if evaluation.sensitivity is not None:
        positive = evaluation.positive
        as_log_odds = partial(_as_log_odds, embed, positive)
        threshold = choose_threshold(
            as_log_odds(probe, classes),
            lambda rows: as_log_odds(*_fit(embed, rows)),
            data,
            positive,
            evaluation.sensitivity,
        )
    logits = probe(embed(data))
    return np.column_stack([decide(logits, classes, threshold), logits])


def _measured(data: Dataset) -> np.ndarray:
    return data.truth_for(data.vocabulary.measured.names)


def _fit(embed: _Embed, data: Dataset) -> tuple[Linear, tuple[str, ...]]:
    """On the rows that a CBM is fitted on, so that only the bottleneck differs."""
    rows, is_train = learning_rows(data)
    held_out = [~is_train]
    if (~is_train).sum() < _ENOUGH_VAL_ROWS:
        folds = deal(rows, _INNER_FOLDS, seed=0)
        held_out = [folds == name for name in np.unique(folds) if (folds != name).any()] or held_out
    classes = pd.Index(rows.classes).get_indexer(rows.labels)
    return tuned_probe(embed(rows), classes, is_train, held_out), rows.classes


def _as_log_odds(embed: _Embed, positive: str, probe: Linear, classes: tuple[str, ...]) -> LogOdds:
    return lambda rows: log_odds(probe(embed(rows)), classes.index(positive))
