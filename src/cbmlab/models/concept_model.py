"""`ConceptModel`: a trained CBM, and the folder that it is saved as."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.data.dataset import images_of
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.encoders.encoder import Encoder, open_encoder
from cbmlab.errors import InputError, counted, require_vision, warn
from cbmlab.models.explanations import Explanation
from cbmlab.models.interventions import settings_of
from cbmlab.models.parts import Parts
from cbmlab.storage import (
    PathLike,
    check_output_folder,
    copy_file,
    read_versioned_json,
    write_bytes,
    write_json,
    written_together,
)
from cbmlab.tables.text_files import read_file
from cbmlab.version import __version__

FORMAT = 1
_DESCRIPTION, _WEIGHTS = "model.json", "weights.safetensors"


@dataclass(frozen=True, eq=False)
class Pass:
    """Some images' way through a model."""

    scores: np.ndarray  # (n, k), after any interventions
    intervened: np.ndarray  # (n, k) mask
    bypass: np.ndarray  # (n, classes)
    logits: np.ndarray  # (n, classes)


@dataclass(frozen=True, eq=False, repr=False)
class ConceptModel:
    """Images to concept scores to a label.

    `images` are paths, PIL images or a data set. `interventions` maps concepts to 0 or 1, or to a
    value for each image with NaN to leave it alone. A 1 turns off the rest of an exclusive group.
    """

    method: str
    vocabulary: Vocabulary
    classes: tuple[str, ...]
    scale: str  # of the concept scores
    backbone: Mapping[str, Any]  # its model, revision, and the precision that it had in training
    provenance: Mapping[str, Any]
    _parts: Parts
    _backbone_folder: PathLike | None  # unless the backbone is on the hub
    _device: str | None

    def __repr__(self) -> str:
        sizes = f"{counted(len(self.vocabulary), 'concept')}, {counted(len(self.classes), 'class')}"
        return f"ConceptModel({self.method}, {sizes}, on {self.backbone['model']})"

    @property
    def weights(self) -> pd.DataFrame:
        """The head's weight for each class and concept."""
        return pd.DataFrame(
            self._parts.head.weight, list(self.classes), list(self.vocabulary.names)
        )

    @property
    def bias(self) -> pd.Series:
        """The head's bias for each class."""
        return pd.Series(self._parts.head.bias, list(self.classes))

    def concepts(self, images: Any, interventions: Any = None) -> pd.DataFrame:
        """The scores that the head reads: a row for each image, a column for each concept."""
        scores = self._forward(images, interventions).scores
        return pd.DataFrame(scores, columns=list(self.vocabulary.names))

    def predict_proba(self, images: Any, interventions: Any = None) -> np.ndarray:
        """(n_images, n_classes), in the order of `classes`."""
        return softmax(self._forward(images, interventions).logits, axis=1)

    def predict(self, images: Any, interventions: Any = None) -> np.ndarray:
        best = self._forward(images, interventions).logits.argmax(axis=1)
        return np.array(self.classes, dtype=object)[best]

    def explain(self, image: Any, interventions: Any = None) -> Explanation:
        """One image's label, and what each concept adds to that label's logit."""
        if len(images := images_of(image)) > 1:
            raise InputError(f"explain takes one image, not {len(images)}.")
        return next(self._explain_each(images, interventions))

    @written_together()
    def save(self, folder: PathLike) -> None:
        """Write all that the model needs, but for a backbone that the hub has."""
        import safetensors.numpy

        folder, extractor = check_output_folder(folder), self._parts.extractor
        if self._backbone_folder is not None:
            for file in self._encoder.checkpoint.files:
                copy_file(file, folder / _backbone_copy(self.backbone) / file.name)
        weights = safetensors.numpy.save(self._parts.as_tensors())
        description = {
            "format": FORMAT,
            "cbmlab": __version__,
            "method": self.method,
            "classes": self.classes,
            "concepts": self.vocabulary.as_json(),
            "scale": self.scale,
            "backbone": self.backbone,
            "extractor": {
                "layers": len(extractor.layers),
                "unit_inputs": extractor.unit_inputs,
                "ending": extractor.activation,
            },
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
            "provenance": self.provenance,
        }
        write_bytes(folder / _WEIGHTS, weights)
        write_json(folder / _DESCRIPTION, description)

    def _forward(self, images: Any, interventions: Any = None) -> Pass:
        images, parts = images_of(images), self._parts
        settings = settings_of(interventions, self.vocabulary, len(images))
        features, intervened = self._encoder.embed_images(images), ~np.isnan(settings)
        wanted = np.where(settings == 1, parts.intervention_values[1], parts.intervention_values[0])
        scores = np.where(intervened, wanted, parts.extractor(features))
        bypass = parts.bypass(features)
        return Pass(scores, intervened, bypass, parts.head(scores) + bypass)

    def _explain_each(self, images: Any, interventions: Any) -> Iterator[Explanation]:
        found, head = self._forward(images, interventions), self._parts.head
        for row, image in enumerate(images_of(images)):
            logits, scores = found.logits[row], found.scores[row]
            best = int(logits.argmax())
            table = pd.DataFrame(
                {
                    "score": scores,
                    "present": scores > self._parts.intervention_values.mean(axis=0),
                    "weight": head.weight[best],
                    "contribution": head.weight[best] * scores,
                    "intervened": found.intervened[row],
                },
                pd.Index(self.vocabulary.names, name="concept"),
            )
            yield Explanation(
                label=self.classes[best],
                probabilities=dict(zip(self.classes, softmax(logits).tolist(), strict=True)),
                logit=float(logits[best]),
                bias=float(head.bias[best]),
                residual=float(found.bypass[row, best]),
                concepts=table.sort_values("contribution", key=abs, ascending=False, kind="stable"),
                _image=image,
            )

    @cached_property
    def _encoder(self) -> Encoder:
        name, revision = self._backbone_folder or self.backbone["model"], self.backbone["revision"]
        encoder = open_encoder(name, self._device, revision, self.backbone.get("image_size"))
        if encoder.checkpoint.revision != revision:
            warn(
                f"The files of the backbone '{name}' aren't those that this model was trained on. "
                "Unless they hold the same weights, predictions are wrong."
            )
        return encoder.with_weights(self._parts.tuned) if self._parts.tuned else encoder


def load_model(
    folder: PathLike, *, device: str | None = None, backbone: PathLike | None = None
) -> ConceptModel:
    """Open a saved model. `backbone` is a folder to read its backbone from, in place of the hub."""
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
    try:
        copy = folder.resolve() / _backbone_copy(saved["backbone"])
        return ConceptModel(
            saved["method"],
            Vocabulary.from_json(saved["concepts"]),
            tuple(saved["classes"]),
            saved["scale"],
            saved["backbone"],
            saved["provenance"],
            Parts.from_tensors(
                safetensors.numpy.load(weights),
                *(saved["extractor"][key] for key in ("layers", "unit_inputs", "ending")),
            ),
            backbone or (copy if copy.is_dir() else None),
            device,
        )
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / _DESCRIPTION} is damaged: {error!r}.") from error


def _backbone_copy(backbone: Mapping[str, Any]) -> str:
    """Named by revision, so that no file of a model saved here before gets mixed in."""
    return f"backbone-{backbone['revision'][:8]}"
