"""Every command's time and peak memory, beside an earlier release's.

    python -m benchmarks.commands FOLDER --earlier OLD/src [--only NAME ...] [--photos N]

FOLDER holds wbcatt/. Each release has a cache of its own, filled beforehand: from
siglip.npz for the cells, and with noise for the photos, where only time counts. Each command runs
once unmeasured, so that its kernels are compiled, and the figures are the better of two more.
"""

import argparse
import os
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

import cbmlab
from benchmarks.photos import SMALL, write_photos

FILL = """
import sys, numpy as np, pandas as pd, pathlib
from cbmlab.encoders import encoder, hardware
import hashlib
table = pathlib.Path(sys.argv[1])
files = [table.parent / name for name in pd.read_csv(table)["image"]]
stored = table.with_name("siglip.npz")
noise = np.random.default_rng(0).normal(size=(len(files), 768))
features = np.load(stored)["image"] if stored.exists() else noise
keys = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
compute = hardware.as_compute() if hasattr(hardware, "Compute") else None
cache = encoder.open_encoder(encoder.DEFAULT_MODEL, compute).cache(input="image", decoding=1)
cache.write(dict(zip(keys, features)))
"""
STUDY = """
seeds = [0, 1]
methods = ["cbm", "cbm-independent"]
datasets = [{path = "data/wbcatt/dataset.csv", limit = 500}]
"""
CELLS = "data/wbcatt/dataset.csv"
IMAGE = "data/wbcatt/images/BA_100102.jpg"
COMMANDS = {
    "start-up": "--help",
    "check, cells": f"check {CELLS}",
    "check, photos": "check photos/data.csv",
    "warm run, cells": f"run {CELLS} --method cbm --out cells",
    "warm run, photos": "run photos/data.csv --method cbm --out NEW",
    "five folds, 500 cells": f"run {CELLS} --limit 500 --method cbm --folds 5 --out NEW",
    "study, 500 cells": "study study.toml --out NEW",
    "repair, 500 cells": f"repair {CELLS} --limit 500 --budget 50 --simulate --out NEW "
    "--option patches=false",
    "predict, a table": f"predict cells/cbm/model {CELLS} --out NEW.csv",
    "predict, a new image": f"predict cells/cbm/model {IMAGE}",
    "locality, shapes": "locality shapes/cbm/model shapes --limit 60 --budget 150 --out NEW",
}
NEEDS = {
    "cells/cbm": COMMANDS["warm run, cells"],
    "shapes/cbm": "run shapes --limit 60 --method cbm --no-locality --out shapes",
}


class Release:
    def __init__(self, source: Path, home: Path, data: Path, photos: Path) -> None:
        self.home = home
        self.variables = os.environ | {
            "PYTHONPATH": str(source),
            "CBMLAB_CACHE": str(home / "cache"),
        }
        self.runs = 0
        home.mkdir()
        (home / "data").symlink_to(data)
        (home / "photos").symlink_to(photos)
        (home / "study.toml").write_text(STUDY)
        for table in (CELLS, "photos/data.csv"):
            self.python("-c", FILL, table)

    def python(self, *arguments: str, **variables: str) -> dict[str, float]:
        start = time.perf_counter()
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                [sys.executable, *arguments],
                cwd=self.home,
                env=self.variables | variables,
                stdout=log,
                stderr=log,
            )
            _, status, usage = os.wait4(process.pid, 0)
            log.seek(0)
            assert status == 0, log.read().decode()
        return {
            "seconds": time.perf_counter() - start,
            "processor": usage.ru_utime + usage.ru_stime,
            "MB": usage.ru_maxrss / 1024,
        }

    def run(self, name: str, command: str) -> dict[str, float]:
        for model, training in NEEDS.items():
            if model in command and not (self.home / model).exists():
                self.run(model, training)
        self.runs += 1
        new = f"new-{self.runs}"
        cache = {"CBMLAB_CACHE": str(self.home / new)} if "new image" in name else {}
        return self.python("-m", "cbmlab", *shlex.split(command.replace("NEW", new)), **cache)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--earlier", type=Path, required=True)
    parser.add_argument("--only", nargs="+", default=[""])
    parser.add_argument("--photos", type=int, default=10_000)
    arguments = parser.parse_args()
    sources = {"earlier": arguments.earlier.resolve(), "now": Path(cbmlab.__file__).parents[1]}
    with tempfile.TemporaryDirectory() as folder:
        (photos := Path(folder, "photos")).mkdir()
        write_photos(photos, arguments.photos, SMALL)
        releases = {
            label: Release(source, Path(folder, label), arguments.folder.resolve(), photos)
            for label, source in sources.items()
        }
        for name, command in COMMANDS.items():
            if not name.startswith(tuple(arguments.only)):
                continue
            first, *rounds = (
                pd.DataFrame({label: own.run(name, command) for label, own in releases.items()})
                for _ in range(3)
            )
            best = rounds[0].clip(upper=rounds[1])
            best["ratio"] = best["earlier"] / best["now"]
            best[["first, earlier", "first, now"]] = first
            print(name, best.to_string(float_format="%.2f"), sep="\n", flush=True)


if __name__ == "__main__":
    main()
