"""Hashes of what changes a job's result, and of nothing else: not names, paths or time-outs.

Each value gives its own `identity`, so a type can gain a field or a new name and keep its jobs.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cbmlab.annotators.api import AnnotatorSpec
from cbmlab.annotators.crops import CropsOptions
from cbmlab.annotators.similarity import SimilarityOptions
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset, content_hash
from cbmlab.encoders.adjustments import known_adjustments
from cbmlab.encoders.checkpoints import known_revision
from cbmlab.metrics.base import Metric
from cbmlab.metrics.registry import REGISTERED
from cbmlab.models.methods import METHODS
from cbmlab.options import Options, Role, names_with
from cbmlab.pipeline.evaluation import Evaluation
from cbmlab.pipeline.spec import ModelSpec
from cbmlab.plugins import code_identity
from cbmlab.readers.scores.subgroups import subgroups_of_dataset
from cbmlab.tables.text_files import read_file

TRAINING_VERSION = 3  # raise it when the same options would train another model


def key_of(*parts: object) -> str:
    return content_hash(json.dumps(parts, sort_keys=True, default=str))[:16]


def data_identity(data: Dataset) -> str:
    parts = [data.digest(), data.ids, data.split, data.cases, data.vocabulary.identity()]
    return content_hash(*parts, *([] if data.edits is None else [data.edits.originals]))


def training_identity(evaluation: Evaluation) -> list[object]:
    """What an evaluation changes in the models. A plain one adds nothing to a key."""
    folds = evaluation.folds and {"folds": [evaluation.folds, evaluation.split_seed]}
    wanted = evaluation.sensitivity and {"finds": [evaluation.positive, evaluation.sensitivity]}
    return [part for part in (folds, wanted) if part]


def audit_identity(evaluation: Evaluation, data: Dataset) -> str:
    """What it changes in their audits alone."""
    if evaluation.positive is None and not evaluation.by:
        return ""
    subgroups = subgroups_of_dataset(data, evaluation.by)
    return key_of(evaluation.positive, content_hash(list(subgroups), *subgroups.values()))


def marks_identity(data: Dataset) -> str:
    """The marks and the concepts' regions, which `data_identity` leaves out."""
    if data.regions is None:
        return ""
    return key_of(data.regions.digest(), [concept.region for concept in data.vocabulary])


def spec_identity(spec: ModelSpec, given: Annotations | None) -> list[object]:
    """Of a spec that is resolved."""
    assert spec.backbone is not None
    method: object = spec.method.name
    is_built_in = spec.method in METHODS.values()
    if not is_built_in:
        method = [
            spec.method.name,
            *map(code_identity, filter(None, (spec.method.fit, spec.method.network))),
        ]
    options = _options_identity(spec.options, is_built_in)
    identify = _model_identity if spec.method.reads_patches else _encoder_identity
    backbone = identify(spec.backbone)
    supervision = supervision_identity(spec, given)
    return [TRAINING_VERSION, method, options, backbone, spec.bottleneck, supervision]


def supervision_identity(spec: ModelSpec, given: Annotations | None) -> object:
    if given is None or not spec.reads_annotations:
        return spec.annotator and _annotator_identity(spec.annotator)
    made = {key: getattr(given.traits, key) for key in ("annotator", "architecture", "label_aware")}
    return content_hash(given.vocabulary.identity(), given.scores, given.scale, given.boxes, made)


def metrics_identity(metrics: Sequence[Metric]) -> list[object]:
    return [m.key if m in REGISTERED else [m.key, code_identity(m.compute)] for m in metrics]


def file_identity(path: str | Path | None) -> str | None:
    return None if path is None else hashlib.sha256(read_file(Path(path))).hexdigest()


def _options_identity(options: Options, is_built_in: bool) -> dict[str, Any]:
    """Built-in defaults are left out, so that a new option discards no job."""
    kind = type(options)
    connection = names_with(Role.CONNECTION, kind)
    values = options.model_dump(exclude=connection, exclude_defaults=is_built_in)
    files = names_with(Role.FILE, kind) & values.keys()
    return values | {name: file_identity(values[name]) for name in files}


def _annotator_identity(spec: AnnotatorSpec) -> dict[str, Any]:
    identity = _options_identity(spec.options, is_built_in=True)
    if isinstance(spec.options, SimilarityOptions | CropsOptions):
        identity["model"] = _encoder_identity(spec.options.model)
    elif spec.options.local_model is not None:
        identity["model"] = _model_identity(spec.options.local_model)
    if isinstance(spec.options, CropsOptions):
        identity["locator"] = _model_identity(spec.options.locator)
    if spec.kind.own is not None:
        identity["model"] = [
            code_identity(spec.kind.own),
            str(getattr(spec.kind.own, "cache_key", "")),
        ]
    lists = spec.class_concepts
    return identity | {
        "annotator": spec.kind.name,
        "label_aware": spec.label_aware,
        "class_concepts": file_identity(lists if isinstance(lists, str) else None),
    }


def _encoder_identity(name: str) -> str:
    """So that a job whose backbone cropped is never taken for one that sees the whole image."""
    return " ".join([_model_identity(name), *known_adjustments(name)])


def _model_identity(name: str) -> str:
    return known_revision(name) or name
