"""A recipe: how a published table becomes DATA. It is plain data, and nothing in it is run."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cbmlab.data.target import TargetKind
from cbmlab.errors import InputError, NewerFormatError, errors_about, refusing
from cbmlab.options import Options
from cbmlab.storage import PathLike
from cbmlab.tables.text_files import read_text

FORMAT = 1


def _as_text(value: object) -> object:
    """Cells are text, so `1` and `true` need no quotes."""
    return str(value) if isinstance(value, int | float | os.PathLike) else value


def _as_list(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]


Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_list)]


class Recipe(Options):
    """In the order in which `reshaping` applies them. docs/data.md says what each does."""

    format: int = FORMAT
    join: Texts = ()
    join_on: Texts = ()
    image: Text | None = None
    split: Text | dict[str, Text] | None = None
    split_ids: Text | None = None
    split_rows_from: Annotated[Literal["0", "1"], BeforeValidator(_as_text)] | None = None
    drop: dict[Text, Texts] = Field(default_factory=dict)
    label: Texts = ()
    target: TargetKind = "class"
    drop_classes: Texts = ()
    classes: dict[Text, Texts] = Field(default_factory=dict)
    marks: Texts = ()
    unknown: Texts = ()
    lists: dict[Text, Texts] = Field(default_factory=dict)
    replace: dict[Text, dict[Text, Text]] = Field(default_factory=dict)
    groups: Texts = ()
    grades: Texts = ()
    numbers: Texts = ()
    measured: Texts = ()
    class_concepts: Text | None = None
    subject: Text | None = None
    rater: Text | None = None
    text: Text | None = None
    meta: Texts = ()
    concepts: Texts | None = None
    ignore: Texts = ()
    rename: dict[Text, Text] = Field(default_factory=dict)


RecipeSource = PathLike | Mapping[str, Any] | Sequence[PathLike] | Recipe
NO_RECIPE = Recipe()


def read_recipe(source: RecipeSource | None) -> Recipe:
    """From a mapping, or from files and KEY=VALUE settings, which add to one another."""
    if isinstance(source, Recipe):
        return source
    if isinstance(source, Mapping):
        return parse_recipe(source, Path())
    given: dict[str, Any] = {}
    for part in [source] if isinstance(source, str | os.PathLike) else source or ():
        is_setting = isinstance(part, str) and "=" in part and not part.endswith(".toml")
        _merge(given, _from_setting(str(part)) if is_setting else _from_file(Path(part)))
    return parse_recipe(given, Path())


def parse_recipe(given: Mapping[str, Any], home: Path) -> Recipe:
    """The files that it names start at `home`."""
    if isinstance(version := given.get("format"), int) and version > FORMAT:
        raise NewerFormatError(
            f"The recipe has format {version}; this cbmlab reads {FORMAT}. Upgrade cbmlab."
        )
    recipe = Recipe.parse(given, "recipe")

    def located(file: str) -> str:
        return str(home / Path(file.replace("\\", "/")).expanduser())

    files: dict[str, Any] = {"join": tuple(map(located, recipe.join))}
    if recipe.class_concepts:
        files["class_concepts"] = located(recipe.class_concepts)
    if isinstance(recipe.split, dict):
        files["split"] = {side: located(file) for side, file in recipe.split.items()}
    return recipe.model_copy(update=files)


def with_columns(recipe: Recipe, image: str | None, label: str | None) -> Recipe:
    """`--image-column` and `--label-column` win over the recipe's own."""
    chosen = {"image": image or recipe.image, "label": (label,) if label else recipe.label}
    return recipe.model_copy(update=chosen)


def _from_file(path: Path) -> dict[str, Any]:
    text = read_text(path)
    hint = "Write paths with /." if "\\" in text else 'Put text between straight quotes: "so".'
    with refusing(tomllib.TOMLDecodeError, problem=f"{path} is not TOML", advice=hint):
        given = tomllib.loads(text)
    with errors_about(path):
        recipe = parse_recipe(given, path.parent)
    if recipe == NO_RECIPE:
        raise InputError(f"{path} is an empty recipe. `cbmlab check` drafts one.")
    return recipe.model_dump(exclude_defaults=True)


def _from_setting(setting: str) -> dict[str, Any]:
    """`unknown=WORD`, `drop.COLUMN=VALUE` or `replace.COLUMN.OLD=NEW`."""
    key, _, value = setting.partition("=")
    key, _, within = key.strip().partition(".")
    if key == "replace":
        column, _, old = within.partition(".")
        return {key: {column: {old: value}}}
    return {key: {within: value} if within else value}


def _merge(into: dict[str, Any], more: Mapping[str, Any]) -> None:
    for key, value in more.items():
        if key not in into:
            into[key] = value
        elif isinstance(into[key], dict) and isinstance(value, dict):
            _merge(into[key], value)
        else:
            into[key] = [*_as_list(into[key]), *_as_list(value)]
