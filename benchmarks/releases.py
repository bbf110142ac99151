"""Whole audits under this code and an earlier release's, each in a process of its own."""

import multiprocessing
import resource
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.synthetic import Problem, make_problem, make_wide_problem

# The other columns depend on a rule, and rules have changed between releases.
FIGURES_OF_CONCEPTS = ["auc", "auc_low", "auc_high", "ap", "within_class_auc"]


@dataclass(frozen=True)
class Timed:
    seconds: float  # of processor time
    peak_gb: float
    summary: pd.DataFrame
    concepts: pd.DataFrame

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.peak_gb:.2f} GB"


def in_a_process(source: Path | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """With the cbmlab in `source`, if that is given, and its kernels compiled and loaded."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (source,)) as pool:
        return pool.submit(function, *arguments).result()


def _start(source: Path | None) -> None:
    if source is not None:
        sys.path.insert(0, str(source.resolve()))
    import cbmlab

    if source is not None and not Path(cbmlab.__file__).is_relative_to(source.resolve()):
        raise RuntimeError(f"cbmlab came from {cbmlab.__file__}, not from {source}.")
    warnings.simplefilter("ignore")
    wide = make_wide_problem(170)
    for small in (make_problem("celeba", 0.06), Problem(*(v[::30] for v in vars(wide).values()))):
        whole_audit(small)


def whole_audit(problem: Problem) -> Timed:
    """A default audit: reference rows, intervals, verdicts and the saved report."""
    import cbmlab

    is_paired = problem.scores.shape == problem.truth.shape
    predictions = np.where(problem.scores[:, 0] > -1, problem.labels, 0)
    start = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        audit = cbmlab.audit(
            problem.scores,
            problem.truth,
            problem.labels,
            predictions=predictions,
            split=problem.split,
            metrics=None if is_paired else ["default", "matching"],
        )
        audit.save(folder)
    seconds = time.process_time() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    return Timed(seconds, peak / 1e9, audit.summary, audit.concepts)


def compare(old: Timed, new: Timed) -> str:
    """The ratio of their times, and how far their figures lie apart."""
    return (
        f"  earlier audit {old}: {old.seconds / new.seconds:.2f}x now\n"
        f"  largest gaps  {largest_gaps(old.summary, new.summary)}\n"
        f"  by concept    {largest_gaps(old.concepts[FIGURES_OF_CONCEPTS], new.concepts)}"
    )


def largest_gaps(old: pd.DataFrame, new: pd.DataFrame) -> str:
    """Of the figures in `old`. One that is undefined on one side only counts as infinitely far."""
    new = new.reindex_like(old)
    gaps = (old - new).abs().fillna(0).mask(old.isna() != new.isna(), np.inf)
    largest = gaps.unstack().nlargest(6).items()
    return ", ".join(f"{gap:.4f} in {column} of {row}" for (column, row), gap in largest)
