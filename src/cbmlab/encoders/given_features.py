"""What stands for the backbone where the user brings the features."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from cbmlab.data.features import FeatureRow
from cbmlab.data.images import ImageRef
from cbmlab.encoders.checkpoints import Checkpoint
from cbmlab.encoders.encoder import Encoder
from cbmlab.encoders.hardware import choose_hardware
from cbmlab.errors import InputError, require_vision

GIVEN_FEATURES = "the given features"  # in place of a backbone's name


class GivenFeatures(Encoder):
    def __init__(self, width: int, device: str | None) -> None:
        require_vision()  # whose torch trains the concepts
        nothing = Checkpoint(GIVEN_FEATURES, Path(), revision="none", model_type="features")
        super().__init__(nothing, choose_hardware(device))
        self.width = width

    @property
    def provenance(self) -> dict[str, Any]:
        name, revision = self.checkpoint.name, self.checkpoint.revision
        return {"model": name, "revision": revision, "precision": "float32", "width": self.width}

    @property
    def file_hashes(self) -> dict[str, str]:
        return {}

    def stream_images(self, images: Sequence[ImageRef]) -> Iterator[tuple[int, np.ndarray]]:
        for position, row in enumerate(images):
            if not isinstance(row, FeatureRow) or len(row.vector) != self.width:
                given = len(row.vector) if isinstance(row, FeatureRow) else "images"
                raise InputError(
                    f"This model reads {self.width} features, and was given {given}. Give it "
                    "features that were computed as those for its training were."
                )
            yield position, row.vector

    def check_reads_text(self) -> None:
        raise InputError("Given features cannot be compared with text. Use the images.")
