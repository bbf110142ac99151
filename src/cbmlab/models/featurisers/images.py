"""Reading images: through a model's window, and its backbone as that was in training."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from cbmlab.data.images.decoding import EarlyReading, Reading
from cbmlab.data.images.deep import count_brighter, outside_window, read_as, window_of
from cbmlab.data.images.refs import as_image_refs
from cbmlab.data.images.windows import Window, parse_window
from cbmlab.data.inputs import Images, Inputs
from cbmlab.encoders.adjustments import Adjustments
from cbmlab.encoders.checkpoints import hash_network_files
from cbmlab.encoders.encoder import ImageEncoder, open_encoder
from cbmlab.encoders.hardware import Compute
from cbmlab.encoders.patches import open_patch_encoder
from cbmlab.encoders.protocol import Encoder
from cbmlab.encoders.same_files import checked_source
from cbmlab.errors import counted, warn
from cbmlab.models.featurisers.base import Backbone, Featuriser, Need
from cbmlab.storage import PathLike


@dataclass(frozen=True, eq=False)
class ImageFeaturiser(Featuriser):
    kind = Images.kind
    offers = frozenset(Need)

    reading: Reading
    file_hashes: Mapping[str, str]  # the backbone's, by name. Formats 1 to 5 have none
    tuned: Mapping[str, np.ndarray] = field(default_factory=dict)  # the weights that it changed

    def __post_init__(self) -> None:
        if isinstance(self.reading, Window):
            parse_window(self.reading)

    @classmethod
    def backbone_name(cls, chosen: str | None) -> str | None:
        return chosen

    @classmethod
    def new_encoder(cls, inputs: Images, backbone: Backbone, compute: Compute) -> ImageEncoder:
        if backbone.reads_patches:
            return open_patch_encoder(backbone.name, compute)
        return open_encoder(backbone.name, compute, image_size=backbone.image_size)

    @classmethod
    def trained(cls, inputs: Images, encoder: ImageEncoder) -> Self:
        return cls(window_of(inputs), hash_network_files(encoder.checkpoint.folder), encoder.tuned)

    def open_encoder(
        self, provenance: Mapping[str, Any], compute: Compute, folder: PathLike | None
    ) -> ImageEncoder:
        name = checked_source(provenance, folder, self.file_hashes)
        revision = provenance["revision"]
        if self.readers:
            return open_patch_encoder(name, compute, revision)
        adjustments = Adjustments.from_provenance(provenance)
        encoder = open_encoder(name, compute, revision, provenance.get("image_size"), adjustments)
        return encoder.with_weights(self.tuned) if self.tuned else encoder

    def parse(self, given: Any) -> Images:
        return Images(as_image_refs(given))

    def as_in_training(self, inputs: Images) -> Images:
        return Images(read_as(inputs, self.reading))

    def __call__(self, encoder: Encoder, inputs: Inputs[Any]) -> tuple[np.ndarray, np.ndarray]:
        white = self.reading.white if isinstance(self.reading, EarlyReading) else None
        if white and (clipped := count_brighter(inputs, white)):
            warn(
                f"The training images' values end at {white:g}, and those of "
                f"{counted(clipped, 'image')} go higher, where they are read as white."
            )
        return super().__call__(encoder, inputs)

    def out_of_range(self, inputs: Inputs[Any]) -> np.ndarray:
        blank = outside_window(inputs)
        if blank.any():
            warn(
                f"The model sees nothing in {counted(int(blank.sum()), 'image')} whose values all "
                f"lie outside its window, {self.window}. Give them in the training images' units."
            )
        return blank

    @property
    def window(self) -> Window | None:
        if isinstance(self.reading, EarlyReading):
            return None if self.reading.white is None else Window(0.0, self.reading.white)
        return self.reading
