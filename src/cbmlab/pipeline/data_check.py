"""`check`: how DATA is read, and whether it can give verdicts, before any model runs."""

import tomllib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.auditing.checks.ceiling import LOW_CEILING
from cbmlab.console import wrapped
from cbmlab.copies.datasets import with_copies
from cbmlab.data.cases import count_cases, one_of_each
from cbmlab.data.dataset import Dataset
from cbmlab.data.edits import FEWEST_ORIGINALS
from cbmlab.data.images.loader import fault_lines, find_faults
from cbmlab.data.kinds import ConceptKind
from cbmlab.data.levels import sides_of
from cbmlab.data.splits import codes_of
from cbmlab.errors import InputError, collecting_warnings, counted, listing
from cbmlab.metrics.base import LEAST_OF_EACH_VALUE
from cbmlab.metrics.ceiling import ambiguous_cases, predict_from_truth
from cbmlab.metrics.f1_y import class_counts
from cbmlab.metrics.reuse import shared_work
from cbmlab.readers.data_tables import MissingImagesError
from cbmlab.readers.loading import is_known, load_dataset
from cbmlab.readers.recipes.drafting import Draft
from cbmlab.readers.recipes.recipe import NO_RECIPE, read_recipe, with_columns
from cbmlab.readers.sources.opening import open_source

# Among 20 concepts, these show four times in five a within-class AUC of 0.85, and one of 0.7.
_LEAST_EXCEPTIONS, _AMPLE_EXCEPTIONS = 10, 30
_MOST_COPIES_SHOWN = 10
_MOST_SHOWN = 60
_MOST_PATTERNS_SHOWN = 3
_SIDES = ["train", "val", "test"]


@dataclass(frozen=True, eq=False, repr=False)
class DataCheck:
    """How DATA is read. Made by `check`.

    Attributes
    ----------
    data : the `Dataset`, as `recipe` reads it if there is one; None if it cannot be read
    recipe : a draft in TOML, to edit, if the table needs one; else None
    problem : why DATA cannot be used as it was given; None if it can
    unreadable : by image, why it cannot be read
    repeated : the groups of ids whose images are the same
    warnings : what reading it warned of
    ceiling : the macro F1 with which the true concepts predict the class, or their mean absolute
        error for a grade or a number; NaN with too few labels

    Examples
    --------
    >>> found = cbmlab.check("shapes", limit=40)
    >>> found.problem, int(found.classes.to_numpy().sum())
    (None, 40)
    """

    data: Dataset | None
    recipe: str | None = None
    problem: str | None = None
    unreadable: Mapping[str, str] = field(default_factory=dict)
    repeated: tuple[tuple[str, ...], ...] = ()
    warnings: tuple[str, ...] = ()

    @property
    def classes(self) -> pd.DataFrame:
        """Each class's rows in `train`, `val` and `test`."""
        if self.data is None:
            return pd.DataFrame(columns=_SIDES)
        counts = pd.crosstab(self.data.labels, self.data.split)
        return counts.reindex(columns=_SIDES, fill_value=0).rename_axis(index=None, columns=None)

    @property
    def concepts(self) -> pd.DataFrame:
        """Each concept's `yes`, `no` and `unknown` rows, its `exceptions` (rows that differ from
        most of their class), and what a `verdict` would need: "test rows", "folds", "more labels"
        or "exceptions". Copies count once. An amount's yes and no are its upper and lower half.
        """
        columns = ["yes", "no", "unknown", "exceptions", "verdict"]
        if self.data is None:
            return pd.DataFrame(columns=columns)
        vocabulary = self.data.vocabulary.read
        names = list(vocabulary.names)
        once = one_of_each(np.ones(len(self.data), dtype=bool), self.data.copies)
        truth = self.data.truth_for(names)[once]
        classes = self.data.target.strata(self.data.labels)[once]
        test = self.data.judged[once]
        rows = []
        for kind, values, edited in zip(vocabulary.kinds, truth.T, self._edited, strict=True):
            counts = _counts(kind, values, classes)
            is_ample = not _lack(_counts(kind, values[test], classes[test]), _AMPLE_EXCEPTIONS)
            need = _lack(counts, _LEAST_EXCEPTIONS) or ("test rows" if is_ample else "folds")
            if edited >= FEWEST_ORIGINALS and not _lack(
                _counts(kind, values[test], classes[test]), 0
            ):
                need = "test rows"
            rows.append([*counts, need])
        return pd.DataFrame(rows, names, columns)

    @property
    def _edited(self) -> list[int]:
        """For each concept, how many of the judged cases have an edit that changes it."""
        assert self.data is not None
        data = self.data.without_measured()
        if data.edits is None:
            return [0] * len(data.vocabulary)
        truth = data.truth_for(data.vocabulary.names)
        originals = data.edits.originals
        differs = (np.abs(truth - truth[originals]) > 0) & (originals >= 0)[:, None]
        return [count_cases(own, data.cases) for own in differs.T & data.judged]

    @cached_property
    def ceiling(self) -> float:
        data = self.data
        if data is None or data.truth is None:
            return np.nan
        classes = (
            data.target.strata(data.labels) if data.label_values is None else data.label_values
        )
        cases = None if data.cases is None else codes_of(data.cases)
        with shared_work():
            judged, predicted = predict_from_truth(
                data.truth, classes, np.ones(len(data), bool), cases
            )
        if not judged.any():
            return np.nan
        if data.label_values is not None:
            return float(np.abs(predicted - classes[judged]).mean())
        return class_counts(classes[judged], predicted).macro_f1

    @property
    def ambiguous(self) -> pd.DataFrame:
        """The cases with the same true concepts and different labels: for each `pattern` of
        `concepts` and each `label`, the number of `cases`, and some `examples`.
        """
        return self._ambiguous[0]

    @cached_property
    def _ambiguous(self) -> tuple[pd.DataFrame, int, int]:
        data = self.data
        if data is None or data.truth is None or data.label_values is not None:
            return pd.DataFrame(), 0, 0
        return ambiguous_cases(data.truth, data.vocabulary.names, data.labels, data.ids)

    def __repr__(self) -> str:
        return "\n\n".join(self._parts())

    def _parts(self) -> Iterator[str]:
        if self.data is not None:
            yield ("With the recipe below: " if self.recipe else "") + self.data.describe()
            yield self.classes.to_string(max_rows=_MOST_SHOWN)
            if len(concepts := self.concepts):
                headings = {"verdict": "a verdict needs"}
                if self.data.vocabulary.read.is_ordered.any():
                    headings |= {"yes": "yes/high", "no": "no/low"}
                shown = concepts.rename(columns=headings)
                yield shown.to_string(max_rows=_MOST_SHOWN)
            yield wrapped(_on_verdicts(concepts))
            yield from map(wrapped, filter(None, ["\n".join(self._on_the_task())]))
            yield self._on_images()
        yield from (wrapped(f"Warning: {warning}") for warning in self.warnings)
        if self.recipe:
            yield wrapped(
                "This table needs a recipe. Save this draft, correct it, and check again with "
                "--recipe and its file."
            )
            yield self.recipe
        if self.problem and not (self.recipe and self.data is not None):
            yield f"Still to mend: {self.problem}" if self.recipe else f"Error: {self.problem}"

    def _on_the_task(self) -> Iterator[str]:
        if self.data is not None and self.data.target.is_ordered and not np.isnan(self.ceiling):
            yield f"The true concepts predict the label with a mean error of {self.ceiling:.2f}."
        elif not np.isnan(self.ceiling):
            lack = " The list lacks concepts that the class needs." * (self.ceiling < LOW_CEILING)
            yield (
                f"The true concepts predict the class with F1 {self.ceiling:.2f}, by "
                f"cross-validation. Expect no more of a model that reads only them.{lack}"
            )
        table, count, known = self._ambiguous
        if count:
            yield f"{count:,} of {known:,} cases have the same concepts as one of another class:"
            for _, own in table.loc[:_MOST_PATTERNS_SHOWN].groupby("pattern"):
                sides = (
                    f"{row.cases:,} '{row.label}' ({row.examples.split(' | ')[0]})"
                    for row in own.itertuples()
                )
                yield f"  {' and '.join(sides)}"

    def _on_images(self) -> str:
        assert self.data is not None
        noun = self.data.inputs.noun
        lines = []
        if self.unreadable:
            faults = fault_lines(dict(enumerate(self.unreadable.values())))
            lines.append(f"{counted(len(self.unreadable), 'image')} cannot be read:{faults}")
        if self.repeated:
            labels = dict(zip(self.data.ids, self.data.labels, strict=True))
            lines.append(f"{counted(len(self.repeated), noun)} with copies:")
            for ids in self.repeated[:_MOST_COPIES_SHOWN]:
                clash = ", in different classes" if len({labels[name] for name in ids}) > 1 else ""
                lines.append(f"  {listing(ids)}{clash}")
            if len(self.repeated) > _MOST_COPIES_SHOWN:
                lines.append(f"  and {len(self.repeated) - _MOST_COPIES_SHOWN:,} more")
        return "\n".join(lines) or f"Every {noun} can be read, and none is repeated."


def check(data: Any, **data_options: Any) -> DataCheck:
    """Show how DATA is read, with no model. Where a table needs a recipe, draft one.

    Parameters
    ----------
    data : a data set, or anything that `load_dataset` reads
    data_options : for `load_dataset`

    Returns
    -------
    DataCheck, which prints as `cbmlab check` does

    Raises
    ------
    InputError : if DATA is no table that a recipe could mend, or the recipe is wrong

    Examples
    --------
    >>> cbmlab.check("shapes", limit=40).concepts.columns.tolist()
    ['yes', 'no', 'unknown', 'exceptions', 'verdict']
    """
    if isinstance(data, Dataset):
        if data_options:
            raise InputError(f"Give {listing(data_options)} to load_dataset: this is loaded.")
        return _with_images_read(DataCheck(data))
    may_draft = not is_known(data) and read_recipe(data_options.get("recipe")) == NO_RECIPE
    problem = None
    try:
        plain = _read(data, data_options)
        if not (may_draft and _has_unordered_grades(plain)):
            return plain
    except InputError as error:
        if not may_draft:
            raise
        problem = str(error)
    draft = _draft(data, data_options)
    try:
        found = _read(data, data_options | {"recipe": tomllib.loads(draft)})
    except InputError as error:
        if problem is None:
            return plain
        if str(error) == problem:  # no recipe is what it needs
            raise
        has_blanks = "COLUMN" in str(error)
        return DataCheck(None, draft, "fill in the capitals." if has_blanks else str(error))
    return replace(found, recipe=draft, problem=problem)


def _has_unordered_grades(found: DataCheck) -> bool:
    return any("grades=" in warning for warning in found.warnings)


def _read(data: Any, options: Mapping[str, Any]) -> DataCheck:
    with collecting_warnings() as warnings:
        try:
            loaded = load_dataset(data, **options)
        except MissingImagesError as error:
            if not any(getattr(image, "exists", True) for image in error.data.images):
                raise
            loaded = with_copies(error.data)
    return _with_images_read(DataCheck(loaded, warnings=tuple(warnings)))


def _draft(data: Any, options: Mapping[str, Any]) -> str:
    given = with_columns(NO_RECIPE, options.get("image_column"), options.get("label_column"))
    with collecting_warnings():
        source = open_source(data, given)
    root = Path(options.get("image_root") or source.root)
    return str(Draft(source, given, root, needs_images=options.get("features") is None))


def _with_images_read(found: DataCheck) -> DataCheck:
    data = found.data
    assert data is not None
    faults = find_faults(data.images)
    copies: dict[str, list[str]] = {}
    if data.copies is not None:
        for name, original in zip(data.ids, data.copies, strict=True):
            copies.setdefault(original, []).append(name)
    return replace(
        found,
        problem="Replace what cannot be read, or add --skip-unreadable." if faults else None,
        unreadable={data.ids[row]: fault for row, fault in faults.items()},
        repeated=tuple(tuple(ids) for ids in copies.values() if len(ids) > 1),
    )


def _counts(kind: ConceptKind, truth: np.ndarray, classes: np.ndarray) -> list[int]:
    sides = sides_of(truth[:, None])
    masks = sides == 1, sides == 0, np.isnan(truth), kind.exceptions(truth, classes)
    return [int(mask.sum()) for mask in masks]


def _lack(counts: list[int], enough_exceptions: int) -> str:
    yes, no, _, exceptions = counts
    if min(yes, no) < LEAST_OF_EACH_VALUE:
        return "more labels"
    return "exceptions" if exceptions < enough_exceptions else ""


def _on_verdicts(concepts: pd.DataFrame) -> str:
    if not concepts[["yes", "no"]].to_numpy().any():
        return "It has no true concepts, so none can be audited. `cbmlab repair` asks for some."
    needs = concepts["verdict"].value_counts()
    sentences = {
        "test rows": "The test rows are enough to judge {}.",
        "folds": "The test rows are few for {}: judge by all the rows, with --folds 5.",
        "more labels": f"Fewer than {LEAST_OF_EACH_VALUE} rows say yes, or no, for {{}}, which "
        "will get no verdict.",
        "exceptions": f"The class all but decides {{}}: with under {_LEAST_EXCEPTIONS} exceptions,"
        " an audit can hardly tell seeing a concept from recognising the class. Label more images "
        "one by one, or mark regions for `cbmlab locality`.",
    }
    return " ".join(
        text.format(counted(needs[need], "concept"))
        for need, text in sentences.items()
        if need in needs
    )
