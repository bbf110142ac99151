"""LEAK + DIS + OIS against scikit-learn, and a whole audit against those three, in one run.

    python -m benchmarks.audit_speed [shapes3d celeba cub] [--no-baseline] [--growth] [--seed N]
    python -m benchmarks.audit_speed --no-baseline --earlier OLD/src

Times are processor time; OMP_NUM_THREADS=1 keeps them to one thread. scikit-learn would take hours,
so its fits are sampled and scaled; cbmlab's are not. With --earlier, the same is timed under that
release too, and the largest gaps between the two audits' figures are printed.
"""

import argparse
import statistics
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from benchmarks.releases import Timed, compare, in_a_process, whole_audit
from benchmarks.synthetic import SIZES, Problem, make_problem

# cbmlab is imported in functions only, so that a process can choose its release.
PREFIXES, TARGETS, CELLS = 4, 3, 40  # the sample of scikit-learn's fits


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def test_rows(problem: Problem) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scores and truth of the test rows, and a mask of the 70% that DIS and OIS fit on."""
    n = int((~problem.train).sum())
    return problem.scores[~problem.train], problem.truth[~problem.train], np.arange(n) < 0.7 * n


def time_cbmlab(problem: Problem) -> dict[str, float]:
    from cbmlab.metrics import dci, leak, ois

    return {
        "leak": seconds(
            partial(leak, problem.scores, problem.truth, problem.labels, problem.train)
        ),
        "dis": seconds(partial(dci, *test_rows(problem))),
        "ois": seconds(partial(ois, *test_rows(problem))),
    }


def time_scikit_learn(problem: Problem) -> dict[str, float]:
    from cbmlab.metrics import leak
    from cbmlab.metrics.published.probes import fitted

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


def measure(problem: Problem) -> tuple[Timed, dict[str, float]]:
    return whole_audit(problem), time_cbmlab(problem)


def described(times: dict[str, float]) -> str:
    return f"{sum(times.values()):.1f} s ({', '.join(f'{k} {t:.2f}' for k, t in times.items())})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SIZES))
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--growth", action="store_true", help="also audit ten times the rows")
    parser.add_argument("--earlier", type=Path, help="the src/ of a checkout to compare with")
    parser.add_argument("--seed", type=int, default=0, help="of the synthetic scores")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # scikit-learn's, about merged rows and its iteration limit
    for name in arguments.names:
        problem = make_problem(name, seed=arguments.seed)
        audit, ours = in_a_process(None, measure, problem)
        total = sum(ours.values())
        print(f"\n{name}\n  cbmlab        {described(ours)}")
        times = audit.seconds / total
        print(f"  whole audit   {audit}, {times:.1f}x those three", flush=True)
        if arguments.earlier:
            old_audit, old = in_a_process(arguments.earlier, measure, problem)
            print(f"  earlier       {described(old)}: {sum(old.values()) / total:.2f}x now")
            print(compare(old_audit, audit), flush=True)
        if not arguments.no_baseline:
            theirs = time_scikit_learn(problem)
            print(f"  scikit-learn  {described(theirs)}: {sum(theirs.values()) / total:.0f}x now")
        if arguments.growth:
            larger = in_a_process(None, whole_audit, make_problem(name, 10, arguments.seed))
            print(
                f"  10x the rows  {larger.seconds / audit.seconds:.1f}x the time, "
                f"{larger.peak_gb / audit.peak_gb:.1f}x the memory",
                flush=True,
            )


if __name__ == "__main__":
    main()
