"""Which images an expert labels next: those that teach the model most."""

from dataclasses import replace

import numpy as np

from cbmlab.data.cases import check_some_judged
from cbmlab.data.dataset import Dataset
from cbmlab.data.splits import make_split
from cbmlab.encoders.encoder import unit_rows
from cbmlab.errors import InputError, warn
from cbmlab.repairing.feature_space import FeatureSpace, Kernel
from cbmlab.solvers.gaussian_process import most_informative

_MOST_CANDIDATES = 3000
_KERNEL, _NOISE = Kernel(class_share=0.4), 0.5


def pick(
    space: FeatureSpace, free: np.ndarray, asked: np.ndarray, count: int, how: str, seed: int
) -> np.ndarray:
    """Rows in the mask `free`, the most useful first, given that those in `asked` have labels.

    "informative" takes those that tell most about all the others. Every image counts as equally
    uncertain beforehand, or else the oddest would win, and they teach little.
    """
    free = np.random.default_rng(seed).permutation(np.flatnonzero(free))
    if how == "random" or not min(count, len(free)):
        return free[:count]
    known = np.flatnonzero(asked)[:_MOST_CANDIDATES]
    candidates = free[:_MOST_CANDIDATES]
    rows = np.concatenate([known, candidates])
    design = unit_rows((space.coordinates(rows) * np.sqrt(space.gains(_KERNEL)))[:, :-1])
    wanted = min(count, len(candidates))
    best = most_informative(design @ design.T, len(known), wanted, _NOISE, space.classes[rows])
    return np.concatenate([rows[best], free[_MOST_CANDIDATES:]])[:count]


def labelled_rows(data: Dataset) -> np.ndarray:
    read = data.truth_for(data.vocabulary.names)[:, ~data.vocabulary.is_measured]
    return ~np.isnan(read).all(axis=1)


def with_rows_to_judge(data: Dataset, simulate: bool) -> Dataset:
    """Data that has no test rows, or none that a simulation could answer for, is split anew."""
    test = data.split == "test"
    check_some_judged(test, data.ties)
    if simulate and not (labelled_rows(data) & ~test).any():
        raise InputError(
            f"--simulate answers from true concepts, and the train rows of {data.source} have none."
        )
    if (test & labelled_rows(data) if simulate else test).any():
        return data
    warn(f"{data.source} has no test rows to judge by, so its other rows are split anew.")
    data = data.take(~test)
    return replace(data, split=make_split(data.labels, data.cases, seed=0))


def interleaved(picks: np.ndarray, sample: np.ndarray, budget: int, seed: int) -> np.ndarray:
    """Any start of the list has its share of both, and a labeller cannot tell which is which."""
    rng = np.random.default_rng(seed)
    turns = [(np.arange(len(rows)) + rng.random(len(rows))) / len(rows) for rows in (picks, sample)]
    rows = np.concatenate([picks, sample])[np.argsort(np.concatenate(turns), kind="stable")]
    if len(rows) < budget:
        warn(f"Only {len(rows)} images are left to label, of a budget of {budget}.")
    return rows
