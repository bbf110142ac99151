"""The concepts of a data set and their true values, from its columns and its concept list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cbmlab.data.kinds import Amount, Measured
from cbmlab.data.vocabulary import Concept, Vocabulary
from cbmlab.errors import InputError, counted, did_you_mean, errors_about, listing, warn
from cbmlab.names import absent, check_unique, name_key
from cbmlab.readers.cells import whole
from cbmlab.readers.concepts.amounts import STATE_THE_SCALE, read_amount
from cbmlab.readers.concepts.column_faults import check_columns
from cbmlab.readers.concepts.column_questions import check_questions
from cbmlab.readers.concepts.columns import ConceptColumn, read_column
from cbmlab.readers.concepts.concept_lists import ListedConcept
from cbmlab.readers.recipes.reshaping import ReshapedTable
from cbmlab.tables.table import TextTable

_MOST_LINES = 30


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
    shaped: ReshapedTable | None = None,
) -> Truth:
    """Read every one of `headers`, or with a list only those that it draws on.

    A listed concept that the table lacks gets unknown truth, or with `all_known` is refused.
    `shaped` is where `table` came from, if a recipe may have had a say.
    """
    wanted = headers if listed is None else named_headers(headers, listed)
    named = _named_values(listed or ())

    def read(header: str) -> ConceptColumn:
        if shaped and header in shaped.groups:
            return read_column(table, header, table.cells[header].unique()).as_group()
        return read_column(table, header, named.get(name_key(header), ()))

    kinds = dict(shaped.amounts) if shaped else {}
    for entry in listed or ():
        header = table.find(entry.concept.name)
        if header and isinstance(entry.concept.kind, Amount):
            kinds[header] = entry.concept.kind
    amounts = {h: read_amount(table, h, kinds[h]) for h in wanted if h in kinds}
    columns = [read(header) for header in wanted if header not in amounts]
    given = shaped.given if shaped else table.cells
    # A listed concept is kept, even if in these classes it happens to equal the label.
    declared = headers if listed else shaped.per_class_columns if shaped else ()
    check_columns(table, columns, labels, set(declared), given)
    by_header = {column.header: column.concepts() for column in columns}
    by_header |= {header: {concept: values} for header, (concept, values, _) in amounts.items()}
    found_in = [by_header[header] for header in wanted]
    with errors_about(table.path, "A column's value is named so, too."):
        check_unique((concept.name for concepts in found_in for concept in concepts), "concept")
    known = {concept: truth for concepts in found_in for concept, truth in concepts.items()}
    readings = [*_readings(columns), *(reading for *_, reading in amounts.values())]

    used = set(wanted)
    for entry in listed or ():
        if entry.column is not None:
            header = table.require(entry.column, advice="The concept list names that column.")
            used.add(header)
            if isinstance(kind := entry.concept.kind, Amount):
                concept, values, reading = read_amount(table, header, kind)
                known[replace(concept, name=entry.concept.name)] = values
                readings.append(reading)
                continue
            column = read(header)
            known[Concept(entry.concept.name)] = _derived(entry, column, table)
            check_questions(table, [column], [header], given)
            meaning = f" is {listing(entry.values)}" if entry.values else ""
            readings.append(f"{entry.concept.name}: true where {header}{meaning}")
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
    by_column: dict[str, list[Concept]] = {}
    for concept in known:
        by_column.setdefault(name_key(_column_of(concept)), []).append(concept)
    definitions = {name_key(entry.concept.name): entry.concept.definition for entry in listed}

    def defined(concept: Concept) -> Concept:
        """Its column's definition, then its own, on a line each."""
        texts = (definitions.get(name_key(name)) for name in (_column_of(concept), concept.name))
        return replace(concept, definition="\n".join(filter(None, texts)) or None)

    chosen = {}
    untrue = []
    for wanted in (entry.concept for entry in listed):
        key = name_key(wanted.name)
        if found := by_name.get(key):
            prompts = wanted.prompts or found.prompts
            group = wanted.group or found.group
            region = wanted.region or found.region
            kind = found.kind if found.kind.is_ordered else wanted.kind
            own = replace(wanted, prompts=prompts, group=group, region=region, kind=kind)
            chosen[own] = known[found]
        elif members := by_column.get(key):
            for member in members:
                region = wanted.region or member.region
                chosen[replace(member, region=region)] = known[member]
        elif isinstance(wanted.kind, Measured):
            raise InputError(f"DATA has no column for the measured '{wanted.name}'.")
        elif isinstance(wanted.kind, Amount) and not wanted.kind.has_scale:
            raise InputError(f"DATA has no column for '{wanted.name}'. {STATE_THE_SCALE}")
        else:
            chosen[wanted] = np.full(n_rows, np.nan)
            untrue.append(wanted.name)
    if untrue and (names := [*(concept.name for concept in known), *offered]):
        hint = did_you_mean(untrue[0], names)
        warn(f"DATA has no truth for {listing(untrue)}, so it cannot be audited.{hint}")
    return {defined(concept): truth for concept, truth in chosen.items()}


def _column_of(concept: Concept) -> str:
    return concept.group or concept.name.rpartition(": ")[0]


def _readings(columns: Sequence[ConceptColumn]) -> list[str]:
    """Of very many, the plain yes/no columns share a line."""
    plain = dict.fromkeys(c.header for c in columns if c.binary is not None and not c.unknown_words)
    if len(plain) <= _MOST_LINES:
        return [column.reading() for column in columns]
    others = [column.reading() for column in columns if column.header not in plain]
    return [f"{listing(plain)}: one yes/no concept each", *others]


def named_headers(headers: Sequence[str], listed: Sequence[ListedConcept]) -> list[str]:
    """Those that a list names, alone or as the `column` of `column: value`."""
    names = [name_key(entry.concept.name) for entry in listed if entry.column is None]
    parts = (name.split(":") for name in names)
    keys = {":".join(part[:end]) for part in parts for end in range(1, len(part) + 1)}
    return [header for header in headers if name_key(header) in keys]


def _named_values(listed: Sequence[ListedConcept]) -> dict[str, list[str]]:
    """By a column's key, the values that a list names: as `column: value`, or among `values`."""
    named: dict[str, list[str]] = {}
    for entry in listed:
        if entry.column is not None:
            named.setdefault(name_key(entry.column), []).extend(entry.values)
        else:
            column, _, value = name_key(entry.concept.name).rpartition(":")
            named.setdefault(column, []).append(value)
    return named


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
