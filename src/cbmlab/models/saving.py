"""A model's folder: `model.json`, its tensors, and a copy of a backbone that the hub lacks."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any, cast

import numpy as np
from pydantic import AliasPath, BaseModel, Field, PlainValidator, ValidationError

from cbmlab.data.score_tables import Scale
from cbmlab.data.target import Target, TargetKind
from cbmlab.data.vocabulary import Vocabulary
from cbmlab.encoders.hardware import Compute
from cbmlab.errors import InputError, counted
from cbmlab.inputs import note_input
from cbmlab.models.cbm import CBM
from cbmlab.models.methods import known_methods
from cbmlab.models.migration import earlier_parts
from cbmlab.models.parts import UNSAVED, Part
from cbmlab.models.record import ModelProvenance, ModelRecord
from cbmlab.paths import with_short_paths
from cbmlab.plugins import Plugins, load_plugins
from cbmlab.storage import (
    PathLike,
    check_output_folder,
    copy_file,
    read_versioned_json,
    reading_record,
    write_bytes,
    write_json,
    written_together,
)
from cbmlab.tables.text_files import read_file
from cbmlab.version import __version__

FORMAT = 9  # a part's fields are its keys: to rename one, raise this and migrate
_FORMAT_OF_PARTS = 7  # the first that has them
_DESCRIPTION = "model.json"
_WEIGHTS = "weights.safetensors"
_TENSOR = "$tensor"  # {"$tensor": name} stands in model.json for an array


class _Description(BaseModel, arbitrary_types_allowed=True, defer_build=True):
    """model.json, with each tensor in its place."""

    method: str
    classes: tuple[str, ...]
    target: TargetKind = "class"
    centres: tuple[float, ...] = ()
    concepts: Annotated[Vocabulary, PlainValidator(lambda saved: Vocabulary.from_json(saved))]
    scale: Scale
    backbone: dict[str, Any]
    backbone_name: str = Field(validation_alias=AliasPath("backbone", "model"))
    backbone_revision: str = Field(validation_alias=AliasPath("backbone", "revision"))
    parts: CBM
    verdicts: dict[str, str] = {}
    reasons: dict[str, str] = {}
    contrary: tuple[str, ...] = ()
    provenance: dict[str, Any]
    dropped: tuple[str, ...] = Field(validation_alias=AliasPath("provenance", "dropped"))
    discovered: bool = Field(validation_alias=AliasPath("provenance", "discovered"))
    label_aware: bool = Field(validation_alias=AliasPath("provenance", "label_aware"))


@written_together()
def write_model(model: ModelRecord, folder: PathLike, backbone_files: Iterable[Path] = ()) -> None:
    """Without the files of a backbone that is a folder, loading must be told where that is."""
    import safetensors.numpy

    folder = check_output_folder(folder)
    for file in backbone_files:
        copy_file(file, backbone_copy(model, folder) / file.name)
    tensors: dict[str, np.ndarray] = {}
    parts = _without_tensors(model._cbm, (), tensors)
    weights = safetensors.numpy.save(tensors)
    description = {
        "format": FORMAT,
        "cbmlab": __version__,
        "method": model.method,
        "classes": model.classes,
        "target": model._target.kind,
        "centres": model._target.centres,
        "concepts": model.vocabulary.as_json(),
        "scale": model.scale,
        "backbone": model.backbone,
        "parts": parts,
        "verdicts": model.verdicts,
        "reasons": model.reasons,
        "contrary": model._contrary,
        "weights_sha256": hashlib.sha256(weights).hexdigest(),
        "provenance": with_short_paths(model.provenance),
    }
    write_bytes(folder / _WEIGHTS, weights)
    write_json(folder / _DESCRIPTION, description)


def read_model(folder: Path, plugins: Any, compute: Compute) -> ModelRecord:
    """Of any format."""
    import safetensors.numpy

    file = folder / _DESCRIPTION
    if not file.is_file():
        raise InputError(
            f"{folder} is not a saved model: it has no {_DESCRIPTION}. "
            "A run saves each one as <method>/model."
        )
    note_input(file)
    saved = read_versioned_json(file, FORMAT)
    weights = read_file(folder / _WEIGHTS)
    if hashlib.sha256(weights).hexdigest() != saved.get("weights_sha256"):
        raise InputError(f"{folder / _WEIGHTS} is damaged, or belongs to another model.")
    with reading_record(file, "Restore it as it was saved."):
        found = _parsed(saved, safetensors.numpy.load(weights))
        _check_fits(found)
    make_module = partial(_untrained_module, found, load_plugins(plugins), compute)
    return ModelRecord(
        method=found.method,
        vocabulary=found.concepts,
        scale=found.scale,
        backbone=found.backbone,
        provenance=cast(ModelProvenance, found.provenance),
        dropped=found.dropped,
        discovered=found.discovered,
        label_aware=found.label_aware,
        verdicts=found.verdicts,
        reasons=found.reasons,
        _contrary=found.contrary,
        _cbm=found.parts.restored(make_module),
        _target=Target(found.classes, found.target, found.centres),
    )


def backbone_copy(model: ModelRecord, folder: Path) -> Path:
    """Named by revision, so that no file of a model saved here before gets mixed in."""
    return folder / f"backbone-{model.backbone['revision'][:8]}"


def _without_tensors(value: Any, path: tuple[str, ...], tensors: dict[str, np.ndarray]) -> Any:
    """In JSON's types. Each array moves into `tensors`, named by its path."""
    if isinstance(value, np.ndarray):
        name = ".".join(path)
        tensors[name] = np.asarray(value, order="C")  # safetensors would scramble any other order
        return {_TENSOR: name}
    if is_dataclass(value):
        kind: dict[str, Any] = {"kind": value.kind} if isinstance(value, Part) else {}
        names = [field.name for field in fields(value) if field.metadata != UNSAVED]
        value = kind | {name: getattr(value, name) for name in names}
    if isinstance(value, Mapping):
        return {key: _without_tensors(item, (*path, key), tensors) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_tensors(item, (*path, str(i)), tensors) for i, item in enumerate(value)]
    return value


def _with_tensors(value: Any, tensors: dict[str, np.ndarray]) -> Any:
    """Each array leaves `tensors` for its place."""
    if isinstance(value, list):
        return [_with_tensors(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    if _TENSOR in value:
        return tensors.pop(value[_TENSOR])
    return {key: _with_tensors(item, tensors) for key, item in value.items()}


def _parsed(saved: dict[str, Any], tensors: dict[str, np.ndarray]) -> _Description:
    if saved["format"] < _FORMAT_OF_PARTS:
        parts = earlier_parts(saved, tensors)
    else:
        parts = _with_tensors(saved["parts"], tensors)
    if tensors:
        raise ValueError(f"it has no place for the weights '{min(tensors)}'")
    try:
        return _Description.model_validate(saved | {"parts": parts})
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ValueError(f"its '{place}' is wrong ({first['msg']})") from None


def _check_fits(found: _Description) -> None:
    """Raises `ValueError` where the description contradicts the weights, or itself."""
    cbm = found.parts
    sizes = {"concept": (len(found.concepts), cbm.intervention_values.shape[1])}
    if not cbm.head.reads_features:
        logits = cbm.head.logits(np.empty((2, 0)), cbm.intervention_values)
        sizes["class"] = len(found.classes), logits.shape[1]
    for noun, (named, trained) in sizes.items():
        if named != trained:
            raise ValueError(f"it names {counted(named, noun)}, and the weights are for {trained}")
    if len(set(found.classes)) < len(found.classes):
        raise ValueError("it names a class twice")
    threshold = cbm.threshold
    if threshold and not (threshold.positive in found.classes and 0 <= threshold.probability <= 1):
        raise ValueError("its threshold is not a probability of one of its classes")


def _untrained_module(
    found: _Description, plugins: Plugins, compute: Compute, width: int, options: Mapping[str, Any]
) -> Any:
    method = known_methods(plugins, found.method).get(found.method)
    if method is None:
        raise InputError(
            f"This model needs the plugin that defines its method, '{found.method}'. Give it "
            "with --plugin, or plugins=."
        )
    if method.network is None:
        raise InputError(f"The model is a network, and the method '{method.name}' makes none.")
    settings = method.options.parse(options, method.name)
    module = method.network(width, len(found.concepts), len(found.classes), settings)
    return module.to(compute.hardware().device)
