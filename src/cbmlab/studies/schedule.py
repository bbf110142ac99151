"""A study's jobs: which there are, which are done, and which point of a grid wins."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from cbmlab.auditing.locality.stored import VERSION as LOCALITY_VERSION
from cbmlab.auditing.measuring import FAILED_WITH
from cbmlab.data.dataset import Dataset
from cbmlab.errors import InputError, errors_about
from cbmlab.models.training.data import learning_rows
from cbmlab.pipeline.steps import given_annotations, set_up
from cbmlab.storage import reading_record
from cbmlab.studies import keys
from cbmlab.studies.config import DataEntry, GridPoint, StudyFile
from cbmlab.studies.jobs import Job, StudyContext, StudyData, stored

IF_DAMAGED = "Delete it, and run the study again: only that step is repeated."
Grid = list[list[Job]]  # a method on a data set: by point, by seed


@dataclass
class Schedule:
    grids: dict[tuple[str, str], Grid] = field(default_factory=dict)  # by data set and method
    failures: dict[Job, str] = field(default_factory=dict)
    # Table 2: each set of annotations, by the file of its figures, with the jobs that learn it.
    annotated: dict[Path, list[Job]] = field(default_factory=lambda: defaultdict(list))

    @property
    def jobs(self) -> list[Job]:
        return [job for grid in self.grids.values() for seeds in grid for job in seeds]

    @property
    def chosen_jobs(self) -> list[Job]:
        return [job for grid in self.grids.values() for job in self.chosen(grid)]

    def chosen(self, grid: Grid, fold: str | None = None) -> list[Job]:
        """The point with the best mean on the val rows, among those that finished most seeds."""
        by = grid[0][0].context.select_metrics
        sign = -1 if any(metric.better == "lower" for metric in by) else 1

        def merit(seeds: Sequence[Job]) -> tuple[int, float]:
            values = validation_values(seeds, fold)
            return len(values), sign * float(np.mean(values or [0]))

        return max(grid, key=merit)

    def fold_jobs(self, job: Job) -> dict[str, Job]:
        """Whose model judges each fold. A fold chooses its own point, as its rows must have no say
        in that, and other folds validate on them.
        """
        grid = self.grids[job.source.entry.name, job.method]
        folds = range(1, 1 + (job.source.entry.evaluation.folds or 0))
        return {
            fold: next(rival for rival in self.chosen(grid, fold) if rival.seed == job.seed)
            for fold in map(str, folds)
        }

    def is_audited(self, job: Job) -> bool:
        saved = stored(job.audit_file)
        keys = {fold: rival.key for fold, rival in self.fold_jobs(job).items()}
        return saved is not None and saved.get("fold_jobs", {}) == keys

    def has_failed_metric(self, job: Job) -> bool:
        """Its audit is then tried again, since the cause may have passed."""
        saved = stored(job.audit_file)
        with reading_record(job.audit_file, IF_DAMAGED):
            notes = [found["note"] for found in saved["row"]["results"].values()] if saved else []
            return any(note.startswith(FAILED_WITH) for note in filter(None, notes))

    def locality_file(self, job: Job) -> Path | None:
        """None if the job gets no locality test. A user's table of scores cannot."""
        if job.point is None or not job.source.has_locality:
            return None
        budget = job.source.entry.evaluation.locality_budget
        of_folds = [rival.key for rival in self.fold_jobs(job).values()]
        key = keys.key_of(LOCALITY_VERSION, job.source.marks_identity, budget, of_folds)
        return job.folder / f"locality-{key}.json"

    def awaits_locality(self, job: Job) -> bool:
        file = self.locality_file(job)
        return file is not None and not stored(file)

    def is_done(self, job: Job) -> bool:
        grid = self.grids[job.source.entry.name, job.method]
        if len(grid) > 1 and not stored(job.validation_file):
            return False
        return job not in self.chosen(grid) or (
            self.is_audited(job) and not self.awaits_locality(job)
        )


def validation_values(seeds: Sequence[Job], fold: str | None = None) -> list[float]:
    values = []
    for job in seeds:
        if found := stored(job.validation_file):
            with reading_record(job.validation_file, IF_DAMAGED):
                values.append(float(found["value"] if fold is None else found["folds"][fold]))
    return values


def make_schedule(
    study: StudyFile, loaded: Mapping[str, Dataset | None], context: StudyContext, checking: bool
) -> Schedule:
    """`checking` downloads the models, and fails at once the jobs that could only fail later."""
    schedule = Schedule()
    for entry in study.datasets:
        data = loaded[entry.name]
        source = StudyData(entry, "") if data is None else _source(entry, data)
        for method, points in entry.methods.items():
            blank = [Job(context, source, method, seed) for seed in study.seeds]
            if isinstance(points, str):
                grid = [[_own_job(schedule, job, points) for job in blank]]
            else:
                grid = [_point_jobs(schedule, blank, point, data, checking) for point in points]
            schedule.grids[entry.name, method] = grid
    return schedule


def _source(entry: DataEntry, data: Dataset) -> StudyData:
    with errors_about(entry.name):
        evaluation = entry.evaluation.checked(data)
    entry = replace(entry, evaluation=evaluation)
    return StudyData(
        entry,
        keys.data_identity(data),
        keys.audit_identity(evaluation, data),
        keys.marks_identity(data),
        entry.path,
        has_locality=bool(len(evaluation.locality_rows(data))),
        split=tuple(data.split),
    )


def _own_job(schedule: Schedule, job: Job, pattern: str) -> Job:
    name = job.source.entry.name
    path = Path(pattern.replace("{seed}", str(job.seed)).replace("{dataset}", name))
    try:
        of_evaluation = keys.training_identity(job.source.entry.evaluation)
        key = keys.key_of(job.source.identity, keys.file_identity(path), *of_evaluation)
    except InputError as error:
        split = job.context.split_file(name)
        schedule.failures[job] = f"{error} The rows to score are in {split}."
        return job
    return replace(job, key=key, scores=path)


def _point_jobs(
    schedule: Schedule, blank: Sequence[Job], point: GridPoint, data: Dataset | None, checking: bool
) -> list[Job]:
    seeds = [replace(job, point=point) for job in blank]
    spec = point.spec
    if data is None:
        return seeds
    context, of_data = blank[0].context, blank[0].source.identity
    try:
        given = given_annotations(spec.annotations, data)
        if checking:
            spec = set_up(spec, data, given, context.compute).spec
        else:
            spec = spec.resolved_for(data, given, may_download=False)
        of_spec = keys.spec_identity(spec, given)
    except InputError as error:
        schedule.failures |= dict.fromkeys(seeds, str(error))
        return seeds
    point = replace(point, spec=spec)
    of_marks = blank[0].source.marks_identity
    if spec.reads_marks:
        of_spec.append(of_marks)
    of_evaluation = keys.training_identity(blank[0].source.entry.evaluation)
    seeds = [
        replace(job, point=point, key=keys.key_of(of_data, of_spec, job.seed, *of_evaluation))
        for job in seeds
    ]
    known = learning_rows(data)[0].truth_for((given or data).vocabulary.names)
    if (teacher := keys.supervision_identity(spec, given)) and not np.isnan(known).all():
        teacher = [teacher, of_marks] if spec.asks_of_marks else teacher
        file = context.folder / "jobs" / f"agreement-{keys.key_of(of_data, teacher)}.json"
        schedule.annotated[file] += seeds
    return seeds
