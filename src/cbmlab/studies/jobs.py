"""The work that a study hands to its workers. Every step may be repeated, and keeps its result."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from cbmlab.annotators.api import AnnotatorSpec
from cbmlab.auditing.agreement import agreement, agreement_as_json
from cbmlab.auditing.evaluate import evaluate
from cbmlab.auditing.locality.stored import locality_as_json
from cbmlab.auditing.stored import audit_as_json
from cbmlab.data.dataset import Dataset
from cbmlab.encoders.hardware import Compute
from cbmlab.errors import InputError, collecting_warnings
from cbmlab.metrics.base import DEFINITIONS_VERSION, Metric
from cbmlab.models.concept_model import ConceptModel, load_model
from cbmlab.models.featurisers.base import Backbone
from cbmlab.models.kinds import FEATURISERS
from cbmlab.models.saving import write_model
from cbmlab.models.scoring import score_table
from cbmlab.models.training.data import learning_rows
from cbmlab.pipeline import steps
from cbmlab.pipeline.learning import judged_table, learn, learn_folds, with_true_labels
from cbmlab.pipeline.locality import judged_locality
from cbmlab.readers.loading import load_dataset
from cbmlab.readers.scores.audit_files import write_score_table
from cbmlab.storage import read_if_intact, write_json
from cbmlab.studies.config import DataEntry, GridPoint
from cbmlab.studies.executors import at_most
from cbmlab.studies.keys import data_identity, key_of, marks_identity, metrics_identity
from cbmlab.studies.own_scores import read_own_scores

FORMAT = 1
_AUDIT_SEED = 0
_DATA_SETS_HELD = 3
_last_used: list[object] = []  # held, so that a worker loads the weights once for all its shards


@dataclass(frozen=True)
class StudyData:
    """A data set, as a worker finds it again."""

    entry: DataEntry = field(compare=False)
    identity: str
    audit_identity: str = ""
    marks_identity: str = ""
    path: str = ""  # the same content elsewhere has other files
    has_locality: bool = False  # the test is on, and judged rows have marks
    # The folder's, which for DATA that has grown is not the one that reading it would draw.
    split: tuple[str, ...] = field(default=(), repr=False, compare=False)

    @lru_cache(_DATA_SETS_HELD)  # noqa: B019  (meant to outlive a task)
    def load(self) -> Dataset:
        with collecting_warnings():  # they were given when the study read it
            data = load_dataset(self.entry.path, **self.entry.reading)
        data = self.entry.evaluation.prepared(data)
        if len(data) == len(self.split):
            data = replace(data, split=np.array(self.split, dtype=object))
        if (data_identity(data), marks_identity(data)) != (self.identity, self.marks_identity):
            raise InputError(f"{self.entry.path} is not what it was when the study read it.")
        return data


@dataclass(frozen=True)
class StudyContext:
    """What all of a study's jobs share."""

    folder: Path
    compute: Compute
    metrics: Sequence[Metric]
    select: str
    select_metrics: Sequence[Metric]  # what it takes to compute `select`
    plugin_flags: Sequence[str] = ()  # for the commands that reports offer

    @cached_property
    def audit_key(self) -> str:
        return key_of(DEFINITIONS_VERSION, metrics_identity(self.metrics))

    @cached_property
    def validation_key(self) -> str:
        return key_of(DEFINITIONS_VERSION, self.select, metrics_identity(self.select_metrics))

    def split_file(self, dataset: str) -> Path:
        return self.folder / "splits" / f"{dataset}.csv"


@dataclass(frozen=True, eq=False)
class Job:
    """One model: a data set, a method, a point of its grid and a seed."""

    context: StudyContext
    source: StudyData
    method: str
    seed: int
    key: str = "unknown"  # until its data and its files are found
    point: GridPoint | None = None
    scores: Path | None = None  # a user's own table, in place of a point to train

    def __str__(self) -> str:
        point = f" ({self.point})" if self.point and self.point.settings else ""
        return f"{self.source.entry.name}, {self.method}{point}, seed {self.seed}"

    @property
    def folder(self) -> Path:
        return self.context.folder / "jobs" / self.key

    @property
    def training_file(self) -> Path:
        return self.folder / "training.json"

    @property
    def validation_file(self) -> Path:
        return self.folder / f"validation-{self.context.validation_key}.json"

    @property
    def audit_file(self) -> Path:
        parts = "audit", self.context.audit_key, self.source.audit_identity
        return self.folder / f"{'-'.join(filter(None, parts))}.json"

    def model_folder(self, fold: str | None = None) -> Path:
        return self.folder / ("model" if fold is None else f"fold-{fold}")


def stored(path: Path) -> dict[str, Any] | None:
    """A finished step's result. A damaged one counts as not done."""
    return read_if_intact(path, FORMAT)


def encode_shard(source: StudyData, rows: np.ndarray, backbone: Backbone, compute: Compute) -> None:
    inputs = source.load().inputs.take(rows)
    encoder = FEATURISERS[inputs.kind].new_encoder(inputs, backbone, compute)
    _last_used[:] = [encoder]
    encoder.embed(inputs)


def annotate_shard(
    source: StudyData, rows: np.ndarray, annotator_spec: AnnotatorSpec, compute: Compute
) -> None:
    scorer = annotator_spec.kind.make(annotator_spec.options, compute)
    with collecting_warnings():  # a part of the images proves nothing; the jobs see them all
        annotator_spec.ask(learning_rows(source.load())[0], compute, rows, scorer)
    _last_used[:] = [scorer]


def judge_annotations(job: Job, file: Path) -> None:
    """Test rows are never annotated, so the val rows judge."""
    annotations = _set_up(job).annotations()
    assert annotations is not None
    found = agreement(annotations, learning_rows(job.source.load())[0])
    write_json(file, {"format": FORMAT, **agreement_as_json(found)})


def fit(job: Job, validate: bool) -> None:
    """Train; and where a grid must choose, give the figure on the val rows."""
    assert job.point is not None
    spec = job.point.spec
    evaluation = job.source.entry.evaluation
    # Sums in another order change the last digits, which training can magnify.
    with at_most(None if spec.trains_backbone else 1), collecting_warnings() as warnings:
        if not stored(job.training_file):
            setup = _set_up(job)
            taught = setup.annotations()
            # A backbone in a folder isn't copied into each job.
            for fold, learned in learn_folds(setup, taught, job.seed, evaluation).items():
                write_model(learned.model, job.model_folder(fold))
            model = learn(setup, taught, job.seed, evaluation).model
            write_model(with_true_labels(model, setup.data), job.model_folder())
            about = {"backbone": model.backbone, **model.provenance}
            write_json(job.training_file, {"format": FORMAT, "warnings": warnings, "model": about})
        if validate:
            data = job.source.load()
            of_folds = {
                fold: _validation_value(job, rows, fold)
                for fold, rows in evaluation.fold_data(data).items()
            }
            values = {"value": _validation_value(job, data), "folds": of_folds}
            write_json(job.validation_file, {"format": FORMAT, **values})


def audit(job: Job, fold_jobs: Mapping[str, Job]) -> None:
    data = job.source.load()
    entry = job.source.entry
    with collecting_warnings() as warnings:
        if job.scores is not None:
            split_file = job.context.split_file(entry.name)
            table = read_own_scores(job.scores, data, entry.evaluation, split_file)
        else:
            fold_models = {fold: _model(rival, fold) for fold, rival in fold_jobs.items()}
            table = judged_table(_model(job), fold_models, data, entry.evaluation, True)
            write_score_table(job.folder / "scores.csv", table)
        found = evaluate(table, job.context.metrics, True, _AUDIT_SEED)
    about = {"warnings": warnings, "fold_jobs": {fold: j.key for fold, j in fold_jobs.items()}}
    write_json(job.audit_file, {"format": FORMAT, **about, **audit_as_json(found)})


def measure_locality(job: Job, fold_jobs: Mapping[str, Job], file: Path) -> None:
    fold_models = {fold: _model(rival, fold) for fold, rival in fold_jobs.items()}
    evaluation = job.source.entry.evaluation
    found = judged_locality(_model(job), fold_models, job.source.load(), evaluation)
    assert found is not None
    write_json(file, {"format": FORMAT, **locality_as_json(found)})


def _validation_value(job: Job, data: Dataset, fold: str | None = None) -> float:
    rows, is_train = learning_rows(data)
    rows = replace(rows, split=np.where(is_train, "train", "test").astype(object))
    table = score_table(_model(job, fold), rows, with_images=False)
    found = evaluate(table, job.context.select_metrics, False, _AUDIT_SEED, with_curves=False)
    result = found.row.results[job.context.select]
    if np.isnan(result.value):
        raise InputError(f"On the val rows, {job.context.select} {result.note}.")
    return result.value


def _set_up(job: Job) -> steps.Setup:
    assert job.point is not None
    spec = job.point.spec
    data = job.source.load()
    given = steps.given_annotations(spec.annotations, data)
    return steps.set_up(spec, data, given, job.context.compute)


def _model(job: Job, fold: str | None = None) -> ConceptModel:
    """A backbone in a folder may have moved since the job was trained."""
    assert job.point is not None
    spec = job.point.spec
    return load_model(
        job.model_folder(fold),
        device=job.context.compute,
        backbone=spec.backbone,
        plugins=spec.method,
    )
