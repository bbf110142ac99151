"""From an image to what the concept layer reads."""

from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.encoders.patches import Patches
from cbmlab.exporting.graph import locating
from cbmlab.exporting.graph.backbones import Backbone
from cbmlab.exporting.graph.operations import constant, log_odds_within, positions
from cbmlab.exporting.graph.resizing import resized, size_of, whole_box
from cbmlab.models.featurisers.base import Featuriser
from cbmlab.models.local.part_readout import ABSENT_PATCHES, PartReadout
from cbmlab.models.local.readout import Readout
from cbmlab.models.tuning.network import TunedNetwork
from cbmlab.models.tuning.reader import POOLS, Reader
from cbmlab.models.tuning.sites import GEOMETRY, VIEWS, Pictures, Site, sampling_grid

if TYPE_CHECKING:
    from torch import Tensor


class ImageFeatures:
    """As `Featuriser.__call__`, for one (rows, columns, 3) image of bytes."""

    def __init__(self, featuriser: Featuriser, encoder: ImageEncoder) -> None:
        self._featuriser = featuriser
        self._backbone = Backbone(encoder)
        network = featuriser.network
        self._reader = None if network is None else self._backbone.tuned(network)

    @property
    def modules(self) -> list[Any]:
        return [self._backbone.network, *([self._reader.tower] if self._reader else [])]

    def __call__(self, image: "Tensor") -> tuple["Tensor", "Tensor"]:
        import torch

        readout = self._featuriser.readout
        network = self._featuriser.network
        if readout is None and network is None:
            embedding = self._backbone.embedding(image)
            return embedding, embedding
        embedding, patches = self._backbone.tokens(image)
        read = []
        if isinstance(readout, Readout):
            read.append(_read_sites(readout, patches))
        elif isinstance(readout, PartReadout):
            read.append(_read_parts(readout, embedding, patches))
        if network is not None and self._reader is not None:
            read.append(_read_tuned(network, self._reader, image, patches))
        return read[0] if readout is None else embedding, torch.cat(read)


def _read_sites(readout: Readout, patches: Patches) -> "Tensor":
    """As `Readout.__call__`."""
    pooling = readout.pooling
    if pooling.locator is not None and not len(pooling.queries):  # no empty tensor in the graph
        weights = pooling.locator.windows(patches)
    else:
        logits = patches[max(patches)] @ constant(pooling.queries.T).float()
        weights = pooling.after_windows(patches, logits.softmax(dim=1).mT)
    pooled = pooling.pooled(patches, weights)[0].flatten(1).double()[positions(readout.sites)]
    logits = (pooled * constant(readout.weight)).sum(dim=1) + constant(readout.bias)
    return log_odds_within(logits, readout.choices, readout.may_be_none)


def _read_parts(readout: PartReadout, embedding: "Tensor", patches: Patches) -> "Tensor":
    """As `PartReadout.__call__`."""
    import torch

    pooling = readout.pooling
    last = patches[max(patches)].double()
    weights = (last @ constant(pooling.queries.T) + constant(readout.offsets)).softmax(dim=2).mT
    weights = (weights / (weights.sum(dim=2, keepdim=True) + ABSENT_PATCHES)).float()
    pooled = pooling.pooled(patches, pooling.after_windows(patches, weights))[0].double()
    blocks = (pooled - constant(readout.means))[:, :, None] @ constant(readout.axes)
    whole = (embedding - constant(readout.embedding_mean)) * constant(readout.embedding_scale)
    return torch.cat([whole, blocks.flatten()])


def _read_tuned(
    network: TunedNetwork, reader: Reader, image: "Tensor", patches: Patches
) -> "Tensor":
    """As `TunedNetwork.__call__`."""
    import torch

    sites = network.sites
    boxes = _find_boxes(network, image, patches)
    batches = [
        _take_pictures(site, image, box, min(site.views, network.most_views))
        for site, box in zip(sites, boxes, strict=True)
    ]
    logits = []
    features = []
    for place, raw in enumerate(reader.of_each(batches)):
        found = reader.standardised(raw, place)
        of_geometry = reader.layer["of_geometry"][positions(sites[place].columns)]
        added = (of_geometry * _geometry(boxes[place], image)).sum(dim=1)
        logits.append(reader.logits(found, batches[place], sites[place]).mean(dim=0) + added)
        features.append(found.mean(dim=0).view(POOLS, -1)[:2].flatten())
    order = np.argsort([column for site in sites for column in site.columns])
    in_order = torch.cat(logits).double()[positions(order)]
    log_odds = log_odds_within(in_order, network.choices, network.may_be_none)
    return torch.cat([log_odds, torch.stack(features).mean(dim=0).double()])


def _find_boxes(network: TunedNetwork, image: "Tensor", patches: Patches) -> list["Tensor"]:
    """As `sites.find_boxes`, but in pixels."""
    boxes = [whole_box(image)] * len(network.sites)
    if network.locator is None:
        return boxes
    size = size_of(image)
    windows, centres = locating.find(network.locator, patches)
    for place, site in enumerate(network.sites):
        if site.region is None:
            continue
        if network.locator.is_point[site.region]:
            boxes[place] = locating.around_point(centres[site.region], size, site.side)
        else:
            boxes[place] = locating.around_area(windows[site.region], size)
    return boxes


def _take_pictures(site: Site, image: "Tensor", box: "Tensor", count: int) -> Pictures:
    """As `sites.cut_out` and `sites.take_pictures`, in the first `count` views.

    Their geometry is left at 0, since `Pictures` holds it in NumPy.
    """
    import torch
    from torch.nn.functional import grid_sample

    side = site.cut_out_size
    cut_out = resized(image, box, (side, side), Image.Resampling.BICUBIC).float()
    grids = np.einsum("nij,hwj->nhwi", VIEWS[:count], sampling_grid(site))
    pixels = grid_sample(
        cut_out.expand(count, -1, -1, -1),
        torch.tensor(grids, dtype=torch.float32),
        padding_mode="reflection",
        align_corners=False,
    )
    return Pictures(pixels, np.arange(count), np.zeros((count, GEOMETRY)))


def _geometry(box: "Tensor", image: "Tensor") -> "Tensor":
    import torch

    start, end = box.view(2, 2) / size_of(image)
    return torch.cat([(start + end) / 2 - 0.5, (end - start).log(), constant([0])]).float()
