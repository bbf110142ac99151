"""The order of a study's work: encode and annotate once, train, choose, audit, test locality."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from cbmlab.annotators.api import SIMILARITY
from cbmlab.errors import warn
from cbmlab.models.featurisers.base import Backbone
from cbmlab.models.kinds import FEATURISERS
from cbmlab.models.training.data import learning_rows
from cbmlab.studies import jobs
from cbmlab.studies.executors import Task, Workers
from cbmlab.studies.jobs import Job, stored
from cbmlab.studies.schedule import Schedule

_SHARDS, _LEAST_SHARD, _MOST_SHARD = 16, 32, 512

Needs = Iterable[tuple[Hashable, Task, Job]]  # what makes tasks the same; a task; who waits for it
Shards = Iterator[tuple[Hashable, Task]]


def run_stages(schedule: Schedule, workers: Workers) -> None:
    """Failures go into the schedule."""

    def run(stage: str, needs: Needs) -> None:
        tasks = dict[Hashable, Task]()
        waiting = defaultdict(list)
        for key, task, job in needs:
            if job not in schedule.failures:
                tasks.setdefault(key, task)
                waiting[key].append(job)
        for key, error in zip(tasks, workers.run(stage, list(tasks.values())), strict=True):
            schedule.failures |= dict.fromkeys(waiting[key] if error else (), str(error))

    points = [seeds for grid in schedule.grids.values() for seeds in grid]
    untrained = [[job for job in seeds if _awaits_training(job, schedule)] for seeds in points]

    def for_every_seed(tasks_of: Callable[[Job, Workers], Shards]) -> Needs:
        for seeds in filter(None, untrained):
            for key, task in tasks_of(seeds[0], workers):
                yield from ((key, task, job) for job in seeds)

    run("Encoded", for_every_seed(_encoding))
    run("Annotated", for_every_seed(_annotation))
    run("Trained", _training(schedule))
    run("Audited", _auditing(schedule))
    for tasks in _locality_rounds(schedule):
        for task, error in zip(tasks, workers.run("Tested locality", tasks), strict=True):
            if error:
                warn(f"{task.title} has no locality test: {error}")
    for error in workers.run("Judged", list(_agreements(schedule))):
        if error:
            warn(f"An annotator is missing from the table of agreement: {error}")


def _awaits_training(job: Job, schedule: Schedule) -> bool:
    return job.point is not None and job not in schedule.failures and not stored(job.training_file)


def _encoding(job: Job, workers: Workers) -> Shards:
    assert job.point is not None
    spec = job.point.spec
    data = job.source.load()
    if not FEATURISERS[data.inputs.kind].has_network:
        return
    backbones = [] if spec.method.tunes else [spec.wanted_backbone]
    if spec.annotator is not None and spec.annotator.kind == SIMILARITY:
        backbones.append(Backbone(str(spec.annotator.options.local_model)))
    for backbone in backbones:
        work = partial(jobs.encode_shard, backbone=backbone, compute=job.context.compute)
        yield from _shards(job, len(data), workers, work, backbone.name, backbone)


def _annotation(job: Job, workers: Workers) -> Shards:
    assert job.point is not None
    if (annotator_spec := job.point.spec.annotator) is not None:
        count = len(learning_rows(job.source.load())[0])
        work = partial(
            jobs.annotate_shard, annotator_spec=annotator_spec, compute=job.context.compute
        )
        # One task encodes the prompts, after which similarities take no time.
        workers = replace(workers, executor=None) if annotator_spec.kind == SIMILARITY else workers
        detail = repr(annotator_spec), annotator_spec.kind.reads_marks and job.source.marks_identity
        yield from _shards(job, count, workers, work, annotator_spec.kind.name, detail)


def _shards(
    job: Job, count: int, workers: Workers, work: Callable[..., None], title: str, detail: Hashable
) -> Shards:
    size = int(np.clip(count // _SHARDS // _LEAST_SHARD * _LEAST_SHARD, _LEAST_SHARD, _MOST_SHARD))
    size = count if workers.executor is None else size
    for start in range(0, count, size):
        rows = np.arange(start, min(start + size, count))
        name = f"{job.source.entry.name}, {title}, images {start + 1} to {rows[-1] + 1}"
        key = (job.source.identity, title, detail, start)
        yield key, Task(name, partial(work, job.source, rows))


def _training(schedule: Schedule) -> Needs:
    """Jobs with one key, such as two names for one method, are trained once."""
    with_rivals: Sequence[Job] = [
        job for grid in schedule.grids.values() if len(grid) > 1 for seeds in grid for job in seeds
    ]
    validated = {job.key for job in with_rivals}
    for job in (job for job in schedule.jobs if job.point):
        result = job.validation_file if job.key in validated else job.training_file
        if not (stored(result) and stored(job.training_file)):
            yield job.key, Task(str(job), partial(jobs.fit, job, job.key in validated), result), job


def _auditing(schedule: Schedule) -> Needs:
    for job in schedule.chosen_jobs:
        if not schedule.is_audited(job) or schedule.has_failed_metric(job):
            job.audit_file.unlink(missing_ok=True)  # of other folds' points
            work = partial(jobs.audit, job, schedule.fold_jobs(job))
            yield job.audit_file, Task(str(job), work, job.audit_file), job


def _locality_rounds(schedule: Schedule) -> tuple[list[Task], list[Task]]:
    """First one job for each data set and backbone, which leaves its passes in the cache."""
    tasks: dict[Path, Task] = {}
    first: dict[Hashable, Path] = {}
    for job in schedule.chosen_jobs:
        if job in schedule.failures or not schedule.awaits_locality(job):
            continue
        file = schedule.locality_file(job)
        assert file is not None and job.point is not None
        work = partial(jobs.measure_locality, job, schedule.fold_jobs(job), file)
        tasks[file] = Task(str(job), work, file)
        first.setdefault((job.source.entry.name, job.point.spec.backbone), file)
    leading = [tasks.pop(file) for file in dict.fromkeys(first.values())]
    return leading, list(tasks.values())


def _agreements(schedule: Schedule) -> Iterator[Task]:
    for file, learners in schedule.annotated.items():
        job = next((job for job in learners if stored(job.training_file)), None)
        if job is not None and job.point is not None and not stored(file):
            work = partial(jobs.judge_annotations, job, file)
            yield Task(f"{job.source.entry.name}, the annotations for {job.method}", work, file)
