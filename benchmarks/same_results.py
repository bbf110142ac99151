"""Whether a change to the code moved any result, or slowed any command.

    PYTHONPATH=OLD/src python -m benchmarks.same_results record before --data FOLDER
    python -m benchmarks.same_results record after --data FOLDER
    python -m benchmarks.same_results compare before after

Record the earlier code twice, so that its times are with a warm cache, as the later code's are.
"""

import argparse
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

METHODS = ["cbm", "cbm-independent", "cbm-joint", "naive", "labo", "lf-cbm", "vlg-cbm", "ph-cbm"]
METHODS += ["dn-cbm", "local-cbm", "local-vlm"]
# Their own annotators would take hours.
TAUGHT_BY_SIMILARITY = ["naive", "vlg-cbm", "local-vlm"]
STUDY = """
seeds = [0, 1]
methods = ["cbm", {name = "lf-cbm", grid = {lam = [0.01, 0.001]}}]
datasets = [{path = "shapes", limit = 150, locality = false}]
"""
TIMES = "seconds.json"


def commands(data: Path, study: Path) -> dict[str, list[object]]:
    every = [f"--method={method}" for method in METHODS]
    every += [f"--option={method}.annotator=similarity" for method in TAUGHT_BY_SIMILARITY]
    cells = [data / "wbcatt/dataset.csv", "--concepts", data / "wbcatt/concepts.csv", "--limit=250"]
    scans = [data / "breast/dataset.csv", "--method=cbm", "--method=lf-cbm", "--folds=5"]
    return {
        "cells": ["run", *cells, *every],
        "shapes": ["run", "shapes", "--limit=150", "--locality-budget=60", *every],
        "scans": ["run", *scans, "--positive=malignant", "--by=meta:age"],
        "repair": ["repair", *cells, "--simulate", "--budget=50"],
        "study": ["study", study],
    }


def record(folder: Path, data: Path, parts: list[str] | None) -> None:
    folder.mkdir(parents=True)
    (study := folder / "study.toml").write_text(STUDY)
    seconds = {}
    for name, arguments in commands(data, study).items():
        if parts and name not in parts:
            continue
        command = [sys.executable, "-m", "cbmlab", *map(str, arguments), "--out", folder / name]
        start = time.perf_counter()
        with (folder / f"{name}.log").open("w") as log:
            subprocess.run(command, stdout=log, stderr=log, check=True)
        seconds[name] = time.perf_counter() - start
    (folder / TIMES).write_text(json.dumps(seconds))


def differences(before: pd.DataFrame, after: pd.DataFrame) -> Iterator[str]:
    if len(before) != len(after):
        yield f"{len(before)} rows became {len(after)}"
        return
    for name, old in before.items():
        if name not in after:
            yield f"{name} is gone"
        elif old.dtype.kind == after[name].dtype.kind == "f":
            gap = (old - after[name]).abs().max()
            if gap > 1e-6 or not old.isna().equals(after[name].isna()):
                yield f"{name} moved by up to {gap:.2g}"
        elif not old.equals(after[name]):
            yield f"{name} differs"


def tables(folder: Path) -> dict[str, pd.DataFrame]:
    """Scores, figures and verdicts. A study's jobs may be found under other keys."""
    found = {}
    for file in sorted([*folder.rglob("*.csv"), *folder.rglob("summary.json")]):
        name = file.relative_to(folder).as_posix()
        if file.suffix == ".json":
            found[name] = pd.json_normalize(json.loads(file.read_text("utf-8"))["rows"])
        elif not name.startswith("jobs/"):
            found[name] = pd.read_csv(file).drop(columns="job", errors="ignore")
    return found


def compare(before: Path, after: Path) -> None:
    old_times, new_times = (json.loads((home / TIMES).read_text()) for home in (before, after))
    for part, seconds in new_times.items():
        old, new = (tables(home / part) for home in (before, after))
        changes = [f"{name} is gone" for name in old.keys() - new.keys()]
        for name in sorted(old.keys() & new.keys()):
            changes += (f"{name}: {change}" for change in differences(old[name], new[name]))
        encodes = "Encoding" in (after / f"{part}.log").read_text("utf-8")
        print(
            f"{part}: {len(old)} tables, {len(changes)} changes, {seconds / old_times[part]:.2f} "
            f"times the time{', and it encoded' * encodes}"
        )
        print(*(f"  {change}\n" for change in changes[:20]), sep="", end="")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["record", "compare"])
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--data", type=Path)
    parser.add_argument("--parts", nargs="+", help="of cells, shapes, scans, repair and study")
    arguments = parser.parse_args()
    if arguments.action == "record":
        record(arguments.folders[0], arguments.data, arguments.parts)
    else:
        compare(*arguments.folders)
