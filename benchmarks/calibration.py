"""How often the leakage test flags concepts, and how often intervals cover, in simulations.

python -m benchmarks.calibration
"""

import warnings

import numpy as np
from scipy.stats import norm

import cbmlab
from tests.simulated import simulate

QUICK = {"metrics": [], "references": False}
SIGNAL = 1.5
# Predictions are right 70% of the time, and otherwise a uniform guess.
SHARE_KNOWN = 0.7


def main() -> None:
    warnings.simplefilter("ignore")
    for rows, classes in ((200, 5), (750, 5), (1500, 50)):
        flagged = {
            leak: np.mean(
                [
                    cbmlab.audit(*simulate(rows, 20, classes, leak=leak, seed=seed).arrays, **QUICK)
                    .concepts["leaky"]
                    .mean()
                    for seed in range(15)
                ]
            )
            for leak in (0, 0.25)
        }
        true_auc, true_f1 = norm.cdf(SIGNAL / 2**0.5), SHARE_KNOWN + (1 - SHARE_KNOWN) / classes
        covered = []
        for seed in range(300):
            data = simulate(rows, 3, classes, signal=SIGNAL, seed=seed)
            result = cbmlab.audit(*data.arrays, predictions=data.predictions, **QUICK)
            ends, each = result.intervals.loc["model"], result.concepts
            covered.append(
                [
                    ends.at["f1_y", "low"] <= true_f1 <= ends.at["f1_y", "high"],
                    ends.at["auc_c", "low"] <= true_auc <= ends.at["auc_c", "high"],
                    ((each["auc_low"] <= true_auc) & (true_auc <= each["auc_high"])).mean(),
                ]
            )
        f1, auc, concept = np.mean(covered, axis=0)
        print(f"{rows} rows, {classes} classes")
        print(
            f"  flagged: {flagged[0]:.1%} of honest concepts, {flagged[0.25]:.1%} of leaks of 0.25"
        )
        print(f"  covered: F1(Y) {f1:.1%}, AUC(C) {auc:.1%}, one concept's AUC {concept:.1%}")


if __name__ == "__main__":
    main()
