"""Does a bigger vocabulary lift the label's F1 even when its words are random?

python -m benchmarks.random_words studies/small.toml

Each seed draws its words from the similarity model's own tokenizer, and a smaller vocabulary lies
inside a larger one. The data sets are those of the study file.
"""

import argparse
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import f1_score

import cbmlab
from cbmlab.data.dataset import Dataset
from cbmlab.data.vocabulary import Concept, Vocabulary
from cbmlab.encoders.checkpoints import find_checkpoint, load_part
from cbmlab.encoders.encoder import DEFAULT_MODEL
from cbmlab.studies.config import read_study_file

SIZES, POOL, SEEDS, METHODS = (4, 16, 64, 256), 512, range(5), ("labo", "lf-cbm", "ph-cbm")


def word_pool() -> list[str]:
    tokens = load_part("AutoTokenizer", find_checkpoint(DEFAULT_MODEL)).get_vocab()
    words = sorted(token[1:] for token in tokens if re.fullmatch("\u2581[a-z]{5,}", token))
    return np.random.default_rng(0).permutation(words)[:POOL].tolist()


def measure(data: Dataset, pool: list[str]) -> Iterator[tuple[str, int, float]]:
    test = data.take(data.split == "test")
    for seed in SEEDS:
        words = np.random.default_rng(seed).permutation(pool).tolist()
        for size in SIZES:
            vocabulary = Vocabulary(tuple(map(Concept, words[:size])))
            given = replace(data, vocabulary=vocabulary, truth=None)
            annotations = cbmlab.annotate(given)
            for method in METHODS:
                model = cbmlab.train(given, method, annotations=annotations, seed=seed)
                yield method, size, f1_score(test.labels, model.predict(test), average="macro")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    entries, pool = read_study_file(parser.parse_args().study).datasets, word_pool()
    warnings.simplefilter("ignore")
    for entry in entries:
        runs = measure(cbmlab.load_dataset(entry.path, **entry.reading), pool)
        f1 = pd.DataFrame(runs, columns=["method", "words", "f1"]).groupby(["method", "words"])[
            "f1"
        ]
        table = f1.agg(lambda values: f"{values.mean():.2f} ± {values.std():.2f}").unstack()
        print(f"\n{entry.name}\n{table}", flush=True)


if __name__ == "__main__":
    main()
