"""Learning a locator from marks, and checking it on marks that it didn't learn from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import scipy
from scipy.special import log_softmax, softmax

from cbmlab.console import say
from cbmlab.data.dataset import Dataset
from cbmlab.data.images.refs import ImageRef, Size, upright_size
from cbmlab.data.marks import Point
from cbmlab.data.regions import Regions
from cbmlab.data.splits import deal_folds
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.encoders.transfers import fetch
from cbmlab.errors import listing, warn
from cbmlab.locating.locator import (
    LEAST_CHECKS,
    LEAST_HIT_RATE,
    Locator,
    patch_logits,
    windows_and_centres,
)
from cbmlab.locating.targets import elsewhere, is_hit, target_of
from cbmlab.names import absent

_MOST_MARKS = 100  # for each region; more no longer help a linear map
_FOLDS = 5
_POINT_PENALTY = 1.0
_AREA_PENALTY = 0.5  # with less, a large region shrinks to its most typical patches
_STEPS = 30
_ODDS_OF_VISIBLE = 9


@dataclass(frozen=True, eq=False)
class Marked:
    """All that a locator may learn from. It holds no class and no test row."""

    images: Sequence[ImageRef]
    regions: Regions
    train: np.ndarray  # mask; the other rows' marks only check
    subjects: np.ndarray | None

    @classmethod
    def of(cls, data: Dataset) -> "Marked | None":
        """None unless a train image has a mark."""
        if data.regions is None:
            return None
        data = data.take(data.regions.marked & (data.split != "test"))
        assert data.regions is not None
        marked = cls(data.images, data.regions, data.split == "train", data.cases)
        return marked if marked.names else None

    @property
    def names(self) -> list[str]:
        """The regions that are marked in a train image."""
        on_train = self.regions.take(np.flatnonzero(self.train)).marks
        seen = {name for marks in on_train for name in marks if marks[name]}
        return [name for name in self.regions.names if name in seen]

    def lacking(self, vocabulary: Vocabulary) -> list[str]:
        """The concepts' regions that are not."""
        return absent(list(dict.fromkeys(c.region for c in vocabulary if c.region)), self.names)


@dataclass(frozen=True, eq=False)
class _Examples:
    """n marked images and r regions."""

    rows: np.ndarray  # (n,) among the `Marked`
    sizes: list[Size]
    layers: tuple[int, ...]
    patches: dict[int, np.ndarray]
    targets: np.ndarray  # (n, r, patches); all 0 where the region has no mark

    @property
    def has_mark(self) -> np.ndarray:
        return self.targets.max(axis=-1) > 0

    def logits(self, weight: np.ndarray, bias: np.ndarray) -> np.ndarray:
        import torch

        patches = {layer: torch.from_numpy(values) for layer, values in self.patches.items()}
        return fetch(patch_logits(patches, self.layers, weight, bias))


def fit_locator(encoder: PatchEncoder, marked: Marked) -> Locator:
    """Nothing in it is random, so the same marks give the same locator."""
    names = marked.names
    examples = _examples(encoder, marked, names)
    is_train = marked.train[examples.rows]
    marks = [marked.regions.marks[row] for row in examples.rows]
    taught = [marks[row] for row in np.flatnonzero(is_train)]
    is_point = np.array(
        [all(isinstance(m, Point) for own in taught for m in own.get(name, ())) for name in names]
    )
    weight, bias = _fit_map(examples, is_train, is_point)

    # Each train image is judged by a map that saw neither it nor its subject.
    logits = examples.logits(weight, bias)
    usual = np.zeros_like(logits)
    usual[:] = examples.targets[is_train].sum(axis=0)
    subjects = None if marked.subjects is None else marked.subjects[examples.rows]
    folds = np.full(len(marks), -1)
    folds[is_train] = deal_folds(
        np.zeros(is_train.sum()), _FOLDS, None if subjects is None else subjects[is_train], seed=0
    )
    for fold in np.unique(folds[is_train]):
        held_out = folds == fold
        others = is_train & ~held_out
        usual[held_out] = examples.targets[others].sum(axis=0)
        if others.any():
            logits[held_out] = examples.logits(*_fit_map(examples, others, is_point))[held_out]
    is_judged = usual.any(axis=-1)
    is_check = is_judged & examples.has_mark

    def count_hits(chances: np.ndarray) -> np.ndarray:
        _, centres = windows_and_centres(chances, is_point)
        hits = np.zeros(len(names), dtype=np.int64)
        for row, region in np.argwhere(is_check):
            size = examples.sizes[row]
            hits[region] += is_hit(marks[row][names[region]], size, *centres[row, region] * size)
        return hits

    is_absent = np.array([[own.get(name) == () for name in names] for own in marks]) & is_judged
    return Locator(
        regions=tuple(names),
        layers=examples.layers,
        weight=weight,
        bias=bias,
        is_point=is_point,
        least_evidence=_least_evidence(logits, examples.targets, is_check, is_absent),
        marks=examples.has_mark[is_train].sum(axis=0),
        checks=is_check.sum(axis=0),
        hits=count_hits(softmax(logits, axis=-1)),
        blind_hits=count_hits(usual + 1e-9),
    )


def warn_of_poor_pointing(locator: Locator) -> None:
    names = np.array(locator.regions, dtype=object)
    if checks := int(locator.checks.sum()):
        say(f"The locator finds {locator.hits.sum():,} of {checks:,} held-out marks.")
    has_few = locator.checks < LEAST_CHECKS
    if has_few.any():
        warn(
            f"Too few images have a mark for {listing(names[has_few])} to check where the locator "
            f"points, so explanations don't draw that. Mark at least {LEAST_CHECKS}, or better 30."
        )
    if (is_poor := ~has_few & ~locator.is_checked).any():
        warn(
            f"The locator finds {listing(names[is_poor])} in under {LEAST_HIT_RATE:.0%} of the "
            "marked images that it didn't learn from, so concepts may be read in the wrong place, "
            "and explanations don't draw that. Check the marks, or mark more images."
        )


def _examples(encoder: PatchEncoder, marked: Marked, names: Sequence[str]) -> _Examples:
    order = np.random.default_rng(0).permutation(np.flatnonzero(marked.regions.marked))
    chosen: set[int] = set()
    for name in names:
        for side in (order[marked.train[order]], order[~marked.train[order]]):
            visible = [row for row in side if marked.regions.marks[row].get(name)]
            hidden = [row for row in side if marked.regions.marks[row].get(name) == ()]
            chosen.update(visible[:_MOST_MARKS], hidden[: _MOST_MARKS // 4])
    rows = np.array(sorted(chosen))
    images = [marked.images[row] for row in rows]
    sizes = list(map(upright_size, images))
    targets = [
        [target_of(marked.regions.marks[row].get(name, ()), size, encoder.grid) for name in names]
        for row, size in zip(rows, sizes, strict=True)
    ]
    layers = encoder.quarters(3, 4)
    encoder.embed(images)  # whatever the cache lacks, under one progress bar
    patches = encoder.patches(images, layers)
    return _Examples(rows, sizes, layers, patches, np.array(targets, dtype=np.float32))


def _fit_map(
    examples: _Examples, rows: np.ndarray, is_point: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (r, layers, width) and biases (r,): softmax regression over each image's patches."""
    inputs = np.concatenate([examples.patches[layer][rows] for layer in examples.layers], axis=-1)
    n, count, width = inputs.shape
    inputs = inputs.reshape(-1, width)
    mean = inputs.mean(axis=0)
    inputs -= mean
    spread = np.sqrt(np.einsum("pd,pd->d", inputs, inputs) / len(inputs)).clip(min=1e-6)
    inputs /= spread
    targets = examples.targets[rows].swapaxes(0, 1)
    targets = targets / targets.sum(axis=(1, 2), keepdims=True).clip(min=1)
    totals = targets.sum(axis=-1, keepdims=True)
    penalty = np.where(is_point, _POINT_PENALTY, _AREA_PENALTY)[:, None]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weight = flat.reshape(-1, width)
        logits = (weight.astype(np.float32) @ inputs.T).reshape(-1, n, count)
        log_chances = log_softmax(logits, axis=-1)
        errors = (totals * np.exp(log_chances) - targets).reshape(len(weight), -1)
        value = (penalty * weight**2).sum() - (targets * log_chances).sum(dtype=np.float64)
        return value, (errors @ inputs + 2 * penalty * weight).ravel()

    start = np.zeros(len(targets) * width)
    found = scipy.optimize.minimize(
        loss, start, jac=True, method="L-BFGS-B", options={"maxiter": _STEPS}
    )
    weight = (found.x.reshape(-1, width) / spread).astype(np.float32)
    return weight.reshape(len(weight), len(examples.layers), -1), -weight @ mean


def _least_evidence(
    logits: np.ndarray, targets: np.ndarray, is_present: np.ndarray, is_absent: np.ndarray
) -> np.ndarray:
    """(r,) thresholds on the best patch's logit, by linear discriminant analysis.

    Few images are marked as lacking a region. The rest of a marked image shows what the locator
    would find without it, and so stands in for them.
    """
    thresholds = np.full(logits.shape[1], -np.inf)
    for region in range(len(thresholds)):
        own = logits[:, region]
        present = own[is_present[:, region]].max(axis=1)
        absent = list(own[is_absent[:, region]].max(axis=1))
        for row in np.flatnonzero(is_present[:, region]):
            if (rest := elsewhere(targets[row, region])).any():
                absent.append(own[row, rest].max())
        if len(present) < LEAST_CHECKS or not absent:
            continue
        if (gap := present.mean() - np.mean(absent)) > 0:
            variance = (present.var(ddof=1) + np.var(absent)) / 2
            thresholds[region] = (
                present.mean() - gap / 2 - variance * np.log(_ODDS_OF_VISIBLE) / gap
            )
    return thresholds
