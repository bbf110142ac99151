"""Score tables on disk: one table, an `.npz`, or a table of scores joined to a table of truth."""

import difflib
import zipfile
import zlib
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cbmlab.data.cases import linked
from cbmlab.data.edits import EDIT_OF, Edits
from cbmlab.data.images.refs import ImageFile
from cbmlab.data.score_tables import DISCOVERED, TARGET, ScoreTable
from cbmlab.data.vocabulary import Concept
from cbmlab.errors import InputError, counted, errors_about, listing, refusing, warn
from cbmlab.limits import check_size, unpacked_size
from cbmlab.names import absent, name_key, path_key
from cbmlab.readers import cells
from cbmlab.readers.concepts.concept_lists import ListedConcept, read_concept_list
from cbmlab.readers.concepts.truth import read_truth
from cbmlab.readers.data_tables import column_roles
from cbmlab.readers.edits import read_edits
from cbmlab.readers.ids import IMAGE_COLUMNS, read_ids
from cbmlab.readers.scores.amounts import KEYWORDS
from cbmlab.readers.scores.audit_arguments import make_score_table
from cbmlab.readers.scores.categories import categorical_headers, expand_categories
from cbmlab.readers.scores.subgroups import subgroups_of_tables
from cbmlab.readers.split_names import is_split_column, split_of
from cbmlab.readers.subjects import Subjects, find_subjects, read_subjects
from cbmlab.tables.table import TextTable, read_table, write_table
from cbmlab.tables.text_files import read_file

COPY_OF = "copy_of"
_KEYS = ("id", *IMAGE_COLUMNS)
_PLAIN = (*_KEYS, "label", "split", "subject", "prediction", "fold", COPY_OF, EDIT_OF)
_PREFIXES = ("score", "true", "prob", "meta", "grade", "number", "measured", "rating")
_EXPECTED = (*_PLAIN, *(f"{prefix}:" for prefix in _PREFIXES))
_NPZ_REQUIRED = ("scores", "truth")
_NPZ_OPTIONAL = (
    *("labels", "predictions", "probabilities", "classes", "split", "subjects", "names"),
    *("weights", "bias", "embeddings", "folds", EDIT_OF),
)


def read_score_table(
    path: Path,
    truth_path: Path | None = None,
    *,
    scale: str | None = None,
    image_root: Path | None = None,
    all_truth: bool = False,
    concepts: Path | None = None,
    needs_truth: bool = True,
    positive: str | None = None,
    by: Sequence[str] = (),
) -> ScoreTable:
    """`all_truth` takes every concept of `truth_path`, not only those that have scores.

    A concept list picks the scores, and may say where in `truth_path` their truth lies.
    """
    if concepts is not None and truth_path is None:
        raise InputError("--concepts says how to read the table of truth, so it needs --truth.")
    if path.suffix.lower() == ".npz":
        if truth_path is not None:
            raise InputError(f"{path} has no ids to join --truth on. Put 'truth' in the .npz.")
        return _made(path, **_read_npz(path, by), scale=scale, positive=positive)
    table = read_table(path, _EXPECTED)
    scored = table.prefixed("score")
    if not scored:
        raise InputError(
            f"{path} has no 'score:<name>' columns; it has {listing(table.headers, 8)}. "
            "Head each concept's scores like 'score:red wing'."
        )
    if unused := absent(_other_headers(table), [*by, *_subjects(table, by).headers]):
        warn(f"{path}: ignoring {listing(unused)}. To keep a column, name it 'meta:<name>'.")
    amounts = {word: list(table.prefixed(kind.name)) for word, kind in KEYWORDS.items()}
    if truth_path is None:
        sources = joined = [table]
        truth = _true_columns(table, scored)
        groups = None
        if truth is None and needs_truth:
            raise InputError(f"{path} has no 'true:<name>' columns. Add them, or give --truth.")
    else:
        other = read_table(truth_path, _EXPECTED)
        listed = [ListedConcept(Concept(name)) for name in scored]
        if concepts is not None:
            listed = read_concept_list(concepts)
            names = [entry.concept.name for entry in listed]
            scored = {name: table.require(f"score:{name}") for name in names}
        all_truth = all_truth or table.find(f"meta:{DISCOVERED}") is not None
        truth, groups = _truth_of(other, None if all_truth else listed)
        for word, kind in KEYWORDS.items():
            own = [e.concept.name for e in listed if e.concept.kind.name == kind.name]
            amounts[word] = [*own, *other.prefixed(kind.name)]
        table, other = _joined(table, other)
        # Rows of scores that the other table lacks have no number in it, and unknown truth.
        truth = truth.reindex(other.cells.index)
        joined = [table, other]
        sources = [table] if (other.cells.index < 0).any() else joined

    if not any(source.find("split") or source.find("fold") for source in joined):
        _refuse_mislaid_split(joined, unused)

    def column(header: str, read: Callable[[TextTable], Any]) -> Any:
        return _agreed(sources, header, read)

    subjects = column("subject", read_subjects)
    for source in sources:
        if subjects is None:
            subjects = _subjects(source, [*by, *categorical_headers(list(scored))]).values
    chances = table.prefixed("prob")
    meta = cells.read_meta(table)
    target = meta[TARGET][0] if TARGET in meta and meta[TARGET][0] in ("grade", "number") else None
    if chances or table.find("prediction") or unused:  # then the classes are mislaid, not left out
        labelled = sources[-1 if table.find("label") is None else 0]
        labelled.require("label", advice="Add the classes.")
    result = _made(
        path,
        scores=_numbers(table, scored),
        truth=None if truth is None else truth.reset_index(drop=True),
        labels=column("label", lambda t: _outcomes(t, t.require("label"), target)),
        predictions=_outcomes(table, table.find("prediction"), target),
        target=target,
        ratings=_ratings(table),
        **{key: names or None for key, names in amounts.items()},
        probabilities=_numbers(table, chances) if chances else None,
        split=column("split", cells.read_split),
        subjects=subjects,
        folds=column("fold", lambda t: cells.read_classes(t, t.require("fold"))),
        groups=groups,
        scale=scale,
        positive=positive,
    )
    key = table.find(*_KEYS)
    return replace(
        result,
        ids=None if key is None else read_ids(table, key).tolist(),
        copies=_copies(table, key) if key and table.find(COPY_OF) else result.copies,
        edits=_edits(joined),
        images=_find_images(sources, image_root),
        meta=meta,
        by=subgroups_of_tables(joined, by),
    )


def write_score_table(path: Path, table: ScoreTable) -> None:
    plain = {"id": table.ids, "label": table.labels, "split": table.split, "fold": table.folds}
    plain |= {"subject": table.subjects, "prediction": table.predictions}
    if table.label_values is not None:
        plain |= {"label": table.label_values, "prediction": table.predicted_values}
        plain[f"meta:{TARGET}"] = np.full(len(table.labels), table.target.kind)
    if table.copies is not None and table.ids is not None:
        plain[COPY_OF] = originals(table.ids, table.copies)
    if table.edits is not None:
        plain[EDIT_OF] = table.edits.column(table.ids or list(map(str, range(len(table.labels)))))
    columns: dict[str, Any] = {name: v for name, v in plain.items() if v is not None}
    columns |= {f"meta:{name}": values for name, values in table.meta.items()}
    if table.probabilities is not None:
        columns |= {f"prob:{name}": values for name, values in table.probabilities.items()}
    columns |= {f"score:{name}": v for name, v in zip(table.names, table.scores.T, strict=True)}
    if not np.isnan(table.truth).all():
        for name, values in zip(table.truth_names, table.truth.T, strict=True):
            (kind,) = table.kinds_of([name])
            if kind.is_ordered:
                columns[f"{kind.name}:{name}"] = values
            else:
                columns[f"true:{name}"] = pd.array(values, dtype="Int8")
    if table.measured is not None:
        columns |= {f"measured:{name}": values for name, values in table.measured.items()}
    for reader, own in enumerate(() if table.ratings is None else table.ratings.swapaxes(0, 1), 1):
        columns |= {
            f"rating:{reader}:{n}": v for n, v in zip(table.truth_names, own.T, strict=True)
        }
    write_table(path, columns)


def originals(ids: Sequence[str], copies: np.ndarray) -> np.ndarray:
    """The column `copy_of`: for a copy, the id of the first row like it; else blank."""
    own = pd.Series(ids, dtype=object)
    first = own.groupby(copies).transform("first")
    return first.where(first != own, "").to_numpy()


def _copies(table: TextTable, key: str) -> np.ndarray:
    """An original may be missing from the table, and its copies still belong together."""
    ids = table.cells[key]
    named = table.cells[table.require(COPY_OF)]
    codes = pd.factorize(pd.concat([ids, named.where(named != "", ids)]).map(path_key))[0]
    own, original = np.split(codes, 2)
    return linked(len(codes), own, original)[own]


def _edits(tables: Sequence[TextTable]) -> Edits | None:
    """The tables are row for row. The first that has the column gives it."""
    return next((read_edits(table) for table in tables if table.find(EDIT_OF)), None)


def _made(path: Path, **arguments: Any) -> ScoreTable:
    with errors_about(path):
        return make_score_table(**arguments)


def _read_npz(path: Path, by: Sequence[str]) -> dict[str, Any]:
    if read_file(path, 2) != b"PK":
        raise InputError(f"{path} is not an .npz file. Save it with numpy.savez.")
    damage = (ValueError, OSError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error)
    advice = "Pickled arrays are never loaded: save text with dtype=str."
    with refusing(*damage, problem=f"{path} cannot be read", advice=advice):
        check_size(path, bytes_of_arrays=unpacked_size(path))
        with np.load(path, allow_pickle=False) as file:
            stored = list(file.files)
            found = {name: file[name] for name in stored if name in _NPZ_REQUIRED + _NPZ_OPTIONAL}
            subgroups = {name: file[name] for name in stored if name in by}
    if missing := [name for name in (*_NPZ_REQUIRED, *by) if name not in stored]:
        raise InputError(f"{path} lacks {listing(missing)}; it has {listing(stored, 8)}.")
    if unused := [name for name in stored if name not in (*found, *by)]:
        _refuse_misnamed_arrays(path, unused, [name for name in _NPZ_OPTIONAL if name not in found])
        warn(f"{path}: ignoring {listing(unused)}. Optional arrays are {listing(_NPZ_OPTIONAL)}.")
    return found | {"by": subgroups}


def _refuse_mislaid_split(tables: Sequence[TextTable], unused: Sequence[str]) -> None:
    """Without their split, train rows would be judged as test rows."""
    for table in tables:
        for header in _other_headers(table):
            column = table.cells[header]
            is_mask = header in unused and split_of(header) in ("train", "test")
            if (is_mask and column.nunique() == 2) or (
                column.nunique() > 1 and is_split_column(column)
            ):
                raise InputError(
                    f"{table.path}: the column '{header}' seems to hold the split. Name it "
                    f"'split', with train, val or test in each row; or else 'meta:{header}'."
                )


def _refuse_misnamed_arrays(path: Path, unused: Sequence[str], lacking: Sequence[str]) -> None:
    for name in unused:
        meant = difflib.get_close_matches(name.lower(), lacking, n=1, cutoff=0.8)
        if "split" in lacking and split_of(name):
            meant = ["split"]
        if meant:
            raise InputError(
                f"{path} has '{name}', which is not read, and no '{meant[0]}'. Save it as "
                f"'{meant[0]}', or leave it out."
            )


def _other_headers(table: TextTable) -> list[str]:
    known = {table.find(name) for name in _PLAIN}
    known |= {header for prefix in _PREFIXES for header in table.prefixed(prefix).values()}
    return [header for header in table.headers if header not in known]


def _subjects(table: TextTable, used: Sequence[str]) -> Subjects:
    others = [*absent(_other_headers(table), used), *table.prefixed("meta").values()]
    label = table.find("label")
    return find_subjects(
        table, table.cells[others], table.cells[label].to_numpy() if label else None
    )


def _numbers(table: TextTable, headers: dict[str, str]) -> pd.DataFrame:
    return pd.DataFrame(cells.read_numbers(table, list(headers.values())), columns=list(headers))


def _outcomes(table: TextTable, header: str | None, target: str | None) -> np.ndarray | None:
    if header is None:
        return None
    return (
        cells.read_numbers(table, [header])[:, 0] if target else cells.read_classes(table, header)
    )


def _ratings(table: TextTable) -> pd.DataFrame | None:
    """From the columns `rating:<reader>:<concept>`."""
    by_reader: dict[str, dict[str, str]] = {}
    for name, header in table.prefixed("rating").items():
        reader, _, concept = name.partition(":")
        by_reader.setdefault(reader, {})[concept] = header
    rows = np.arange(len(table))
    each = [_numbers(table, own).assign(row=rows, rater=name) for name, own in by_reader.items()]
    return pd.concat(each, ignore_index=True) if each else None


def _true_columns(table: TextTable, scored: Collection[str]) -> pd.DataFrame | None:
    """A column whose values have scores of their own, as `colour: red`, stays text."""
    categories = categorical_headers(list(scored))
    columns = {
        name: table.cells[header]
        if name_key(name) in categories
        else cells.read_binary(table, header)
        for name, header in table.prefixed("true").items()
    }
    for kind in KEYWORDS.values():
        columns |= dict(_numbers(table, table.prefixed(kind.name)).set_axis(table.cells.index))
    return pd.DataFrame(columns, index=table.cells.index) if columns else None


def _truth_of(
    table: TextTable, listed: list[ListedConcept] | None
) -> tuple[pd.DataFrame, dict[str, list[str]] | None]:
    """From `true:` columns, else as a DATA table. Concepts that have no score are passed over."""
    scored = None if listed is None else [entry.concept.name for entry in listed]
    truth = _true_columns(table, scored or ())
    if truth is not None:
        if scored is not None:
            truth = expand_categories(truth, scored, len(scored)).set_axis(truth.index)
        unscored = [] if scored is None else absent(list(truth), scored)
        # With names wrong on both sides, the audit's refusal should show both.
        mismatched = scored is not None and absent(scored, list(truth))
        return truth if mismatched else truth.drop(columns=unscored), None
    headers = [header for header in _other_headers(table) if header not in column_roles(table)]
    found = read_truth(table, headers, None, listed, all_known=True)
    if found.values is None:
        raise InputError(f"{table.path} has no true concept labels.")
    vocabulary = found.vocabulary
    groups = {name: list(vocabulary.take(of).names) for name, of in vocabulary.groups.items()}
    return pd.DataFrame(found.values, table.cells.index, list(vocabulary.names)), groups


def _joined(scores: TextTable, truth: TextTable) -> tuple[TextTable, TextTable]:
    """Both tables, row for row. One may cover a part of the other, but not stray from it."""
    advice = "Two tables are joined on 'id' or 'image'."
    shared = [key for key in _KEYS if scores.find(key) and truth.find(key)] or _KEYS
    ours, theirs = (
        pd.Index(read_ids(table, table.require(*shared, advice=advice))).map(path_key)
        for table in (scores, truth)
    )
    places = theirs.get_indexer(ours)
    lacking = ours[places < 0]
    unscored = theirs.difference(ours)
    if len(lacking) and len(unscored):
        raise InputError(
            f"The ids in {scores.path} and {truth.path} don't match. Only in the first: "
            f"{listing(lacking, 3)}. Only in the second: {listing(unscored, 3)}."
        )
    if len(unscored):
        warn(
            f"{truth.path}: no scores for {counted(len(unscored), 'id')} ({listing(unscored, 3)})."
        )
    if len(lacking):
        borrowed = [
            c for c in ("label", "split", "subject") if truth.find(c) and not scores.find(c)
        ]
        fate = (
            f"they have no {borrowed[0]} and are left out" if borrowed else "their truth is unknown"
        )
        warn(f"{truth.path} lacks {counted(len(lacking), 'id')} ({listing(lacking, 3)}): {fate}.")
        if borrowed:
            scores = replace(scores, cells=scores.cells[places >= 0])
            places = places[places >= 0]
    numbers = np.where(places < 0, -1, truth.cells.index[places])
    return scores, replace(truth, cells=truth.cells.reindex(numbers, fill_value=""))


def _agreed(tables: list[TextTable], name: str, read: Callable[[TextTable], Any]) -> Any:
    """A column from whichever table has it. If both do, they must say the same."""
    having = [table for table in tables if table.find(name)]
    values = [read(table) for table in having]
    if len(having) == 2:
        problem = f"differs from the {name} of that id in {having[1].path}"
        having[0].refuse(having[0].require(name), values[0] != values[1], problem)
    return values[0] if values else None


def _find_images(tables: list[TextTable], root: Path | None) -> list[ImageFile] | None:
    """The images, if some table's paths or ids lead to files."""
    for table in tables:
        if header := table.find(*IMAGE_COLUMNS, "id"):
            folder, names = root or table.path.parent, table.cells[header]
            if any(ImageFile(folder / path_key(name)).exists for name in names[:20]):
                return [ImageFile(folder / path_key(name)) for name in names]
    if root is not None:
        raise InputError(f"No 'id' or 'image' of {tables[0].path} is a file under {root}.")
    return None
