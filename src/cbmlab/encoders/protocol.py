"""`Encoder`: what turns inputs of any kind into features."""

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from cbmlab.encoders.checkpoints import Checkpoint
from cbmlab.encoders.hardware import Hardware


class Encoder(Protocol):
    hardware: Hardware  # which also trains on its features

    @property
    def checkpoint(self) -> Checkpoint | None:
        """Its pretrained files, if it has any."""

    @property
    def provenance(self) -> dict[str, Any]:
        """Its `model` and `revision`, and all else that changes its features."""

    def embed(self, inputs: Sequence[Any]) -> np.ndarray:
        """(n, width)."""
