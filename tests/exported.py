"""Running an export's script, and a small data set of every kind of concept."""

import io
import subprocess
import sys

import numpy as np
import pandas as pd

import cbmlab

_BARE = """
import runpy, sys
sys.modules.update(dict.fromkeys(["torch", "cbmlab", "onnx", "pandas", "scipy", "transformers"]))
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


def run_script(folder, *arguments):
    """In a process where importing torch or cbmlab fails."""
    command = [sys.executable, "-c", _BARE, folder / "predict.py", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8")


def assert_prints(folder, files, settings, expected):
    done = run_script(folder, *files, *(f"--set={k}={v}" for k, v in settings.items()))
    assert done.returncode == 0, done.stderr
    found = pd.read_csv(io.StringIO(done.stdout)).drop(columns="id")
    pd.testing.assert_frame_equal(found, expected, check_dtype=False, atol=1e-3, rtol=0)


def findings(folder, target="class"):
    """Features, with a grade, a number, a measured value, a group and a lone concept."""
    rng = np.random.default_rng(0)
    spikes, depth, size, shape, halo = causes = rng.normal(size=(5, 150))
    risk = spikes + size - shape + halo / 2
    labels = {
        "class": np.array(["low", "middle", "high"])[np.digitize(risk, [-1, 1])],
        "grade": (risk + 3).round().clip(1, 5).astype(int),
        "number": risk.round(2),
    }
    table = {
        "id": [f"case-{row}" for row in range(150)],
        "label": labels[target],
        "spikes": (spikes + 3).round().clip(1, 5).astype(int),
        "depth": (40 + 10 * depth).round(1),
        "size": (20 + 5 * size).round(1),
        "shape": np.array(["round", "oval", "Very long"])[np.digitize(shape, [-0.5, 0.5])],
        "halo": (halo > 0).astype(int),
    }
    pd.DataFrame(table).to_csv(folder / "data.csv", index=False)
    np.save(folder / "x.npy", causes.T + rng.normal(0, 0.4, (150, 5)))
    recipe = {"grades": ["spikes"], "numbers": ["depth"], "measured": ["size"], "target": target}
    recipe["concepts"] = ["shape", "halo"]
    return cbmlab.load_dataset(folder / "data.csv", features=folder / "x.npy", recipe=recipe)
