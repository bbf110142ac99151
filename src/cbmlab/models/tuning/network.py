"""`TunedNetwork`: what is saved of a tuning, and how it scores images."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cbmlab.data.dataset import content_hash
from cbmlab.data.images.loader import digests_of
from cbmlab.data.images.refs import DECODING_VERSION, ImageRef
from cbmlab.encoders.checkpoints import Checkpoint
from cbmlab.encoders.encoder import in_order
from cbmlab.encoders.hardware import Halving, Hardware
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.locating.locator import Locator
from cbmlab.models.tuning.reader import POOLS, Reader
from cbmlab.models.tuning.sites import CutOuts, Site, each_cut_out, find_boxes, take_pictures
from cbmlab.solvers.platt import log_odds_within

_BATCH_FACTOR = 2  # pictures are smaller than the images that the hardware's batch size is for


@dataclass(frozen=True, eq=False)
class TunedNetwork:
    """For k concepts. One backbone reads every site."""

    sites: tuple[Site, ...]
    locator: Locator | None
    most_views: int  # that a new image's scores are the mean of
    choices: np.ndarray  # (k,) numbers the softmaxes: an exclusive group, or a lone concept
    may_be_none: np.ndarray  # for each choice
    weights: Mapping[str, np.ndarray]  # the backbone's, in float16
    layer: Mapping[str, np.ndarray]

    def __call__(self, encoder: PatchEncoder, images: Sequence[ImageRef]) -> np.ndarray:
        """(n, k + 2 * width): the concepts' log odds, and then the sites' mean features."""

        def feed(rows: list[int]) -> Generator[CutOuts, None, None]:
            some = [images[row] for row in rows]
            return each_cut_out(
                some, self.sites, find_boxes(self.sites, self.locator, encoder, some)
            )

        def read(batch: Sequence[CutOuts]) -> np.ndarray:
            parts = in_parts(
                lambda rows: self._read(self._reader(encoder), batch[rows]), len(batch)
            )
            return np.concatenate(list(parts))

        in_parts = Halving()
        cache = encoder.cache(input="tuned", network=self.digest, decoding=DECODING_VERSION)
        found = cache.stream(
            digests_of(images),
            read,
            feed=feed,
            batch_size=_BATCH_FACTOR * encoder.batch_size,
            task="Reading concepts" if len(images) > encoder.batch_size else None,
        )
        return in_order(found)

    def blocks(self, encoder: PatchEncoder, images: Sequence[ImageRef]) -> list[np.ndarray]:
        """What it reads the concepts from."""
        return [self(encoder, images)[:, len(self.choices) :]]

    @property
    def concept_regions(self) -> list[str | None]:
        """Where each concept is read; None for the whole image."""
        regions: list[str | None] = [None] * len(self.choices)
        for site in self.sites:
            if self.locator is not None and site.region is not None:
                for column in site.columns:
                    regions[column] = self.locator.regions[site.region]
        return regions

    @cached_property
    def digest(self) -> str:
        tensors = [part[name] for part in (self.weights, self.layer) for name in sorted(part)]
        located = () if self.locator is None else (self.locator.weight, self.locator.is_point)
        sites = list(map(astuple, self.sites))
        return content_hash(sites, self.most_views, self.may_be_none, *located, *tensors)

    def _read(self, reader: Reader, batch: Sequence[CutOuts]) -> np.ndarray:
        import torch

        boxes = np.array([own.boxes for own in batch])
        n = len(boxes)
        logits = np.empty((n, len(self.choices)))
        features = []
        for place, site in enumerate(self.sites):
            count = min(site.views, self.most_views)
            pictures = take_pictures(
                site,
                [own.pixels[place] for own in batch] * count,
                np.tile(boxes[:, place], (count, 1)),
                np.repeat(np.arange(count), n),
                reader.hardware.device,
            )
            with torch.inference_mode():
                found = reader.standardised(reader.features(pictures.pixels), place)
                own_logits = reader.logits(found, pictures, site)
            logits[:, list(site.columns)] = own_logits.view(count, n, -1).mean(dim=0).cpu().numpy()
            unplaced = found.view(count, n, POOLS, -1)[:, :, :2]  # moments differ from view to view
            features.append(unplaced.mean(dim=0).flatten(1).cpu().numpy())
        log_odds = log_odds_within(logits, self.choices, self.may_be_none)
        return np.hstack([log_odds, np.mean(features, axis=0)])

    def _reader(self, encoder: PatchEncoder) -> Reader:
        if encoder.hardware not in self._readers:
            reader = Reader(encoder)
            reader.load(self.weights, self.layer)
            self._readers[encoder.hardware] = reader
        return self._readers[encoder.hardware]

    @cached_property
    def _readers(self) -> dict[Hardware, Reader]:
        return {}


@dataclass
class TunedEncoder:
    """A tuned network as an `Encoder`."""

    network: TunedNetwork
    frozen: PatchEncoder
    hardware: Hardware

    @property
    def checkpoint(self) -> Checkpoint:
        return self.frozen.checkpoint

    @property
    def provenance(self) -> dict[str, Any]:
        return self.frozen.provenance | {"tuned": self.network.digest}

    def embed(self, inputs: Sequence[ImageRef]) -> np.ndarray:
        return self.network(self.frozen, inputs)
