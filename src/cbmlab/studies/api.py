"""`study`: data sets, methods, seeds and grids, from one file to a paper's tables."""

from concurrent.futures import Executor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from cbmlab.annotators.chat.address import Address
from cbmlab.annotators.chat.client import ServerOptions
from cbmlab.console import say
from cbmlab.data.dataset import Dataset
from cbmlab.data.images.loader import check_images
from cbmlab.encoders.hardware import as_compute
from cbmlab.errors import InputError, counted, warn
from cbmlab.folders import locked, new_result
from cbmlab.inputs import guarding_inputs, note_output
from cbmlab.pipeline.split_record import SplitRecord
from cbmlab.pipeline.steps import write_split
from cbmlab.plugins import load_plugins
from cbmlab.readers.loading import load_dataset
from cbmlab.report.tables import as_text
from cbmlab.storage import PathLike, check_output_folder, check_results_folder
from cbmlab.studies.config import DataEntry, StudyFile, read_study_file
from cbmlab.studies.executors import Workers, check_workers, open_executor, threads_per_task
from cbmlab.studies.jobs import StudyContext
from cbmlab.studies.publishing import publish, results_table
from cbmlab.studies.results import StudyResults, names_of
from cbmlab.studies.schedule import Schedule, make_schedule
from cbmlab.studies.stages import run_stages


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """What a study did. Made by `study`.

    Attributes
    ----------
    jobs : a row for each: dataset, method, seed, settings, status ("done", "to do" or "failed")
        and error
    results : as results.csv, a row for each data set, method and seed; empty after a dry run

    Examples
    --------
    >>> _ = Path("study.toml").write_text('methods = ["cbm"]\\ndatasets = [{path = "shapes"}]')
    >>> cbmlab.study("study.toml", "study", dry_run=True).failures.empty
    True
    """

    jobs: pd.DataFrame
    results: pd.DataFrame
    _text: str

    @property
    def failures(self) -> pd.DataFrame:
        """The rows of `jobs` that failed."""
        return self.jobs[self.jobs["status"] == "failed"]

    def __repr__(self) -> str:
        counts = ", ".join(
            f"{n} {status}" for status, n in self.jobs["status"].value_counts().items()
        )
        return f"{self._text}\n\n{counted(len(self.jobs), 'job')}: {counts}."


@guarding_inputs()
def study(
    file: PathLike,
    out: PathLike,
    *,
    dry_run: bool = False,
    workers: int = 1,
    scheduler: str | None = None,
    executor: Executor | None = None,
    device: str | None = None,
    images: bool = True,
    plugins: Any = None,
) -> Study:
    """Run what `out` doesn't hold yet of a study file, and write its results there.

    A job that fails stops no other: see the result's `failures`.

    Parameters
    ----------
    file : the study, as TOML
    out : the folder for its results and its jobs
    dry_run : only check the file and list the jobs; nothing is written or downloaded
    workers, scheduler, executor : a number of local processes, the address of a Dask scheduler,
        or any executor; by default the jobs run in this process
    device : "cpu", "cuda", "cuda:N" or "mps"; by default the best present
    images : whether the reports show thumbnails
    plugins : files, modules or objects whose methods, metrics and annotators the file may name

    Returns
    -------
    Study

    Raises
    ------
    InputError : before any work, for a fault in the file, the data or the folder

    Examples
    --------
    >>> lines = ["seeds = [0, 1]", 'methods = ["cbm"]', 'datasets = [{path = "shapes"}]']
    >>> _ = Path("study.toml").write_text("\\n".join(lines))
    >>> cbmlab.study("study.toml", "study", dry_run=True).jobs["status"].tolist()
    ['to do', 'to do']
    """
    offered = load_plugins(plugins)
    config = read_study_file(Path(file), offered)
    folder = check_output_folder(out).resolve()
    check_workers(executor, scheduler, workers)
    compute = replace(as_compute(device), threads=threads_per_task(executor, scheduler, workers))
    context = StudyContext(
        folder, compute, config.metrics, config.select, config.select_metrics, offered.flags
    )
    for address in _servers(config):
        address.announce()
    if dry_run:
        found = {entry.name: _load_if_possible(entry, folder) for entry in config.datasets}
        listed = _job_table(make_schedule(config, found, context, checking=False), "to do")
        for error in listed["error"][listed["error"] != ""].unique():
            warn(error)
        return Study(listed, pd.DataFrame(), listed.drop(columns="error").to_string(index=False))

    with locked(folder):
        check_results_folder(folder)
        for entry in config.datasets:
            note_output(context.split_file(entry.name))
        loaded = {entry.name: _load(entry, folder) for entry in config.datasets}
        for data in loaded.values():
            check_images(data.images)
        with open_executor(executor, scheduler, workers) as pool:
            schedule = make_schedule(config, loaded, context, checking=True)
            done = sum(map(schedule.is_done, schedule.jobs))
            say(f"The study has {counted(len(schedule.jobs), 'job')}, of which {done} are done.")
            for job, error in schedule.failures.items():
                say(f"{job} failed: {error}")
            run_stages(schedule, Workers(pool, compute))

        with new_result(folder):
            for entry in config.datasets:
                data = loaded[entry.name]
                folds = entry.evaluation.fold_of_rows(data)
                write_split(context.split_file(entry.name), data, folds)
                if folds is None:
                    _sides(entry, folder).record(data)
            publish(config, outcomes := StudyResults(schedule, loaded, images), folder)
    if schedule.failures:
        warn(f"{counted(len(schedule.failures), 'job')} failed. The report says why.")
    return Study(_job_table(schedule, "failed"), outcomes.results, as_text(results_table(outcomes)))


def _sides(entry: DataEntry, folder: Path) -> SplitRecord:
    return SplitRecord(folder, f"study-{entry.name}")


def _load(entry: DataEntry, folder: Path) -> Dataset:
    say((data := load_dataset(entry.path, **entry.reading)).describe())
    return _sides(entry, folder).kept(entry.evaluation.prepared(data))


def _load_if_possible(entry: DataEntry, folder: Path) -> Dataset | None:
    try:
        return _load(entry, folder)
    except InputError as error:
        warn(f"The study cannot run until '{entry.name}' can be read. {error}")
        return None


def _job_table(schedule: Schedule, status_of_failed: str) -> pd.DataFrame:
    rows = []
    for job in schedule.jobs:
        error = schedule.failures.get(job, "")
        status = status_of_failed if error else "done" if schedule.is_done(job) else "to do"
        rows.append(
            names_of(job) | {"settings": str(job.point or ""), "status": status, "error": error}
        )
    return pd.DataFrame(rows)


def _servers(config: StudyFile) -> list[Address]:
    grids = (grid for entry in config.datasets for grid in entry.methods.values())
    points = (point for grid in grids if not isinstance(grid, str) for point in grid)
    annotators = filter(None, (point.spec.annotator for point in points))
    served = (a.options for a in annotators if isinstance(a.options, ServerOptions))
    addresses = (Address.of(o.base_url, o.trusted) for o in served if o.base_url)
    return list(dict.fromkeys(addresses))
