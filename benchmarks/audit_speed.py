"""LEAK + DIS + OIS against scikit-learn, and a whole audit against those three, in one run.

    python -m benchmarks.audit_speed [shapes3d celeba cub] [--no-baseline] [--growth]

scikit-learn would take hours, so its fits are sampled and scaled; cbmlab's are not.
"""

import argparse
import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import cbmlab
from benchmarks.synthetic import SIZES, Problem, make_problem
from cbmlab.metrics import dci, leak, ois
from cbmlab.metrics.published.probes import fitted
from cbmlab.solvers.runtime import thread_count

PREFIXES, TARGETS, CELLS = 4, 3, 40  # the sample of scikit-learn's fits


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def test_rows(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores and truth of the test rows, and a mask of the 70% that DIS and OIS fit on."""
    n = int((~problem.train).sum())
    return problem.scores[~problem.train], problem.truth[~problem.train], np.arange(n) < 0.7 * n


def time_cbmlab(problem: Problem) -> dict[str, float]:
    return {
        "leak": seconds(
            partial(leak, problem.scores, problem.truth, problem.labels, problem.train)
        ),
        "dis": seconds(partial(dci, *test_rows(problem))),
        "ois": seconds(partial(ois, *test_rows(problem))),
    }


def time_scikit_learn(problem: Problem) -> dict[str, float]:
    k, rng = problem.truth.shape[1], np.random.default_rng(0)
    order = leak(problem.truth, problem.truth, problem.labels, problem.train).order
    scores, truth, fit = test_rows(problem)

    def svm(table: np.ndarray, size: int) -> None:
        columns = StandardScaler().fit_transform(table[:, order[:size]])
        probe = LinearSVC(C=1, class_weight="balanced")
        model = fitted(probe, columns[problem.train], problem.labels[problem.train])
        model.predict(columns[~problem.train])

    def trees(j: int) -> None:
        GradientBoostingClassifier().fit(scores[fit], truth[fit, j]).predict(scores[~fit])

    def cell(table: np.ndarray, i: int, j: int) -> None:
        tree = DecisionTreeClassifier(max_depth=4).fit(table[fit, i, None], truth[fit, j])
        roc_auc_score(truth[~fit, j], tree.predict_proba(table[~fit, i, None])[:, 1])

    def scaled(count: int, sample: list[Callable[[], None]]) -> float:
        return count * statistics.mean(map(seconds, sample))

    sizes = ((np.arange(PREFIXES) + 0.5) * k / PREFIXES).round().astype(int)
    cells = rng.integers(k, size=(CELLS, 2))
    return {
        "leak": scaled(
            2 * k, [partial(svm, t, s) for t in (problem.scores, problem.truth) for s in sizes]
        ),
        "dis": scaled(k, [partial(trees, j) for j in rng.choice(k, TARGETS, replace=False)]),
        "ois": scaled(
            2 * k * k, [partial(cell, t, i, j) for t in (scores, truth) for i, j in cells]
        ),
    }


def time_audit(problem: Problem) -> float:
    """A default audit: reference rows, intervals, verdicts and the saved report."""
    predictions = np.where(problem.scores[:, 0] > -1, problem.labels, 0)
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        arrays = problem.scores, problem.truth, problem.labels
        return seconds(
            lambda: cbmlab.audit(*arrays, predictions=predictions, split=problem.split).save(folder)
        )


def measure(name: str, scale: float, repeats: int) -> tuple[dict[str, float], float, float]:
    """Median seconds for each metric and for the audit, and the process's peak memory in GB."""
    time_audit(make_problem("celeba", 0.01))  # imports, and loads the compiled kernels
    problem = make_problem(name, scale)
    runs = [
        (time_cbmlab(problem) if scale == 1 else {}, time_audit(problem)) for _ in range(repeats)
    ]
    metrics = {key: statistics.median(run[0][key] for run in runs) for key in runs[0][0]}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    return metrics, statistics.median(run[1] for run in runs), peak / 1e9


def in_fresh_process(
    name: str, scale: float, repeats: int
) -> tuple[dict[str, float], float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measure, name, scale, repeats).result()


def described(times: dict[str, float]) -> str:
    return f"{sum(times.values()):.1f} s ({', '.join(f'{k} {t:.2f}' for k, t in times.items())})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SIZES))
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--growth", action="store_true", help="also audit ten times the rows")
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # scikit-learn's, about merged rows and its iteration limit
    print(f"{thread_count()} threads. scikit-learn is sampled and scaled: {PREFIXES} prefixes of")
    print(f"scores and of truth, {TARGETS} boosted targets, and {CELLS} cells of each OIS matrix.")
    for name in arguments.names:
        ours, audit, peak = in_fresh_process(name, 1, arguments.repeats)
        total = sum(ours.values())
        print(f"\n{name}\n  cbmlab        {described(ours)}")
        print(
            f"  whole audit   {audit:.1f} s, {audit / total:.1f}x those three; {peak:.2f} GB",
            flush=True,
        )
        if not arguments.no_baseline:
            theirs = time_scikit_learn(make_problem(name))
            ratio = sum(theirs.values()) / total
            print(f"  scikit-learn  {described(theirs)}")
            print(
                f"  speed-up      {ratio:.0f}x; "
                f"{ratio / thread_count():.0f}x if its fits shared all cores perfectly"
            )
        if arguments.growth:
            _, larger, larger_peak = in_fresh_process(name, 10, 1)
            print(
                f"  10x the rows  {larger / audit:.1f}x the time, "
                f"{larger_peak / peak:.1f}x the memory",
                flush=True,
            )


if __name__ == "__main__":
    main()
