"""What a study's jobs left on disk, gathered into tables."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, cast

import numpy as np
import pandas as pd

from cbmlab.auditing.evaluate import with_locality
from cbmlab.auditing.findings import caution
from cbmlab.auditing.heads import HEAD_FIGURES
from cbmlab.auditing.locality.stored import locality_from_json
from cbmlab.auditing.means import against_black_box, difference
from cbmlab.auditing.records import CheckResult, Column, ModelAudit, Row
from cbmlab.auditing.references import BLACK_BOX
from cbmlab.auditing.result import AuditResult
from cbmlab.auditing.stored import audit_from_json
from cbmlab.auditing.summary import summary_columns
from cbmlab.auditing.wording.next_steps import Remedies
from cbmlab.data.dataset import Dataset
from cbmlab.metrics.registry import ALWAYS
from cbmlab.pipeline.calls import Call
from cbmlab.pipeline.remedies import remedies_of_run
from cbmlab.storage import read_versioned_json, reading_record
from cbmlab.studies.jobs import FORMAT, Job, stored
from cbmlab.studies.schedule import IF_DAMAGED, Schedule, validation_values


@dataclass(frozen=True, eq=False)
class StudyResults:
    schedule: Schedule
    loaded: Mapping[str, Dataset]
    with_images: bool

    @cached_property
    def audits(self) -> dict[Job, ModelAudit]:
        """A job's warnings stand among its audit's cautions."""
        images = {
            name: dict(zip(data.ids, data.inputs.previews, strict=False))
            if self.with_images
            else {}
            for name, data in self.loaded.items()
        }
        audits = {}
        for job in self.schedule.chosen_jobs:
            if job not in self.schedule.failures and (saved := stored(job.audit_file)):
                shown = images[job.source.entry.name]
                with reading_record(job.audit_file, IF_DAMAGED):
                    audit = audit_from_json(saved, shown, job.context.metrics)
                    warnings = tuple(saved["warnings"])
                if (file := self.schedule.locality_file(job)) and (tested := stored(file)):
                    with reading_record(file, IF_DAMAGED):
                        found = locality_from_json(tested, cast(Any, shown))  # only images have one
                        audit = with_locality(audit, found, self.with_images)
                warnings = (*_training_record(job)["warnings"], *warnings)
                cautions = [caution("warning", text=text) for text in warnings]
                audits[job] = audit.including(CheckResult(findings=cautions))
        return audits

    @cached_property
    def comparisons(self) -> dict[str, AuditResult]:
        """For each data set that has a result."""
        return {name: self._comparison(name, methods) for name, methods in self._jobs.items()}

    @cached_property
    def _jobs(self) -> dict[str, dict[str, list[Job]]]:
        """Those that have an audit, by data set and method: one for each seed."""
        jobs: dict[str, dict[str, list[Job]]] = {}
        for job in self.audits:
            jobs.setdefault(job.source.entry.name, {}).setdefault(job.method, []).append(job)
        return jobs

    def _comparison(self, dataset: str, methods: Mapping[str, list[Job]]) -> AuditResult:
        first = {method: jobs[0] for method, jobs in methods.items()}
        origin = {
            "models": {method: _training_record(job)["model"] for method, job in first.items()},
            "evaluation": asdict(next(iter(first.values())).source.entry.evaluation),
        }
        return AuditResult(
            {method: [self.audits[job] for job in jobs] for method, jobs in methods.items()},
            f"Concept audit of {dataset}",
            origin,
            remedies={
                method: _remedies(job, self.loaded[dataset], list(first))
                for method, job in first.items()
            },
            seeds={method: [job.seed for job in jobs] for method, jobs in methods.items()},
        )

    @cached_property
    def columns(self) -> list[Column]:
        return summary_columns({"all": list(self.audits.values())})

    @cached_property
    def headline_columns(self) -> list[Column]:
        """The paper's, the within-class AUC, named F1, and any that were asked for."""
        left_out = ["ap_c", "accuracy_y", "f1_c", "ppv", "npv", *HEAD_FIGURES]
        if "sensitivity" not in self.results:
            left_out.append("auc_y")
        return [
            column
            for column in self.columns
            if column.key not in left_out
            and (column.key in ALWAYS or self.results[column.key].notna().any())
        ]

    @cached_property
    def results(self) -> pd.DataFrame:
        rows = []
        for job in self.schedule.chosen_jobs:
            audit = self.audits.get(job)
            figures = {c.key: audit.row.value(c.key) if audit else np.nan for c in self.columns}
            about = {"settings": str(job.point or ""), "job": job.key if audit else ""}
            rows.append(
                names_of(job) | figures | about | {"error": self.schedule.failures.get(job, "")}
            )
        return pd.DataFrame(rows)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """Each method less each that stands before it, and less its black box."""
        rows = [
            (dataset, method, against, key, *asdict(difference(pairs, key)).values())
            for dataset, compared in self.comparisons.items()
            for method, against, pairs in _rivalries(compared)
            for key in (column.key for column in self.headline_columns)
        ]
        names = ["dataset", "method", "against", "metric", "difference", "low", "high"]
        return pd.DataFrame(rows, columns=names)

    @cached_property
    def agreement(self) -> pd.DataFrame:
        """The paper's Table 2, for the annotations that a chosen model learned from."""
        rows, figures = [], ("precision", "recall", "auc")
        for file, learners in self.schedule.annotated.items():
            users = [job for job in learners if job in self.audits]
            found = stored(file) or {}
            for dataset in dict.fromkeys(job.source.entry.name for job in users if found):
                methods = dict.fromkeys(j.method for j in users if j.source.entry.name == dataset)
                with reading_record(file, IF_DAMAGED):
                    values = [found[name][part] for name in figures for part in ("mean", "std")]
                    about = (dataset, found["title"], ", ".join(methods), found["images"])
                rows.append((*about, *values))
        columns = [name + part for name in figures for part in ("", "_std")]
        table = pd.DataFrame(rows, columns=["dataset", "annotator", "methods", "images", *columns])
        return table.astype(dict.fromkeys(columns, float))

    @cached_property
    def grids(self) -> pd.DataFrame:
        """Each point of each grid, with its mean on the val rows."""
        chosen = self.schedule.chosen_jobs
        rows = [
            (
                *names,
                str(seeds[0].point),
                np.mean(validation_values(seeds) or [np.nan]),
                seeds[0] in chosen,
            )
            for names, grid in self.schedule.grids.items()
            for seeds in (grid if len(grid) > 1 else ())
        ]
        return pd.DataFrame(rows, columns=["dataset", "method", "settings", "validation", "chosen"])


def _training_record(job: Job) -> dict[str, Any]:
    if job.point is None:
        return {"warnings": [], "model": {"scores": job.scores}}
    fields = {"warnings": list[str], "model": dict[str, Any]}
    return read_versioned_json(job.training_file, FORMAT, fields, IF_DAMAGED)


def _rivalries(compared: AuditResult) -> Iterator[tuple[str, str, list[tuple[Row, Row]]]]:
    """A method, what it is compared with, and their rows seed by seed."""
    methods = {
        name: dict(zip(compared.seeds[name], audits, strict=True))
        for name, audits in compared.models.items()
    }
    for earlier, later in combinations(methods, 2):
        seeds = [seed for seed in methods[later] if seed in methods[earlier]]
        yield later, earlier, [(methods[later][s].row, methods[earlier][s].row) for s in seeds]
    for name, audits in methods.items():
        if pairs := against_black_box(audits.values()):
            yield name, BLACK_BOX, pairs


def names_of(job: Job) -> dict[str, object]:
    return {"dataset": job.source.entry.name, "method": job.method, "seed": job.seed}


def _remedies(job: Job, data: Dataset, others: Collection[str]) -> Remedies:
    entry, out = job.source.entry, job.context.folder
    if job.point is None:
        return Remedies(str(job.scores), str(out))
    spec = job.point.spec
    reading = Call("run", entry.path, entry.reading)
    plugins = job.context.plugin_flags[1::2]
    return remedies_of_run(spec, reading, data, job.folder, out, plugins, entry.evaluation, others)
