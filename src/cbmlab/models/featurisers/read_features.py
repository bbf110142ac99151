"""`ReadFeatures`: all that a model's readers draw on, before any of it becomes a concept."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbmlab.data.images.refs import ImageRef
from cbmlab.encoders.checkpoints import Checkpoint
from cbmlab.encoders.hardware import Hardware
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.models.local.part_readout import PartReadout
from cbmlab.models.local.readout import Readout
from cbmlab.models.tuning.network import TunedNetwork


@dataclass
class ReadFeatures:
    """An `Encoder`."""

    frozen: PatchEncoder
    readers: Sequence[Readout | PartReadout | TunedNetwork]
    hardware: Hardware

    @property
    def checkpoint(self) -> Checkpoint:
        return self.frozen.checkpoint

    @property
    def provenance(self) -> dict[str, Any]:
        return self.frozen.provenance | {"readers": [reader.digest for reader in self.readers]}

    def embed(self, inputs: Sequence[ImageRef]) -> np.ndarray:
        """Each block has length 1, so that none drowns the others."""
        from sklearn.preprocessing import normalize

        blocks = [block for reader in self.readers for block in reader.blocks(self.frozen, inputs)]
        return np.hstack([normalize(block) for block in blocks])
