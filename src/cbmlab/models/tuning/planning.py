"""How to read a data set's images: the sites, their sizes and their views.

Each choice is made by ridge regression from the frozen backbone's features to the concept labels
of some train images. The class takes no part.
"""

from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cbmlab.data.dataset import content_hash
from cbmlab.data.images.refs import DECODING_VERSION, ImageRef, upright_size
from cbmlab.data.levels import sides_of
from cbmlab.encoders.encoder import in_order
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.errors import InputError
from cbmlab.locating.locator import Locator
from cbmlab.models.method import TrainingData
from cbmlab.models.tuning.options import VIEW_COUNTS, TuningOptions
from cbmlab.models.tuning.reader import POOLS, Reader
from cbmlab.models.tuning.sites import (
    MIRRORED,
    TURNED,
    UPRIGHT,
    CutOuts,
    Site,
    each_cut_out,
    find_boxes,
    take_pictures,
)
from cbmlab.names import positions
from cbmlab.solvers.ridge import fit_ridge

_IMAGES = 160
_FEW_IMAGES = 48  # are enough to tell a turned picture from an upright one
_LEAST_IMAGES = 12  # to choose anything by
_FOLDS = 4
# Sizes, as shares of the backbone's own.
_OF_THE_WHOLE = 0.625
_OF_AN_AREA = 0.5
_OF_A_POINT = 0.375
_MAGNIFIED = 2.0
# The most error that a choice may have, as a share of the plainer one's.
_WORTH_MAGNIFYING = 0.97
_WORTH_THE_FULL_SIZE = 0.9  # which takes over twice as long
_UNNATURAL = 0.9  # the AUC from which a view is told from the upright one
_CLEAR = 3.0  # standard errors


class Probe:
    """Frozen features of some labelled train images."""

    def __init__(
        self,
        data: TrainingData,
        encoder: PatchEncoder,
        locator: Locator | None,
        reader: Callable[[], Reader],
    ) -> None:
        self.encoder = encoder
        self.locator = locator
        self._reader = reader
        labelled = np.flatnonzero(data.train & ~np.isnan(data.concepts).all(axis=1))
        # Folds then share most of their sample, whose features are cached.
        rows = labelled[np.argsort(data.inputs.take(labelled).digests(), kind="stable")[:_IMAGES]]
        self.images: Sequence[ImageRef] = data.inputs.take(rows)
        self.labels = data.concepts[rows]
        self.subjects = None if data.subjects is None else data.subjects[rows]

    @cached_property
    def own_size(self) -> float:
        """The images' usual shorter side."""
        return float(np.median([min(upright_size(image)) for image in self.images]))

    @property
    def full_size(self) -> int:
        return self.encoder.grid * self.encoder.patch_size

    def features(self, site: Site, view: int = UPRIGHT, count: int = _IMAGES) -> np.ndarray:
        images = self.images[:count]
        boxes = find_boxes([site], self.locator, self.encoder, images)

        def feed(rows: list[int]) -> Generator[CutOuts, None, None]:
            return each_cut_out([images[row] for row in rows], [site], boxes[rows])

        def compute(batch: Sequence[CutOuts]) -> np.ndarray:
            import torch

            views = np.full(len(batch), view)
            pixels = [own.pixels[0] for own in batch]
            own_boxes = np.array([own.boxes[0] for own in batch])
            pictures = take_pictures(site, pixels, own_boxes, views, self.encoder.hardware.device)
            with torch.no_grad():
                return self._reader().features(pictures.pixels).cpu().numpy()

        how = [site.size, site.magnification, view]
        cache = self.encoder.cache(input="probe", how=how, decoding=DECODING_VERSION)
        keys = [content_hash(image.digest(), box) for image, box in zip(images, boxes, strict=True)]
        size = 2 * self.encoder.batch_size
        return in_order(cache.stream(keys, compute, feed=feed, batch_size=size, task=None))

    def error(self, site: Site) -> float:
        """The held-out squared error, as a share of the labels' variance."""
        labels = self.varying_labels(site)
        features = self.features(site).astype(float)
        unplaced = features[:, : 2 * features.shape[1] // POOLS]
        held_out = fit_ridge(unplaced, labels, self.subjects).held_out
        return float(np.mean(np.nanmean((held_out - labels) ** 2, 0) / np.nanvar(labels, 0)))

    def varying_labels(self, site: Site) -> np.ndarray:
        labels = self.labels[:, list(site.columns)]
        sides = sides_of(labels)
        return labels[:, np.minimum((sides == 0).sum(axis=0), (sides == 1).sum(axis=0)) > 1]


def plan_sites(data: TrainingData, probe: Probe, options: TuningOptions) -> tuple[Site, ...]:
    regions = () if probe.locator is None else probe.locator.regions
    region_of = positions((concept.region or "" for concept in data.vocabulary), regions)
    sites = []
    for region in dict.fromkeys(region_of):
        columns = tuple(j for j, own in enumerate(region_of) if own == region)
        share = _OF_THE_WHOLE
        if region is None:  # enlarging a small image adds only time
            share = float(np.clip(probe.own_size / probe.full_size, _OF_A_POINT, share))
        if probe.locator is not None and region is not None:
            share = _OF_A_POINT if probe.locator.is_point[region] else _OF_AN_AREA
        size = _size(probe.encoder, share, options.image_size)
        site = Site(columns, region, size, options.point_side)
        if region is None:
            site = _whole_image(site, probe, options)
        views = VIEW_COUNTS[options.flips] if options.flips else _count_views(site, probe)
        sites.append(replace(site, views=views))
    return tuple(sites)


def _size(encoder: PatchEncoder, share: float, stated: int | None) -> int:
    patch = encoder.patch_size
    if stated is not None and stated % patch:
        raise InputError(
            f"'{encoder.checkpoint.name}' reads patches of {patch} pixels, so image_size must be "
            f"a multiple of that, such as {max(2, round(stated / patch)) * patch}, not {stated}."
        )
    return stated or max(2, round(share * encoder.grid)) * patch


def _whole_image(plain: Site, probe: Probe, options: TuningOptions) -> Site:
    """Magnifying the centre costs nothing, and the backbone's full size must earn its time."""
    best = replace(plain, magnification=options.magnification or 1.0)
    if not _can_choose(plain, probe):
        return best
    rivals = []
    if options.magnification is None:
        rivals.append((replace(best, magnification=_MAGNIFIED), _WORTH_MAGNIFYING))
    if options.image_size is None and probe.own_size > plain.size:
        rivals.append((replace(best, size=_size(probe.encoder, 1, None)), _WORTH_THE_FULL_SIZE))
    for rival, worth in rivals:
        if probe.error(rival) < worth * probe.error(best):
            best = rival
    return best


def _can_choose(site: Site, probe: Probe) -> bool:
    return len(probe.images) >= _LEAST_IMAGES and probe.varying_labels(site).size > 0


def _count_views(site: Site, probe: Probe) -> int:
    def suits(view: int) -> bool:
        return _looks_natural(site, view, probe) and _keeps_meaning(site, view, probe)

    if not (_can_choose(site, probe) and suits(MIRRORED)):
        return VIEW_COUNTS["none"]
    return VIEW_COUNTS["all" if suits(TURNED) else "mirror"]


def _looks_natural(site: Site, view: int, probe: Probe) -> bool:
    """Learning to read a bird upside down would waste steps."""
    from sklearn.metrics import roc_auc_score

    upright, changed = (probe.features(site, own, _FEW_IMAGES) for own in (UPRIGHT, view))
    is_changed = np.repeat([0.0, 1.0], len(upright))
    pairs = np.tile(np.arange(len(upright)), 2)
    fit = fit_ridge(np.vstack([upright, changed]).astype(float), is_changed[:, None], pairs)
    return bool(roc_auc_score(is_changed, fit.held_out[:, 0]) < _UNNATURAL)


def _keeps_meaning(site: Site, view: int, probe: Probe) -> bool:
    """Not if some concept's probe, fitted on upright pictures, clearly loses half its signal."""
    labels = probe.varying_labels(site)
    features = np.array([probe.features(site), probe.features(site, view)], dtype=float)
    pools = features.reshape(*features.shape[:2], POOLS, -1)
    pools /= np.sqrt(pools[0].var(axis=0).mean(axis=1, keepdims=True)).clip(min=1e-12)
    scores = np.zeros((2, *labels.shape))
    folds = np.arange(len(labels)) % _FOLDS
    for fold in range(_FOLDS):
        held_out = folds == fold
        known = np.where(np.isnan(labels), np.nanmean(labels, axis=0), labels)[~held_out]
        weight = fit_ridge(features[0, ~held_out], known).weight
        scores[:, held_out] = features[:, held_out] @ weight.T
    scores -= scores.mean(axis=1, keepdims=True)
    upright, changed = scores * np.nan_to_num(labels - np.nanmean(labels, axis=0))
    lost = upright - changed
    is_clear = lost.mean(axis=0) > _CLEAR * lost.std(axis=0) / np.sqrt(len(lost))
    return not (is_clear & (changed.sum(axis=0) < upright.sum(axis=0) / 2)).any()
