"""The compiled probes against the routes that they replace, unsampled, on the same rows.

    python -m benchmarks.agreement [--tables RUN/cbm/scores.csv ...]

The OIS network needs 2 k^2 fits, so that comparison uses a sample of 16 concepts. At 3,000
rows its 25 epochs are only 125 steps, too few for some cells to be learned; OIS* repeats it with
twenty times the learning rate.
"""

import argparse
import multiprocessing
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks.synthetic import SIZES, Problem, make_problem
from cbmlab.metrics import dci, leak, ois
from cbmlab.readers.scores.audit_files import read_score_table

Case = tuple[str, str, Problem]


def compare(case: Case) -> str:
    title, metric, p = case
    warnings.simplefilter("ignore")  # the original network stops after 25 epochs, converged or not
    with threadpool_limits(1):
        if metric == "LEAK":
            probes = None, LinearSVC(C=1, class_weight="balanced")
            ours, theirs = (leak(p.scores, p.truth, p.labels, p.train, probe=x) for x in probes)
        elif metric == "DIS":
            probes = None, GradientBoostingClassifier()
            ours, theirs = (dci(p.scores, p.truth, p.train, probe=x) for x in probes)
        else:
            rate = 0.001 if metric == "OIS" else 0.02
            network = MLPClassifier((32,), batch_size=512, learning_rate_init=rate)
            probes = None, network.set_params(max_iter=25, n_iter_no_change=25)
            ours, theirs = (ois(p.scores, p.truth, p.train, probe=x) for x in probes)
    gap = abs(ours.value - theirs.value)
    return f"{title:44} {metric:5} {ours.value:.4f}  reference {theirs.value:.4f}  gap {gap:.4f}"


def synthetic(name: str, rows: int, concepts: int | None) -> tuple[str, Problem]:
    whole = make_problem(name, rows / sum(SIZES[name]))
    n, k = whole.truth.shape
    kept = np.sort(np.random.default_rng(0).permutation(k)[:concepts])
    problem = Problem(
        whole.scores[:, kept], whole.truth[:, kept], whole.labels, np.arange(n) < 0.7 * n
    )
    return f"{name}, {n:,} rows, {len(kept)} concepts", problem


def cases(tables: list[Path]) -> Iterator[Case]:
    for path in tables:
        table = read_score_table(path)
        test, title = table.split == "test", "/".join(path.parts[-3:])
        yield title, "LEAK", Problem(table.scores, table.truth, table.labels, ~test)
        fit = np.random.default_rng(0).random(test.sum()) < 0.7
        yield title, "DIS", Problem(table.scores[test], table.truth[test], table.labels[test], fit)
    for name in SIZES:
        for metric, rows, concepts in (
            ("LEAK", 3000, 40 if name == "cub" else None),
            ("DIS", 3000, 40 if name == "cub" else None),
            ("OIS", 3000, 16),
            ("OIS*", 3000, 16),
            ("LEAK", 12_000, 16),
            ("DIS", 12_000, 16),
            ("OIS", 12_000, 16),
        ):
            title, problem = synthetic(name, rows, concepts)
            yield title, metric, problem


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="*", type=Path, default=[], help="real audit tables")
    parser.add_argument("--only", help="LEAK, DIS or OIS", default="")
    arguments = parser.parse_args()
    chosen = [case for case in cases(arguments.tables) if case[1].startswith(arguments.only)]
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        for line in pool.map(compare, chosen):
            print(line, flush=True)


if __name__ == "__main__":
    main()
