"""How far an annotator agrees with the experts: Table 2 of the paper."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.console import wrapped
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset, check_is_dataset
from cbmlab.data.score_tables import LABEL_AWARE, LABEL_AWARE_CAUTION
from cbmlab.data.splits import partition
from cbmlab.data.vocabulary import is_exhaustive
from cbmlab.errors import InputError, counted, listing
from cbmlab.metrics.auc import rank_concept
from cbmlab.metrics.base import LEAST_FIT_ROWS, share, varies
from cbmlab.paths import short_path
from cbmlab.readers.scores.annotations import read_annotations
from cbmlab.report.agreement_page import AgreementReport, AnnotatedImage, write_agreement_report
from cbmlab.storage import PathLike, beside, check_output_file, written_together
from cbmlab.tables.table import write_table

_NEAR_CHANCE = 0.6
_CONCEPTS_SHOWN, _CASES_OF_EACH_KIND = 5, 3


@dataclass(frozen=True, eq=False, repr=False)
class Agreement:
    """How far an annotator agrees with the true concepts. Made by `agreement`.

    Attributes
    ----------
    concepts : a row for each concept: precision, recall, auc, counts and flags

    Examples
    --------
    >>> data = cbmlab.load_dataset("shapes", limit=60)
    >>> cbmlab.agreement(cbmlab.annotate(data), data).save("shapes.csv", images=False).name
    'shapes.report.html'
    """

    concepts: pd.DataFrame
    _annotations: Annotations
    _data: Dataset  # the rows that were scored, like those of `_annotations`
    _method: str

    @property
    def summary(self) -> pd.DataFrame:
        """The mean and the standard deviation, over concepts, of precision, recall and AUC."""
        return self.concepts[["precision", "recall", "auc"]].agg(["mean", "std"])

    @written_together()
    def save(self, path: PathLike, *, images: bool = True) -> Path:
        """Write `.agreement.csv` and `.report.html` beside the annotations at `path`.

        Returns the report's path. Its pictures and ids go into `.report.private.js`.
        """
        path = check_output_file(path)
        mark = {LABEL_AWARE: True} if self._annotations.label_aware else {}
        write_table(beside(path, "agreement.csv"), self.concepts.reset_index().assign(**mark))
        ranked = self.concepts["auc"].dropna().sort_values(ascending=False, kind="stable").index
        has_pictures = images and bool(self._data.inputs.previews)
        shown = min(_CONCEPTS_SHOWN, (len(ranked) + 1) // 2) if has_pictures else 0
        report = AgreementReport(
            title=f"Agreement of {self._name} with the true concepts",
            sentences=self._sentences(),
            summary=self.summary,
            concepts=self.concepts,
            best={name: self._cases(name, right=True) for name in ranked[:shown]},
            worst={name: self._cases(name, right=False) for name in ranked[shown:][::-1][:shown]},
            provenance=self._annotations.provenance,
            noun=self._data.inputs.noun_in_reports,
        )
        write_agreement_report(report, beside(path, "report.html"))
        return beside(path, "report.html")

    def __repr__(self) -> str:
        table = self.concepts.rename_axis(index=None).to_string(float_format="%.2f", na_rep="-")
        return "\n\n".join([table, *(wrapped(text) for text in self._sentences())])

    @property
    def _name(self) -> str:
        name = short_path(str(self._annotations.provenance.get("model", "the annotator")))
        return f"{name} (label-aware)" if self._annotations.label_aware else name

    def _sentences(self) -> list[str]:
        (mean, spread) = self.summary.to_numpy()
        table = self.concepts
        figures = [
            f"{n} {m:.2f} ± {s:.2f}"
            for n, m, s in zip(("precision", "recall", "AUC"), mean, spread, strict=True)
        ]
        said = [
            f"Over {counted(int(table['auc'].count()), 'concept')} and "
            f"{counted(len(self._data), self._data.inputs.noun_in_reports)}, "
            f"{self._name} has {', '.join(figures)} (mean ± standard deviation over concepts).",
            self._method,
            LABEL_AWARE_CAUTION if self._annotations.label_aware else "",
        ]
        if unknown := int(table["unknown"].sum()):
            said.append(f"Left out as unknown: {counted(unknown, 'answer')}.")
        for flag in ("near chance", "inverted", "nearly always on"):
            if len(flagged := table.index[table["flags"].str.contains(flag)]):
                said.append(f"{flag.capitalize()}: {listing(flagged)}.")
        if len(constant := table.index[table["auc"].isna()]):
            said.append(
                f"Left out of the means, for want of both true values: {listing(constant)}."
            )
        return list(filter(None, said))

    def _cases(self, name: str, right: bool) -> list[AnnotatedImage]:
        """The surest yeses and noes among the images on which they were right, or wrong."""
        column = self._annotations.vocabulary.names.index(name)
        score = self._annotations.scores[:, column]
        truth = self._data.truth_for([name])[:, 0]
        rising = np.argsort(score, kind="stable")[: np.count_nonzero(~np.isnan(score))]
        high, low = rising[truth[rising] == right][::-1], rising[truth[rising] == (not right)]
        boxes = self._annotations.boxes
        shown = self._data.inputs.previews
        return [
            AnnotatedImage(
                shown[row],
                self._data.ids[row],
                bool(truth[row]),
                float(score[row]),
                np.empty((0, 5)) if boxes is None else boxes[row, column],
            )
            for row in (*high[:_CASES_OF_EACH_KIND], *low[:_CASES_OF_EACH_KIND])
        ]


def agreement(annotations: Annotations | PathLike, data: Dataset) -> Agreement:
    """Precision, recall and AUC of annotations against the data's true concepts.

    A chat model's or a hard annotator's own answers are judged as they are. Other scores become
    labels by a fit on the train rows. All are scored on the remaining rows.

    Parameters
    ----------
    annotations : from `annotate`, or their file
    data : the same images, with true concepts for some

    Returns
    -------
    Agreement

    Raises
    ------
    InputError : if the annotations lack an image, or the data has no truth for their concepts

    Examples
    --------
    >>> data = cbmlab.load_dataset("shapes", limit=60)
    >>> list(cbmlab.agreement(cbmlab.annotate(data), data).summary)
    ['precision', 'recall', 'auc']
    """
    check_is_dataset(data)
    if not isinstance(annotations, Annotations):
        annotations = read_annotations(annotations)
    annotations = annotations.for_dataset(data)
    truth = data.truth_for(annotations.vocabulary.names)
    scores = annotations.scores
    labelled = ~np.isnan(truth).all(axis=1)
    if not labelled.any():
        raise InputError(f"{data.source} has no true labels for these concepts to agree with.")
    train, rows = labelled & (data.split == "train"), "val and test rows"
    if train.sum() < LEAST_FIT_ROWS or not (labelled & ~train).any():
        cases = data.take(labelled).cases
        train[labelled] = partition(np.zeros(labelled.sum()), (0.5, 0.5), cases, seed=0) == 0
        rows = "half of the labelled rows"
    scored = labelled & ~train

    if annotations.scale == "hard" or annotations.traits.answers_yes_or_no:
        decided = np.where(np.isnan(scores), np.nan, scores >= 0.5)
        method = f"Its own yes or no is judged, on {rows}."
    else:
        decided = decisions(scores, truth, train, annotations.vocabulary.groups.values())
        method = (
            "Scores became labels by the arg max within an exclusive group, else by a logistic fit "
            f"to other rows' truth, and are judged on {rows}."
        )
    names, everywhere = annotations.vocabulary.names, annotations.nearly_always_on
    table = _table(names, scores[scored], decided[scored], truth[scored], everywhere)
    return Agreement(table, annotations.for_dataset(data.take(scored)), data.take(scored), method)


def agreement_as_json(found: Agreement) -> dict[str, object]:
    return {"title": found._name, "images": len(found._data), **found.summary.to_dict()}


def _table(
    names: Sequence[str],
    scores: np.ndarray,
    decided: np.ndarray,
    truth: np.ndarray,
    everywhere: Sequence[str],
) -> pd.DataFrame:
    hits = ((decided == 1) & (truth == 1)).sum(axis=0)
    said_yes = ((decided == 1) & ~np.isnan(truth)).sum(axis=0)
    recall = share(hits, ((truth == 1) & ~np.isnan(decided)).sum(axis=0))
    auc = np.array([ranking.auc for ranking in map(rank_concept, scores.T, truth.T)])
    undefined = np.isnan(auc + recall)
    flags = [
        " | ".join(
            ["near chance"] * bool(1 - _NEAR_CHANCE < value < _NEAR_CHANCE)
            + ["inverted"] * bool(value <= 1 - _NEAR_CHANCE)
            + ["nearly always on"] * (name in everywhere)
        )
        for name, value in zip(names, auc, strict=True)
    ]
    columns = {
        # Never saying yes is precision 0, as in scikit-learn: leaving it out would reward silence.
        "precision": np.where(undefined, np.nan, hits / said_yes.clip(min=1)),
        "recall": np.where(undefined, np.nan, recall),
        "auc": auc,
        "positives": (truth == 1).sum(axis=0),
        "said_yes": said_yes,
        "unknown": np.isnan(scores).sum(axis=0),
        "flags": flags,
    }
    return pd.DataFrame(columns, pd.Index(names, name="concept"))


def decisions(
    scores: np.ndarray, truth: np.ndarray, train: np.ndarray, groups: Iterable[list[int]]
) -> np.ndarray:
    """(n, k) of 0, 1 and NaN: the arg max within a group, else a logistic fit on the train rows.

    The fit reads the truth, so its result serves to judge an annotator, never to train on. It is
    class-balanced: on a rare concept and a weak score, a plain one would never say yes.
    """
    from sklearn.linear_model import LogisticRegression

    decided = np.full(scores.shape, np.nan)
    alone = np.ones(scores.shape[1], dtype=bool)
    for members in groups:
        # An arg max needs one member to be true, which a part of a group doesn't promise.
        if is_exhaustive(truth[train][:, members], least_rows=0):
            answered = np.flatnonzero(~np.isnan(scores[:, members]).any(axis=1))
            cells = np.ix_(answered, np.array(members))
            decided[cells] = np.eye(len(members))[scores[cells].argmax(axis=1)]
            alone[members] = False
    for column in np.flatnonzero(alone):
        score = scores[:, column]
        answered = ~np.isnan(scores[:, column])
        rows = train & answered & ~np.isnan(truth[:, column])
        if varies(truth[rows, column]):
            standard = ((score - score[rows].mean()) / (score[rows].std() or 1))[:, None]
            fit = LogisticRegression(class_weight="balanced").fit(
                standard[rows], truth[rows, column]
            )
            decided[answered, column] = fit.predict(standard[answered])
    return decided
