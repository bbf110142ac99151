"""Audits of hundreds to thousands of concepts: their time, memory and error, and Ctrl-C.

    python -m benchmarks.wide_audits [leak] [cub] [audits] [dis] [interrupt] [--earlier FOLDER]

The first two need FOLDER, the src/ of a checkout of the release to compare with.
"""

import argparse
import multiprocessing
import os
import resource
import signal
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.synthetic import Problem, make_problem, make_wide_problem


def in_a_process(source: Path | None, function: Callable[..., Any], *arguments: Any) -> Any:
    """With the cbmlab in `source`, if that is given."""
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, _start, (source,)) as pool:
        return pool.submit(function, *arguments).result()


def _start(source: Path | None) -> None:
    if source is not None:
        sys.path.insert(0, str(source))
    warnings.simplefilter("ignore")
    for small in (make_problem("celeba", 0.01), make_problem("cub", 0.02)):
        three_metrics(small)  # compiles the kernels
    wide = make_wide_problem(170)
    timed_leak(Problem(*(values[::30] for values in vars(wide).values())))


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, float]:
    """Seconds, and the value."""
    start = time.perf_counter()
    value = function(*arguments).value
    return round(time.perf_counter() - start, 2), round(value, 4)


def timed_leak(problem: Problem) -> tuple[float, float]:
    from cbmlab.metrics import leak

    return timed(leak, problem.scores, problem.truth, problem.labels, problem.train)


def three_metrics(problem: Problem) -> dict[str, tuple[float, float]]:
    from benchmarks.audit_speed import test_rows
    from cbmlab.metrics import dci, ois

    rows = test_rows(problem)
    return {"leak": timed_leak(problem), "dis": timed(dci, *rows), "ois": timed(ois, *rows)}


def whole_audit(problem: Problem) -> tuple[float, float]:
    """Seconds and peak GB, with the report."""
    import cbmlab

    start = time.perf_counter()
    is_paired = problem.scores.shape == problem.truth.shape
    with tempfile.TemporaryDirectory() as folder:
        cbmlab.audit(
            problem.scores,
            problem.truth,
            problem.labels,
            predictions=problem.labels,
            split=problem.split,
            metrics=None if is_paired else ["default", "matching"],
        ).save(folder)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return round(time.perf_counter() - start, 1), round(peak, 2)


def wide_problems() -> dict[str, Problem]:
    return {"1,000 concepts": make_wide_problem(1000), "5,000 scores": make_wide_problem(100, 4900)}


def leak(earlier: Path) -> None:
    print("400 earlier:", in_a_process(earlier, timed_leak, make_wide_problem(400)))
    for k in (400, 200, 800):
        print(f"{k} now:", in_a_process(None, timed_leak, make_wide_problem(k)), flush=True)


def cub(earlier: Path) -> None:
    for title, source in (("earlier", earlier), ("now", None)):
        print(title, in_a_process(source, three_metrics, make_problem("cub")), flush=True)


def audits(_: Path) -> None:
    for title, problem in {"CUB": make_problem("cub"), **wide_problems()}.items():
        print(title, in_a_process(None, whole_audit, problem), flush=True)


def dis(_: Path) -> None:
    from benchmarks.audit_speed import test_rows
    from cbmlab.metrics import dci
    from cbmlab.solvers import boosting

    usual = boosting.MOST_EXACT_FEATURES
    for title, problem in wide_problems().items():
        scores, truth, fit = test_rows(problem)
        for route, most in (("shortlists", usual), ("exact", scores.shape[1])):
            boosting.MOST_EXACT_FEATURES = most
            print(title, route, timed(dci, scores, truth, fit), flush=True)


def interrupt(_: Path) -> None:
    """Seconds from the signal to the process's end."""
    opening = "from benchmarks.wide_audits import *; import cbmlab; cbmlab.audit; p = "
    for problem in (
        "make_wide_problem(1000)",
        "make_problem('cub')",
        "make_problem('shapes3d', 5)",
    ):
        waits = []
        for delay in (2, 6, 12):
            program = f"{opening}{problem}; print(flush=True); whole_audit(p)"
            quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
            with subprocess.Popen([sys.executable, "-c", program], **quiet) as process:
                process.stdout.readline()
                time.sleep(delay)
                start = time.perf_counter()
                os.kill(process.pid, signal.SIGINT)
                assert process.wait() == -signal.SIGINT
                waits.append(round(time.perf_counter() - start, 2))
        print(problem, waits, flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (leak, cub, audits, dis, interrupt)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--earlier", type=Path)
    arguments = parser.parse_args()
    if {"leak", "cub"} & set(arguments.parts) and arguments.earlier is None:
        parser.error("leak and cub need --earlier")
    for name in arguments.parts:
        parts[name](arguments.earlier)
