"""`ConceptModel`: a trained CBM, and the folder that it is saved as."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.data.dataset import images_of
from cbmlab.data.text_files import read_file
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.encoders.encoder import Encoder, open_encoder
from cbmlab.errors import InputError, counted, require_vision, warn
from cbmlab.models.parts import Extractor, Linear
from cbmlab.storage import (
    PathLike,
    check_output_folder,
    read_versioned_json,
    write_bytes,
    write_json,
)
from cbmlab.version import __version__

FORMAT = 1
_DESCRIPTION, _WEIGHTS = "model.json", "weights.safetensors"


@dataclass(frozen=True, eq=False, repr=False)
class ConceptModel:
    """Images to concept scores to a label. `images` are paths, PIL images or a data set."""

    method: str
    vocabulary: Vocabulary
    classes: tuple[str, ...]
    scale: str  # of the concept scores
    backbone: Mapping[str, str]  # its model, revision, and the precision that it had in training
    provenance: Mapping[str, Any]
    _extractor: Extractor
    _head: Linear
    _device: str | None = None

    def __repr__(self) -> str:
        sizes = f"{counted(len(self.vocabulary), 'concept')}, {counted(len(self.classes), 'class')}"
        return f"ConceptModel({self.method}, {sizes}, on {self.backbone['model']})"

    @property
    def weights(self) -> pd.DataFrame:
        """The head's weight for each class and concept."""
        return pd.DataFrame(self._head.weight, list(self.classes), list(self.vocabulary.names))

    def concepts(self, images: Any) -> pd.DataFrame:
        """The scores that the head reads: a row for each image, a column for each concept."""
        features = self._encoder.embed_images(images_of(images))
        return pd.DataFrame(self._extractor(features), columns=list(self.vocabulary.names))

    def predict_proba(self, images: Any) -> np.ndarray:
        """(n_images, n_classes), in the order of `classes`."""
        return softmax(self._head(self.concepts(images).to_numpy()), axis=1)

    def predict(self, images: Any) -> np.ndarray:
        return np.array(self.classes, dtype=object)[self.predict_proba(images).argmax(axis=1)]

    def save(self, folder: PathLike) -> None:
        """Write JSON and safetensors. The backbone is recorded by name and revision."""
        import safetensors.numpy

        folder = check_output_folder(folder)
        layers = {f"extractor.{i}": layer for i, layer in enumerate(self._extractor.layers)}
        # safetensors scrambles an array that isn't contiguous, without a word.
        tensors = {
            f"{name}.{part}": np.ascontiguousarray(getattr(layer, part))
            for name, layer in (layers | {"head": self._head}).items()
            for part in ("weight", "bias")
        }
        weights = safetensors.numpy.save(tensors)
        description = {
            "format": FORMAT,
            "cbmlab": __version__,
            "method": self.method,
            "classes": self.classes,
            "concepts": self.vocabulary.as_json(),
            "scale": self.scale,
            "backbone": self.backbone,
            "extractor": {"layers": len(layers), "unit_inputs": self._extractor.unit_inputs},
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
            "provenance": self.provenance,
        }
        write_bytes(folder / _WEIGHTS, weights)
        write_json(folder / _DESCRIPTION, description)

    @cached_property
    def _encoder(self) -> Encoder:
        encoder = open_encoder(self.backbone["model"], self._device, self.backbone["revision"])
        if encoder.checkpoint.revision != self.backbone["revision"]:
            warn(
                f"The files of the backbone '{self.backbone['model']}' aren't those that this "
                "model was trained on. Unless they hold the same weights, predictions are wrong."
            )
        return encoder


def load_model(
    folder: PathLike, *, device: str | None = None, backbone: PathLike | None = None
) -> ConceptModel:
    """Open a saved model. `backbone` says where its backbone is now, if that was a folder."""
    require_vision()
    import safetensors.numpy

    folder = Path(folder)
    if not (folder / _DESCRIPTION).is_file():
        raise InputError(
            f"{folder} is not a saved model: it has no {_DESCRIPTION}. "
            "A run saves each one as <method>/model."
        )
    saved = read_versioned_json(folder / _DESCRIPTION, FORMAT)
    weights = read_file(folder / _WEIGHTS)
    if hashlib.sha256(weights).hexdigest() != saved.get("weights_sha256"):
        raise InputError(f"{folder / _WEIGHTS} is damaged, or belongs to another model.")
    tensors = safetensors.numpy.load(weights)

    def layer(name: str) -> Linear:
        return Linear(tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    try:
        layers = tuple(layer(f"extractor.{i}") for i in range(saved["extractor"]["layers"]))
        return ConceptModel(
            saved["method"],
            Vocabulary.from_json(saved["concepts"]),
            tuple(saved["classes"]),
            saved["scale"],
            saved["backbone"] | ({} if backbone is None else {"model": str(backbone)}),
            saved["provenance"],
            Extractor(layers, saved["extractor"]["unit_inputs"]),
            layer("head"),
            device,
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / _DESCRIPTION} is damaged: {error!r}.") from error
