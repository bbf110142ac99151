"""`ConceptModel`: a trained CBM, and the folder that it is saved as."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.data.annotations import AnnotationsProvenance
from cbmlab.data.dataset import images_of
from cbmlab.data.score_tables import SCALES, Scale
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.encoders.encoder import Encoder, open_encoder
from cbmlab.errors import InputError, counted, require_vision, warn
from cbmlab.models.explanations import Explanation
from cbmlab.models.interventions import settings_of
from cbmlab.models.methods import known_methods
from cbmlab.models.networks import Network, load_network
from cbmlab.models.parts import Linear, Parts
from cbmlab.plugins import Plugins, load_plugins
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

# Format 2 adds a plugin's network. Other models are still saved as 1, which every release reads.
FORMAT, _LINEAR_FORMAT = 2, 1
_DESCRIPTION, _WEIGHTS = "model.json", "weights.safetensors"


class ModelProvenance(TypedDict):
    """How a model was made, for the record."""

    dropped: list[str]
    discovered: bool
    label_aware: bool
    seed: int
    options: dict[str, Any]
    supervision: str | AnnotationsProvenance
    labelled_images: NotRequired[int]


@dataclass(frozen=True, eq=False)
class ForwardPass:
    features: np.ndarray  # (n, width)
    scores: np.ndarray  # (n, k), after any interventions
    intervened: np.ndarray  # (n, k) mask
    logits: np.ndarray  # (n, classes)


@dataclass(frozen=True, eq=False, repr=False)
class ConceptModel:
    """Images to k concept scores to a label. Made by `train` and `load_model`.

    Its methods' `images` are n paths, PIL images or a data set. `interventions` maps concepts to 0
    or 1, or to a value for each image with NaN to leave it alone. A 1 turns off the rest of an
    exclusive group. All raise `InputError` for an unreadable image or an unknown concept.

    Attributes
    ----------
    method : the name of the method that trained it
    vocabulary : its k concepts
    classes : the classes' names, in the order of its outputs
    scale : of the concept scores: "logits", "probabilities", "hard" or "cosines"
    backbone : that network's `model`, `revision`, and the `precision` that it had in training
    provenance : its seed, options and supervision, for the record
    dropped : the concepts that it was offered and doesn't have
    discovered : whether its concepts are an autoencoder's units, whose names are guesses
    label_aware : whether its annotator was told each image's class

    Examples
    --------
    >>> data = cbmlab.load_dataset("shapes", limit=40)
    >>> model = cbmlab.train(data, "cbm", epochs=5)
    >>> model.concepts(data).shape, model.predict_proba(data, {"red object": 1}).shape
    ((40, 42), (40, 2))
    """

    method: str
    vocabulary: Vocabulary
    classes: tuple[str, ...]
    scale: Scale
    backbone: Mapping[str, Any]
    provenance: ModelProvenance
    dropped: tuple[str, ...]
    discovered: bool
    label_aware: bool
    _parts: Parts | Network
    _backbone_folder: PathLike | None  # unless the backbone is on the hub
    _device: str | None

    def __repr__(self) -> str:
        sizes = f"{counted(len(self.vocabulary), 'concept')}, {counted(len(self.classes), 'class')}"
        return f"ConceptModel({self.method}, {sizes}, on {self.backbone['model']})"

    @property
    def weights(self) -> pd.DataFrame:
        """The head's weights, (classes, k). A plugin's network has none: `InputError`."""
        return pd.DataFrame(self._head.weight, list(self.classes), list(self.vocabulary.names))

    @property
    def bias(self) -> pd.Series:
        """The head's bias, (classes,). A plugin's network has none: `InputError`."""
        return pd.Series(self._head.bias, list(self.classes))

    def concepts(self, images: Any, interventions: Any = None) -> pd.DataFrame:
        """Returns the scores that the head reads, (n, k)."""
        scores = self._forward(images, interventions).scores
        return pd.DataFrame(scores, columns=list(self.vocabulary.names))

    def predict_proba(self, images: Any, interventions: Any = None) -> np.ndarray:
        """Returns (n, classes) probabilities, in the order of `classes`."""
        return softmax(self._forward(images, interventions).logits, axis=1)

    def predict(self, images: Any, interventions: Any = None) -> np.ndarray:
        """Returns (n,) class names."""
        best = self._forward(images, interventions).logits.argmax(axis=1)
        return np.array(self.classes, dtype=object)[best]

    def explain(self, image: Any, interventions: Any = None) -> Explanation:
        """Returns one image's label, and what each concept adds to that label's logit."""
        images = images_of(image)
        if len(images) > 1:
            raise InputError(f"explain takes one image, not {len(images)}.")
        return next(explain_each(self, images, interventions))

    @written_together()
    def save(self, folder: PathLike) -> None:
        """Write all that the model needs, but for a backbone that the hub has."""
        import safetensors.numpy

        folder = check_output_folder(folder)
        if self._backbone_folder is not None:
            for file in self._encoder.checkpoint.files:
                copy_file(file, folder / _backbone_copy(self.backbone) / file.name)
        weights = safetensors.numpy.save(self._parts.as_tensors())
        description = {
            "format": _LINEAR_FORMAT if isinstance(self._parts, Parts) else FORMAT,
            "cbmlab": __version__,
            "method": self.method,
            "classes": self.classes,
            "concepts": self.vocabulary.as_json(),
            "scale": self.scale,
            "backbone": self.backbone,
            **self._parts.as_json(),
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
            "provenance": self.provenance,
        }
        write_bytes(folder / _WEIGHTS, weights)
        write_json(folder / _DESCRIPTION, description)

    def _forward(self, images: Any, interventions: Any = None) -> ForwardPass:
        images = images_of(images)
        settings = settings_of(interventions, self.vocabulary, len(images))
        intervened = ~np.isnan(settings)
        features = self._encoder.embed_images(images)
        absent, present = self._parts.intervention_values
        wanted = np.where(settings == 1, present, absent)
        scores = np.where(intervened, wanted, self._parts.scores(features))
        return ForwardPass(features, scores, intervened, self._parts.logits(features, scores))

    @property
    def _head(self) -> Linear:
        if isinstance(self._parts, Network):
            raise InputError(f"'{self.method}' has no linear head. Use explain() on an image.")
        return self._parts.head

    @cached_property
    def _encoder(self) -> Encoder:
        name = self._backbone_folder or self.backbone["model"]
        revision = self.backbone["revision"]
        encoder = open_encoder(name, self._device, revision, self.backbone.get("image_size"))
        if encoder.checkpoint.revision != revision:
            warn(
                f"The files of the backbone '{name}' aren't those that this model was trained on. "
                "Unless they hold the same weights, predictions are wrong."
            )
        return encoder.with_weights(self._parts.tuned) if self._parts.tuned else encoder


def explain_each(model: ConceptModel, images: Any, interventions: Any) -> Iterator[Explanation]:
    found = model._forward(images, interventions)
    middles = model._parts.intervention_values.mean(axis=0)
    for row, image in enumerate(images_of(images)):
        logits, scores = found.logits[row], found.scores[row]
        best = int(logits.argmax())
        terms = model._parts.terms(found.features[row], scores, best)
        table = pd.DataFrame(
            {
                "score": scores,
                "present": scores > middles,
                "weight": terms.weights,
                "contribution": terms.contributions,
                "intervened": found.intervened[row],
            },
            pd.Index(model.vocabulary.names, name="concept"),
        )
        yield Explanation(
            label=model.classes[best],
            probabilities=dict(zip(model.classes, softmax(logits).tolist(), strict=True)),
            logit=float(logits[best]),
            bias=float(terms.bias),
            residual=float(terms.residual),
            concepts=table.sort_values("contribution", key=abs, ascending=False, kind="stable"),
            _image=image,
        )


def save_without_backbone(model: ConceptModel, folder: Path) -> None:
    """For many models on one backbone. Loading needs to be told where it is."""
    replace(model, _backbone_folder=None).save(folder)


def load_model(
    folder: PathLike,
    *,
    device: str | None = None,
    backbone: PathLike | None = None,
    plugins: Any = None,
) -> ConceptModel:
    """Open a saved model. No code is run from its folder.

    Parameters
    ----------
    folder : as `ConceptModel.save` wrote it; a run saves each as `<method>/model`
    device : "cpu", "cuda", "cuda:N" or "mps"; by default the best present
    backbone : a folder to read its backbone from, in place of the hub
    plugins : for a plugin's method: its file, its module or the `Method`, unless it is installed

    Returns
    -------
    ConceptModel

    Raises
    ------
    InputError : if the files are damaged, don't belong together, or are of a newer format

    Examples
    --------
    >>> cbmlab.train(cbmlab.load_dataset("shapes", limit=40), "cbm", epochs=5).save("model")
    >>> cbmlab.load_model("model").classes
    ('other', 'red pill')
    """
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
    offered = load_plugins(plugins)
    try:
        copy = folder.resolve() / _backbone_copy(saved["backbone"])
        about = saved["provenance"]
        model = ConceptModel(
            method=saved["method"],
            vocabulary=Vocabulary.from_json(saved["concepts"]),
            classes=tuple(saved["classes"]),
            scale=saved["scale"],
            backbone=saved["backbone"],
            provenance=about,
            dropped=tuple(about["dropped"]),
            discovered=about["discovered"],
            label_aware=about["label_aware"],
            _parts=_load_parts(saved, safetensors.numpy.load(weights), offered),
            _backbone_folder=backbone or (copy if copy.is_dir() else None),
            _device=device,
        )
        fault = _mismatch(model)
    except (KeyError, TypeError) as error:
        raise InputError(f"{folder / _DESCRIPTION} is damaged: {error!r}.") from error
    if fault:
        raise InputError(
            f"{folder / _DESCRIPTION} is damaged: {fault}. Restore it as it was saved."
        )
    return model


def _load_parts(
    saved: Mapping[str, Any], tensors: Mapping[str, np.ndarray], plugins: Plugins
) -> Parts | Network:
    if "network" not in saved:
        return Parts.from_tensors(tensors, saved["extractor"])
    method = known_methods(plugins, saved["method"]).get(saved["method"])
    if method is None:
        raise InputError(
            f"This model needs the plugin that defines its method, '{saved['method']}'. Give it "
            "with --plugin, or plugins=."
        )
    sizes = len(saved["concepts"]), len(saved["classes"])
    return load_network(method, saved["network"], tensors, sizes)


def _mismatch(model: ConceptModel) -> str | None:
    """How the description contradicts the weights, if it does."""
    sizes = {"concept": (len(model.vocabulary), model._parts.intervention_values.shape[1])}
    if isinstance(model._parts, Parts):
        sizes["class"] = len(model.classes), len(model._parts.head.bias)
    for noun, (named, trained) in sizes.items():
        if named != trained:
            return f"it names {counted(named, noun)}, and the weights are for {trained}"
    if len(set(model.classes)) < len(model.classes):
        return "it names a class twice"
    if model.scale not in SCALES:
        return f"its scale '{model.scale}' is unknown"
    return None if "model" in model.backbone else "it names no backbone"


def _backbone_copy(backbone: Mapping[str, Any]) -> str:
    """Named by revision, so that no file of a model saved here before gets mixed in."""
    return f"backbone-{backbone['revision'][:8]}"
