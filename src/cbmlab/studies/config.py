"""A study file, checked in full and turned into specs."""

import itertools
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from cbmlab.auditing.api import check_model_names
from cbmlab.data.images.windows import parse_window
from cbmlab.errors import InputError, errors_about, unknown_name
from cbmlab.metrics.base import Metric
from cbmlab.metrics.registry import ALWAYS, DEFAULT, UNLESS_REPLACED, choose_metrics, known_metrics
from cbmlab.models.method import Method
from cbmlab.models.methods import find_method
from cbmlab.names import check_unique, plain_text
from cbmlab.options import Options, Role, names_with, without_secrets
from cbmlab.pipeline.evaluation import LOCALITY_BUDGET, Evaluation, make_evaluation
from cbmlab.pipeline.spec import (
    SIMILARITY_MODEL,
    ModelSpec,
    Owners,
    SourceOptions,
    annotators_for,
    make_specs,
    option_names,
    option_owners,
    route_options,
)
from cbmlab.plugins import NO_PLUGINS, Plugins
from cbmlab.readers.datasets import BUILT_IN
from cbmlab.readers.recipes.recipe import parse_recipe
from cbmlab.tables.text_files import read_text

FORMAT = 1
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
    folds: int | None = None
    locality: bool = True
    locality_budget: int = Field(default=LOCALITY_BUDGET, ge=1)


class _Method(_Settings):
    name: str | None = None
    method: str | None = None
    scores: str | None = None


class _Data(_Settings):
    path: str
    name: str | None = None
    methods: list[str] | None = Field(default=None, min_length=1)
    concepts: str | list[str] | None = None
    regions: str | None = None
    features: str | None = None
    recipe: str | dict[str, Any] | None = None
    limit: int | None = Field(default=None, ge=1)
    split_seed: _Seed = 0
    image_column: str | None = None
    label_column: str | None = None
    image_root: str | None = None
    per_image: bool = False
    skip_unreadable: bool = False
    window: list[float] | str | None = None
    folds: int | None = None
    positive: str | int | None = None
    sensitivity: float | None = None
    by: str | list[str] | None = None
    locality: bool = True
    locality_budget: int = Field(default=LOCALITY_BUDGET, ge=1)


@dataclass(frozen=True)
class GridPoint:
    """One point of a method's grid."""

    settings: Mapping[str, Any]  # those that vary
    spec: ModelSpec

    def __str__(self) -> str:
        return ", ".join(f"{key}={value}" for key, value in without_secrets(self.settings).items())


@dataclass(frozen=True)
class DataEntry:
    name: str
    path: str
    reading: Mapping[str, Any]  # for `load_dataset`
    # By name: a grid, or the path of a user's tables, with {dataset} and {seed} still in it.
    methods: Mapping[str, Sequence[GridPoint] | str]
    evaluation: Evaluation


@dataclass(frozen=True)
class StudyFile:
    path: Path
    seeds: Sequence[int]
    metrics: Sequence[Metric]
    select: str
    select_metrics: Sequence[Metric]  # what it takes to compute `select`
    datasets: Sequence[DataEntry]


@dataclass(frozen=True)
class _Scope:
    """What a study's options and paths refer to."""

    home: Path
    plugins: Plugins
    methods: Mapping[str, Method]  # those that are trained, by their names in the study

    @cached_property
    def owners(self) -> Owners:
        return option_owners(self.methods, annotators_for(self.methods.values(), {}, self.plugins))

    def has_role(self, key: str, role: Role) -> bool:
        kinds = (kind for kinds in self.owners.values() for kind in kinds)
        return key.rpartition(".")[2] in names_with(role, *kinds)


def read_study_file(path: Path, plugins: Plugins = NO_PLUGINS) -> StudyFile:
    text = read_text(path)
    home = path.resolve().parent
    with errors_about(path):
        try:
            given = tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            hint = " Write paths with /, or between single quotes." if "\\" in text else ""
            raise InputError(f"This is not TOML: {error}.{hint}") from error
        if isinstance(version := given.get("format"), int) and version > FORMAT:
            raise InputError(
                f"It has format {version}; this cbmlab reads {FORMAT}. Upgrade cbmlab."
            )
        study = _Study.parse(given, "study")
        check_unique(map(str, study.seeds), "seed")
        metrics = choose_metrics(study.metrics, plugins)
        select_metrics = _select_metrics(study.select, plugins)
        entries, trained, of_methods = _read_methods(study.methods, home, plugins)
        scope = _Scope(home, plugins, trained)
        shared = _choices(study, scope) | of_methods
        judging = study.model_dump(include={"folds", "locality", "locality_budget"})
        datasets = []
        for number, entry in enumerate(study.datasets, start=1):
            with errors_about(f"[[datasets]] number {number}"):
                datasets.append(_read_data(judging | entry, entries, shared, scope))
        check_unique((data.name for data in datasets), "data set name")
    return StudyFile(path, study.seeds, metrics, study.select, select_metrics, datasets)


def _select_metrics(select: str, plugins: Plugins) -> list[Metric]:
    ranked = [metric.key for metric in known_metrics(plugins, select).values() if metric.better]
    known = [*ALWAYS, *UNLESS_REPLACED, *ranked]
    if select not in known:
        raise unknown_name("metric to select by", select, known)
    return choose_metrics(select, plugins)


def _read_methods(
    given: Sequence[Any], home: Path, plugins: Plugins
) -> tuple[dict[str, _Method], dict[str, Method], Choices]:
    """Each entry by its name; the methods of those that have no `scores`; and their settings."""
    entries = []
    trained = {}
    choices = Choices()
    for number, item in enumerate(given, start=1):
        with errors_about(f"methods, number {number}"):
            item = item if isinstance(item, dict) else {"method": item}
            entry = _Method.parse(_with_options_gathered(item, plugins), "method")
            name = _checked_name(entry.name or entry.method)
            if entry.scores is None:
                trained[name] = find_method(entry.method or name, plugins)
                own = _Settings(options={name: entry.options}, grid={name: entry.grid})
                choices |= _choices(own, _Scope(home, plugins, {name: trained[name]}))
            elif entry.method or entry.options or entry.grid:
                raise InputError("A method with 'scores' isn't trained, and takes only a 'name'.")
            elif unknown := set(re.findall(r"\{(.*?)\}", entry.scores)) - {"dataset", "seed"}:
                raise unknown_name("placeholder", min(unknown), ["dataset", "seed"])
            entries.append((name, entry))
    check_unique((name for name, _ in entries), "method name")
    check_model_names(name for name, _ in entries)
    return dict(entries), trained, choices


def _with_options_gathered(item: Mapping[str, Any], plugins: Plugins) -> Mapping[str, Any]:
    """A method's options may stand beside its name, as in {name = "cbm", lam = 0.01}."""
    method = item.get("method", item.get("name"))
    if "scores" in item or not isinstance(method, str):
        return item
    kinds = find_method(method, plugins).options, SourceOptions
    known = [*_Method.model_fields, *option_names(kinds)]
    if unknown := [key for key in item if key not in known]:
        raise unknown_name(f"{method} option", unknown[0], known)
    own = {key: value for key, value in item.items() if key in _Method.model_fields}
    loose = {key: value for key, value in item.items() if key not in own}
    options = own.get("options", {})
    return own | {"options": options | loose if isinstance(options, dict) else options}


def _read_data(
    given: Mapping[str, Any], entries: Mapping[str, _Method], shared: Choices, scope: _Scope
) -> DataEntry:
    home = scope.home
    data = _Data.parse(given, "data set")
    path = data.path if data.path in BUILT_IN else _beside(home, data.path)
    judging = data.model_dump(
        include={"folds", "positive", "sensitivity", "by", "locality", "locality_budget"}
    )
    evaluation = make_evaluation(**judging, split_seed=data.split_seed)
    reading = data.model_dump(exclude={"path", "name", "methods", "options", "grid", *judging})
    for key in ("concepts", "regions", "features", "recipe", "image_root"):
        if isinstance(reading[key], str):
            reading[key] = _beside(home, reading[key])
    if data.window is not None:
        reading["window"] = parse_window(data.window)
    if isinstance(data.recipe, dict):
        reading["recipe"] = parse_recipe(data.recipe, home)
    by_owner = route_options(shared | _choices(data, scope), scope.owners)
    methods: dict[str, Sequence[GridPoint] | str] = {}
    for name in map(plain_text, data.methods or entries):
        if name not in entries:
            raise unknown_name("method of this study", name, entries)
        scores = entries[name].scores
        methods[name] = _beside(home, scores) if scores else _grid(name, by_owner, scope)
        if data.folds and not scores and len(by_owner[name].get("bottleneck", ())) > 1:
            raise InputError(
                f"Under folds, the grid of '{name}' cannot vary the bottleneck, since all folds' "
                "scores must have one scale. List the method once for each bottleneck."
            )
    is_generic = Path(path).stem.lower() in ("data", "dataset", "labels", "metadata")
    name = data.name or (Path(path).parent.name if is_generic else Path(path).stem)
    return DataEntry(_checked_name(name), path, reading, methods, evaluation)


def _choices(settings: _Settings, scope: _Scope) -> Choices:
    """An `options` and a `grid` table as one, with each value checked."""
    choices = Choices()
    for table in ("options", "grid"):
        with errors_about(table):
            for key, value in _flattened(getattr(settings, table), scope):
                if key in choices:
                    raise InputError(f"'{key}' is also fixed under options. Remove one of the two.")
                if key.rpartition(".")[2] == "trusted" and scope.has_role(key, Role.CONNECTION):
                    raise InputError(
                        f"A file cannot set '{key}'. To send its server a key, set CBMLAB_BASE_URL "
                        "to the server's address."
                    )
                values = [value] if table == "options" else value
                if not isinstance(values, list) or not values:
                    raise InputError(f"'{key}' needs a list of values to try, in [brackets].")
                route_options({key: None}, scope.owners)
                choices[key] = [_located(key, value, scope) for value in values]
                for value in choices[key]:
                    make_specs(scope.methods, {key: value}, scope.plugins)
    return choices


def _flattened(table: Mapping[str, Any], scope: _Scope) -> Iterator[tuple[str, Any]]:
    """TOML reads `cbm.lam = 1` as a table within the table."""
    for key, value in table.items():
        if isinstance(value, dict) and not scope.has_role(key, Role.TABLE):
            yield from ((f"{key}.{inner}", item) for inner, item in value.items())
        else:
            yield key, value


def _grid(name: str, by_owner: Mapping[str, Choices], scope: _Scope) -> list[GridPoint]:
    """Points that differ only for an annotator that the method doesn't ask are one point."""
    method = {name: scope.methods[name]}
    owners = (name, *annotators_for(method.values(), {}, scope.plugins))
    choices = {f"{o}.{key}": values for o in owners for key, values in by_owner[o].items()}
    points: list[GridPoint] = []
    for values in itertools.product(*choices.values()):
        options = dict(zip(choices, values, strict=True))
        # As an option, it also reaches the workers and the commands that reports offer.
        distrust = {"chat.trusted": False} if "chat.base_url" in options else {}
        (spec,) = make_specs(method, options | distrust, scope.plugins)
        used = (f"{name}.", f"{spec.annotator and spec.annotator.kind.name}.", SIMILARITY_MODEL)
        varying = {
            key.removeprefix(f"{name}."): value
            for key, value in options.items()
            if len(choices[key]) > 1 and key.startswith(used)
        }
        if all(spec != point.spec for point in points):
            points.append(GridPoint(varying, spec))
    return points


def _located(key: str, value: Any, scope: _Scope) -> Any:
    if not isinstance(value, str):
        return value
    is_folder = scope.has_role(key, Role.MODEL) and Path(_beside(scope.home, value)).is_dir()
    return _beside(scope.home, value) if is_folder or scope.has_role(key, Role.FILE) else value


def _beside(home: Path, path: str) -> str:
    """Paths start at the study file."""
    return str(home / Path(path.replace("\\", "/")).expanduser())


def _checked_name(name: str | None) -> str:
    if not name or name.strip(". ") != name or re.search(r'[\\/:*?"<>|\x00-\x1f]', name):
        raise InputError(f"Give it a 'name' that could be a folder's; it has {name!r}.")
    return plain_text(name)
