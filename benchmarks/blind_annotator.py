"""What an annotator that never looks at the image scores under the label-aware protocol.

python -m benchmarks.blind_annotator DATA CLASS_CONCEPTS [--limit N]
"""

import argparse
import warnings
from collections.abc import Sequence

import numpy as np

import cbmlab


class Blind:
    def __init__(self, share_of_yes: float) -> None:
        self.share_of_yes, self.rng = share_of_yes, np.random.default_rng(0)

    def score(self, images: Sequence[object], prompts: Sequence[str]) -> np.ndarray:
        return self.rng.random((len(images), len(prompts))) < self.share_of_yes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("class_concepts")
    parser.add_argument("--limit", type=int)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    data = cbmlab.load_dataset(arguments.data, limit=arguments.limit)
    aware = {"label_aware": True, "class_concepts": arguments.class_concepts}
    for title, annotations in {
        "always yes, label-aware": cbmlab.annotate(data, Blind(1), **aware),
        "a coin, label-aware": cbmlab.annotate(data, Blind(0.5), **aware),
        "a coin, without the class": cbmlab.annotate(data, Blind(0.5)),
    }.items():
        print(title, cbmlab.agreement(annotations, data).summary.round(2), sep="\n")


if __name__ == "__main__":
    main()
