"""Whether the audit can be fooled, whether it still says yes, and whether its intervals cover.

    python -m benchmarks.calibration [blind] [honest] [accused] [intervals] [--data FOLDER]

FOLDER holds wbcatt/ and cub/, as docs/findings.md describes; without it, all truth is synthetic.
"""

import argparse
import warnings
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

import cbmlab
from benchmarks.blind_models import ZOO, Rng, World, lookalike_world, real_world, synthetic_world
from cbmlab.auditing.checks import accuracy, leakage, readers, sight
from cbmlab.auditing.checks.base import CheckInput
from cbmlab.auditing.evaluate import run_checks
from cbmlab.auditing.records import ModelAudit
from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.rows import choose_rows
from cbmlab.metrics.concept_tests.within_class import within_class
from cbmlab.readers.scores.audit_arguments import make_score_table
from cbmlab.solvers.runtime import at_most_threads
from tests.simulated import simulate, with_exceptions

QUICK = {"metrics": [], "references": False}
ROWS = (100, 300, 1000, 3000)
SIGNAL = 1.5
# Predictions are right 70% of the time, and otherwise a uniform guess.
SHARE_KNOWN = 0.7


def concepts_alone(**arguments: Any) -> ModelAudit:
    """An audit of each concept, without the time that the other checks take."""
    table = make_score_table(**arguments)
    sample = choose_rows(table, 0)
    model = ScoreSet(table.scores, table.truth, table.names, table.scale, sample)
    checks = [accuracy.CHECK, readers.CHECK, sight.CHECK, leakage.CHECK]
    return run_checks(CheckInput(model, sample), checks)


def verdicts(**arguments: Any) -> pd.DataFrame:
    return concepts_alone(**arguments).concepts


def blind_audits(named_world: tuple[str, World], repeats: int) -> list[dict[str, object]]:
    name, world = named_world
    found = []
    with at_most_threads(1), warnings.catch_warnings(action="ignore"):
        for rows in dict.fromkeys(min(rows, len(world.labels)) for rows in ROWS):
            for number, model in enumerate(ZOO):
                for repeat in range(repeats):
                    rng = np.random.default_rng([rows, number, repeat])
                    concepts = verdicts(**model(world.sample(rows, rng), rng))
                    about = {"truth": name, "rows": rows, "model": model.__name__}
                    kept = (concepts["verdict"] == "keep").any()
                    found.append(about | {"keep": kept, "seen": concepts["seen"].sum() > 0})
    return found


def blind(folder: Path | None, repeats: int) -> Iterator[object]:
    worlds = {"synthetic": synthetic_world(), "20 classes, 12 concepts": lookalike_world()}
    worlds["10 classes, 12 concepts"] = lookalike_world(classes=10)
    if folder is not None:
        worlds["cells"] = real_world(folder / "wbcatt")
        worlds["birds"] = real_world(folder / "cub")
        worlds["birds, by image"] = real_world(folder / "cub", "per_image.csv")
    with ProcessPoolExecutor() as pool:
        parts = pool.map(partial(blind_audits, repeats=repeats), worlds.items())
        audits = pd.DataFrame([audit for part in parts for audit in part])
    yield f"Percent of {len(audits)} blind audits in which any concept is kept, or seen"
    for by in (["truth", "rows"], ["model"]):
        yield (100 * audits.groupby(by, sort=False)[["keep", "seen"]].mean()).round(1)
    yield (100 * audits[["keep", "seen"]].mean()).round(1)


def honest() -> Iterator[str]:
    for rows, classes in ((100, 2), (750, 5), (3000, 10)):
        seen = [
            verdicts(**with_exceptions(rows, 20, classes, 20, 0.85, seed))["seen"].fillna(False)
            for seed in range(20)
        ]
        yield f"{rows} rows, within-class AUC 0.85, 20 exceptions: {np.mean(seen):.1%} seen"
    for name, audit in (
        ("with three sites given", with_sites),
        ("whose truths agree in pairs, 90% of the time", in_pairs),
        ("that are each other's alternatives", as_alternatives),
        ("of 20 classes and 12 concepts", of_many_classes),
        ("of which one has the class added", with_a_leak),
        ("that also mix 20 classes by the probabilities given", with_doubt),
    ):
        for rows in (300, 1000):
            found = [verdicts(**audit(rows, np.random.default_rng(seed))) for seed in range(20)]
            seen = pd.concat(found)["seen"].fillna(False).mean()
            yield f"{rows} rows, honest scores {name}: {seen:.1%} seen"


def accused() -> Iterator[str]:
    for shared in (0, 3):
        for classes in (2, 5):
            accused = np.mean([is_accused(classes, shared, seed) for seed in range(150)])
            gaps = np.array([named_gap(classes, shared, seed) for seed in range(20)])
            yield (
                f"{classes} classes, shared noise {shared}: {accused:.1%} accused of a leak at 200 "
                f"rows; named F1 gap at 1,000: {gaps.mean():+.3f}, worst {abs(gaps).max():.3f}"
            )


def _read_honestly(truth: np.ndarray, labels: np.ndarray, rng: Rng) -> dict[str, np.ndarray]:
    scores = SIGNAL * truth + rng.normal(size=truth.shape)
    return {"scores": scores, "truth": truth, "labels": labels}


def with_sites(rows: int, rng: Rng) -> dict[str, np.ndarray]:
    world = synthetic_world().sample(rows, rng)
    sites = pd.Series(rng.integers(3, size=rows), name="site")
    return _read_honestly(world.truth, world.labels, rng) | {"by": sites}


def in_pairs(rows: int, rng: Rng) -> dict[str, np.ndarray]:
    world = synthetic_world(k=10).sample(rows, rng)
    companions = np.abs(world.truth - (rng.random(world.truth.shape) < 0.1))
    return _read_honestly(np.hstack([world.truth, companions]), world.labels, rng)


def as_alternatives(rows: int, rng: Rng) -> dict[str, np.ndarray]:
    rates = ([0.5, 0.5], [0.8, 0.2], [0.45, 0.45, 0.1], [0.4, 0.3, 0.2, 0.1])
    truth = np.hstack([rng.multinomial(1, own, rows) for own in rates]).astype(float)
    return _read_honestly(truth, rng.integers(5, size=rows), rng)


def of_many_classes(rows: int, rng: Rng) -> dict[str, np.ndarray]:
    world = lookalike_world().sample(rows, rng)
    return _read_honestly(world.truth, world.labels, rng)


def with_a_leak(rows: int, rng: Rng) -> dict[str, np.ndarray]:
    seed = rng.integers(2**32)
    data = simulate(rows, k=5, seed=seed)
    data.scores[:, 0] = simulate(rows, k=5, leak=0.4, seed=seed).scores[:, 0]
    return {"scores": data.scores, "truth": data.truth, "labels": data.labels}


def with_doubt(rows: int, rng: Rng) -> dict[str, np.ndarray]:
    world = lookalike_world().sample(rows, rng)
    beliefs = softmax(world.evidence, axis=1)
    audit = _read_honestly(world.truth, world.labels, rng)
    return audit | {"scores": audit["scores"] + 2 * beliefs @ world.usual, "probabilities": beliefs}


def honest_scores(rows: int, classes: int, shared: float, seed: int) -> tuple[np.ndarray, ...]:
    world = synthetic_world(k=12, classes=classes).sample(rows, rng := np.random.default_rng(seed))
    noise = rng.normal(size=world.truth.shape) + shared * rng.normal(size=(rows, 1))
    return world.truth + 0.4 * noise, world.truth, world.labels


def is_accused(classes: int, shared: float, seed: int) -> bool:
    result = cbmlab.audit(
        *honest_scores(200, classes, shared, seed), metrics="leak", references=False
    )
    as_a_whole = result._result.models["model"][0].class_excess.is_found
    return as_a_whole or bool(result.concepts["leaky"].any())


def named_gap(classes: int, shared: float, seed: int) -> float:
    scores, truth, labels = honest_scores(2000, classes, shared, seed)
    head = LogisticRegression(max_iter=500).fit(scores[:1000], labels[:1000])
    split = np.repeat(["train", "test"], 1000)
    found = cbmlab.audit(scores, truth, labels, head=head.decision_function, split=split, **QUICK)
    return found.summary.at["model", "named_f1"] - found.summary.at["model", "f1_y"]


def intervals() -> Iterator[str]:
    for rows, classes in ((200, 5), (750, 5), (1500, 50)):
        covered = np.mean([covers(rows, classes, seed) for seed in range(300)], axis=0)
        yield f"{rows} rows, {classes} classes"
        yield "  covered: F1 {:.1%}, AUC(C) {:.1%}, one AUC {:.1%}, within {:.1%}".format(*covered)
    for subjects, size, exceptions in ((100, 1, 3), (400, 1, 20), (10, 30, 3), (100, 4, 20)):
        shares = ", ".join(
            f"{within_coverage(subjects, size, exceptions, auc):.1%}" for auc in (0.5, 0.7, 0.85)
        )
        yield (
            f"{subjects} subjects of {size} rows, {exceptions} exceptions: within-class AUCs of "
            f"0.5, 0.7 and 0.85 covered in {shares}"
        )


def covers(rows: int, classes: int, seed: int) -> list[float]:
    true_auc = norm.cdf(SIGNAL / 2**0.5)
    true_f1 = SHARE_KNOWN + (1 - SHARE_KNOWN) / classes
    data = simulate(rows, 3, classes, signal=SIGNAL, seed=seed)

    result = cbmlab.audit(*data.arrays, predictions=data.predictions, **QUICK)
    ends, each = result.intervals.loc["model"], result.concepts
    return [
        ends.at["f1_y", "low"] <= true_f1 <= ends.at["f1_y", "high"],
        ends.at["auc_c", "low"] <= true_auc <= ends.at["auc_c", "high"],
        ((each["auc_low"] <= true_auc) & (true_auc <= each["auc_high"])).mean(),
        ((each["within_class_low"] <= true_auc) & (true_auc <= each["within_class_high"])).mean(),
    ]


def within_coverage(subjects: int, size: int, exceptions: int, auc: float) -> float:
    """A subject's rows share 80% of their noise."""
    rng, units = np.random.default_rng(0), np.repeat(np.arange(subjects), size)
    data = with_exceptions(subjects, 1000, 2, exceptions, 0.5, seed=0)
    truth, labels = data["truth"][units], data["labels"][units]
    noise = 0.8**0.5 * data["scores"][units] + 0.2**0.5 * rng.normal(size=truth.shape)
    scores = 2**0.5 * norm.ppf(auc) * truth + noise
    found = [within_class(s, t, labels, units) for s, t in zip(scores.T, truth.T, strict=True)]
    return float(np.mean([low <= auc <= high for low, high in (f.interval for f in found)]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["blind", "honest", "accused", "intervals"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--repeats", type=int, default=10, help="of each blind model at each size")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    parts = {
        "blind": partial(blind, arguments.data, arguments.repeats),
        "honest": honest,
        "accused": accused,
        "intervals": intervals,
    }
    for part in arguments.parts:
        for line in parts[part]():
            print(line, flush=True)


if __name__ == "__main__":
    main()
