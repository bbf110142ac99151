"""scikit-learn's default `GradientBoostingClassifier`, for many yes/no targets on one table.

Every tree's root holds every row, so a batch of targets grow their trees in step and share one pass
for their roots. Its sums are of integers, so no target is affected by the others in its batch.

On a wide table only some trees look at every feature. Each of those shortlists the features that
came nearest to a split, for the trees that follow it.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbmlab.solvers.histograms import (
    CELLS,
    LANES,
    Listed,
    Table,
    binned,
    copy_feature,
    fill,
    fill_roots,
    new_histograms,
)
from cbmlab.solvers.lanes import load, store, take, where
from cbmlab.solvers.rows import dense_ranks, merge_equal_rows
from cbmlab.solvers.runtime import (
    aligned_zeros,
    in_threads,
    interrupt_flag,
    kernel,
    kernel_part,
    thread_count,
)
from cbmlab.solvers.trees import NODES, RUN, SPLITS, Tree, grow, new_tree

_TREES, _LEARNING_RATE = 100, 0.1
MOST_EXACT_FEATURES, _SHORTLIST, _TREES_A_SHORTLIST = 256, 128, 5
_LARGEST_STEP = 30.0  # in log odds
_LARGEST_ODDS = 1e25  # finite in single precision, also after the largest step
_RESIDUAL_UNITS = 2.0**30  # that a tree's absolute residuals add up to, so any sum fits in 32 bits


@dataclass(frozen=True)
class Boosted:
    importance: np.ndarray  # (n_features, n_targets); a column sums to 1, or is 0 with no split
    predictions: np.ndarray  # (n_held_out, n_targets) bool


class _Batch(NamedTuple):
    """Targets that grow their trees in step."""

    positives: np.ndarray  # (targets, n) how many of the rows that were merged have a 1 ...
    counts: np.ndarray  # ... and how many have a value
    odds: np.ndarray  # (targets, all rows)
    gains: np.ndarray  # (targets, k) of squared error
    is_done: np.ndarray
    packed: np.ndarray  # (LANES, n) residuals and counts
    units: np.ndarray  # of the residuals
    roots: np.ndarray  # histograms
    halves: np.ndarray  # for `fill_roots` ...
    cells: np.ndarray  # ... likewise
    curvatures: np.ndarray  # of one target's rows
    factors: np.ndarray  # of one target's odds, by leaf


def boost(features: np.ndarray, targets: np.ndarray, train: np.ndarray) -> Boosted:
    """Fit each column of `targets` (0, 1, or NaN to skip a row) on the `train` rows."""
    ranks = np.array(list(in_threads(dense_ranks, features.T.copy())), dtype=np.int32)
    fit_ranks, held_ranks = ranks[:, train], ranks[:, ~train]
    firsts, merged = merge_equal_rows(fit_ranks.T)
    held_firsts, held_merged = merge_equal_rows(held_ranks.T)
    ranks = np.hstack([fit_ranks[:, firsts], held_ranks[:, held_firsts]])
    ranks = np.pad(ranks, ((0, 0), (0, -ranks.shape[1] % RUN)))
    table, every = binned(np.ascontiguousarray(ranks), len(firsts))

    def fit(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        positives = np.array([np.bincount(merged, target == 1) for target in own])
        counts = np.array([np.bincount(merged, ~np.isnan(target)) for target in own])
        batch = _new_batch(table, positives, counts)
        _boost(table, every, _new_shortlist(table), batch, new_tree(table), interrupt_flag())
        totals = batch.gains.sum(axis=1, keepdims=True)
        shares = batch.gains / np.where(totals > 0, totals, 1)
        return shares, (batch.odds >= 1)[:, len(firsts) + held_merged]

    batches = np.array_split(targets[train].T, _batch_count(targets.shape[1]))
    importance, predictions = zip(*in_threads(fit, batches), strict=True)
    return Boosted(np.vstack(importance).T.copy(), np.vstack(predictions).T)


def _batch_count(targets: int) -> int:
    """Full batches are the least work, but smaller ones are better than idle cores."""
    threads = thread_count()
    return min(targets, threads * -(-targets // (LANES * threads)))


def _new_batch(table: Table, positives: np.ndarray, counts: np.ndarray) -> _Batch:
    size, n = counts.shape
    k, all_rows = table.ranks.shape
    priors = positives.sum(axis=1) / (counts - positives).sum(axis=1)
    return _Batch(
        positives=positives.astype(np.int32),
        counts=counts.astype(np.int32),
        odds=np.repeat(priors.astype(np.float32)[:, None], all_rows, axis=1),
        gains=np.zeros((size, k)),
        is_done=np.zeros(size, dtype=bool),
        packed=np.zeros((LANES, n), np.int64),
        units=np.zeros(size),
        roots=new_histograms(table, size),
        halves=aligned_zeros((n, LANES), np.int32),
        cells=aligned_zeros((CELLS * LANES,), np.int32),
        curvatures=np.zeros(n, np.float32),
        factors=np.zeros(NODES - SPLITS, np.float32),
    )


def _new_shortlist(table: Table) -> Listed:
    """Empty unless the table is wide."""
    k, n = table.order.shape
    length = _SHORTLIST if k > MOST_EXACT_FEATURES else 0
    return Listed(np.arange(length), np.zeros((length // LANES, n), np.uint64))


@kernel
def _boost(
    table: Table,
    every: Listed,
    shortlist: Listed,
    batch: _Batch,
    tree: Tree,
    interrupted: np.ndarray,
) -> None:
    """Fill in `batch.odds` and `batch.gains`. A round's first tree looks at every feature."""
    size, n = batch.counts.shape
    trees_a_round = _TREES_A_SHORTLIST if len(shortlist.features) else 1
    one_split, every_split = np.int64(1), np.int64(SPLITS)  # constants would compile `grow` twice
    left = size
    for round_ in range(_TREES // trees_a_round):
        if interrupted[0] or not left:
            return
        for target in range(size):
            _pack_residuals(batch, target)
        for shift in range(32 if round_ else 0, 64, 32):  # the counts never change
            for row in range(n):
                for target in range(LANES):
                    batch.halves[row, target] = batch.packed[target, row] >> shift
            fill_roots(batch.roots, every.words, batch.halves, shift, batch.cells)

        for target in range(size):
            listed, root = every, batch.roots[target]
            packed, gains = batch.packed[target], batch.gains[target]
            if not round_:
                # All trees would repeat a perfect first split, so that is tried alone.
                grow(table, listed, root, packed, batch.units[target], tree, gains, one_split)
                batch.is_done[target] = _separates(tree.nodes, batch, target)
                left -= batch.is_done[target]
                for feature in range(0 if batch.is_done[target] else len(gains)):
                    gains[feature] = 0
            for place in range(0 if batch.is_done[target] else trees_a_round):
                if place == 1:
                    _choose_features(every, tree.promise, shortlist)
                    listed, root = shortlist, tree.histograms[0]
                if place:
                    _pack_residuals(batch, target)
                    for row in range(n):
                        tree.rows[row] = row
                    for group in range(len(listed.words)):
                        fill(root[group], listed.words[group], packed, tree.rows[:n], tree.cells)
                grow(table, listed, root, packed, batch.units[target], tree, gains, every_split)
                _step(tree, batch, target)


@kernel_part
def _pack_residuals(batch: _Batch, target: int) -> None:
    """Equal rows are rounded alike, whether they were merged or not."""
    positives, counts = batch.positives[target], batch.counts[target]
    odds, packed = batch.odds[target], batch.packed[target]
    one, half = np.float32(1), np.float32(0.5)
    total = np.float32(0)
    for row in range(len(packed)):
        negatives = np.float32(np.int32(counts[row] - positives[row]))
        total += (np.float32(positives[row]) + negatives * odds[row]) / (one + odds[row])
    scale = np.float32(_RESIDUAL_UNITS / max(np.float64(total), np.float64(1)))
    batch.units[target] = 1 / np.float64(scale)
    for row in range(len(packed)):
        no = scale / (one + odds[row])
        up, down = np.int32(no + half), np.int32(odds[row] * no + half)
        residual = np.int32(positives[row] * (up + down) - counts[row] * down)
        packed[row] = (np.int64(residual) << 32) + counts[row]


@kernel_part
def _choose_features(every: Listed, promise: np.ndarray, shortlist: Listed) -> None:
    """List the most promising features; of equal ones, the first."""
    bar = 0
    for bit in range(30, -1, -1):  # bisects for the lowest promise on the list
        reaching, trial = 0, np.int32(bar + (1 << bit))
        for feature in range(len(promise)):
            reaching += promise[feature] >= trial
        bar = int(trial) if reaching >= _SHORTLIST else bar
    spare = _SHORTLIST
    for feature in range(len(promise)):
        spare -= promise[feature] > bar
    slot = np.int64(0)
    for feature in range(len(promise)):
        spare -= promise[feature] == bar
        if promise[feature] > bar or (promise[feature] == bar and spare >= 0):
            copy_feature(every, feature, shortlist, slot)
            slot += 1


@kernel_part
def _separates(nodes: np.ndarray, batch: _Batch, target: int) -> bool:
    """Whether one split has parted the positives from the negatives. If so, it sets the odds."""
    positives, counts = batch.positives[target], batch.counts[target]
    of_positives, of_negatives = 0, 0  # the nodes 1 and 2, as bits
    for row in range(len(positives)):
        of_positives |= nodes[row] * (positives[row] > 0)
        of_negatives |= nodes[row] * (positives[row] < counts[row])
    if of_positives * of_negatives != 2:
        return False
    for row in range(len(nodes)):
        batch.odds[target, row] = 2 * (nodes[row] == of_positives)
    return True


@kernel_part
def _step(tree: Tree, batch: _Batch, target: int) -> None:
    """A Newton step in each leaf."""
    counts, odds = batch.counts[target], batch.odds[target]
    nodes, curvatures = tree.nodes, batch.curvatures
    for row in range(len(curvatures)):
        no = np.float32(1) / (np.float32(1) + odds[row])
        curvatures[row] = np.float32(counts[row]) * odds[row] * no * no
    for leaf in range(SPLITS, NODES):
        curvature = np.float32(0)
        for row in range(len(curvatures)):
            curvature += curvatures[row] * np.float32(nodes[row] == np.int8(leaf))
        residual = (tree.sums[leaf] >> 32) * batch.units[target]
        step = _LEARNING_RATE * residual / max(curvature, 1e-150)
        batch.factors[leaf - SPLITS] = np.exp(min(max(step, -_LARGEST_STEP), _LARGEST_STEP))
    factors = load(batch.factors, 0, LANES)
    for row in range(0, len(odds), LANES):
        moved = load(odds, row, LANES) * take(factors, load(nodes, row, LANES) - SPLITS)
        store(odds, row, max(where(moved > _LARGEST_ODDS, _LARGEST_ODDS, moved), 1 / _LARGEST_ODDS))
