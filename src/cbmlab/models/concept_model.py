"""`ConceptModel`: a trained CBM, and the folder that it is saved as."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.data.annotations import AnnotationsProvenance
from cbmlab.data.dataset import Dataset, images_of
from cbmlab.data.decoding import EarlyReading, Reading
from cbmlab.data.deep_images import count_brighter, outside_window, read_as
from cbmlab.data.features import in_columns, is_numeric
from cbmlab.data.images import ImageRef
from cbmlab.data.score_tables import SCALES, UNFAMILIAR, Scale
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.data.windows import Window, parse_window
from cbmlab.encoders.encoder import Encoder
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.errors import InputError, counted, require_vision, warn
from cbmlab.inputs import note_input
from cbmlab.locating.locator import Locator
from cbmlab.metrics.base import LEAST_FIT_ROWS
from cbmlab.models.explanations import Explanation, explanation_of
from cbmlab.models.familiarity import Familiarity, warn_of_unfamiliar
from cbmlab.models.forward_pass import ForwardPass
from cbmlab.models.interventions import settings_of
from cbmlab.models.methods import known_methods
from cbmlab.models.networks import Network, load_network
from cbmlab.models.part_readout import PartReadout
from cbmlab.models.parts import Linear, Parts
from cbmlab.models.presence import Presence, fit_presence
from cbmlab.models.reading_places import ReadingPlaces, reading_places
from cbmlab.models.readout import Readout
from cbmlab.models.saved_backbones import open_backbone
from cbmlab.models.thresholds import Threshold, decide, log_odds
from cbmlab.paths import with_short_paths
from cbmlab.plugins import Plugins, load_plugins
from cbmlab.readers.feature_files import read_features
from cbmlab.storage import (
    PathLike,
    check_output_folder,
    copy_file,
    read_versioned_json,
    reading_record,
    write_bytes,
    write_json,
    written_together,
)
from cbmlab.tables.text_files import read_file
from cbmlab.version import __version__

# Format 2 adds a plugin's network; 3 adds presence, familiarity, verdicts and the threshold;
# 4 adds a readout of patches, and its locator; 5 adds a repair's readout of parts;
# 6 reads images anew, and adds the window, the features' names and the backbone's file hashes.
FORMAT = 6
_DESCRIPTION, _WEIGHTS = "model.json", "weights.safetensors"


class ModelProvenance(TypedDict):
    """How a model was made, for the record."""

    dropped: list[str]
    discovered: bool
    label_aware: bool
    seed: int
    options: dict[str, Any]
    supervision: str | AnnotationsProvenance
    temperature: NotRequired[float]  # that calibration divided the head by
    labelled_images: NotRequired[int]
    pointing: NotRequired[dict[str, dict[str, int]]]  # by region: marks, checks and hits


@dataclass(frozen=True, eq=False, repr=False)
class ConceptModel:
    """Images to k concept scores to a label. Made by `train` and `load_model`.

    Its methods' `images` are n paths, PIL images or a data set; or if it was trained on given
    features, an (n, d) array, or a frame, whose columns are matched by name. `interventions` maps
    concepts to 0 or 1, or to a value for each image with NaN to leave it alone. A 1 turns off the
    rest of an exclusive group. All raise `InputError` for an unreadable image, an unknown concept,
    or a backbone whose files have changed.
    Those that give a class warn of images that are unlike the training images.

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
    verdicts : by concept, what the audit of `run` found; empty for a model from `train`
    positive, threshold : if it was given a `sensitivity`, a class, and the probability from which
        it is predicted; else None
    window : if it learned from images deeper than 8 bits, the values that it reads as black and
        as white in any such image; else None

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
    # Models of formats 1 and 2 have none of the rest.
    verdicts: Mapping[str, str] = field(default_factory=dict)
    _contrary: tuple[str, ...] = ()  # concepts whose weights run against the data
    _presence: Presence | None = None
    _familiarity: Familiarity | None = None
    _threshold: Threshold | None = None
    _is_monotone: bool = False  # setting a concept never moves its score the other way
    _readout: Readout | PartReadout | None = None  # of a model that reads patches
    _reading: Reading = None
    _feature_columns: tuple[str, ...] | None = None
    _backbone_files: Mapping[str, str] = field(default_factory=dict)  # their hashes, by name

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

    @property
    def pointing(self) -> pd.DataFrame | None:
        """How well its locator finds each region; None if it has none. `marks` counts the images
        that taught it, and `checks` those that judged it unseen. `blind_hit_rate` is the `hit_rate`
        of always pointing at the usual place. Explanations show the regions that are `drawn`.
        """
        return None if self._locator is None else self._locator.pointing

    @property
    def positive(self) -> str | None:
        return None if self._threshold is None else self._threshold.positive

    @property
    def threshold(self) -> float | None:
        return None if self._threshold is None else self._threshold.probability

    @property
    def window(self) -> tuple[float, float] | None:
        if isinstance(self._reading, EarlyReading):
            return None if self._reading.white is None else Window(0.0, self._reading.white)
        return self._reading

    def concepts(self, images: Any, interventions: Any = None) -> pd.DataFrame:
        """Returns the scores that the head reads, (n, k)."""
        scores = self._forward(images, interventions).scores
        return pd.DataFrame(scores, columns=list(self.vocabulary.names))

    def predict_proba(self, images: Any, interventions: Any = None) -> np.ndarray:
        """Returns (n, classes) calibrated probabilities, in the order of `classes`."""
        return softmax(self._checked_forward(images, interventions).logits, axis=1)

    def predict(self, images: Any, interventions: Any = None) -> np.ndarray:
        """Returns (n,) class names: the likeliest, unless the model has a `threshold`."""
        best = self._checked_forward(images, interventions).predictions
        return np.array(self.classes, dtype=object)[best]

    def predict_table(self, images: Any, interventions: Any = None) -> pd.DataFrame:
        """Returns a row for each image: `prediction`, `meta:unfamiliar`, each class's `prob:`, and
        each concept's `present:`, which is its probability, and `score:`.
        """
        found = self._checked_forward(images, interventions)
        columns = {"prediction": np.array(self.classes, dtype=object)[found.predictions]}
        tables = {"prob": (self.classes, softmax(found.logits, axis=1))}
        if self._familiarity is not None:
            columns[f"meta:{UNFAMILIAR}"] = found.unfamiliar
            tables["present"] = self.vocabulary.names, found.presence
        tables["score"] = self.vocabulary.names, found.scores
        for prefix, (names, values) in tables.items():
            columns |= {f"{prefix}:{n}": v for n, v in zip(names, values.T, strict=True)}
        return pd.DataFrame(columns, list(images.ids) if isinstance(images, Dataset) else None)

    def explain(self, image: Any, interventions: Any = None) -> Explanation:
        """Returns one image's label, and how much each concept speaks for it."""
        images = self._inputs(image)
        if len(images) > 1:
            raise InputError(f"explain takes one image, not {len(images)}.")
        return next(explain_each(self, images, interventions))

    def locate(self, images: Any) -> pd.DataFrame:
        """Returns a row for each image and region: `image` (its position), `region`, `x` and `y`
        in the upright image's pixels, and whether it is `visible`; if not, they are a best guess.
        Only a local model that was given marks can: else `InputError`.
        """
        if self._locator is None:
            raise InputError(
                f"This {self.method} model has no locator. Train local-cbm or local-vlm on data "
                "whose regions are marked in some train images."
            )
        return self._locator.table(self._patch_encoder, self._inputs(images))

    @written_together()
    def save(self, folder: PathLike) -> None:
        """Write all that the model needs, but for a backbone that the hub has."""
        import safetensors.numpy

        folder = check_output_folder(folder)
        if self._backbone_folder is not None:
            for file in self._encoder.checkpoint.files:
                copy_file(file, folder / _backbone_copy(self.backbone) / file.name)
        tensors = self._parts.as_tensors()
        version = 1 if isinstance(self._parts, Parts) else 2
        if self._presence is not None and self._familiarity is not None:
            tensors |= self._presence.as_tensors() | self._familiarity.as_tensors()
            version = 3
        if self._readout is not None:
            tensors |= self._readout.as_tensors()
            version = 4 if isinstance(self._readout, Readout) else 5
        if isinstance(self._reading, EarlyReading):
            inputs: dict[str, Any] = {"white": self._reading.white}
        else:
            version = FORMAT
            inputs = {
                "window": self._reading,
                "feature_columns": self._feature_columns,
                "backbone_files": self._backbone_files,
            }
        weights = safetensors.numpy.save(tensors)
        description = {
            "format": version,
            "cbmlab": __version__,
            "method": self.method,
            "classes": self.classes,
            "concepts": self.vocabulary.as_json(),
            "scale": self.scale,
            "backbone": self.backbone,
            **self._parts.as_json(),
            **(self._readout.as_json() if self._readout else {}),
            "threshold": self._threshold and asdict(self._threshold),
            "monotone": self._is_monotone,
            **inputs,
            "verdicts": self.verdicts,
            "contrary": self._contrary,
            "weights_sha256": hashlib.sha256(weights).hexdigest(),
            "provenance": with_short_paths(self.provenance),
        }
        write_bytes(folder / _WEIGHTS, weights)
        write_json(folder / _DESCRIPTION, description)

    def _inputs(self, given: Any) -> tuple[ImageRef, ...]:
        """Images that are read as the training images were, or rows of features."""
        if "width" not in self.backbone:
            return read_as(images_of(given), self._reading)
        rows = read_features(given).rows if is_numeric(given) else images_of(given)
        return rows if self._feature_columns is None else in_columns(rows, self._feature_columns)

    def _forward(self, images: Any, interventions: Any = None) -> ForwardPass:
        images = self._inputs(images)
        white = self._reading.white if isinstance(self._reading, EarlyReading) else None
        if white and (clipped := count_brighter(images, white)):
            warn(
                f"The training images' values end at {white:g}, and those of "
                f"{counted(clipped, 'image')} go higher, where they are read as white."
            )
        settings = settings_of(interventions, self.vocabulary, len(images))
        features = self._encoder.embed_images(images)
        inputs = features if self._readout is None else self._readout(self._patch_encoder, images)
        scores = self._corrected(self._parts.scores(inputs), settings)
        logits = self._parts.logits(features, scores)
        unfamiliar = np.zeros(len(images), dtype=bool)
        if self._familiarity is not None:
            unfamiliar = self._familiarity.is_unfamiliar(features)
        return ForwardPass(
            features=features,
            scores=scores,
            intervened=~np.isnan(settings),
            logits=logits,
            predictions=decide(logits, self.classes, self._threshold),
            presence=self._probabilities(scores, settings),
            unfamiliar=unfamiliar,
        )

    def _checked_forward(self, images: Any, interventions: Any) -> ForwardPass:
        images = self._inputs(images)
        found = self._forward(images, interventions)
        warn_of_unfamiliar(found.unfamiliar)
        if (blank := outside_window(images)).any():
            warn(
                f"The model sees nothing in {counted(int(blank.sum()), 'image')} whose values all "
                f"lie outside its window, {self.window}. Give them in the training images' units."
            )
        return replace(found, unfamiliar=found.unfamiliar | blank)

    def _probabilities(self, scores: np.ndarray, settings: np.ndarray) -> np.ndarray:
        if self._presence is None:
            return settings
        return self._presence.probabilities(scores, self.scale, self.vocabulary, settings)

    def _corrected(self, scores: np.ndarray, settings: np.ndarray) -> np.ndarray:
        absent, present = self._parts.intervention_values
        if self._is_monotone:
            absent = np.minimum(absent, scores)
            present = np.maximum(present, scores)
        return np.select([settings == 1, settings == 0], [present, absent], scores)

    @property
    def _cbm(self) -> Parts | Network:
        return self._parts

    @property
    def _head(self) -> Linear:
        if isinstance(self._parts, Network):
            raise InputError(f"'{self.method}' has no linear head. Use explain() on an image.")
        return self._parts.head

    @property
    def _locator(self) -> Locator | None:
        return None if self._readout is None else self._readout.pooling.locator

    @property
    def _patch_encoder(self) -> PatchEncoder:
        assert isinstance(self._encoder, PatchEncoder)
        return self._encoder

    @cached_property
    def _encoder(self) -> Encoder:
        encoder = open_backbone(
            self.backbone,
            self._backbone_files,
            folder=self._backbone_folder,
            device=self._device,
            reads_patches=self._readout is not None,
        )
        return encoder.with_weights(self._parts.tuned) if self._parts.tuned else encoder


def explain_each(model: ConceptModel, images: Any, interventions: Any) -> Iterator[Explanation]:
    found = model._checked_forward(images, interventions)
    uncorrected = model._forward(images) if found.intervened.any() else found
    images = model._inputs(images)
    places: Iterable[ReadingPlaces | None] = [None] * len(images)
    if model._readout is not None:
        places = reading_places(model._readout, model._patch_encoder, images)
    for row, (image, where) in enumerate(zip(images, places, strict=True)):
        yield explanation_of(model, found, row, image, where, uncorrected)


def learned_from(model: ConceptModel, images: Sequence[ImageRef]) -> np.ndarray:
    """A mask. A model that was saved with no record of its images knows none."""
    if model._familiarity is None:
        return np.zeros(len(images), dtype=bool)
    return model._familiarity.has_learned_from(model._inputs(images))


def split_of(model: ConceptModel, images: Any) -> np.ndarray | None:
    """Each image's split in training, or "test". None if the model was saved without a record."""
    return model._familiarity and model._familiarity.split_of(model._inputs(images))


def with_true_calibration(model: ConceptModel, learned: Dataset) -> ConceptModel:
    """Give a model that an annotator taught the true concepts' probabilities, where the rows that
    it `learned` from have enough labels. No score or prediction changes.
    """
    presence = model._presence
    truth = learned.truth_for(model.vocabulary.names)
    if presence is None or presence.is_from_truth.all():
        return model
    if not (has_labels := (~np.isnan(truth)).sum(axis=0) >= LEAST_FIT_ROWS).any():
        return model
    scores = model._forward(learned).scores
    never_seen = np.ones(len(learned), dtype=bool)
    true = fit_presence(scores, model.scale, model.vocabulary, truth, never_seen, True)
    return replace(model, _presence=presence.replacing(has_labels, true))


def inputs_of(model: ConceptModel, images: Any) -> tuple[ImageRef, ...]:
    """As the model reads them, whatever window their own data set has."""
    return model._inputs(images)


def check_window(model: ConceptModel, given: Any) -> None:
    """A window that the user gives beside a trained model would have no effect."""
    if given is not None and parse_window(given) != model.window:
        own = f"through its own window, {model.window}" if model.window else "as it did in training"
        raise InputError(f"This model reads images {own}. Leave out --window.")


def encoder_of(model: ConceptModel) -> Encoder:
    """With any weights that the model fine-tuned."""
    return model._encoder


def log_odds_of(model: ConceptModel, positive: str, images: Any) -> np.ndarray:
    return log_odds(model._forward(images).logits, model.classes.index(positive))


def with_contrary(model: ConceptModel, concepts: Iterable[str]) -> ConceptModel:
    return replace(model, _contrary=tuple(concepts))


def with_threshold(model: ConceptModel, threshold: Threshold) -> ConceptModel:
    return replace(model, _threshold=threshold)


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
    note_input(folder / _DESCRIPTION)
    saved = read_versioned_json(folder / _DESCRIPTION, FORMAT)
    weights = read_file(folder / _WEIGHTS)
    if hashlib.sha256(weights).hexdigest() != saved.get("weights_sha256"):
        raise InputError(f"{folder / _WEIGHTS} is damaged, or belongs to another model.")
    offered = load_plugins(plugins)
    try:
        copy = folder.resolve() / _backbone_copy(saved["backbone"])
        about = saved["provenance"]
        tensors = safetensors.numpy.load(weights)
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
            _parts=_load_parts(saved, tensors, offered),
            _backbone_folder=backbone or (copy if copy.is_dir() else None),
            _device=device,
            _reading=EarlyReading(saved.get("white")),
        )
        if saved["format"] >= 3:
            model = replace(
                model,
                verdicts={name: str(verdict) for name, verdict in saved["verdicts"].items()},
                _contrary=tuple(saved.get("contrary", ())),
                _presence=Presence.from_tensors(tensors),
                _familiarity=Familiarity.from_tensors(tensors),
                _threshold=saved["threshold"] and Threshold(**saved["threshold"]),
                _is_monotone=saved["monotone"],
            )
        if saved["format"] >= 6:
            columns = saved["feature_columns"]
            with reading_record(folder / _DESCRIPTION, "Restore it as it was saved."):
                window = None if saved["window"] is None else parse_window(saved["window"])
            model = replace(
                model,
                _reading=window,
                _feature_columns=None if columns is None else tuple(columns),
                _backbone_files=dict(saved["backbone_files"]),
            )
        if "parts" in saved:
            model = replace(model, _readout=PartReadout.from_tensors(tensors, saved["parts"]))
        elif "readout" in saved or saved["format"] == 4:
            model = replace(model, _readout=Readout.from_tensors(tensors, saved["readout"]))
        fault = _mismatch(model)
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        fault = repr(error)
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
    if model.threshold is not None and not (
        model.positive in model.classes and 0 <= model.threshold <= 1
    ):
        return "its threshold is not a probability of one of its classes"
    if model.scale not in SCALES:
        return f"its scale '{model.scale}' is unknown"
    return None if "model" in model.backbone else "it names no backbone"


def _backbone_copy(backbone: Mapping[str, Any]) -> str:
    """Named by revision, so that no file of a model saved here before gets mixed in."""
    return f"backbone-{backbone['revision'][:8]}"
