"""Hashes of what changes a job's result, and of nothing else: not names, paths or time-outs."""

import hashlib
import json
from pathlib import Path
from typing import Any

from cbmlab.annotators.api import ANNOTATORS
from cbmlab.annotators.chat.annotator import DEFAULT_CHAT_MODEL
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset, content_hash
from cbmlab.encoders.checkpoints import known_revision
from cbmlab.pipeline.spec import AnnotatorSpec, ModelSpec
from cbmlab.tables.text_files import read_file
from cbmlab.version import __version__

_CONNECTION = ("timeout", "retries", "concurrency", "checks")


def key_of(*parts: object) -> str:
    return content_hash(json.dumps([__version__, *parts], sort_keys=True))[:16]


def data_identity(data: Dataset) -> str:
    return content_hash(data.digest(), data.ids, data.split, data.subjects, data.vocabulary)


def spec_identity(spec: ModelSpec, given: Annotations | None) -> list[object]:
    options = {**spec.options, "words": file_identity(spec.options.get("words"))}
    backbone = _model_identity(spec.backbone_for(given))
    return [spec.method, options, backbone, spec.bottleneck, supervision_identity(spec, given)]


def supervision_identity(spec: ModelSpec, given: Annotations | None) -> object:
    if given is None or not spec.reads_annotations:
        return spec.annotator_spec and _query_identity(spec.annotator_spec)
    made = {key: given.provenance.get(key) for key in ("annotator", "architecture", "label_aware")}
    return content_hash(given.vocabulary, given.scores, given.scale, given.boxes, made)


def file_identity(path: str | Path | None) -> str | None:
    return None if path is None else hashlib.sha256(read_file(Path(path))).hexdigest()


def _query_identity(annotator_spec: AnnotatorSpec) -> dict[str, Any]:
    defaults: dict[str, Any] = ANNOTATORS[annotator_spec.annotator][0]().model_dump() | {
        "label_aware": False
    }
    options = {
        k: v for k, v in (defaults | dict(annotator_spec.options)).items() if k not in _CONNECTION
    }
    if not options.get("base_url"):
        options["model"] = _model_identity(options["model"] or DEFAULT_CHAT_MODEL)
    lists = file_identity(options.get("class_concepts"))
    return options | {"annotator": annotator_spec.annotator, "class_concepts": lists}


def _model_identity(name: str) -> str:
    return known_revision(name) or name
