"""Repair against ridge regression on random images, and its picks against random ones.

python -m benchmarks.repair FOLDER [--rehearse]

FOLDER holds wbcatt/ and cub/, as docs/findings.md describes. Every data set gets the same defaults.
They were chosen as --rehearse measures: without the test rows, on a new split of the others.
"""

import argparse
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import RidgeCV

import cbmlab
from cbmlab.data.dataset import Dataset
from cbmlab.data.splits import make_split
from cbmlab.encoders.encoder import unit_rows
from cbmlab.pipeline.spec import make_specs
from cbmlab.pipeline.steps import set_up
from cbmlab.repairing.retraining import REPAIR, RepairOptions
from cbmlab.repairing.state import RepairState

BUDGETS, SEEDS = (50, 200), range(5)


def measure(data: Dataset, templates: str) -> Iterator[dict[str, object]]:
    (spec,) = make_specs({"repair": REPAIR}, {"templates": templates})
    setup = set_up(spec, data, None, None)
    is_test = data.split == "test"
    test = data.take(is_test)
    features = setup.encoder.embed_images(data.images)
    retrainer = RepairState(setup, seed=0).retrainer()

    def figures(scores: np.ndarray, **more: object) -> dict[str, float]:
        more = {"metrics": []} | more
        found = cbmlab.audit(scores, test.truth, test.labels, references=False, **more)
        return found.summary.loc["model"].dropna().drop("ap_c").to_dict()

    def repaired(rows: np.ndarray, with_hard: bool = False) -> dict[str, float]:
        labels = np.where(np.isin(np.arange(len(data)), rows)[:, None], data.truth, np.nan)
        correction = retrainer.corrected(labels[~is_test])
        found = figures(expit(correction.extractor(features[is_test])), metrics=["ece"])
        if with_hard:
            model = retrainer.trained(correction, len(rows)).model("hard")
            hard = figures(
                model.concepts(test).to_numpy(), predictions=model.predict(test), metrics="leak"
            )
            found |= {"hard_f1": hard["f1_y"], "hard_leak": hard["leak"]}
        return found

    yield {"images": 0, "method": "VLM alone", **repaired(np.empty(0))}
    yield {"images": np.inf, "method": "all labels", **repaired(np.flatnonzero(~is_test))}
    none, units = np.zeros(len(data), dtype=bool), unit_rows(features)
    for seed in SEEDS:
        for picking in ("informative", "random"):
            picker = RepairState(
                replace(setup, spec=replace(setup.spec, options=RepairOptions(picking=picking))),
                seed,
            )
            order = picker.next_rows(none, none, max(BUDGETS), with_sample=False)
            for rows in (order[:budget] for budget in BUDGETS):
                run = {"images": len(rows), "seed": seed}
                yield (
                    run | {"method": picking} | repaired(rows, with_hard=len(rows) == max(BUDGETS))
                )
                if picking == "random":
                    ridge = RidgeCV(np.logspace(-5, 1, 13)).fit(units[rows], data.truth[rows])
                    yield run | {"method": "ridge"} | figures(ridge.predict(units[is_test]))


def show(name: str, runs: pd.DataFrame) -> None:
    means = runs.drop(columns="seed").groupby(["images", "method"]).mean()
    alone, full = means["auc_c"].iloc[[0, -1]]
    print(
        f"\n{name}\n{means.assign(gap_closed=(means['auc_c'] - alone) / (full - alone)).round(3)}"
    )
    for budget in BUDGETS:
        for key in (key for key in ("auc_c", "within_class_auc") if key in runs):
            both = runs[runs["images"] == budget].pivot(index="seed", columns="method", values=key)
            low, high = stats.ttest_rel(both["informative"], both["random"]).confidence_interval()
            print(f"{budget} images, {key}, informative less random: {low:+.4f} to {high:+.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rehearse", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    cells, birds = arguments.folder / "wbcatt", arguments.folder / "cub"
    for name, (path, concepts, templates) in {
        "blood cells": (cells / "dataset.csv", cells / "concepts.csv", "{concept}"),
        "birds": (birds / "dataset.csv", None, "a photo of a bird with {concept}"),
        "shapes": ("shapes", None, "{concept}"),
    }.items():
        data = cbmlab.load_dataset(path, concepts=concepts)
        if arguments.rehearse:
            data = data.take(data.split != "test")
            data = replace(data, split=make_split(data.labels, None, seed=0))
        show(name, pd.DataFrame(measure(data, templates)))


if __name__ == "__main__":
    pd.set_option("display.width", 120, "display.max_columns", None)
    main()
