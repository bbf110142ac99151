"""Audits of hundreds to thousands of concepts: their time, memory and error, and Ctrl-C.

    python -m benchmarks.wide_audits [audits] [matched] [leak] [dis] [interrupt] [--seed N]
    python -m benchmarks.wide_audits audits --earlier OLD/src

Times are processor time; OMP_NUM_THREADS=1 keeps them to one thread. With --earlier, `audits` and
`matched` are also run under that release.
"""

import argparse
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.audit_speed import test_rows
from benchmarks.releases import compare, in_a_process, whole_audit
from benchmarks.synthetic import Problem, make_wide_problem


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, float]:
    """Seconds, and the value."""
    start = time.process_time()
    value = function(*arguments).value
    return round(time.process_time() - start, 2), round(value, 4)


def audit(title: str, problem: Problem, earlier: Path | None) -> None:
    now = in_a_process(None, whole_audit, problem)
    print(f"{title}\n  whole audit   {now}", flush=True)
    if earlier:
        print(compare(in_a_process(earlier, whole_audit, problem), now), flush=True)


def audits(given: argparse.Namespace) -> None:
    audit("1,000 concepts", make_wide_problem(1000, seed=given.seed), given.earlier)


def matched(given: argparse.Namespace) -> None:
    audit("5,000 scores", make_wide_problem(100, 4900, given.seed), given.earlier)


def leak(given: argparse.Namespace) -> None:
    print("400 concepts", in_a_process(None, leak_both_ways, make_wide_problem(400, 0, given.seed)))


def leak_both_ways(problem: Problem) -> dict[str, tuple[float, float]]:
    from cbmlab.metrics.published import leak_score

    arguments = problem.scores, problem.truth, problem.labels, problem.train
    grid = timed(leak_score.leak, *arguments)
    leak_score.MOST_EXACT_COLUMNS = problem.scores.shape[1]
    return {"grid": grid, "exact": timed(leak_score.leak, *arguments)}


def dis(given: argparse.Namespace) -> None:
    for title, shape in {"1,000 concepts": (1000, 0), "5,000 scores": (100, 4900)}.items():
        problem = make_wide_problem(*shape, given.seed)
        print(title, in_a_process(None, dis_both_ways, problem), flush=True)


def dis_both_ways(problem: Problem) -> dict[str, tuple[float, float]]:
    from cbmlab.metrics import dci
    from cbmlab.solvers import boosting

    shortlists = timed(dci, *test_rows(problem))
    boosting.MOST_EXACT_FEATURES = problem.scores.shape[1]
    return {"shortlists": shortlists, "exact": timed(dci, *test_rows(problem))}


def interrupt(_: argparse.Namespace) -> None:
    """Seconds from the signal to the process's end."""
    opening = "from benchmarks.releases import *; import cbmlab; cbmlab.audit; p = "
    for problem in (
        "make_wide_problem(1000)",
        "make_problem('cub')",
        "make_problem('shapes3d', 5)",
    ):
        waits = []
        for delay in (1, 3, 6):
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
    parts = {part.__name__: part for part in (audits, matched, leak, dis, interrupt)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--earlier", type=Path, help="the src/ of a checkout to compare with")
    parser.add_argument("--seed", type=int, default=0, help="of the synthetic scores")
    arguments = parser.parse_args()
    for name in arguments.parts:
        parts[name](arguments)
