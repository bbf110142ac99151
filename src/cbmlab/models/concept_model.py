"""`ConceptModel`: using a trained CBM."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import numpy as np
import pandas as pd

from cbmlab.data.dataset import Dataset
from cbmlab.data.images.windows import parse_window
from cbmlab.data.inputs import Inputs
from cbmlab.data.kinds import corrected_scores
from cbmlab.data.score_tables import UNFAMILIAR
from cbmlab.encoders.hardware import Compute, as_compute
from cbmlab.encoders.patches import PatchEncoder
from cbmlab.encoders.protocol import Encoder
from cbmlab.errors import InputError, counted, listing, require_vision
from cbmlab.metrics.base import LEAST_FIT_ROWS
from cbmlab.models.calibration.concepts import fit_calibration
from cbmlab.models.calibration.outliers import warn_of_unfamiliar
from cbmlab.models.calibration.thresholds import Threshold, decide, log_odds
from cbmlab.models.cbm import ForwardPass
from cbmlab.models.explanations import Explanation, explanation_of
from cbmlab.models.featurisers.read_features import ReadFeatures
from cbmlab.models.interventions import settings_of
from cbmlab.models.local.reading_places import ReadingPlaces, reading_places
from cbmlab.models.questions import open_questions
from cbmlab.models.record import ModelRecord
from cbmlab.models.saving import backbone_copy, read_model, write_model
from cbmlab.solvers.linear import Linear
from cbmlab.storage import (
    PathLike,
)


@dataclass(frozen=True, eq=False, repr=False)
class ConceptModel(ModelRecord):
    """Images to k concept scores to a label. Made by `train` and `load_model`.

    Its methods' `images` are n paths, PIL images or a data set; or if it was trained on texts,
    strings; or if on given features, an (n, d) array, or a frame, whose columns are matched by
    name. `interventions` maps
    concepts to 0 or 1 or an amount, or to a value for each image with NaN to leave it alone; or a
    group to one of its values. It gives any measured values too, unless a data set has them.
    A 1 turns off the rest of an exclusive group. All raise `InputError` for an
    unreadable image, an unknown concept, or a backbone whose files have changed.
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
    verdicts, reasons : by concept, what the audit of `run` or `repair` found; empty for a model
        from `train`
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

    _compute: Compute
    _backbone_folder: PathLike | None  # unless the backbone is on the hub

    def __repr__(self) -> str:
        sizes = f"{counted(len(self.vocabulary), 'concept')}, {counted(len(self.classes), 'class')}"
        return f"ConceptModel({self.method}, {sizes}, on {self.backbone['model']})"

    @property
    def weights(self) -> pd.DataFrame:
        """The head's weights, (classes, k). A plugin's network has none: `InputError`."""
        return pd.DataFrame(
            self._linear_head.weight, list(self.classes), list(self.vocabulary.names)
        )

    @property
    def bias(self) -> pd.Series:
        """The head's bias, (classes,). A plugin's network has none: `InputError`."""
        return pd.Series(self._linear_head.bias, list(self.classes))

    @property
    def pointing(self) -> pd.DataFrame | None:
        """How well its locator finds each region; None if it has none. `marks` counts the images
        that taught it, and `checks` those that judged it unseen. `blind_hit_rate` is the `hit_rate`
        of always pointing at the usual place. Explanations show the regions that are `drawn`.
        """
        return None if self._cbm.locator is None else self._cbm.locator.pointing

    @property
    def positive(self) -> str | None:
        return None if self._cbm.threshold is None else self._cbm.threshold.positive

    @property
    def threshold(self) -> float | None:
        return None if self._cbm.threshold is None else self._cbm.threshold.probability

    @property
    def window(self) -> tuple[float, float] | None:
        return self._cbm.featuriser.window

    def concepts(self, images: Any, interventions: Any = None) -> pd.DataFrame:
        """Returns the scores that the head reads, (n, k)."""
        scores = self._forward(images, interventions).scores
        return pd.DataFrame(scores, columns=list(self.vocabulary.names))

    def predict_proba(self, images: Any, interventions: Any = None) -> np.ndarray:
        """Returns (n, classes) calibrated probabilities, in the order of `classes`."""
        return self._checked_forward(images, interventions).probabilities

    def predict(self, images: Any, interventions: Any = None) -> np.ndarray:
        """Returns (n,) class names: the likeliest, unless the model has a `threshold`. Of a grade
        or a number, it returns the expected value.
        """
        return self._answers(self._checked_forward(images, interventions))

    def predict_table(self, images: Any, interventions: Any = None) -> pd.DataFrame:
        """Returns a row for each image: `prediction`, `meta:unfamiliar`, each class's `prob:`, and
        each concept's `present:`, which is its probability, and `score:`.
        """
        found = self._checked_forward(images, interventions)
        columns = {"prediction": self._answers(found)}
        tables = {"prob": (self.classes, found.probabilities)}
        if self._cbm.outliers is not None:
            columns[f"meta:{UNFAMILIAR}"] = found.unfamiliar
            plain = np.flatnonzero(~self.vocabulary.is_ordered)
            tables["present"] = self.vocabulary.take(plain).names, found.presence[:, plain]
        tables["score"] = self.vocabulary.names, found.scores
        for prefix, (names, values) in tables.items():
            columns |= {f"{prefix}:{n}": v for n, v in zip(names, values.T, strict=True)}
        return pd.DataFrame(columns, list(images.ids) if isinstance(images, Dataset) else None)

    def explain(self, image: Any, interventions: Any = None) -> Explanation:
        """Returns one image's label, and how much each concept speaks for it."""
        return next(explain_each(self, self._one_input(image, "explain"), interventions))

    def questions(self, image: Any, interventions: Any = None) -> pd.DataFrame:
        """Returns what an expert should check next in one image, best first: each `concept`, or
        group, that isn't set, and its `gain`, the information about the class that the answer is
        expected to give. It is empty once the decision is settled: no single answer would change
        it, and all the answers together would do so with a chance of under 5%.
        """
        given = self._one_input(image, "questions")
        self._check_is_measured(given, interventions, 1)
        return open_questions(self, self._forward(given, interventions))

    def locate(self, images: Any) -> pd.DataFrame:
        """Returns a row for each image and region: `image` (its position), `region`, `x` and `y`
        in the upright image's pixels, and whether it is `visible`; if not, they are a best guess.
        Only a model that was given marks can: else `InputError`.
        """
        if self._cbm.locator is None:
            raise InputError(
                f"This {self.method} model has no locator. Train tuned-cbm or a local method on "
                "data whose regions are marked in some train images."
            )
        return self._cbm.locator.table(cast(PatchEncoder, self._encoder), self._inputs(images))

    def save(self, folder: PathLike) -> None:
        """Write all that the model needs. Only a frozen backbone that the hub has is left out."""
        is_whole = self._backbone_folder or self._cbm.featuriser.network
        checkpoint = self._encoder.checkpoint if is_whole else None
        write_model(self, folder, checkpoint.files if checkpoint else ())

    def _inputs(self, given: Any) -> Inputs[Any]:
        return self._cbm.featuriser.read(given)

    def _answers(self, found: ForwardPass) -> np.ndarray:
        names = np.array(self.classes, dtype=object)
        return names[found.predictions] if found.values is None else found.values

    def _one_input(self, given: Any, method: str) -> Inputs[Any] | Dataset:
        inputs = self._inputs(given)
        if len(inputs) > 1:
            raise InputError(f"{method} takes one {inputs.noun}, not {len(inputs)}.")
        return given if isinstance(given, Dataset) else inputs

    def _forward(self, images: Any, interventions: Any = None) -> ForwardPass:
        cbm = self._cbm
        inputs = self._inputs(images)
        settings = self._settings(images, interventions, len(inputs))
        features, read_out = cbm.featuriser(self._encoder, inputs)
        scores = corrected_scores(
            self.vocabulary.kinds,
            cbm.concept_layer(read_out),
            settings,
            cbm.intervention_values,
            cbm.is_monotone,
        )
        if cbm.is_correctable and cbm.calibration is not None:
            consistent = cbm.calibration.consistent(scores, self.vocabulary)
            for members in self.vocabulary.groups.values():
                is_told = ~np.isnan(settings[:, members]).all(axis=1)
                scores[np.ix_(is_told, members)] = consistent[np.ix_(is_told, members)]
        # Without its measured values it can still read the concepts, as for a typical case.
        typical = 0 if cbm.calibration is None else cbm.calibration.typical
        logits = cbm.logits(features, np.where(np.isnan(scores), typical, scores))
        unfamiliar = np.zeros(len(inputs), dtype=bool)
        if cbm.outliers is not None:
            unfamiliar = cbm.outliers.is_unfamiliar(features)
        return ForwardPass(
            features=features,
            scores=scores,
            intervened=~np.isnan(settings) & ~self.vocabulary.is_measured,
            logits=logits,
            probabilities=self._target.probabilities(logits),
            predictions=decide(logits, self.classes, cbm.threshold),
            values=self._target.predicted_values(logits),
            presence=self._probabilities(scores, settings),
            unfamiliar=unfamiliar,
        )

    def _settings(self, images: Any, interventions: Any, n: int) -> np.ndarray:
        """A data set brings its own measured values."""
        settings = settings_of(interventions, self.vocabulary, n)
        if isinstance(images, Dataset) and self.vocabulary.is_measured.any():
            is_open = self.vocabulary.is_measured & np.isnan(settings)
            return np.where(is_open, images.truth_for(self.vocabulary.names), settings)
        return settings

    def _check_is_measured(self, images: Any, interventions: Any, n: int) -> None:
        is_open = np.isnan(self._settings(images, interventions, n)).any(axis=0)
        if len(lacking := np.flatnonzero(is_open & self.vocabulary.is_measured)):
            names = self.vocabulary.take(lacking).names
            raise InputError(
                f"This model needs the measured {listing(names)} for each case. Give DATA such a "
                f'column, or --set "{names[0]}=VALUE", or interventions={{"{names[0]}": VALUE}}.'
            )

    def _checked_forward(self, images: Any, interventions: Any) -> ForwardPass:
        inputs = self._inputs(images)
        given = images if isinstance(images, Dataset) else inputs
        self._check_is_measured(given, interventions, len(inputs))
        found = self._forward(given, interventions)
        warn_of_unfamiliar(found.unfamiliar, inputs.noun_in_reports)
        blank = self._cbm.featuriser.out_of_range(inputs)
        return replace(found, unfamiliar=found.unfamiliar | blank)

    @property
    def _linear_head(self) -> Linear:
        if self._cbm.head.linear is None:
            raise InputError(f"'{self.method}' has no linear head. Use explain() on an image.")
        return self._cbm.head.linear

    @cached_property
    def _encoder(self) -> Encoder:
        return self._cbm.featuriser.open_encoder(
            self.backbone, self._compute, self._backbone_folder
        )


def explain_each(model: ConceptModel, images: Any, interventions: Any) -> Iterator[Explanation]:
    inputs = model._inputs(images)
    found = model._checked_forward(images if isinstance(images, Dataset) else inputs, interventions)
    uncorrected = found
    if found.intervened.any():
        columns = np.flatnonzero(model.vocabulary.is_measured)
        measured = {model.vocabulary.names[j]: found.scores[:, j] for j in columns}
        uncorrected = model._forward(inputs, measured)
    places: Iterable[ReadingPlaces | None] = [None] * len(inputs)
    if inputs.images and (readers := model._cbm.featuriser.readers):
        places = reading_places(readers[0], cast(PatchEncoder, model._encoder), inputs)
    for row, where in enumerate(places):
        yield explanation_of(model, inputs, found, row, where, uncorrected)


def split_of(model: ConceptModel, images: Any) -> np.ndarray | None:
    """Each image's split in training, or "test". None if the model was saved without a record."""
    outliers = model._cbm.outliers
    return None if outliers is None else outliers.split_of(model._inputs(images))


def learned_from(model: ConceptModel, images: Any) -> np.ndarray:
    """A mask. A model that was saved with no record of its images knows none."""
    split = split_of(model, images)
    return np.zeros(len(images), dtype=bool) if split is None else split != "test"


def with_true_calibration(model: ConceptModel, learned: Dataset) -> ConceptModel:
    """Give a model that an annotator taught the true concepts' probabilities, where the rows that
    it `learned` from have enough labels. No score or prediction changes.
    """
    calibration = model._cbm.calibration
    truth = learned.truth_for(model.vocabulary.names)
    has_labels = (~np.isnan(truth)).sum(axis=0) >= LEAST_FIT_ROWS
    if calibration is None or calibration.is_from_truth.all() or not has_labels.any():
        return model
    scores = model._forward(learned).scores
    never_seen = np.ones(len(learned), dtype=bool)
    true = fit_calibration(scores, model.scale, model.vocabulary, truth, never_seen, True)
    calibration = calibration.replacing(has_labels, true)
    return replace(model, _cbm=replace(model._cbm, calibration=calibration))


def reads_kind(model: ConceptModel) -> str:
    return model._cbm.featuriser.kind


def inputs_of(model: ConceptModel, images: Any) -> Inputs[Any]:
    """As the model reads them, whatever window their own data set has."""
    return model._inputs(images)


def check_window(model: ConceptModel, given: Any) -> None:
    """A window that the user gives beside a trained model would have no effect."""
    if given is not None and parse_window(given) != model.window:
        own = f"through its own window, {model.window}" if model.window else "as it did in training"
        raise InputError(f"This model reads images {own}. Leave out --window.")


def encoder_of(model: ConceptModel) -> Encoder:
    """With any weights that the model fine-tuned."""
    return model._cbm.featuriser.source_of_features(model._encoder)


def all_that_is_read(model: ConceptModel) -> Encoder:
    """What a black box must be given, for only the bottleneck to differ."""
    readers = model._cbm.featuriser.readers
    encoder = model._encoder
    if not readers:
        return encoder
    return ReadFeatures(cast(PatchEncoder, encoder), readers, encoder.hardware)


def log_odds_of(model: ConceptModel, positive: str, images: Any) -> np.ndarray:
    return log_odds(model._forward(images).logits, model.classes.index(positive))


def with_contrary(model: ConceptModel, concepts: Iterable[str]) -> ConceptModel:
    return replace(model, _contrary=tuple(concepts))


def with_threshold(model: ConceptModel, threshold: Threshold) -> ConceptModel:
    return replace(model, _cbm=replace(model._cbm, threshold=threshold))


def load_model(
    folder: PathLike,
    *,
    device: str | Compute | None = None,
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
    compute = as_compute(device)
    record = read_model(Path(folder), plugins, compute)
    copy = backbone_copy(record, Path(folder).resolve())
    home = backbone or (copy if copy.is_dir() else None)
    return ConceptModel(**vars(record), _compute=compute, _backbone_folder=home)
