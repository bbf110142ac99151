"""A table, as a recipe reshapes it. Each step says what it did."""

import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd

from cbmlab.data.edits import EDIT_OF
from cbmlab.data.kinds import Amount, Grade, Measured, Number
from cbmlab.errors import InputError, counted, errors_about, listing, unknown_name
from cbmlab.names import base_name, check_unique, name_key, path_key, plain_text
from cbmlab.readers.cells import (
    SURELY_UNKNOWN,
    as_binary,
    cell_key,
    where_minus_one_is_not_no,
    whole,
    yes_or_no,
)
from cbmlab.readers.concepts.lists import SEPARATORS, json_items, split_cell
from cbmlab.readers.concepts.vectors import places_of, with_vectors_spread
from cbmlab.readers.ids import IMAGE_COLUMNS
from cbmlab.readers.recipes import joining
from cbmlab.readers.recipes.recipe import Recipe
from cbmlab.readers.sources.raw_data import RawData

_FIELD = re.compile(r"\{(.+?)(\.name)?\}")
_ONE_HOT = "the class"  # the header of the label that one-hot columns make


class ReshapedTable:
    """`image` and `label` are those columns' headers in `table`, if it has them.

    Where features or a column `text` stand for the images, a column `id` can be `image`.
    """

    def __init__(self, source: RawData, recipe: Recipe, has_features: bool) -> None:
        self.table = source.table
        self.recipe = recipe
        self.readings = list(source.table.notes)
        self.per_class_columns = list(source.per_class_columns)  # constant within a class
        self.groups: list[str] = []  # columns whose values are meant as they stand
        self.amounts: dict[str, Amount] = {}  # the kind of each column of those
        self.left_out = source.table.cells[[]]  # dropped, but may still name the subjects
        self._is_ordered = source.is_ordered
        self._lacking = dict(source.lacking)  # also the rows that a joined file lacks
        self._used_up: list[str] = []  # columns that made others, and are no concepts

        self._join()
        self._spread_vectors(but=named_columns(recipe))  # those it names are spread last
        self.given = self.table.cells  # before any cell is changed
        paths = self._image_paths()
        self.text = self._texts(paths, has_features)
        self.image = paths or (self._ids() if has_features or self.text else None)
        self._split_from_files()
        self._drop_rows()
        self.label = self._label()
        self._regroup_classes()
        self._read_ticks()
        self._blank_unknown()
        self._split_lists()
        self._replace()
        self._add_class_concepts()
        self._give_roles()
        self._spread_vectors(but=[self.label or "", self.text or ""])

    def _join(self) -> None:
        for file in self.recipe.join:
            columns = joining.joined_columns(self.table, Path(file), self.recipe.join_on)
            self._lacking |= dict.fromkeys(columns, columns.index[columns.isna().any(axis=1)])
            self._add(columns.fillna(""))
            self._used_up.append(self._header(self.recipe.join_on[0]))
            self.readings.append(f"{Path(file).name}: joined, with {listing(columns)}")

    def _spread_vectors(self, but: Iterable[str]) -> None:
        table, spread = with_vectors_spread(self.table, but)
        if spread:
            self._set(table.cells)
            self.readings.append(f"{listing(spread)}: vectors, with a concept for each place")

    def _image_paths(self) -> str | None:
        pattern = self.recipe.image
        if pattern is None:
            return self.table.find(*IMAGE_COLUMNS)
        if self.table.find(pattern) or not _FIELD.search(pattern):
            advice = "Name the images' column with --image-column, or give a pattern: {id}.jpg."
            return self.table.require(pattern, advice=advice)
        start, *parts = _FIELD.split(pattern)
        paths = pd.Series(start, self.table.cells.index)
        for name, wants_name, text in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
            header = self._header(name)
            cells = pd.Series(self.table.filled(header), paths.index).map(whole)
            if wants_name:
                cells = cells.map(path_key).map(base_name)
            paths = paths + cells + text
            self._used_up.append(header)
        self._add({pattern: paths})
        return pattern

    def _texts(self, paths: str | None, has_features: bool) -> str | None:
        """Beside images, or with few distinct values beside features, `text` is a concept."""
        if self.recipe.text:
            if paths:
                raise InputError(
                    f"{self.table.path} has images in '{paths}', and the recipe names texts. A "
                    "model reads one kind of input: take one of them out."
                )
            return self._header(self.recipe.text)
        if paths or (header := self.table.find("text")) is None:
            return None
        cells = self.table.cells[header]
        return None if has_features and 2 * cells.nunique() < len(cells) else header

    def _ids(self) -> str | None:
        header = self.table.find("id")
        is_no_id = header in map(self.table.find, (*self.recipe.ignore, *self._role_names))
        return None if is_no_id else header

    def _split_from_files(self) -> None:
        recipe = self.recipe
        if not isinstance(recipe.split, dict):
            if recipe.split_ids or recipe.split_rows_from:
                raise InputError('The recipe names no files of the split: split.train = "FILE".')
            return
        if recipe.split_rows_from is not None:
            if not self._is_ordered:
                raise InputError(
                    f"{self.table.path} is a folder or a pattern of files, so its rows have no "
                    "numbers. List ids in the files of the split, or give DATA as one table."
                )
            first = int(recipe.split_rows_from)
            splits = joining.split_by_numbers(len(self.table), recipe.split, first)
        else:
            ids = self._header(recipe.split_ids or self.image or "id")
            splits = joining.split_by_ids(self.table.cells[ids], recipe.split)
            self._used_up.append(ids)
        if own := self.table.find("split"):
            self._rename({own: f"meta:{own}"})
        self._add({"split": splits})
        self.readings.append(f"split: from {listing(Path(f).name for f in recipe.split.values())}")
        self._drop(splits == "", "that no file of the split lists")

    def _drop_rows(self) -> None:
        given = self.table  # a value counts as found even if an earlier rule dropped its rows
        for name, values in self.recipe.drop.items():
            header = self._header(name)
            if as_binary(given.cells[header]) is not None and len(values) == 1 and values[0]:
                self._used_up.append(header)  # a flag, which now always says the same
            _check_values(header, values, given.cells[header].unique())
            where = _is_any_of(self.table.cells[header], values)
            self._drop(where, f"where {header} is {listing(values)}")

    def _label(self) -> str | None:
        names = self.recipe.label
        if not names:
            return self.table.find("label")
        if len(names) == 1 and "*" not in names[0]:
            advice = "Name the classes' column with --label-column."
            return self.table.require(names[0], advice=advice)
        headers = self._headers(names)
        ticks = self._as_yes_and_no(headers)
        if len(set(map(cell_key, ticks))) > 1:
            raise InputError(
                f"The recipe's label names several columns, so each must hold one mark for its "
                f"class. They hold {listing(ticks)}."
            )
        chosen = (self.table.cells[headers] == "1").to_numpy(dtype=bool)
        for header, is_second in zip(headers, (chosen & (chosen.cumsum(1) > 1)).T, strict=True):
            self.table.refuse(header, is_second, "gives that row a second class. Mark only one")
        self._add({_ONE_HOT: np.where(chosen.any(1), np.array(headers)[chosen.argmax(1)], "")})
        self._used_up += headers
        self.readings.append(f"{listing(headers, 12)}: the one that is marked names the class")
        return _ONE_HOT

    def _regroup_classes(self) -> None:
        dropped = self.recipe.drop_classes
        merged = self.recipe.classes
        if self.label is None or not (dropped or merged):
            return
        old_names = [old for olds in merged.values() for old in olds]
        # Two spellings that the recipe names apart, such as "Mel" and "mel", each get their own.
        if twice := [old for old, count in Counter(old_names).items() if count > 1]:
            raise InputError(f"The recipe's class '{twice[0]}' appears twice. Remove one.")
        check_unique(
            [*dropped, *{cell_key(old): old for old in old_names}.values()], "recipe's class"
        )
        _check_values(self.label, [*dropped, *old_names], self.table.cells[self.label].unique())
        if dropped:
            where = _is_any_of(self.table.cells[self.label], dropped)
            self._drop(where, f"of the class {listing(dropped)}")
        exact = {plain_text(old): new for new, olds in merged.items() for old in olds}
        alike = {cell_key(old): new for old, new in exact.items()}
        self._change(
            [self.label], lambda c: exact.get(plain_text(c)) or alike.get(cell_key(c)) or c
        )
        self.readings += [f"class '{new}': {listing(olds, 12)}" for new, olds in merged.items()]

    def _blank_unknown(self) -> None:
        if not self.recipe.unknown:
            return
        words = set(map(cell_key, self.recipe.unknown))
        roles = self._role_headers()
        others = [header for header in self.table.headers if header not in roles]
        changed = self._change(others, lambda cell: "" if cell_key(cell) in words else cell)
        found = listing(self.recipe.unknown, 12)
        self.readings.append(f"{found}: read as unknown, in {counted(changed, 'cell')}")

    def _split_lists(self) -> None:
        for name, given in self.recipe.lists.items():
            separators = [separator for separator in given if separator] or SEPARATORS
            self._change(
                [h for h in self._headers([name]) if places_of(self.table.cells[h]) is None],
                lambda cell, at=separators: cell and json.dumps(split_cell(cell, at)),
            )

    def _replace(self) -> None:
        for name, pairs in self.recipe.replace.items():
            headers = self._headers([name])
            new = {cell_key(old): value for old, value in pairs.items()}
            cells = {cell for header in headers for cell in self.table.cells[header].unique()}
            _check_values(name, pairs, {item for c in cells for item in json_items(c) or (c,)})
            self._change(headers, lambda cell, new=new: _replaced(cell, new))
            changes = (f"'{old}' is {repr(to) if to else 'blank'}" for old, to in pairs.items())
            self.readings.append(f"{name}: {', '.join(changes)}")

    def _read_ticks(self) -> None:
        if headers := self._headers(self.recipe.marks):
            ticks = self._as_yes_and_no(headers)
            for header in self._lacking.keys() & headers:
                cells = self.table.cells
                lacking = cells.index.isin(self._lacking[header])
                self._set(cells.assign(**{header: cells[header].mask(lacking, "")}))
            self.readings.append(f"{listing(headers)}: {listing(ticks)} is yes, and a blank is no")

    def _as_yes_and_no(self, headers: Sequence[str]) -> list[str]:
        """Recode the columns as 1, 0 and blank for unknown. Returns the ticks, such as `x`."""
        unknown = SURELY_UNKNOWN.union(map(cell_key, self.recipe.unknown))
        ticks = set()
        has_minus_one = any("-1" in map(whole, self.table.cells[h].unique()) for h in headers)
        is_minus_one_open = has_minus_one and where_minus_one_is_not_no(self.given)

        def answer(cell: str) -> str:
            if cell_key(cell) in unknown:
                return ""
            if is_minus_one_open and whole(cell) == "-1":
                return cell
            if (said := yes_or_no([cell])) is not None and said[0] != 1:
                return "0"
            ticks.add(cell)
            return "1"

        self._change(headers, answer)
        return sorted(ticks)

    def _add_class_concepts(self) -> None:
        if self.recipe.class_concepts and self.label:
            file = Path(self.recipe.class_concepts)
            self.table.filled(self.label)
            columns = joining.concepts_of_classes(self.table.cells[self.label], file)
            self._add(columns)
            self.per_class_columns += list(columns)
            self.readings.append(f"{listing(columns)}: the same within a class, from {file.name}")

    def _give_roles(self) -> None:
        recipe = self.recipe
        new = {self._header(old): name for old, name in recipe.rename.items()}
        new |= {h: f"meta:{new.get(h, h)}" for h in self._headers(recipe.meta) if not _is_meta(h)}
        for role, name in self._given_roles.items():
            if name and isinstance(name, str):
                new[self._header(name)] = role
        roles = self._role_headers() | {h for h in self.table.headers if _is_meta(new.get(h, h))}
        amounts = self._amounts()
        self.amounts = {new.get(header, header): kind for header, kind in amounts.items()}
        wanted = {*self._headers(recipe.concepts or ()), *new, *amounts}
        used_up = set(self._used_up) - roles - wanted
        ignored = set(self._headers(recipe.ignore)) - {self.image, self.text, self.label}
        if recipe.concepts is not None:
            ignored |= (
                set(self.table.headers) - roles - wanted - used_up - set(self.per_class_columns)
            )
        self.groups = [new.get(header, header) for header in self._headers(recipe.groups)]
        unnamed = (used_up | ignored) - set(self._headers(recipe.ignore))
        self.left_out = self.table.cells[[h for h in self.table.headers if h in unnamed]]
        for gone, why in ((used_up - ignored, "used above, so no concept"), (ignored, "left out")):
            if headers := [header for header in self.table.headers if header in gone]:
                self.readings.append(f"{listing(headers, 30)}: {why}")
                self.table = replace(self.table, cells=self.table.cells.drop(columns=headers))
        renamed = {old: name for old, name in new.items() if name not in (old, f"meta:{old}")}
        self.readings += [f"{old}: called '{name}'" for old, name in renamed.items()]
        self._rename(new)
        self.image, self.label = (new.get(h or "", h) for h in (self.image, self.label))
        self.per_class_columns = [new.get(header, header) for header in self.per_class_columns]

    def _amounts(self) -> dict[str, Amount]:
        recipe = self.recipe
        listed = {Grade(): recipe.grades, Number(): recipe.numbers, Measured(): recipe.measured}
        pairs = [(header, kind) for kind, own in listed.items() for header in self._headers(own)]
        with errors_about("The recipe's grades, numbers and measured"):
            check_unique([*(header for header, _ in pairs), *filter(None, [self.label])], "column")
        return dict(pairs)

    def _role_headers(self) -> set[str | None]:
        return {
            self.image,
            self.text,
            self.label,
            *map(self.table.find, (*self._role_names, EDIT_OF)),
        }

    @property
    def _given_roles(self) -> dict[str, object]:
        recipe = self.recipe
        return {"subject": recipe.subject, "split": recipe.split, "rater": recipe.rater}

    @property
    def _role_names(self) -> list[str]:
        given = self._given_roles
        return [name if name and isinstance(name, str) else role for role, name in given.items()]

    def _header(self, name: str) -> str:
        if (header := self.table.find(name)) is None:
            raise unknown_name(f"column of {self.table.path}", name, self.table.headers)
        return header

    def _headers(self, names: Iterable[str]) -> list[str]:
        """A `*` stands for any text."""
        found = []
        for name in names:
            matches = []
            if "*" in name and not self.table.find(name):
                pattern = re.compile(".*".join(map(re.escape, name_key(name).split("*"))))
                others = (h for h in self.table.headers if h not in (self.image, self.text))
                matches = [header for header in others if pattern.fullmatch(name_key(header))]
            found += matches or [self._header(name)]
        return list(dict.fromkeys(found))

    def _add(self, columns: Mapping[str, object] | pd.DataFrame) -> None:
        added = pd.DataFrame(columns, self.table.cells.index)
        self._set(pd.concat([self.table.cells, added], axis=1))

    def _rename(self, new: Mapping[str, str]) -> None:
        if new:
            self._set(self.table.cells.rename(columns=new))

    def _set(self, cells: pd.DataFrame) -> None:
        with errors_about(f"{self.table.path}, with its recipe"):
            check_unique(cells.columns, "column")
        self.table = replace(self.table, cells=cells)

    def _change(self, headers: Sequence[str], new_cell: Callable[..., str]) -> int:
        """Returns how many cells changed."""
        columns = dict(self.table.cells.items())
        changed = 0
        for header in headers:
            codes, old = pd.factorize(columns[header].to_numpy(dtype=object))
            new = np.array([new_cell(cell) for cell in old], dtype=object)
            if count := int((new != old)[codes].sum()):
                columns[header] = pd.Series(new[codes], self.table.cells.index)
                changed += count
        self.table = replace(self.table, cells=pd.DataFrame(columns))
        return changed

    def _drop(self, where: np.ndarray, which: str) -> None:
        if where.all():
            raise InputError(f"{self.table.path} has nothing but rows {which}. Check the recipe.")
        if where.any():
            self.readings.append(f"{counted(int(where.sum()), 'row')} {which}: left out")
            self.table = replace(self.table, cells=self.table.cells[~where])


def named_columns(recipe: Recipe) -> list[str]:
    """The columns that a recipe names. They tell a table's header from the rows above it."""
    in_pattern = [name for name, _ in _FIELD.findall(recipe.image or "")]
    single = (
        recipe.image,
        recipe.text,
        recipe.subject,
        recipe.split,
        recipe.split_ids,
        recipe.rater,
    )
    several = (recipe.label, recipe.join_on, recipe.marks, recipe.groups, recipe.meta)
    keyed = (recipe.drop, recipe.lists, recipe.replace, recipe.rename)
    chosen = (recipe.concepts or (), recipe.ignore, recipe.grades, recipe.numbers, recipe.measured)
    names = [name for name in single if name and isinstance(name, str)]
    return [*in_pattern, *names, *chain(*several, *keyed, *chosen)]


def _is_meta(header: str) -> bool:
    return name_key(header).startswith("meta:")


def _is_any_of(cells: pd.Series, values: Iterable[str]) -> np.ndarray:
    wanted = set(map(cell_key, values))
    return cells.isin([cell for cell in cells.unique() if cell_key(cell) in wanted]).to_numpy()


def _check_values(column: str, named: Iterable[str], found: Collection[str]) -> None:
    """A misspelt value in a recipe would otherwise do nothing, in silence."""
    keys = set(map(cell_key, found))
    if lacking := [value for value in named if cell_key(value) not in keys]:
        raise unknown_name(f"value of {column}", lacking[0], sorted(found))


def _replaced(cell: str, new: Mapping[str, str]) -> str:
    if (items := json_items(cell)) is None:
        return new.get(cell_key(cell), cell)
    return json.dumps([kept for item in items if (kept := new.get(cell_key(item), item))])
