"""The networks in a graph. Only this module knows how encoders load and feed them."""

from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.encoders.patches import PatchEncoder, Patches
from cbmlab.errors import InputError
from cbmlab.exporting.graph.operations import constant
from cbmlab.exporting.graph.resizing import RESAMPLINGS, resized, whole_box
from cbmlab.models.tuning.network import TunedNetwork
from cbmlab.models.tuning.reader import Reader

if TYPE_CHECKING:
    from torch import Tensor


class Backbone:
    """A model's encoder. An image is (rows, columns, 3) bytes."""

    def __init__(self, encoder: ImageEncoder) -> None:
        self.encoder = encoder
        self.network: Any = encoder.plain_tower("float32") or encoder.load("float32")
        black = self._prepared(Image.new("RGB", (32, 32), "black"))
        white = self._prepared(Image.new("RGB", (32, 32), "white"))
        self._size = black.shape[-1], black.shape[-2]
        self._black = black[..., :1, :1].astype(float)
        self._step = (white[..., :1, :1] - self._black) / 255
        self._resampling = self._find_resampling()

    def embedding(self, image: "Tensor") -> "Tensor":
        """As `ImageEncoder.embed`."""
        inputs = {"pixel_values": self._pixels(image)}
        return self.encoder.features(self.network, inputs)[0].double()

    def tokens(self, image: "Tensor") -> tuple["Tensor", Patches]:
        """As `PatchEncoder.embed` and `patches`, with every layer. Unused ones leave the graph."""
        from torch.nn.functional import layer_norm

        assert isinstance(self.encoder, PatchEncoder)
        tower = getattr(self.network, "vision_model", self.network)
        states = tower(pixel_values=self._pixels(image), output_hidden_states=True).hidden_states
        layers = [layer_norm(state[0], state.shape[-1:]) for state in states]
        count = self.encoder.grid**2
        last = layers[self.encoder.depth]
        embedding = last[0] if len(last) > count else last.mean(dim=0)
        patches = [layer[None, -count:].half().float() for layer in layers]  # as they are stored
        return embedding.double(), dict(enumerate(patches))

    def tuned(self, network: TunedNetwork) -> Reader:
        assert isinstance(self.encoder, PatchEncoder)
        reader = Reader(self.encoder)
        reader.load(network.weights, network.layer)
        return reader

    def _pixels(self, image: "Tensor") -> "Tensor":
        levels = resized(image, whole_box(image), self._size, self._resampling)
        return (constant(self._black) + constant(self._step) * levels).float()[None]

    def _prepared(self, image: Image.Image) -> np.ndarray:
        return np.asarray(self.encoder.inputs([self.encoder.prepare(image)])["pixel_values"][0])

    def _find_resampling(self) -> int:
        """By trial, which also serves the preprocessors that have no `Preparation`."""
        noise = np.random.default_rng(0).integers(256, size=(150, 250, 3), dtype=np.uint8)
        image = Image.fromarray(noise)
        prepared = self._prepared(image)
        for resampling in RESAMPLINGS:
            levels = np.moveaxis(np.asarray(image.resize(self._size, resampling)), 2, 0)
            if levels.shape == prepared.shape and np.allclose(
                self._black + self._step * levels, prepared, atol=1e-4
            ):
                return resampling
        raise InputError(
            "its backbone crops, pads or filters an image in a way that the graph cannot. Train "
            "it on a backbone that squeezes each image to one size"
        )
