"""What an audit reads: one model's concept scores, beside the truth and the labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from cbmlab.data.arrays import filled_with_median
from cbmlab.data.cases import Ties, cases_of
from cbmlab.data.edits import Edits, families_of
from cbmlab.data.inputs import Shown
from cbmlab.data.kinds import YES_NO, ConceptKind, Measured
from cbmlab.data.target import Target
from cbmlab.errors import InputError, unknown_name
from cbmlab.names import absent

Scale = Literal["logits", "probabilities", "hard", "cosines"]
SCALES: tuple[Scale, ...] = get_args(Scale)
# A `meta:` column of this name marks scores that come from an annotator who knew the class.
LABEL_AWARE = "label_aware"
LABEL_AWARE_CAUTION = (
    "Label-aware: the annotator was told each image's class, which alone can earn high agreement "
    "without a look at the image."
)
# Marks of the same kind: scores that are an autoencoder's units, which match no concept by name;
DISCOVERED = "discovered"
# and predictions that a residual helped to make.
BYPASSED = "bypassed"
THRESHOLD = "threshold"  # holds the probability from which the positive class was predicted
TARGET = "target"  # says "grade" or "number", where the label is one
UNFAMILIAR = "unfamiliar"  # whether each image is unlike the model's training images
NO_LABEL = ""  # every row's class, where the concepts are audited alone


@dataclass(frozen=True, eq=False)
class Head:
    classes: tuple[str, ...]
    # From what it reads to (m, classes) logits. Whatever reaches it past the concepts, such as a
    # residual, is taken from the table's rows that the second argument lists.
    forward: Callable[[np.ndarray, np.ndarray], np.ndarray]
    reads_embeddings: bool = False
    intervention_values: np.ndarray | None = None  # (2, k): the scores for absent and for present

    def reordered(self, columns: list[int]) -> "Head":
        """The same head, for a table whose columns were taken in this order."""
        back = np.argsort(columns)
        return replace(
            self,
            forward=lambda inputs, rows: self.forward(inputs[:, back], rows),
            intervention_values=None
            if self.intervention_values is None
            else self.intervention_values[:, columns],
        )


@dataclass(frozen=True, eq=False)
class Outputs:
    """What a model, or a reference such as the black box, says of each row's label."""

    predictions: np.ndarray | None = None
    probabilities: pd.DataFrame | None = None
    values: np.ndarray | None = None  # in their place, for a grade or a number


@dataclass(frozen=True, eq=False)
class ScoreTable:
    # What every audit needs.
    scores: np.ndarray  # (n, k) or (n, k, d)
    names: tuple[str, ...]
    truth: np.ndarray  # (n, k'): NaN for unknown; column j goes with score j if the names are equal
    truth_names: tuple[str, ...]
    labels: np.ndarray  # (n,) class names
    scale: Scale
    groups: tuple[str | None, ...] | None = None  # of the true concepts
    kinds: Mapping[str, ConceptKind] = field(default_factory=dict)  # by name; else yes/no
    target: Target = field(default_factory=Target)
    label_values: np.ndarray | None = None  # (n,) if the label is a grade or a number
    ratings: np.ndarray | None = None  # (n, readers, k'), of which `truth` is the consensus
    measured: pd.DataFrame | None = None  # what the head reads beside the scores
    measured_weights: np.ndarray | None = None  # as `weights`, for those
    # The model's further outputs.
    predicted_values: np.ndarray | None = None
    predictions: np.ndarray | None = None
    probabilities: pd.DataFrame | None = None  # a column for each class
    embeddings: np.ndarray | None = None  # (n, k, d): what the head reads, if not the scores
    black_box: Outputs | None = None
    # The design: which rows judge, which belong together, and what is asked of them.
    split: np.ndarray | None = None
    folds: np.ndarray | None = None  # (n,) names; a row's outputs are from a model that lacked it
    # Each fold's model on every row, with that fold as the test rows; else only `folds` is known.
    fold_tables: Mapping[str, "ScoreTable"] = field(default_factory=dict)
    subjects: np.ndarray | None = None
    copies: np.ndarray | None = None  # (n,) values that copies share
    edits: Edits | None = None
    by: Mapping[str, np.ndarray] = field(default_factory=dict)  # each column's subgroup of each row
    positive: str | None = None  # the class that sensitivity is about
    # The model's traits.
    head: Head | None = None
    weights: np.ndarray | None = None  # (classes, k), of the head
    weight_classes: tuple[str, ...] | None = None  # of the weights' rows, where that is known
    backbone: str | None = None
    dropped: tuple[str, ...] = ()  # concepts that the model was offered and doesn't have
    # What is carried along with each row.
    ids: Sequence[str] | None = None
    images: Sequence[Shown] | None = None
    meta: Mapping[str, np.ndarray] = field(default_factory=dict)
    noun: str = "image"  # what sentences call a row's input

    def take(self, rows: np.ndarray) -> "ScoreTable":
        """Some rows' outputs, truth and cases, without the split, folds, subgroups or head."""

        def of_rows(values: Any) -> Any:
            return None if values is None else values[rows]

        return ScoreTable(
            scores=self.scores[rows],
            names=self.names,
            truth=self.truth[rows],
            truth_names=self.truth_names,
            labels=self.labels[rows],
            scale=self.scale,
            predictions=of_rows(self.predictions),
            probabilities=of_rows(self.probabilities),
            subjects=of_rows(self.subjects),
            copies=of_rows(self.copies),
            edits=self.edits and self.edits.take(rows),
            groups=self.groups,
            kinds=self.kinds,
            target=self.target,
            label_values=of_rows(self.label_values),
            predicted_values=of_rows(self.predicted_values),
            ratings=of_rows(self.ratings),
            embeddings=of_rows(self.embeddings),
            positive=self.positive,
        )

    def with_measured_aside(self) -> "ScoreTable":
        """Measured values are no concepts to judge. The head still gets each row's own."""
        names = [name for name, kind in self.kinds.items() if isinstance(kind, Measured)]
        if not names:
            return self
        true = dict(zip(self.truth_names, self.truth.T, strict=True))
        every = true | dict(zip(self.names, self.scores.T, strict=True))
        kept = [j for j, name in enumerate(self.names) if name not in names]
        others = [name for name in self.truth_names if name not in names]
        paired = [self.names[j] for j in kept]
        truths = [
            self.truth_names.index(n) for n in (paired if set(paired) == set(others) else others)
        ]
        of_measured = None
        if self.weights is not None:
            by_name = pd.DataFrame(self.weights, columns=list(self.names))
            of_measured = by_name.reindex(columns=names, fill_value=0).to_numpy()
        head = self.head
        if head is not None:
            forward = head.forward
            ends = head.intervention_values

            def with_measured(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
                whole = self.scores[rows]
                whole[:, kept] = scores
                return forward(whole, rows)

            kept_ends = None if ends is None else ends[:, kept]
            head = replace(head, forward=with_measured, intervention_values=kept_ends)
        return replace(
            self,
            scores=self.scores[:, kept],
            names=tuple(paired),
            truth=self.truth[:, truths],
            truth_names=tuple(self.truth_names[j] for j in truths),
            groups=self.groups and tuple(self.groups[j] for j in truths),
            ratings=None if self.ratings is None else self.ratings[..., truths],
            kinds={name: kind for name, kind in self.kinds.items() if name not in names},
            measured=pd.DataFrame({name: every[name] for name in names}),
            weights=None if self.weights is None else self.weights[:, kept],
            measured_weights=of_measured,
            head=head,
        )

    @property
    def outputs(self) -> Outputs:
        return Outputs(self.predictions, self.probabilities, self.predicted_values)

    @property
    def ties(self) -> Ties:
        return Ties(self.subjects, self.copies, families_of(self.edits))

    @property
    def cases(self) -> np.ndarray | None:
        return cases_of(*self.ties)

    @property
    def label_aware(self) -> bool:
        return self.is_marked(LABEL_AWARE)

    def kinds_of(self, names: Sequence[str]) -> list[ConceptKind]:
        return [self.kinds.get(name, YES_NO) for name in names]

    def is_marked(self, mark: str) -> bool:
        return not absent([mark], list(self.meta))

    def head_inputs(self) -> np.ndarray:
        """What the head reads, without gaps. An unknown head reads embeddings, if there are any."""
        reads_embeddings = self.head is None or self.head.reads_embeddings
        vectors = self.embeddings if reads_embeddings else None
        return filled_with_median(self.scores if vectors is None else vectors)

    @property
    def has_labels(self) -> bool:
        return bool((self.labels != NO_LABEL).any())

    @property
    def is_paired(self) -> bool:
        return self.names == self.truth_names


def scale_of(scores: np.ndarray, stated: Any) -> Scale:
    """The stated scale, checked; else the one that the whole table suggests."""
    known = scores[~np.isnan(scores)]
    if not known.size:
        raise InputError("scores is empty: every value is missing.")
    fits: dict[Scale, bool] = {"hard": ((known == 0) | (known == 1)).all()}
    fits["probabilities"] = known.min() >= 0 and known.max() <= 1
    if stated is None:
        return next((scale for scale, fit in fits.items() if fit), "logits")
    if stated not in SCALES:
        raise unknown_name("scale", stated, SCALES)
    if not fits.get(stated, True):
        raise InputError(
            f"The scale is given as '{stated}', but the scores run from {known.min():g} to "
            f"{known.max():g}. Hard scores are 0 or 1, and probabilities lie between."
        )
    return stated
