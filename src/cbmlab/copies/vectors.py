"""Which rows of features are copies: equal, or far nearer to each other than to any others."""

import numpy as np
import pandas as pd

from cbmlab.copies.neighbours import neighbourhoods
from cbmlab.data.cases import linked
from cbmlab.data.splits import codes_of
from cbmlab.solvers.rows import merge_equal_rows

_CHANCE, _LIKELY_CHANCE = 0.001, 0.3  # that a row passes for a copy by luck
_NEIGHBOURS = 32  # a row's surroundings are measured this far out, so it may have nearly as many
_SATURATED = 5  # rows for each distinct one
_LEAST_NEIGHBOURS = 4
_SURE_RATIO, _LIKELY_RATIO = 0.55, 0.88  # at most, of a copy's distance to that radius
_AUGMENTED = 0.2  # the share of rows with a close neighbour
_STEPS, _FEW_MERGES = 8, 0.02  # the bar is loosened in steps, while each merges this share
_LEAST_FOR_LIKELY = 12  # dimensions. In fewer, distinct rows are often close too
_MANY_DIMENSIONS = 32
_MOST_WHITENED = 64  # directions
_KEPT_WIDTH, _WIDEST = 192, 1024
_SAMPLE = 8192  # rows
_TREES_FOR_SURROUNDINGS, _TREES = 2, 12


def same_features(
    features: np.ndarray, labels: np.ndarray, families: np.ndarray | None = None
) -> np.ndarray:
    """(n,) numbers from 0, which copies share. `features` is (n, d).

    The rows of one of `families` are edits of each other, so their nearness says nothing.
    """
    firsts, equal = merge_equal_rows(features)
    distinct = features if len(firsts) == len(features) else features[firsts]
    near = _near_copies(distinct, None if families is None else families[firsts])
    # A tight cluster that is most of a class is that class.
    rows = pd.DataFrame({"group": near, "label": codes_of(labels)[firsts]})
    sizes = rows.groupby(["group", "label"])["group"].transform("size")
    are_classes = (sizes > 1) & (2 * sizes > rows.groupby("label")["group"].transform("size"))
    near = np.where(are_classes, -1 - np.arange(len(near)), near)
    by_nature = _equal_by_nature(distinct, np.bincount(equal))[equal]
    return codes_of(np.where(by_nature, len(near) + np.arange(len(equal)), near[equal]))


def _equal_by_nature(distinct: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A mask of the repeated rows whose values are so common that other cases would have them,
    as in a few columns of yes and no.

    That is every row where a few narrow ones make up the whole table, as a form's answers do.
    """
    if counts.mean() >= _SATURATED and len(distinct) > 2 * distinct.shape[1]:
        return counts > 1
    log_expected = np.where(counts > 1, np.log(counts.sum()), -np.inf)
    for column in distinct.T:
        if not (log_expected > np.log(_CHANCE)).any():
            break
        values = codes_of(column)
        log_expected += np.log(np.bincount(values)[values] / len(values))
    return np.asarray(log_expected > np.log(_CHANCE))


def _near_copies(features: np.ndarray, families: np.ndarray | None) -> np.ndarray:
    """Where close pairs are common the data was augmented, and then likely copies count too."""
    n = len(features)
    neighbours = min(_NEIGHBOURS, n // 4)
    if neighbours < _LEAST_NEIGHBOURS:
        return np.arange(n)
    vectors = _whitened(features)
    radii, dimensions = _surroundings(vectors, neighbours)
    # By chance, the share r ** dimensions of a row's neighbours lie within r of their radius.
    sure = min(_SURE_RATIO, (_CHANCE / neighbours) ** (1 / dimensions))
    likely = min(_LIKELY_RATIO, (_LIKELY_CHANCE / neighbours) ** (1 / dimensions))
    first, second, ratios = _pairs_within(likely, vectors, radii)
    if families is not None:
        are_apart = families[first] != families[second]
        first, second, ratios = first[are_apart], second[are_apart], ratios[are_apart]

    def groups_within(ratio: float) -> np.ndarray:
        return linked(n, first[ratios < ratio], second[ratios < ratio])

    groups = groups_within(sure)
    close = (sure + likely) / 2
    if dimensions < _LEAST_FOR_LIKELY or len(np.unique(first[ratios < close])) < _AUGMENTED * n:
        return groups
    for ratio in np.linspace(sure, likely, _STEPS + 1)[1:]:
        looser = groups_within(ratio)
        is_past_copies = ratio > close and groups.max() - looser.max() < _FEW_MERGES * n
        if is_past_copies or np.bincount(looser).max() > neighbours:  # then look-alikes chain
            break
        groups = looser
    return groups


def _pairs_within(ratio: float, vectors: np.ndarray, radii: np.ndarray) -> list[np.ndarray]:
    """The two rows of each pair, and their distance as a share of the smaller of their radii."""
    pairs = []
    for rows, distances in neighbourhoods(vectors, _TREES):
        own = radii[rows] ** 2
        active = np.flatnonzero(distances.min(axis=1) < ratio**2 * own)
        shares = distances[active] / np.minimum(own[active, None], own)
        first, second = np.nonzero(shares < ratio**2)
        pairs.append((rows[active[first]], rows[second], shares[first, second].clip(min=0) ** 0.5))
    return [np.concatenate(part) for part in zip(*pairs, strict=True)]


def _whitened(features: np.ndarray) -> np.ndarray:
    """With the strongest directions no stronger than the next. Rows that merely look alike agree
    in those, and only copies agree in the rest too.
    """
    n, width = features.shape
    rng = np.random.default_rng(0)
    sample = features[np.sort(rng.permutation(n)[:_SAMPLE])].astype(np.float64)
    mean = sample.mean(axis=0)
    spreads = sample.std(axis=0)
    scales = 1 / np.where(spreads > 0, spreads, np.inf)
    sample = (sample - mean) * scales
    mixing: np.ndarray = rng.normal(size=(width, _WIDEST)) if width > _WIDEST else np.eye(width)
    sample = sample @ mixing if width > _WIDEST else sample
    variances, directions = np.linalg.eigh(sample.T @ sample)
    variances = variances[::-1][:_KEPT_WIDTH]
    rank = int(np.sum(variances > 1e-9 * variances[0]))
    cap = variances[min(_MOST_WHITENED, 3 * rank // 4, n // 16)]
    kept = directions[:, ::-1][:, :_KEPT_WIDTH] / np.sqrt(variances.clip(min=max(cap, 1e-9)))
    projection = (scales[:, None] * (mixing @ kept)).astype(np.float32)
    blocks = np.array_split(features, max(1, n // _SAMPLE))
    vectors = np.concatenate([(block - mean.astype(np.float32)) @ projection for block in blocks])
    if rank >= _MANY_DIMENSIONS:  # there a row's length only tells how unusual it is
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True) + 1e-12
    return vectors


def _surroundings(vectors: np.ndarray, neighbours: int) -> tuple[np.ndarray, float]:
    """(n,) the radius that holds each row's neighbours, and the dimensions that the rows fill."""
    ranks = [neighbours - 1, 2 * neighbours - 1]
    squares = np.full((len(vectors), 2), np.inf, dtype=np.float32)
    for rows, distances in neighbourhoods(vectors, _TREES_FOR_SURROUNDINGS):
        squares[rows] = np.minimum(squares[rows], np.sort(distances, axis=1)[:, ranks])
    inner, outer = np.sqrt(squares.clip(min=1e-12)).T
    return inner, 1 / max(1e-3, np.median(np.log2(outer / inner)))
