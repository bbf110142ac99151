"""A study file, checked in full and turned into plans."""

import itertools
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from cbmlab.annotators.api import ANNOTATORS
from cbmlab.auditing.api import check_model_names
from cbmlab.errors import InputError, unknown_name
from cbmlab.metrics.registry import ALWAYS, DEFAULT, REGISTERED, choose_metrics
from cbmlab.models.methods import METHODS
from cbmlab.names import check_unique, plain_text
from cbmlab.options import Options
from cbmlab.pipeline.spec import ModelSpec, make_specs, option_owners, route_options
from cbmlab.tables.text_files import read_text

FORMAT = 1
_FILE_OPTIONS, _MODEL_OPTIONS = ("annotations", "words", "class_concepts"), ("backbone", "model")
_Seed = Annotated[int, Field(ge=0, lt=2**32, strict=True)]
Choices = dict[str, list[Any]]  # by option, as `--option` spells it; a fixed one has one value


class _Settings(Options):
    options: dict[str, Any] = Field(default_factory=dict)
    grid: dict[str, Any] = Field(default_factory=dict)


class _Study(_Settings):
    format: int = FORMAT
    seeds: list[_Seed] = Field(default=[0], min_length=1)
    methods: list[Any] = Field(min_length=1)
    datasets: list[dict[str, Any]] = Field(min_length=1)
    metrics: list[str] = Field(default=list(DEFAULT))
    select: str = "f1_y"


class _Method(_Settings):
    name: str | None = None
    method: str | None = None
    scores: str | None = None


class _Data(_Settings):
    path: str
    name: str | None = None
    methods: list[str] | None = Field(default=None, min_length=1)
    concepts: str | list[str] | None = None
    limit: int | None = Field(default=None, ge=1)
    split_seed: _Seed = 0
    image_column: str | None = None
    label_column: str | None = None
    image_root: str | None = None
    per_image: bool = False
    skip_unreadable: bool = False


@dataclass(frozen=True)
class Point:
    """One point of a method's grid."""

    settings: Mapping[str, Any]  # those that vary
    spec: ModelSpec

    def __str__(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in self.settings.items())


@dataclass(frozen=True)
class DataEntry:
    name: str
    path: str
    reading: Mapping[str, Any]  # for `load_dataset`
    # By name: a grid, or the path of a user's tables, with {dataset} and {seed} still in it.
    methods: Mapping[str, Sequence[Point] | str]


@dataclass(frozen=True)
class StudyFile:
    path: Path
    seeds: Sequence[int]
    metrics: Sequence[str]
    select: str
    datasets: Sequence[DataEntry]


def read_study_file(path: Path) -> StudyFile:
    text, home = read_text(path), path.resolve().parent
    with _place(path):
        try:
            given = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            hint = " Write paths with /, or between single quotes." * ("\\" in text)
            raise InputError(f"This is not TOML: {error}.{hint}") from error
        if isinstance(version := given.get("format"), int) and version > FORMAT:
            raise InputError(
                f"It has format {version}; this cbmlab reads {FORMAT}. Upgrade cbmlab."
            )
        study = _Study.parse(given, "study")
        check_unique(map(str, study.seeds), "seed")
        metrics = [metric.key for metric in choose_metrics(study.metrics)]
        if study.select not in (known := [*ALWAYS, *(m.key for m in REGISTERED if m.better)]):
            raise unknown_name("metric to select by", study.select, known)
        entries, of_methods = _read_methods(study.methods, home)
        trained = {name: entry.method for name, entry in entries.items() if entry.method}
        shared = _choices(study, trained, home) | of_methods
        datasets = []
        for number, entry in enumerate(study.datasets, start=1):
            with _place(f"[[datasets]] number {number}"):
                datasets.append(_read_data(entry, entries, shared, home))
        check_unique((data.name for data in datasets), "data set name")
    return StudyFile(path, study.seeds, metrics, study.select, datasets)


@contextmanager
def _place(place: object) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _read_methods(given: Sequence[Any], home: Path) -> tuple[dict[str, _Method], Choices]:
    """Each method by its name, with either `method` or `scores`; and their own settings."""
    entries, choices = [], Choices()
    for number, item in enumerate(given, start=1):
        with _place(f"methods, number {number}"):
            item = item if isinstance(item, dict) else {"method": item}
            entry = _Method.parse(_with_options_gathered(item), "method")
            name = _checked_name(entry.name or entry.method)
            if name in ANNOTATORS:
                raise InputError(
                    f"'{name}' is the name of an annotator. Call the method otherwise."
                )
            if entry.scores is None:
                entry = entry.model_copy(update={"method": entry.method or name})
                own = _Settings(options={name: entry.options}, grid={name: entry.grid})
                choices |= _choices(own, {name: str(entry.method)}, home)
            elif entry.method or entry.options or entry.grid:
                raise InputError("A method with 'scores' isn't trained, and takes only a 'name'.")
            elif unknown := set(re.findall(r"\{(.*?)\}", entry.scores)) - {"dataset", "seed"}:
                raise unknown_name("placeholder", min(unknown), ["dataset", "seed"])
            entries.append((name, entry))
    check_unique((name for name, _ in entries), "method name")
    check_model_names(name for name, _ in entries)
    return dict(entries), choices


def _with_options_gathered(item: Mapping[str, Any]) -> Mapping[str, Any]:
    """A method's options may stand beside its name, as in {name = "cbm", lam = 0.01}."""
    method = item.get("method", item.get("name"))
    if "scores" in item or not isinstance(method, str) or method not in METHODS:
        return item
    known = [*_Method.model_fields, *option_owners({method: method})[method]]
    if unknown := [key for key in item if key not in known]:
        raise unknown_name(f"{method} option", unknown[0], known)
    own = {key: value for key, value in item.items() if key in _Method.model_fields}
    loose = {key: value for key, value in item.items() if key not in own}
    options = own.get("options", {})
    return own | {"options": options | loose if isinstance(options, dict) else options}


def _read_data(
    given: Mapping[str, Any], entries: Mapping[str, _Method], shared: Choices, home: Path
) -> DataEntry:
    data = _Data.parse(given, "data set")
    path = data.path if data.path == "shapes" else _beside(home, data.path)
    reading = data.model_dump(exclude={"path", "name", "methods", "options", "grid"})
    for key in ("concepts", "image_root"):
        if isinstance(reading[key], str):
            reading[key] = _beside(home, reading[key])
    trained = {name: entry.method for name, entry in entries.items() if entry.method}
    by_owner = route_options(shared | _choices(data, trained, home), option_owners(trained))
    methods: dict[str, Sequence[Point] | str] = {}
    for name in map(plain_text, data.methods or entries):
        if name not in entries:
            raise unknown_name("method of this study", name, entries)
        scores = entries[name].scores
        methods[name] = _beside(home, scores) if scores else _grid(name, trained[name], by_owner)
    is_generic = Path(path).stem.lower() in ("data", "dataset", "labels", "metadata")
    name = data.name or (Path(path).parent.name if is_generic else Path(path).stem)
    return DataEntry(_checked_name(name), path, reading, methods)


def _choices(settings: _Settings, methods: Mapping[str, str], home: Path) -> Choices:
    """An `options` and a `grid` table as one, with each value checked."""
    choices, owners = Choices(), option_owners(methods)
    for table in ("options", "grid"):
        with _place(table):
            for key, value in _flattened(getattr(settings, table)):
                if key in choices:
                    raise InputError(f"'{key}' is also fixed under options. Remove one of the two.")
                values = [value] if table == "options" else value
                if not isinstance(values, list) or not values:
                    raise InputError(f"'{key}' needs a list of values to try, such as [{value!r}].")
                route_options({key: None}, owners)
                choices[key] = [_located(key, value, home) for value in values]
                for value in choices[key]:
                    make_specs(methods, {key: value})
    return choices


def _flattened(table: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    """TOML reads `cbm.lam = 1` as a table within the table."""
    for key, value in table.items():
        if isinstance(value, dict) and not key.endswith("extra_body"):
            yield from ((f"{key}.{inner}", item) for inner, item in value.items())
        else:
            yield key, value


def _grid(name: str, method: str, by_owner: Mapping[str, Choices]) -> list[Point]:
    """Points that differ only for an annotator that the method doesn't ask are one point."""
    choices = {f"{o}.{key}": v for o in (name, *ANNOTATORS) for key, v in by_owner[o].items()}
    points: list[Point] = []
    for values in itertools.product(*choices.values()):
        options = dict(zip(choices, values, strict=True))
        (spec,) = make_specs({name: method}, options)
        used = (
            f"{name}.",
            f"{spec.annotator_spec and spec.annotator_spec.annotator}.",
            "similarity.model",
        )
        varying = {
            key.removeprefix(f"{name}."): value
            for key, value in options.items()
            if len(choices[key]) > 1 and key.startswith(used)
        }
        if all(spec != point.spec for point in points):
            points.append(Point(varying, spec))
    return points


def _located(key: str, value: Any, home: Path) -> Any:
    option = key.rpartition(".")[2]
    if isinstance(value, str) and option in (*_FILE_OPTIONS, *_MODEL_OPTIONS):
        path = _beside(home, value)
        return path if option in _FILE_OPTIONS or Path(path).is_dir() else value
    return value


def _beside(home: Path, path: str) -> str:
    """Paths start at the study file."""
    return str(home / Path(path.replace("\\", "/")).expanduser())


def _checked_name(name: str | None) -> str:
    if not name or name.strip(". ") != name or re.search(r'[\\/:*?"<>|\x00-\x1f]', name):
        raise InputError(f"Give it a 'name' that could be a folder's; it has {name!r}.")
    return plain_text(name)
