"""The concepts of a data set and their true values, from its columns and its concept list."""

import difflib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cbmlab.data.vocabulary import Concept, Vocabulary
from cbmlab.errors import InputError, counted, listing, warn
from cbmlab.names import absent, name_key
from cbmlab.readers.cells import whole
from cbmlab.readers.columns import ConceptColumn, check_columns, read_column
from cbmlab.readers.concept_lists import ListedConcept
from cbmlab.tables.table import TextTable


@dataclass(frozen=True, eq=False)
class Truth:
    vocabulary: Vocabulary
    values: np.ndarray | None  # (n, k); None if nothing is known
    readings: tuple[str, ...] = ()


def read_truth(
    table: TextTable,
    headers: Sequence[str],
    labels: np.ndarray | None,
    listed: Sequence[ListedConcept] | None,
    all_known: bool = False,
) -> Truth:
    """Read every one of `headers`, or with a list only those that it draws on.

    A listed concept that the table lacks gets unknown truth, or with `all_known` is refused.
    """
    wanted = headers if listed is None else [h for h in headers if _is_named(h, listed)]
    columns = [read_column(table, header) for header in wanted]
    # A listed concept is meant, even if in these classes it happens to equal the label.
    check_columns(table, columns, labels if listed is None else None)
    known = {concept: truth for column in columns for concept, truth in column.concepts().items()}
    readings = [column.reading() for column in columns]

    used = set(wanted)
    for entry in listed or ():
        if entry.column is not None:
            header = table.require(entry.column, advice="The concept list names that column.")
            known[Concept(entry.concept.name)] = _derived(entry, read_column(table, header), table)
            meaning = f" is {listing(entry.values)}" if entry.values else ""
            readings.append(f"{entry.concept.name}: true where {header}{meaning}")
            used.add(header)
    if unused := [header for header in headers if header not in used]:
        readings.append(f"{listing(unused)}: not in the concept list, so left out")
    if all_known and listed:
        found = [concept.name for concept in known]
        if lacking := absent([entry.concept.name for entry in listed], found):
            raise InputError(
                f"{table.path} has no truth for {listing(lacking)}: the names don't match. "
                f"It has {listing([*found, *unused], 8)}. --concepts chooses among the scores."
            )
    truth = choose_concepts(known, listed, len(table), offered=headers)
    return replace(truth, readings=tuple(readings))


def choose_concepts(
    known: Mapping[Concept, np.ndarray],
    listed: Sequence[ListedConcept] | None,
    n_rows: int,
    offered: Sequence[str] = (),
) -> Truth:
    """The listed concepts, with the list's prompts and whatever truth `known` has for them."""
    chosen = dict(known) if listed is None else _select(known, listed, n_rows, offered)
    vocabulary = Vocabulary(tuple(chosen))
    values = np.column_stack(list(chosen.values())) if chosen else np.empty((n_rows, 0))
    for group, members in vocabulary.groups.items():
        if clashes := int((np.nansum(values[:, members], axis=1) > 1).sum()):
            raise InputError(
                f"The concept list puts {listing(vocabulary.take(members).names)} in the group "
                f"'{group}', but several are true at once in {counted(clashes, 'row')}. "
                "A group is exclusive: leave it blank for these concepts."
            )
    return Truth(vocabulary, None if np.isnan(values).all() else values)


def _select(
    known: Mapping[Concept, np.ndarray],
    listed: Sequence[ListedConcept],
    n_rows: int,
    offered: Sequence[str],
) -> dict[Concept, np.ndarray]:
    by_name = {name_key(concept.name): concept for concept in known}
    chosen, untrue = {}, []
    for wanted in (entry.concept for entry in listed):
        key = name_key(wanted.name)
        if found := by_name.get(key):
            prompts, group = wanted.prompts or found.prompts, wanted.group or found.group
            region = wanted.region or found.region
            chosen[replace(wanted, prompts=prompts, group=group, region=region)] = known[found]
        elif members := [c for c in known if c.group and name_key(c.group) == key]:
            for member in members:
                region = wanted.region or member.region
                chosen[replace(member, region=region, definition=wanted.definition)] = known[member]
        else:
            chosen[wanted] = np.full(n_rows, np.nan)
            untrue.append(wanted.name)
    if untrue and (names := [*(concept.name for concept in known), *offered]):
        nearest = difflib.get_close_matches(untrue[0], names, n=1)
        hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
        warn(f"DATA has no truth for {listing(untrue)}, so it cannot be audited.{hint}")
    return chosen


def _is_named(header: str, listed: Sequence[ListedConcept]) -> bool:
    key = name_key(header)
    names = (name_key(entry.concept.name) for entry in listed if entry.column is None)
    return any(name == key or name.startswith(f"{key}:") for name in names)


def _derived(entry: ListedConcept, column: ConceptColumn, table: TextTable) -> np.ndarray:
    name = entry.concept.name
    choices = listing(column.distinct, 20)
    if not entry.values:
        if column.binary is None:
            raise InputError(
                f"The concept list must give '{name}' its 'values', because column "
                f"'{column.header}' of {table.path} is not yes/no. It holds {choices}."
            )
        return column.binary
    if unseen := absent([whole(value) for value in entry.values], column.distinct):
        raise InputError(
            f"The concept list looks for {listing(unseen)} for '{name}', but column "
            f"'{column.header}' of {table.path} holds only {choices}."
        )
    return column.is_any_of(entry.values)
