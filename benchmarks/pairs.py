"""How often edited pairs pass a blind score and an honest one, and whether the intervals cover.

    python -m benchmarks.pairs [blind] [honest] [rendered] [intervals] [--data FOLDER] [--repeats N]

The reviews need FOLDER, which holds cebab/, as docs/findings.md describes.
"""

import argparse
import itertools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression, RidgeCV

from benchmarks import edited_pairs as made
from benchmarks.edited_pairs import Pairs
from cbmlab.auditing.checks import accuracy, leakage, pairs, sight
from cbmlab.auditing.checks.base import CheckInput
from cbmlab.auditing.evaluate import run_checks
from cbmlab.auditing.references import ScoreSet
from cbmlab.auditing.rows import choose_rows
from cbmlab.auditing.verdicts import SOUND
from cbmlab.data.edits import Edits
from cbmlab.readers.datasets import shapes
from cbmlab.readers.scores.audit_arguments import make_score_table

NOISES = (0.02, 0.2, 0.5)
Draw = Callable[[np.random.Generator], Pairs]


def judged(data: Pairs, scores: np.ndarray, gives_probabilities: bool = False) -> pd.DataFrame:
    """The table of concepts, from only the checks that decide a verdict here."""
    classes = range(data.probabilities.shape[1])
    chances = pd.DataFrame(data.probabilities, columns=list(map(str, classes)))
    table = make_score_table(
        pd.DataFrame(scores, columns=data.truth.columns),
        data.truth,
        data.labels,
        probabilities=chances if gives_probabilities else None,
        edit_of=data.edit_of if (data.edit_of >= 0).any() else None,
    )
    sample = choose_rows(table, 0)
    model = ScoreSet(table.scores, table.truth, table.names, table.scale, sample)
    checks = [check.CHECK for check in (accuracy, sight, pairs, leakage)]
    return run_checks(CheckInput(model, sample), checks).concepts


def designs(folder: Path | None) -> dict[str, Draw]:
    found: dict[str, Draw] = {}
    if folder is not None:
        reviews = made.reviews(folder)
        found["reviews"] = lambda rng: reviews.sample(rng.choice([60, 150, 272]), rng)
        found["reviews, strong classifier"] = lambda rng: made.with_strong_classifier(
            found["reviews"](rng), rng
        )
    return found | {
        "even sum": lambda rng: made.weighted_sum(rng.choice([20, 100]), rng, (1, 1, 1, 1)),
        "one concept leads": lambda rng: made.weighted_sum(
            rng.choice([20, 100]), rng, (3, 1, 1, 1), rng.choice([2, 5])
        ),
        "kinds of scenes": lambda rng: made.kinds_of_scenes(100, rng)[0],
    }


def blind(folder: Path | None, repeats: int) -> None:
    """Either every score is blind, or one group's alone, beside honest scores."""
    rows = []
    for name, draw in designs(folder).items():
        settings = itertools.product(range(repeats), made.BLIND, (False, True), (False, True))
        for seed, (_, kind, is_alone, gives) in enumerate(settings):
            rng = np.random.default_rng(seed)
            data = draw(rng)
            scores = made.blind(data, kind, rng, rng.choice(NOISES))
            is_blind = np.ones(scores.shape[1], dtype=bool)
            if is_alone:
                is_blind = data.truth.columns.str.contains("food|c0|floor")
            found = judged(data, np.where(is_blind, scores, made.honest(data, rng)), gives)[
                is_blind
            ]
            is_sound = found["verdict"].isin(SOUND)
            rows.append(
                {
                    "data": name,
                    "blind": "one group" if is_alone else "all",
                    "probabilities": gives,
                    "kind": kind,
                    "audits": 1,
                    "keep": (found["verdict"] == "keep").any(),
                    "keep or leaky": is_sound.any(),
                    "by the pairs": (is_sound & (found["edit_test"] == "passed")).any(),
                }
            )
    table = pd.DataFrame(rows)
    for keys in (["blind", "data"], ["blind", "probabilities"], ["blind", "kind"]):
        print(
            table.groupby(keys, sort=False).sum(numeric_only=True).iloc[:, -4:].sort_index(), "\n"
        )


def honest(folder: Path | None, repeats: int) -> None:
    rows = []
    for (name, draw), seed in itertools.product(designs(folder).items(), range(4 * repeats)):
        rng = np.random.default_rng(seed)
        data = draw(rng)
        scores = made.honest(data, rng, rng.choice([0.1, 0.3, 0.5]))
        head = LogisticRegression(max_iter=500).fit(scores, data.labels)
        own = replace(data, probabilities=head.predict_proba(scores))
        for given, found in {
            "none": judged(data, scores),
            "head's": judged(own, scores, True),
        }.items():
            rows.append({"data": name, "probabilities": given, **_tally(found)})
    print(pd.DataFrame(rows).groupby(["data", "probabilities"], sort=False).sum().to_string())


def rendered(folder: Path | None, repeats: int) -> None:
    rng = np.random.default_rng(0)
    data, codes = made.kinds_of_scenes(200, rng)
    training = rng.integers(shapes.LEVELS, size=(600, len(shapes.LEVELS)))
    targets = np.column_stack(list(shapes.concepts_of(training).values()))
    probe = RidgeCV(np.logspace(-2, 3, 6)).fit(
        _pixels(training, rng.uniform(-30, 30, len(training))), targets
    )
    first = data.edit_of < 0
    angles = rng.uniform(-30, 30, first.sum())[Edits.of(data.edit_of).families]
    scores = probe.predict(_pixels(codes, angles))
    alone = Pairs(
        data.truth[first], data.labels[first], data.edit_of[first], data.probabilities[first]
    )
    print("A probe on the pixels of rendered scenes, whose class decides every concept:")
    for title, found in {
        "originals alone": judged(alone, scores[first]),
        "with their edits": judged(data, scores),
    }.items():
        print(f"  {title}: {found['verdict'].value_counts().to_dict()}")


def _tally(found: pd.DataFrame) -> dict[str, int]:
    outcomes = found["edit_test"].value_counts()
    return {
        "concepts": len(found),
        "seen": int(found["seen"].sum()),
        **{key: int(outcomes.get(key, 0)) for key in ("passed", "unclear", "doubted", "refuted")},
    }


def _pixels(codes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Random Fourier features of each scene's thumbnail."""
    small = [scene.load().resize((12, 12)) for scene in map(shapes.scene_of, codes, angles)]
    pixels = np.array(small, dtype=float).reshape(len(codes), -1, 3) / 255
    rng = np.random.default_rng(0)
    waves = np.cos(pixels @ rng.normal(0, 4, (3, 24)) + rng.uniform(0, 2 * np.pi, 24))
    return waves.reshape(len(codes), -1)


def intervals(folder: Path | None, repeats: int) -> None:
    """Scores whose noise and sensitivity differ by original, against a large sample's figures."""

    def figures(originals: int, seed: int) -> pd.DataFrame:
        rng = np.random.default_rng(seed)
        data = made.weighted_sum(originals, rng, (1, 1, 1, 1))
        families = np.arange(len(data.labels)) % originals
        truth = data.truth.to_numpy()
        scores = truth * rng.uniform(0.5, 1.5, (originals, 4))[families]
        scores += 0.4 * truth[families] + rng.normal(0, 0.3, (originals, 4))[families]
        return judged(data, scores + rng.normal(0, 0.2, scores.shape))

    true = figures(8000, 10**6)[["follows", "spills"]].mean()
    for originals in (10, 30, 100):
        found = pd.concat([figures(originals, seed) for seed in range(25 * repeats)])
        covered = {
            key: f"{((found[f'{key}_low'] <= value) & (value <= found[f'{key}_high'])).mean():.1%}"
            for key, value in true.items()
        }
        print(f"{originals} originals, {len(found)} intervals: {covered}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (blind, honest, rendered, intervals)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--data", type=Path)
    parser.add_argument("--repeats", type=int, default=3)
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.data, arguments.repeats)
