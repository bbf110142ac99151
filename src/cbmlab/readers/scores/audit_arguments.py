"""The arguments of `cbmlab.audit`, checked and brought to one form."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy.special import softmax

from cbmlab.copies.scores import copies_by_scores
from cbmlab.data import arrays
from cbmlab.data.images.refs import as_image_refs
from cbmlab.data.kinds import YES_NO, Amount
from cbmlab.data.ratings import by_reader, consensus
from cbmlab.data.score_tables import NO_LABEL, ScoreTable, scale_of
from cbmlab.data.splits import check_fold_size
from cbmlab.data.target import Target, TargetKind, levels_of_label
from cbmlab.errors import InputError, listing, unknown_name, warn
from cbmlab.limits import check_size
from cbmlab.names import absent, check_not_alike, check_unique, name_key, positions
from cbmlab.readers.edits import edits_of_argument
from cbmlab.readers.scores import heads
from cbmlab.readers.scores.amounts import KEYWORDS, listed_kinds, read_ratings, without_amounts
from cbmlab.readers.scores.categories import expand_categories, groups_in_names
from cbmlab.readers.scores.class_columns import (
    as_classes,
    as_positive,
    as_probabilities,
    codes_for_no_label,
    sorted_classes,
)
from cbmlab.readers.scores.subgroups import subgroups_of_argument
from cbmlab.readers.split_names import splits_of

_ABOUT_LABELS = ("predictions", "probabilities", "head", "bias", "classes", "positive")
_FOR_EACH_ROW = (
    *("scores", "truth", "labels", "predictions", "split", "subjects", "probabilities", "images"),
    *("folds", "by", "embeddings", "edit_of"),
)


def make_score_table(scores: Any, truth: Any, labels: Any = None, **others: Any) -> ScoreTable:
    """The arguments are those of `cbmlab.audit`, and any that is left out is None."""
    given: dict[str, Any] = defaultdict(
        lambda: None, others, scores=scores, truth=truth, labels=labels
    )
    if labels is None and (stray := [name for name in _ABOUT_LABELS if given[name] is not None]):
        raise InputError(f"{stray[0]} cannot be judged without labels. Give both, or neither.")
    by = given["by"]
    by_columns = {f"by[{name!r}]": by[name] for name in by} if isinstance(by, Mapping) else {}
    given |= arrays.align_on_index({name: given[name] for name in _FOR_EACH_ROW} | by_columns)
    if by_columns:
        given["by"] = {name: given[what] for name, what in zip(by, by_columns, strict=True)}
    embeddings = given["embeddings"]
    values = arrays.as_scores(given["scores"])
    n = len(values)
    true, score_names, truth_names, kinds, ratings = _truth_and_ratings(given, values.shape)
    target, label_values, predicted_values = _amounts_to_predict(given, n)
    plain = values[:, [name not in kinds for name in score_names]]

    def named(what: str) -> np.ndarray | None:
        return None if given[what] is None else arrays.as_names(given[what], n, what)

    actual = named("labels")
    actual = np.full(n, NO_LABEL, dtype=object) if actual is None else actual
    check_size("labels", classes=len(pd.unique(actual)))
    check_not_alike(pd.unique(actual), "classes")
    order = None if given["classes"] is None else as_classes(given["classes"], actual)
    predicted = _checked_predictions(named("predictions"), actual)
    chances = None
    if given["probabilities"] is not None:
        chances = as_probabilities(given["probabilities"], actual, predicted, order)
    references = None if given["images"] is None else as_image_refs(given["images"])
    if references is not None:
        arrays.check_length(references, n, "images")
    table = ScoreTable(
        scores=values,
        names=score_names,
        truth=true,
        truth_names=truth_names,
        labels=actual,
        scale=scale_of(plain, given["scale"]) if plain.size else "logits",
        kinds=kinds,
        target=target,
        label_values=label_values,
        predicted_values=predicted_values,
        ratings=ratings,
        predictions=predicted,
        probabilities=chances,
        split=_split(named("split")),
        subjects=named("subjects"),
        copies=copies_by_scores(values, true, actual),
        edits=edits_of_argument(given["edit_of"], n),
        groups=_groups(given["groups"], truth_names, true),
        embeddings=None if embeddings is None else _embeddings(embeddings, values, score_names),
        images=references,
        positive=as_positive(given["positive"], actual),
        by=subgroups_of_argument(given["by"], n),
    )
    weights, bias, head = (given[name] for name in ("weights", "bias", "head"))
    table = _with_folds(table, named("folds"), has_head=head is not None or bias is not None)
    table = _with_head(table, weights, bias, head, order, like=scores)
    if table.predictions is None and table.probabilities is not None:
        table = replace(table, predictions=table.probabilities.idxmax(axis=1).to_numpy(object))
    _check_all_are_labelled(table)
    table = table.with_measured_aside()
    if table.measured is not None and table.measured.isna().any(axis=None):
        raise InputError("A measured value is missing. Give every row's, or leave those rows out.")
    return table


def _amounts_to_predict(
    given: dict[str, Any], n: int
) -> tuple[Target, np.ndarray | None, np.ndarray | None]:
    """The target, and the labels and predictions as numbers. `given` is left with the levels."""
    kind = given["target"]
    if kind in (None, "class") or given["labels"] is None:
        return Target(), None, None
    if kind not in ("grade", "number"):
        raise unknown_name("target", kind, get_args(TargetKind))
    for name in ("probabilities", "head", "weights", "classes", "positive"):
        if given[name] is not None:
            raise InputError(f"{name} is for classes. For a {kind}, give its predictions alone.")

    def numbers(what: str) -> np.ndarray:
        found = arrays.as_numbers(arrays.as_column(given[what], n, what), what)
        if np.isnan(found).any():
            raise InputError(f"{what} is missing at row {np.isnan(found).argmax()}.")
        return found

    values = numbers("labels")
    predicted = None if given["predictions"] is None else numbers("predictions")
    given |= {"labels": levels_of_label(values, kind), "predictions": None}
    return Target.of(given["labels"], kind, values), values, predicted


def _truth_and_ratings(
    given: Mapping[str, Any], shape: tuple[int, ...]
) -> tuple[np.ndarray, tuple[str, ...], tuple[str, ...], dict[str, Amount], np.ndarray | None]:
    """The truth, the scores' names and its own, the amounts' kinds, and any readers' labels."""
    n, k = shape[:2]

    def read(
        truth: Any, rows: int
    ) -> tuple[np.ndarray, tuple[str, ...], tuple[str, ...], dict[str, Amount]]:
        if all(given[keyword] is None for keyword in KEYWORDS):
            return *_named_truth(truth, given["scores"], (rows, k), given["names"]), {}
        width = k if truth is None else arrays.to_numpy(truth, "truth").shape[-1]
        names = None if given["names"] is None else tuple(map(str, given["names"]))
        of_scores, columns = _names(given["scores"], truth, names, k, width)
        of_truth = arrays.column_names(given["truth"]) or ()  # readers need not rate them all
        kinds = listed_kinds(given, list(dict.fromkeys([*columns, *of_scores, *of_truth])))
        rest, amounts = without_amounts(truth, columns, kinds) if truth is not None else (None, {})
        true, *both = _named_truth(rest, given["scores"], (rows, k), given["names"])
        true = true.copy()
        for (name, own), place in zip(amounts.items(), positions(amounts, both[1]), strict=True):
            true[:, place] = own
            kinds[name] = kinds[name].spanning(own)
        spelt = {name_key(name): name for name in (*both[1], *both[0])}
        named = {spelt.get(name_key(name), name): kind for name, kind in kinds.items()}
        return true, both[0], both[1], named

    if given["ratings"] is None:
        return *read(given["truth"], n), None
    frame, rows, raters = read_ratings(given["ratings"], n)
    each, score_names, names, kinds = read(frame, len(frame))
    ratings = by_reader(each, rows, raters, n)
    if given["truth"] is None:
        true = consensus(ratings, [kinds.get(name, YES_NO) for name in names])
        return true, score_names, names, kinds, ratings
    true, score_names, truth_names, kinds = read(given["truth"], n)
    places = [-1 if place is None else place for place in positions(truth_names, names)]
    unrated = np.pad(ratings, ((0, 0), (0, 0), (0, 1)), constant_values=np.nan)
    return true, score_names, truth_names, kinds, unrated[..., places]


def _check_all_are_labelled(table: ScoreTable) -> None:
    """Without predictions, nothing tells a code from a class, and the audit only cautions."""
    if table.predictions is None:
        return
    of_model = set(table.predictions)
    if table.probabilities is not None:
        of_model |= set(table.probabilities.columns[table.probabilities.max() > 0])
    if codes := codes_for_no_label(set(table.labels), of_model):
        raise InputError(
            f"The label {listing(codes)} looks like a code for no label, and the model never "
            "predicts it. Leave those rows out; or if it is a class, give it another name."
        )


def _named_truth(
    truth: Any, scores: Any, shape: tuple[int, ...], names: Any
) -> tuple[np.ndarray, tuple[str, ...], tuple[str, ...]]:
    """The truth, the scores' names and its own. Where the names match, so does their order."""
    n, k = shape[:2]
    if names is not None:
        names = tuple(str(name).strip() for name in np.atleast_1d(arrays.to_numpy(names, "names")))
        check_unique(names, "concept name")
    if truth is None:
        true = np.full((n, k), np.nan)
    else:
        known = arrays.column_names(scores) or (names if len(names or ()) == k else None)
        truth = expand_categories(truth, known, k)
        true = arrays.as_truth(truth, n)
    score_names, truth_names = _names(scores, truth, names, k, true.shape[1])
    if len(score_names) == len(truth_names) and not absent(score_names, truth_names):
        order = arrays.order_by_name(score_names, truth_names, "truth")
        return true[:, order], score_names, score_names
    return true, score_names, truth_names


def _with_folds(table: ScoreTable, folds: np.ndarray | None, has_head: bool) -> ScoreTable:
    if folds is None or (count := len(pd.unique(folds))) < 2:
        return table
    if table.split is not None and (table.split != "test").any():
        if len(pd.unique(folds[table.split == "test"])) > 1:
            raise InputError(
                "The test rows are of several folds, and other rows are train or val rows. For "
                "out-of-fold scores, give each row once, without the split. For one model's "
                "scores, leave the folds out."
            )
        warn(
            "The folds are ignored, since the split has rows that aren't test rows. For "
            "out-of-fold scores, leave the split out."
        )
        return table
    if has_head:
        raise InputError(
            "Each fold has a head of its own, so one head or bias cannot go with folds. Give the "
            "out-of-fold probabilities instead."
        )
    check_fold_size(count, len(folds))
    return replace(table, folds=folds, split=None)


def _with_head(
    table: ScoreTable, weights: Any, bias: Any, head: Any, classes: list[str] | None, like: Any
) -> ScoreTable:
    """Add the head's weights; and if it can be rerun, the head and its probabilities."""
    if bias is not None and weights is None:
        raise InputError("bias needs the weights that it goes with. Give weights= too.")
    named = None
    readable = {"scores": table.scores}
    if table.embeddings is not None:
        readable["embeddings"] = table.embeddings
    last = list(readable)[-1]
    if weights is not None:
        vectors = readable[last] if readable[last].ndim == 3 else None
        matrix = heads.as_weights(weights, table.names, vectors)
        named = heads.classes_of_weights(weights, table.labels)
        table = replace(
            table,
            weights=matrix if matrix.ndim == 2 else None,
            weight_classes=tuple(named or classes or sorted_classes(table.labels)),
        )
    if head is None and bias is None:
        return table

    readable = {what: arrays.filled_with_median(inputs) for what, inputs in readable.items()}
    if head is not None:
        function, what = heads.users_function(head, readable, like, table.names)
    else:
        classes = named or classes
        what = last if matrix.ndim == 3 else "scores"
        if matrix.shape[1:] != readable[what].shape[1:]:
            raise InputError(f"weights needs a column for each of a row's {table.scores[0].size}.")
        function = heads.linear_function(matrix, bias, classes)
    made, logits = heads.make_head(
        function, readable[what], table.labels, table.predictions, classes
    )
    own = pd.DataFrame(softmax(logits, axis=1), columns=list(made.classes))
    return replace(
        table,
        weight_classes=tuple(named or made.classes),
        head=replace(made, reads_embeddings=what == "embeddings"),
        probabilities=own if table.probabilities is None else table.probabilities,
    )


def _embeddings(value: Any, scores: np.ndarray, names: tuple[str, ...]) -> np.ndarray:
    vectors = arrays.as_numbers(value, "embeddings")
    if scores.ndim == 3:
        raise InputError("With embeddings, scores must hold one number for each concept.")
    n, k = scores.shape
    if vectors.ndim == 2 and len(vectors) == n and vectors.shape[1] % k == 0:
        vectors = vectors.reshape(n, k, -1)  # side by side, as cem gives them
    if vectors.ndim != 3 or vectors.shape[:2] != (n, k) or not vectors.size:
        raise InputError(
            f"embeddings must be ({n}, {k}, width), a vector for each score, not of shape "
            f"{vectors.shape}."
        )
    own = arrays.column_names(value)
    if own is not None and len(own) == k:
        return vectors[:, arrays.order_by_name(names, own, "embeddings")]
    return vectors


def _checked_predictions(given: np.ndarray | None, labels: np.ndarray) -> np.ndarray | None:
    if given is not None and not set(given) & set(labels):
        raise InputError(
            f"predictions ({listing(pd.unique(given), 3)}) and labels "
            f"({listing(pd.unique(labels), 3)}) share no class. Name the classes alike in both."
        )
    return given


def _names(
    scores: Any, truth: Any, given: tuple[str, ...] | None, k: int, k_true: int
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    of_scores = arrays.column_names(scores)
    of_truth = arrays.column_names(truth)
    if given is not None:
        if len(given) not in (k, k_true):
            raise InputError(f"names has {len(given)} entries, for {k} columns of scores.")
        if len(given) != k:
            of_truth = of_truth or given
        elif of_scores is None:
            of_scores = given
        else:
            arrays.order_by_name(of_scores, given, "names")
            if k == k_true:
                of_truth = of_truth or given
    if k == k_true:
        shared = of_scores or of_truth or _numbered("concept", k)
        return shared, of_truth or shared
    return of_scores or _numbered("score", k), of_truth or _numbered("concept", k_true)


def _numbered(noun: str, count: int) -> tuple[str, ...]:
    # Padded, so that sorting by name is sorting by position.
    return tuple(f"{noun} {index:0{len(str(count - 1))}}" for index in range(count))


def _split(split: np.ndarray | None) -> np.ndarray | None:
    if split is None:
        return None
    found = splits_of(split)
    if len(wrong := pd.unique(split[pd.isna(found)])):
        raise InputError(f"split must hold 'train', 'val' or 'test', not {listing(wrong)}.")
    return found


def _groups(
    groups: Any, names: tuple[str, ...], truth: np.ndarray
) -> tuple[str | None, ...] | None:
    if groups is None:
        return groups_in_names(names, truth)
    if isinstance(groups, pd.Series) and pd.api.types.is_string_dtype(groups.index):
        groups = groups.iloc[arrays.order_by_name(names, tuple(groups.index), "groups")]
    if not isinstance(groups, Mapping):
        if len(groups) != len(names):
            raise InputError(
                f"groups needs an exclusive group or None for each of the {len(names)} concepts, "
                f"and has {len(groups)}. To keep rows together, use subjects=."
            )
        return tuple(None if pd.isna(group) else str(group) for group in groups)
    found: list[str | None] = [None] * len(names)
    for group, members in groups.items():
        for member in members:
            (column,) = positions([member], names) if isinstance(member, str) else [member]
            if column is None or not 0 <= column < len(names):
                raise unknown_name("concept", member, names)
            found[column] = str(group)
    return tuple(found)
