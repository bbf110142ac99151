"""`Method`: a recipe for a CBM, what it is given, and what it gives back."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from cbmlab.data.annotations import Annotations
from cbmlab.data.inputs import Inputs
from cbmlab.data.score_tables import SCALES, Scale
from cbmlab.data.target import Target
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.encoders.protocol import Encoder
from cbmlab.encoders.transfers import send
from cbmlab.errors import InputError, unknown_name, warn
from cbmlab.locating.training import Marked
from cbmlab.models.featurisers.base import Need
from cbmlab.models.local.part_readout import PartReadout
from cbmlab.models.local.readout import Readout
from cbmlab.models.parts import ConceptLayer, LabelHead, SideChannel
from cbmlab.models.training.workload import Workload
from cbmlab.models.tuning.network import TunedNetwork
from cbmlab.models.tuning.text_network import TunedTextNetwork
from cbmlab.options import Options

if TYPE_CHECKING:
    from torch import Tensor

# What a method can learn its concepts from, besides an annotator.
TRUTH, IMAGES_ALONE = "truth", "images alone"
_BEST_FEW = 5


@dataclass(frozen=True, eq=False)
class TrainingData:
    """All that a method may learn from: the n train and val rows, and never a test row.

    Attributes
    ----------
    features : (n, width), from the frozen backbone
    classes : (n,) numbered from 0, in the order of `class_names`
    vocabulary : the k concepts
    concepts : (n, k), NaN for unknown: the truth, or its readers' mean; or if
        an annotator supervises, its raw scores,
        which from "similarity" are cosines, often all near 0.1
    train : (n,) mask of the train rows; the others are for validation
    seed : for all that is random. torch's own generator is seeded with it already

    Examples
    --------
    >>> def class_means(data: cbmlab.TrainingData):
    ...     features, classes = data.features[data.train], data.classes[data.train]
    ...     return [features[classes == c].mean(axis=0) for c in range(len(data.class_names))]
    """

    encoder: Encoder
    inputs: Inputs[Any]
    features: np.ndarray
    classes: np.ndarray
    target: Target
    vocabulary: Vocabulary
    concepts: np.ndarray
    annotations: Annotations | None
    train: np.ndarray
    seed: int
    subjects: np.ndarray | None = None
    marked: Marked | None = None  # what a locator may learn from
    workload: Workload = field(default_factory=Workload)
    # Only a method that `takes_amounts` meets these. It has amounts as shares, from 0 to 1.
    label_values: np.ndarray | None = None
    measured_vocabulary: Vocabulary = field(default_factory=Vocabulary)
    measured_shares: np.ndarray | None = None

    @property
    def measured(self) -> np.ndarray:
        return (
            np.empty((len(self.classes), 0))
            if self.measured_shares is None
            else self.measured_shares
        )

    @property
    def has_amounts(self) -> bool:
        has_measured = len(self.measured_vocabulary) > 0
        return self.target.is_ordered or has_measured or bool(self.vocabulary.is_ordered.any())

    @property
    def class_names(self) -> tuple[str, ...]:
        """The classes, sorted."""
        return self.target.classes

    @property
    def device(self) -> str:
        """Where to train: the name of a torch device."""
        return self.encoder.hardware.device

    @property
    def image_encoder(self) -> ImageEncoder:
        """For a method whose needs only images can meet."""
        return cast(ImageEncoder, self.encoder)

    def tensor(self, values: np.ndarray) -> "Tensor":
        """Returns `values` on that device: int64 if they are integers, and else float32."""
        return send(
            values.astype(np.int64 if values.dtype.kind == "i" else np.float32), self.device
        )

    def parameter(self, values: np.ndarray) -> "Tensor":
        return self.tensor(values).requires_grad_()

    def keeping(self, columns: np.ndarray) -> "TrainingData":
        return replace(
            self,
            vocabulary=self.vocabulary.take(columns),
            concepts=self.concepts[:, columns],
            annotations=self.annotations and self.annotations.keeping(columns),
        )

    def seen_by(self, encoder: Encoder) -> "TrainingData":
        return replace(self, encoder=encoder, features=encoder.embed(self.inputs))

    def centre_and_size(self) -> tuple[np.ndarray, float]:
        """Of the train rows' features. Descent is faster once both are taken out."""
        features = self.features[self.train].astype(np.float64)
        return features.mean(axis=0), float(np.sqrt(features.var(axis=0).mean())) or 1.0


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Both are (n, k), over the training data's rows."""

    logits: np.ndarray  # as each row's would be, had its own labels not been learned from
    labels: np.ndarray  # 0, 1 or NaN


@dataclass(frozen=True, eq=False)
class FittedCBM:
    """What a method learns."""

    data: TrainingData  # as it ended: with the encoder that was trained, and the concepts that stay
    concept_layer: ConceptLayer
    head: LabelHead
    scale: Scale = "logits"
    side_channel: SideChannel | None = None
    is_calibrated: bool = False  # the last layer gives log odds
    # If it reads patches, the concept layer's inputs are these log odds. `data.features` then holds
    # them, each from a readout that didn't learn from its row.
    # Those of a `PartReadout` are features.
    readout: Readout | PartReadout | None = None
    held_out: HeldOut | None = None  # if it knows better than the val rows do
    # Its outputs follow any readout's in `data.features`, which the concept layer reads.
    network: TunedNetwork | TunedTextNetwork | None = None
    is_correctable: bool = False  # the head reads calibrated probabilities


@dataclass(frozen=True)
class Method:
    """A way to train a CBM. It goes wherever a method's name goes.

    A method of your own trains a torch module, which has the methods
    `concepts(features)`, giving (n, k) scores, and `classify(features, scores)`, giving
    (n, classes) logits from scores that an expert may have corrected. If its head reads a vector
    for each concept, `embeddings(features, scores)` gives those, (n, k, d).

    Attributes
    ----------
    name : for the command line, tables and folders
    fit : takes a `TrainingData` and the options, and returns the trained module
    options : its subclass of `Options`
    supervision : "truth"; or the annotator that it usually learns from, by name or as an object
    network : makes an untrained module from the features' width, the numbers of concepts and of
        classes, and the options. Loading a saved model calls it
    scale : of the scores: "probabilities", "logits", "hard" or "cosines"

    Raises
    ------
    InputError : if the name could not be a folder's, or `options` or `scale` is of the wrong kind

    Examples
    --------
    >>> import torch
    >>> class Linear(torch.nn.Module):
    ...     def __init__(self, width, concepts, classes, options):
    ...         super().__init__()
    ...         self.extractor = torch.nn.Linear(width, concepts)
    ...         self.head = torch.nn.Linear(concepts, classes)
    ...     def concepts(self, features):
    ...         return self.extractor(features).sigmoid()
    ...     def classify(self, features, scores):
    ...         return self.head(scores)
    >>> def leave_untrained(data, options):
    ...     sizes = data.features.shape[1], len(data.vocabulary), len(data.class_names)
    ...     return Linear(*sizes, options)
    >>> untrained = cbmlab.Method("untrained", leave_untrained, network=Linear)
    >>> cbmlab.train(cbmlab.load_dataset("shapes", limit=40), untrained).method
    'untrained'
    """

    name: str
    fit: Callable[[TrainingData, Any], Any]
    options: type[Options] = Options
    # A built-in method may also give IMAGES_ALONE, or a function of its options.
    supervision: Any = TRUTH
    _: KW_ONLY
    network: Callable[[int, int, int, Any], Any] | None = None
    scale: Scale = "probabilities"
    compares_with_text: bool = False  # so a backbone that reads text is its similarity model
    # From its options, the names that it brings for its concepts, if it needs none from the data.
    own_names: Callable[[Any], Vocabulary | None] | None = None
    needs: tuple[Need, ...] = ()  # of its inputs, whatever its options
    takes_amounts: bool = False  # grades, numbers and measured values, and such a label

    def __post_init__(self) -> None:
        if not self.name.strip() or set(self.name) & set('\\/:*?"<>|.'):
            raise InputError(f"A method's name must suit a folder, and hold no dot: {self.name!r}.")
        if not (isinstance(self.options, type) and issubclass(self.options, Options)):
            raise InputError(f"The options of '{self.name}' must be a subclass of cbmlab.Options.")
        if self.scale not in SCALES:
            raise unknown_name("scale", self.scale, SCALES)

    @property
    def reads_patches(self) -> bool:
        """Of images. One that tunes does, where they are its inputs."""
        return Need.PATCHES in self.needs or self.tunes

    @property
    def tunes(self) -> bool:
        """Whether it trains its backbone whatever its options, and so needs no frozen features."""
        return Need.NETWORK in self.needs

    def learns_from(self, options: Options) -> Any:
        is_function = callable(self.supervision) and not hasattr(self.supervision, "score")
        return self.supervision(options) if is_function else self.supervision


def passing(merit: np.ndarray, passes: np.ndarray, test: str) -> np.ndarray:
    """The concepts that pass a filter; if none does, the few with the most merit."""
    if passes.any():
        return np.flatnonzero(passes)
    warn(f"No concept passes {test} (the best has {merit.max():.3g}), so the best few stay.")
    return np.sort(np.argsort(-merit, kind="stable")[:_BEST_FEW])
