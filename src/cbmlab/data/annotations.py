"""A vision-language model's scores for each image and concept, and their files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

import numpy as np
import pandas as pd

from cbmlab.data.cases import in_cases_of
from cbmlab.data.dataset import Dataset
from cbmlab.data.score_tables import LABEL_AWARE, Scale
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.errors import InputError, counted, listing
from cbmlab.names import absent, name_key, path_key, positions
from cbmlab.storage import PathLike, beside, check_output_file, write_json, written_together
from cbmlab.tables.table import write_table

FORMAT = 1
BOX_THRESHOLD = 0.15  # above which VLG-CBM counts a box as found
BOX_COLUMNS = ["score", "x0", "y0", "x1", "y1"]


class AnnotationsProvenance(TypedDict, total=False):
    """How annotations were made, for the record. An annotator adds its own options."""

    annotator: str
    model: str
    revision: str
    architecture: str
    label_aware: bool
    per_class_lists: bool
    backbone: Mapping[str, Any]
    cbmlab: str


@dataclass(frozen=True)
class SimilaritySource:
    """All that it takes to compute cosines again."""

    model: str
    revision: str | None
    templates: tuple[str, ...]
    contrast: str | None


@dataclass(frozen=True)
class AnnotatorTraits:
    """What those who use annotations must know of their maker."""

    annotator: str | None = None
    architecture: str | None = None  # of a detector
    label_aware: bool | None = None  # None if a file doesn't say
    similarity: SimilaritySource | None = None
    # The ids of the images whose marks or expert's labels it learned from; None if it doesn't say.
    learned_from: tuple[str, ...] | None = None

    @property
    def ranks_only(self) -> bool:
        """OWL's scores order images well, but how high they run depends on the words."""
        return self.architecture in ("owlvit", "owlv2")

    @property
    def answers_yes_or_no(self) -> bool:
        return self.annotator == "chat"

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "AnnotatorTraits":
        """The saved format keeps them among the provenance."""
        similarity = None
        if saved.get("annotator") == "similarity" and "model" in saved:
            templates = tuple(saved.get("templates", ()))
            similarity = SimilaritySource(
                saved["model"], saved.get("revision"), templates, saved.get("contrast")
            )
        return cls(
            saved.get("annotator"), saved.get("architecture"), saved.get("label_aware"), similarity
        )


@dataclass(frozen=True, eq=False, repr=False)
class Annotations:
    """Model-made labels of k concepts for n images. Made by `annotate`.

    Attributes
    ----------
    ids : (n,) each image, as DATA spells it
    vocabulary : the k concepts
    scores : (n, k), NaN for unknown
    scale : "cosines", "probabilities", "logits" or "hard"
    provenance : the annotator, its model and its settings, for the record
    boxes : from a detector, (n, k, boxes, 5), best first and padded with NaN: the score, then
        x0, y0, x1, y1 in the upright image's pixels

    Examples
    --------
    >>> annotations = cbmlab.annotate(cbmlab.load_dataset("shapes", limit=40))
    >>> annotations.scores.shape, annotations.label_aware
    ((40, 42), False)
    >>> annotations.save("shapes.csv")
    """

    ids: tuple[str, ...]
    vocabulary: Vocabulary
    scores: np.ndarray
    scale: Scale
    provenance: AnnotationsProvenance = field(default_factory=lambda: AnnotationsProvenance())
    boxes: np.ndarray | None = None
    traits: AnnotatorTraits = AnnotatorTraits()

    @property
    def label_aware(self) -> bool:
        """Whether the annotator was told each image's class."""
        return bool(self.traits.label_aware)

    @property
    def nearly_always_on(self) -> list[str]:
        """The concepts found in 95% of the images. Only scores with a natural threshold can say."""
        if self.scale not in ("probabilities", "hard") or len(self.ids) < 20:
            return []
        found = (self.scores > (0.5 if self.boxes is None else BOX_THRESHOLD)).sum(axis=0)
        everywhere = found >= 0.95 * (~np.isnan(self.scores)).sum(axis=0).clip(min=1)
        return list(self.vocabulary.take(np.flatnonzero(everywhere)).names)

    def __repr__(self) -> str:
        sizes = f"{counted(len(self.ids), 'image')}, {counted(len(self.vocabulary), 'concept')}"
        return f"Annotations({sizes}, as {self.scale}{', label-aware' if self.label_aware else ''})"

    def keeping(self, columns: np.ndarray) -> "Annotations":
        return replace(
            self,
            vocabulary=self.vocabulary.take(columns),
            scores=self.scores[:, columns],
            boxes=None if self.boxes is None else self.boxes[:, columns],
        )

    def for_dataset(self, data: Dataset) -> "Annotations":
        """The rows of `data`, and the concepts of its list if it has one, matched by name."""
        rows = pd.Index(map(path_key, self.ids)).get_indexer([path_key(i) for i in data.ids])
        if (rows < 0).any():
            lacking = [data.ids[row] for row in np.flatnonzero(rows < 0)]
            raise InputError(
                f"The annotations lack {counted(len(lacking), 'image')} of {data.source}: "
                f"{listing(lacking, 3)}. Annotate with the same DATA, --limit and --split-seed."
            )
        names = data.vocabulary.names if data.has_concept_list else self.vocabulary.names
        if lacking := absent(names, self.vocabulary.names):
            raise InputError(
                f"The annotations lack the concepts {listing(lacking)}; they have "
                f"{listing(self.vocabulary.names)}. Give the concept list that they were made with."
            )
        columns = [c for c in positions(names, self.vocabulary.names) if c is not None]
        in_data = {name_key(concept.name): concept for concept in data.vocabulary}
        concepts = []
        for made in self.vocabulary.take(columns):  # its prompts stay those behind the scores
            known = in_data.get(name_key(made.name), made)
            group, classes = known.group or made.group, known.classes or made.classes
            made = replace(made, region=known.region or made.region, definition=known.definition)
            concepts.append(replace(made, name=known.name, group=group, classes=classes))
        cells = np.ix_(rows, columns)
        return replace(
            self,
            ids=data.ids,
            vocabulary=Vocabulary(tuple(concepts)),
            scores=self.scores[cells],
            boxes=None if self.boxes is None else self.boxes[cells],
        )

    @written_together()
    def save(self, path: PathLike) -> None:
        """Write the table and, beside it, `.provenance.json` and any `.boxes.csv`."""
        path = check_output_file(path)
        mark = {f"meta:{LABEL_AWARE}": "yes"} if self.label_aware else {}
        has_boxes = self.boxes is not None and not np.isnan(self.boxes).all()
        if self.boxes is not None and has_boxes:
            rows, columns, ranks = np.nonzero(~np.isnan(self.boxes[..., 0]))
            found = {"image": np.array(self.ids, dtype=object)[rows]}
            found["concept"] = np.array(self.vocabulary.names, dtype=object)[columns]
            found |= dict(zip(BOX_COLUMNS, self.boxes[rows, columns, ranks].T, strict=True))
            write_table(beside(path, "boxes.csv"), found | mark)
        described: dict[str, Any] = {"format": FORMAT, "scale": self.scale, "has_boxes": has_boxes}
        described |= {"provenance": self.provenance, "concepts": self.vocabulary.as_json()}
        if self.traits.learned_from is not None:
            described["learned_from"] = self.traits.learned_from
        write_json(beside(path, "provenance.json"), described)
        scores = zip(self.vocabulary.names, self.scores.T, strict=True)
        write_table(path, {"image": self.ids} | mark | {f"score:{name}": s for name, s in scores})


def check_made_without(annotations: Annotations, data: Dataset, judged: np.ndarray) -> None:
    """Whatever their maker learned of an image reaches the model that they teach."""
    traits = annotations.traits
    if traits.annotator not in ("crops", "repair"):
        return
    # A file that doesn't list them was made from some rows of the data.
    is_known = np.full(len(data), judged.all())
    if traits.learned_from is not None:
        is_known = pd.Index(map(path_key, data.ids)).isin(map(path_key, traits.learned_from))
    if (judged & in_cases_of(is_known, data.cases)).any():
        taught, remedy = "marks", "Leave them out, and use the option annotator=crops instead"
        if traits.annotator == "repair":
            taught, remedy = "an expert's labels", "Judge the repair by its own report"
        raise InputError(
            f"The annotations were made with {taught} on images that would judge the model here. "
            f"{remedy}, or keep the split that they were made with, without folds."
        )


def overlaps(boxes: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Each box's intersection with `box`, over their union; 0 for a box of NaN."""
    sides = np.minimum(boxes[..., 2:], box[2:]) - np.maximum(boxes[..., :2], box[:2])
    shared = sides.clip(min=0).prod(axis=-1)
    union = (boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) + (box[2:] - box[:2]).prod() - shared
    return np.nan_to_num(shared / union.clip(min=1e-12))
