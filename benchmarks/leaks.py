"""What `leaky` finds, and what it leaves alone.

python -m benchmarks.leaks [--data FOLDER]

FOLDER holds wbcatt/, for the second expert.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import cbmlab
from benchmarks.blind_models import synthetic_world
from cbmlab.metrics.base import LEAST_OF_EACH_VALUE

QUICK: dict[str, Any] = {"metrics": [], "references": False}
TINY = 0.01
REPEATS = 10


def second_expert(folder: Path) -> dict[str, Any]:
    """WBCAtt's second labels, as scores for its first."""
    home = folder / "wbcatt"
    second = pd.read_csv(home / "pbc_attr_reannotations.csv", index_col="img_name")
    parts = (pd.read_csv(file, index_col="img_name") for file in home.glob("pbc_attr_v1_*.csv"))
    first = pd.concat(parts).loc[second.index]
    scores, truth = (
        pd.get_dummies(table.drop(columns=["label", "path"]), prefix_sep=": ", dtype=float)
        for table in (second, first)
    )
    return {"scores": scores, "truth": truth, "labels": first["label"]}


def class_effects(labels: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    """(classes, k), with a root mean square of 1 over the rows."""
    effects = rng.normal(size=(labels.max() + 1, k))
    return np.asarray((effects - effects[labels].mean(axis=0)) / effects[labels].std(axis=0))


def planted(size: float, seed: int, rows: int = 750, classes: int = 5) -> dict[str, Any]:
    """The class shifts each score by `size` of its gap, and all but decides many concepts."""
    rng = np.random.default_rng(seed)
    world = synthetic_world(classes=classes).sample(rows, rng)
    shifts = class_effects(world.labels, world.truth.shape[1], rng)[world.labels]
    scores = world.truth + size * shifts + 0.3 * rng.normal(size=shifts.shape)
    return {"scores": scores, "truth": world.truth, "labels": world.labels}


def amplified(leaking: int, seed: int, rows: int = 750, classes: int = 4) -> dict[str, Any]:
    """The first `leaking` of 12 scores carry the class in their second decimal, and the head reads
    nothing else.
    """
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=rows)
    truth = 1.0 * (rng.random((rows, 12)) < rng.uniform(0.3, 0.6, (classes, 12))[labels])
    effects = TINY * class_effects(labels, 12, rng) * (np.arange(12) < leaking)
    scores = truth + effects[labels] + TINY / 3 * rng.normal(size=truth.shape)

    def head(given: np.ndarray) -> np.ndarray:
        decimals = given - given.round()
        return np.asarray(-(((decimals[:, None] - effects) / TINY) ** 2).sum(axis=2))

    names = [f"concept {j}" for j in range(12)]
    return {"scores": scores, "truth": truth, "labels": labels, "names": names, "head": head}


def flagged(audits: list[dict[str, Any]]) -> pd.Series:
    concepts = pd.concat(cbmlab.audit(**given, **QUICK).concepts for given in audits)
    return concepts["leaky"][concepts["exceptions"] >= LEAST_OF_EACH_VALUE].dropna()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    folder = parser.parse_args().data
    warnings.simplefilter("ignore")
    if folder is not None:
        concepts = cbmlab.audit(**second_expert(folder), **QUICK).concepts
        print(f"The second expert: {concepts['verdict'].value_counts().to_dict()}")
        print(f"  the largest leak is {concepts['leak_size'].max():.3f} of the gap")
    for rows, classes in ((300, 2), (750, 2), (300, 5), (750, 5), (1500, 30)):
        shares = {
            size: flagged([planted(size, seed, rows, classes) for seed in range(REPEATS)]).mean()
            for size in (0, 0.05, 0.25)
        }
        found = ", ".join(f"{share:.1%} of leaks of {size}" for size, share in shares.items())
        print(f"{rows} rows, {classes} classes: flags {found}")
    for leaking in (1, 4, 12):
        flags = flagged([amplified(leaking, seed) for seed in range(REPEATS)])
        is_leaking = flags.index.isin([f"concept {j}" for j in range(leaking)])
        others = f", and {flags[~is_leaking].mean():.1%} of the others" if leaking < 12 else ""
        print(
            f"{leaking} of 12 leak {TINY}, amplified: flags {flags[is_leaking].mean():.1%}{others}"
        )


if __name__ == "__main__":
    main()
