"""`Reader`: a backbone and its output layer, as the torch modules that learn and that score."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from cbmlab.encoders.patches import PatchEncoder
from cbmlab.encoders.transfers import send
from cbmlab.errors import InputError
from cbmlab.locating.locator import patch_centres
from cbmlab.models.tuning.sites import GEOMETRY, VIEWS, Pictures, Site

if TYPE_CHECKING:
    from torch import Tensor

POOLS = 4  # the first token; the mean patch; and the patches' moments across and down


class Reader:
    """The layer is told how each picture was flipped, turned, scaled and moved. So no such change
    hides what a concept such as "left of" or "large" means in the image itself.
    """

    def __init__(self, encoder: PatchEncoder) -> None:
        self.hardware = encoder.hardware
        self.patch_size = encoder.patch_size
        network = encoder.plain_tower("float32") or encoder.load("float32")
        self.tower = getattr(network, "vision_model", network)
        self.layer: dict[str, Tensor] = {}
        blanks = [Image.new("RGB", (32, 32), colour) for colour in ("black", "white")]
        self._black, white = encoder.inputs(map(encoder.prepare, blanks))["pixel_values"][
            ..., :1, :1
        ]
        self._step = (white - self._black) / 255

    def features(self, pixels: "Tensor") -> "Tensor":
        """(n, POOLS * width), from pixels that run from 0 to 255."""
        import torch

        pixels = self._black + self._step * pixels
        is_half = self.hardware.precision == "bfloat16"
        with torch.autocast(pixels.device.type, torch.bfloat16, enabled=is_half):
            output = self.tower(pixel_values=pixels, interpolate_pos_encoding=True)
        tokens = output.last_hidden_state.float()
        count = (pixels.shape[-1] // self.patch_size) ** 2
        weights = np.vstack([np.ones(count), 2 * patch_centres(count).T - 1]) / count
        pooled = self.tensor(weights) @ tokens[:, -count:]
        return torch.cat([tokens[:, :1], pooled], dim=1).flatten(1)

    def of_each(self, batches: Sequence[Pictures]) -> list["Tensor"]:
        """Each one's features. Pictures of one size go through the backbone together."""
        import torch

        found: dict[int, Tensor] = {}
        for size in sorted({batch.pixels.shape[-1] for batch in batches}):
            own = {i: b.pixels for i, b in enumerate(batches) if b.pixels.shape[-1] == size}
            features = self.features(torch.cat(list(own.values())))
            found.update(zip(own, features.split(list(map(len, own.values()))), strict=True))
        return [found[position] for position in range(len(batches))]

    def standardised(self, features: "Tensor", place: int) -> "Tensor":
        return (features - self.layer["centres"][place]) / self.layer["spreads"][place]

    def logits(self, standardised: "Tensor", pictures: Pictures, site: Site) -> "Tensor":
        """(n, the site's concepts)."""
        own = send(np.array(site.columns), self.hardware.device)
        views = send(pictures.views, self.hardware.device)
        weights = self.layer["weight"][own] + self.layer["of_views"][:, own][views]
        of_geometry = self.tensor(pictures.geometry) @ self.layer["of_geometry"][own].T
        return (weights @ standardised[..., None])[..., 0] + of_geometry + self.layer["bias"][own]

    def start_layer(self, samples: list[np.ndarray], bias: np.ndarray) -> None:
        """`samples` holds some features of each site."""
        k = len(bias)
        width = samples[0].shape[1]
        layer = {
            "centres": [sample.mean(axis=0) for sample in samples],
            "spreads": [np.sqrt(sample.var(axis=0).mean()) or 1.0 for sample in samples],
            "weight": np.zeros((k, width)),
            "of_views": np.zeros((len(VIEWS), k, width)),
            "of_geometry": np.zeros((k, GEOMETRY)),
            "bias": bias,
        }
        self.layer = {name: self.tensor(np.array(values)) for name, values in layer.items()}

    def load(self, weights: Mapping[str, np.ndarray], layer: Mapping[str, np.ndarray]) -> None:
        own = {name: values.shape for name, values in self.tower.named_parameters()}
        if own != {name: values.shape for name, values in weights.items()}:
            raise InputError("The tuned weights don't fit the backbone. Train the model again.")
        tuned = {name: self.tensor(values) for name, values in weights.items()}
        self.tower.load_state_dict(tuned, strict=False, assign=True)
        self.layer = {name: self.tensor(values) for name, values in layer.items()}

    def tensor(self, values: np.ndarray) -> "Tensor":
        return send(values.astype(np.float32), self.hardware.device)
