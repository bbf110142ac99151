"""Small images with marked spots, whose colours are the concepts."""

import numpy as np
import pandas as pd
from PIL import Image

import cbmlab

SIZE = (64, 48)
SPOTS = {"head": (12, 12), "wing": (32, 26), "tail": (52, 36)}  # x, y


def write_spots(folder, count=40, regions=tuple(SPOTS), one_class=False, test_every=1):
    """Each spot is red or blue. With `one_class`, all three are as the label says, as in CUB."""
    (folder / "images").mkdir(parents=True)
    rng = np.random.default_rng(0)
    rows = []
    marks = []
    for index in range(count):
        pixels = rng.normal(120, 40, (SIZE[1], SIZE[0], 3))
        is_red = np.full(3, index // 2 % 2) if one_class else rng.integers(2, size=3)
        name = f"images/{index:03}.png"
        for (region, (x, y)), red in zip(SPOTS.items(), is_red, strict=True):
            pixels[y - 2 : y + 2, x - 2 : x + 2] = (230, 20, 20) if red else (20, 20, 230)
            if region in regions:
                marks.append({"image": name, "region": region, "x": x, "y": y})
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / name)
        split = "train" if index % test_every else "test"
        truth = {f"red {region}": red for region, red in zip(SPOTS, is_red, strict=True)}
        rows.append({"image": name, "label": "ab"[is_red[1]], "split": split, **truth})
    pd.DataFrame(rows).to_csv(folder / "data.csv", index=False)
    pd.DataFrame(marks).to_csv(folder / "regions.csv", index=False)
    listed = "".join(f"red {region},{region if region in regions else ''}\n" for region in SPOTS)
    (folder / "concepts.csv").write_text(f"name,region\n{listed}")
    return cbmlab.load_dataset(
        folder / "data.csv", concepts=folder / "concepts.csv", regions=folder / "regions.csv"
    )


def redness(images):
    """(n, 3): of each spot, read from its own pixels."""
    pixels = np.array([np.asarray(image, dtype=float) for image in images])
    spots = [pixels[:, y - 2 : y + 2, x - 2 : x + 2].mean(axis=(1, 2)) for x, y in SPOTS.values()]
    return np.column_stack([spot[:, 0] - spot[:, 2] for spot in spots])
