"""Other backbones with their real weights, on the scans.

python -m benchmarks.backbones FOLDER [--models NAME ...]
"""

import argparse
import tempfile
import warnings
from pathlib import Path

import cbmlab
from cbmlab.encoders.encoder import DEFAULT_MODEL, reads_text

MODELS = [DEFAULT_MODEL, "google/siglip2-base-patch16-224", "facebook/dinov2-small"]

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    data = cbmlab.load_dataset(arguments.folder / "breast/dataset.csv")
    for name in arguments.models:
        methods, given = ["cbm"], {"backbone": name}
        if reads_text(name, may_download=True):
            methods, given = ["cbm", "labo"], {"model": name}
        with tempfile.TemporaryDirectory() as out:
            audit = cbmlab.run(data, methods, out, folds=5, metrics=[], images=False, **given)
        figures = audit.summary.loc[methods, ["auc_y", "auc_c", "within_class_auc"]]
        print(name, figures.astype(float).round(3), sep="\n", flush=True)
