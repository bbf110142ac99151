"""Whether pooled intervals cover, whether subgroups raise false alarms, and the scans' figures.

    python -m benchmarks.folds [intervals] [subgroups] [scans] [time] [--data FOLDER]

The last two need FOLDER, which holds breast/, wbcatt/ and cub/, as docs/findings.md describes.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score

import cbmlab
from cbmlab.auditing.checks.subgroups import subgroup_table
from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.rows import choose_rows
from cbmlab.data.splits import deal_folds
from cbmlab.pipeline.evaluation import Evaluation
from cbmlab.readers.scores.audit_arguments import make_score_table

ROWS, FOLDS, WIDTH, CONCEPTS, POPULATION = 250, 5, 30, 3, 4000
SPICULATED = "spiculated margin"


def patients(n: int, signal: float, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Features, concepts and labels. The first few features show the concepts, and the class."""
    labels = 1 * (rng.random(n) < 0.4)
    truth = 1.0 * (rng.random((n, CONCEPTS)) < 0.25 + 0.3 * signal * labels[:, None])
    features = rng.normal(size=(n, WIDTH))
    features[:, :CONCEPTS] += 1.3 * signal * truth
    features[:, CONCEPTS] += signal * labels
    return features, truth, labels


def covered(signal: float, seed: int) -> dict[str, bool]:
    """The target is what the folds' own models score on new patients, on average."""
    rng = np.random.default_rng(seed)
    features, truth, labels = patients(ROWS, signal, rng)
    new, new_truth, new_labels = patients(POPULATION, signal, rng)
    folds = deal_folds(labels, FOLDS, None, seed)
    scores, chances = np.empty_like(truth), np.empty(ROWS)
    targets = []
    for held in (folds == fold for fold in range(FOLDS)):
        extractor = Ridge(50).fit(features[~held], truth[~held])
        head = LogisticRegression(C=0.1).fit(features[~held], labels[~held])
        scores[held] = extractor.predict(features[held])
        chances[held] = head.predict_proba(features[held])[:, 1]
        called = head.predict(new)
        aucs = roc_auc_score(new_truth, extractor.predict(new), average=None)
        targets.append(
            {
                "auc_y": roc_auc_score(new_labels, head.decision_function(new)),
                "accuracy_y": np.mean(called == new_labels),
                "sensitivity": called[new_labels == 1].mean(),
                "specificity": 1 - called[new_labels == 0].mean(),
                "auc_c": aucs.mean(),
                "one concept": aucs[0],
            }
        )
    result = cbmlab.audit(
        scores,
        truth,
        labels,
        probabilities=np.column_stack([1 - chances, chances]),
        folds=folds,
        positive=1,
        metrics=[],
        references=False,
    )
    ends = result.intervals.loc["model"]
    ends.loc["one concept"] = result.concepts[["auc_low", "auc_high"]].iloc[0].to_numpy()
    target = pd.DataFrame(targets).mean()
    return {key: ends.low[key] <= value <= ends.high[key] for key, value in target.items()}


def intervals(repeats: int) -> pd.DataFrame:
    cases = {"a real signal": 1.0, "no signal": 0.0}
    return pd.DataFrame(
        {
            name: pd.DataFrame([covered(signal, seed) for seed in range(repeats)]).mean()
            for name, signal in cases.items()
        }
    )


def has_gap(groups: int, folds: bool, visits: int, gap: float, seed: int) -> bool:
    """The class is twice as common in the first group, where a `gap` also blinds one concept."""
    rng = np.random.default_rng(seed)
    n, k = ROWS, 8
    group = rng.integers(groups, size=n)
    labels = 1 * (rng.random(n) < np.where(group == 0, 0.5, 0.25))
    truth = 1.0 * (rng.random((n, k)) < 0.25 + 0.3 * labels[:, None])
    sight = np.full((n, k), 1.5)
    sight[group == 0, 0] *= 1 - gap
    outputs = np.column_stack([sight * truth, 1.5 * labels - 1]) + rng.normal(size=(n, k + 1))
    rows = np.arange(n).repeat(visits)
    outputs = outputs[rows] + 0.3 * rng.normal(size=(len(rows), k + 1))
    chances = expit(outputs[:, -1])
    table = make_score_table(
        outputs[:, :-1],
        truth[rows],
        labels[rows],
        probabilities=np.column_stack([1 - chances, chances]),
        subjects=rows if visits > 1 else None,
        folds=deal_folds(labels, FOLDS, None, seed)[rows] if folds else None,
        positive=1,
        by=group[rows],
    )
    sample = choose_rows(table, 0)
    found = subgroup_table(
        ScoreSet(table.scores, table.truth, table.names, "logits", sample), sample
    )
    return found is not None and bool(found["is_worse"].any())


def subgroups(repeats: int) -> pd.Series:
    cases = {
        "no gap, 2 groups": (2, False, 1, 0.0),
        "no gap, 4 groups": (4, False, 1, 0.0),
        "no gap, 3 images a subject": (2, False, 3, 0.0),
        "no gap, folds": (2, True, 1, 0.0),
        "a concept is blind in one group": (2, False, 1, 1.0),
        "the same, folds": (2, True, 1, 1.0),
    }
    rates = {n: np.mean([has_gap(*c, seed) for seed in range(repeats)]) for n, c in cases.items()}
    return pd.Series(rates, name="share of audits with a finding")


def cross_validated(data: cbmlab.Dataset, seed: int, **more: Any) -> pd.Series:
    with tempfile.TemporaryDirectory() as out:
        result = cbmlab.run(
            data,
            "cbm",
            out,
            folds=FOLDS,
            split_seed=seed,
            positive="malignant",
            metrics=[],
            images=False,
            **more,
        )
        model = cbmlab.load_model(Path(out) / "cbm/model")
    cancer = model.classes.index("malignant")
    before, after = (model.predict_proba(data, set_)[:, cancer] for set_ in (None, {SPICULATED: 1}))
    row = result._result.rows[0]
    details = row.results["auc_y"].details
    figures = result.summary.loc["cbm", ["auc_y", "accuracy_y", "sensitivity", "specificity"]]
    return pd.Series(
        {
            **figures,
            "black-box auc_y": result.summary.loc["black-box", "auc_y"],
            "interval holds 0.5": 1.0
            * (row.intervals["auc_y"][0] <= 0.5 <= row.intervals["auc_y"][1]),
            **{key: details[key] for key in ("confidence", "overconfidence", "log_loss")},
            "scans that spiculation clears": np.sum(after < before - 1e-12),
            "keep": (result.concepts["verdict"] == "keep").sum(),
        }
    )


def scans(folder: Path, repeats: int) -> pd.DataFrame:
    data = cbmlab.load_dataset(folder / "breast/dataset.csv")

    def shuffled(seed: int) -> cbmlab.Dataset:
        return replace(data, labels=np.random.default_rng(seed).permutation(data.labels))

    cases = {
        "plain": lambda seed: cross_validated(data, seed),
        "signs": lambda seed: cross_validated(data, seed, options={"signs": True}),
        "sensitivity 0.9": lambda seed: cross_validated(data, seed, sensitivity=0.9),
        "shuffled labels": lambda seed: cross_validated(shuffled(seed), seed),
    }
    found = {name: pd.DataFrame(map(case, range(repeats))) for name, case in cases.items()}
    return pd.concat({n: runs.agg(["mean", "min", "max"]) for n, runs in found.items()}).T


def unfamiliar(folder: Path) -> pd.Series:
    data = cbmlab.load_dataset(folder / "breast/dataset.csv")
    others = {
        name: cbmlab.load_dataset(folder / name / "dataset.csv") for name in ("wbcatt", "cub")
    }
    flags: dict[str, list[bool]] = {name: [] for name in ("unseen scans", *others)}
    for fold in Evaluation(FOLDS).fold_data(data).values():
        model = cbmlab.train(fold, "cbm")
        for name, images in {"unseen scans": fold.take(fold.split == "test"), **others}.items():
            flags[name] += model.predict_table(images)["meta:unfamiliar"].tolist()
    return pd.Series({name: np.mean(found) for name, found in flags.items()}, name="warned of")


def seconds(folder: Path) -> pd.Series:
    """Processor time of whole commands, after one that warms the caches."""

    def spent(*flags: str) -> float:
        command = [Path(sys.executable).with_name("cbmlab"), "run", folder / "breast/dataset.csv"]
        command += ["--method", "cbm", "--method", "lf-cbm", *flags]
        start = resource.getrusage(resource.RUSAGE_CHILDREN)
        with tempfile.TemporaryDirectory() as out:
            subprocess.run([*command, "--out", out], check=True, capture_output=True)
        end = resource.getrusage(resource.RUSAGE_CHILDREN)
        return end.ru_utime + end.ru_stime - start.ru_utime - start.ru_stime

    spent()
    plain = spent()
    folds = spent("--folds", "5", "--positive", "malignant", "--by", "meta:age")
    return pd.Series({"one split": plain, "five folds": folds, "ratio": folds / plain})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["intervals", "subgroups"])
    parser.add_argument("--data", type=Path)
    arguments = parser.parse_args()
    parts = {
        "intervals": [lambda: intervals(200)],
        "subgroups": [lambda: subgroups(200)],
        "scans": [lambda: scans(arguments.data, 5), lambda: unfamiliar(arguments.data)],
        "time": [lambda: seconds(arguments.data)],
    }
    warnings.simplefilter("ignore")
    for measure in (measure for part in arguments.parts for measure in parts[part]):
        print(measure().round(3).to_string(), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
