"""Graded concepts and several readers: whether the audit can be fooled, and how fast it is.

python -m benchmarks.grades blind [--repeats N]
python -m benchmarks.grades intervals
python -m benchmarks.grades speed
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from benchmarks.calibration import verdicts
from cbmlab.metrics.concordance import rank_amount

Rng = np.random.Generator
K = 8
READERS = 3
BLIND = ("label", "bent label", "estimate", "mixed levels", "shared noise", "another concept")
LABELS = ("class", "grade", "number")


def as_grades(values: np.ndarray) -> np.ndarray:
    return np.asarray((3 + values).round().clip(1, 5))


def graded_audit(
    model: str, label: str, rows: int, rng: Rng, readers: bool = True
) -> dict[str, Any]:
    """The label is a latent severity, which each concept follows. A classifier's estimate of it
    errs towards what the concepts suggest, as a real one's does.
    """
    severity = rng.normal(size=rows)
    if label == "class":
        severity = np.digitize(severity, [-0.6, 0.6]) - 1.0
    elif label == "grade":
        severity = as_grades(severity) - 3
    slopes = rng.uniform(0.5, 1.2, K) * rng.choice([-1, 1], K)
    own = 0.7 * rng.normal(size=(rows, K))
    if model == "another concept":
        own[:, 1::2] = 0.8 * own[:, ::2] + 0.4 * rng.normal(size=(rows, K // 2))
    latent = severity[:, None] * slopes + own
    estimate = severity + 0.25 * own @ slopes + 0.4 * rng.normal(size=rows)
    levels = np.linspace(-2, 2, 5)
    beliefs = softmax(-((estimate[:, None] - levels) ** 2), axis=1)
    scores = {
        "honest": latent + 0.5 * rng.normal(size=latent.shape),
        "label": severity[:, None] * slopes,
        "bent label": np.tanh(2 * severity[:, None] * slopes),
        "estimate": estimate[:, None] * slopes,
        "mixed levels": beliefs @ as_grades(levels[:, None] * slopes),
        "shared noise": severity[:, None] * slopes + 0.4 * rng.normal(size=(rows, 1)),
        "another concept": np.repeat(latent[:, ::2], 2, axis=1),
    }[model]
    scores = scores + rng.choice([0, 0.03, 0.1, 0.3]) * rng.normal(size=scores.shape)
    names = [f"c{j}" for j in range(K)]
    given = {"scores": pd.DataFrame(scores, columns=names), "grades": names, "target": label}
    given["labels"] = severity + 3 * (label == "grade")
    if not readers:
        return given | {"truth": pd.DataFrame(as_grades(latent), columns=names)}
    said = as_grades(np.tile(latent, (READERS, 1)) + 0.7 * rng.normal(size=(READERS * rows, K)))
    who = {"row": np.tile(np.arange(rows), READERS), "rater": np.repeat(range(READERS), rows)}
    return given | {"truth": None, "ratings": pd.DataFrame(said, columns=names).assign(**who)}


def is_fooled(model: str, label: str, rows: int, seed: int) -> bool:
    found = verdicts(**graded_audit(model, label, rows, np.random.default_rng([rows, seed])))
    blind = found[1::2] if model == "another concept" else found
    return bool((blind["verdict"] == "keep").any())


def blind(repeats: int) -> Iterator[object]:
    audits = pd.DataFrame(
        {"model": model, "label": label, "keep": 100 * is_fooled(model, label, rows, seed)}
        for model in BLIND
        for label in LABELS
        for rows in (100, 300, 1000)
        for seed in range(repeats)
    )
    yield f"Of {len(audits)} blind audits, {audits['keep'].mean():.1f}% keep some concept"
    yield audits.pivot_table("keep", "model", "label", margins=True).round(1)
    for label in LABELS:
        honest = (graded_audit("honest", label, 300, np.random.default_rng(s)) for s in range(5))
        found = pd.concat(verdicts(**given) for given in honest)
        yield f"Honest scores, 300 rows, {label}: {found['verdict'].value_counts().to_dict()}"


def covered(rows: int, seeds: int) -> pd.Series:
    """The share of intervals that hold the figure of a hundred times as many rows."""

    def audited(count: int, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        labels = rng.integers(3, size=count)
        latent = 0.7 * (labels[:, None] - 1) + 0.8 * rng.normal(size=(count, 2))
        truth = np.column_stack([as_grades(latent[:, 0]), latent[:, 1]])
        scores = latent + 0.7 * rng.normal(size=latent.shape)
        return verdicts(scores=scores, truth=truth, labels=labels, grades=[0], numbers=[1])

    true = audited(100 * rows, seeds)
    found = pd.concat(audited(rows, seed) for seed in range(seeds))
    ends = {"auc": "auc", "within_class_auc": "within_class"}
    wanted = true.loc[found.index]
    inside = {k: wanted[k].between(found[f"{e}_low"], found[f"{e}_high"]) for k, e in ends.items()}
    return pd.DataFrame(inside).mean()


def speed() -> Iterator[str]:
    seconds = []
    for rows in (100, 10**4, 10**5, 10**6):  # the first compiles
        score, truth = np.random.default_rng(0).normal(size=(2, rows))
        start = time.process_time()
        rank_amount(score, truth, np.arange(rows) % 5, np.ones((rows, 1), np.uint8), None)
        seconds.append(time.process_time() - start)
    first, second = np.divide(seconds[2:], seconds[1:3])
    yield f"Ten times the rows take {first:.0f}, then {second:.0f} times as long"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=["blind", "intervals", "speed"])
    parser.add_argument("--repeats", type=int, default=10)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    parts = {
        "blind": blind(arguments.repeats),
        "intervals": (f"{n} rows: {covered(n, 200).round(3).to_dict()}" for n in (100, 400)),
        "speed": speed(),
    }
    for part in arguments.parts:
        for line in parts[part]:
            print(line, flush=True)


if __name__ == "__main__":
    main()
