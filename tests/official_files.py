"""Small files in the layouts of the official downloads, quirks included."""

import itertools

import numpy as np
import pytest
from PIL import Image

CELEBA = """5_o_Clock_Shadow Arched_Eyebrows Attractive Bags_Under_Eyes Bald Bangs Big_Lips Big_Nose
Black_Hair Blond_Hair Blurry Brown_Hair Bushy_Eyebrows Chubby Double_Chin Eyeglasses Goatee
Gray_Hair Heavy_Makeup High_Cheekbones Male Mouth_Slightly_Open Mustache Narrow_Eyes No_Beard
Oval_Face Pale_Skin Pointy_Nose Receding_Hairline Rosy_Cheeks Sideburns Smiling Straight_Hair
Wavy_Hair Wearing_Earrings Wearing_Hat Wearing_Lipstick Wearing_Necklace Wearing_Necktie Young"""


def _picture(path, shade, mode="RGB"):
    path.parent.mkdir(parents=True, exist_ok=True)
    noise = np.random.default_rng(list(path.name.encode())).integers(40, size=(40, 36, 3))
    Image.fromarray((shade + noise).astype(np.uint8)).convert(mode).save(path)


def write_shapes3d(path, count=None):
    """`count` random scenes, a third of them red pills, or else every combination of factors."""
    h5py = pytest.importorskip("h5py")
    hues = np.arange(10) * 0.1
    grid = np.array(
        list(itertools.product(hues, hues, hues, np.linspace(0.75, 1.25, 8), range(4), [0]))
    )
    if count:
        grid = np.random.default_rng(0).permutation(grid)[:count]
        grid[::3, 2], grid[::3, 4] = 0, 3
    images = np.broadcast_to((grid[:, None, None, 2:5] * [250, 200, 80]), (len(grid), 4, 4, 3))
    with h5py.File(path, "w") as file:
        file["labels"] = grid
        chunks = (min(len(grid), 3000), 2, 2, 1)
        file.create_dataset(
            "images", data=images.astype(np.uint8), chunks=chunks, compression="gzip"
        )
    return grid


def write_celeba(root, sizes=(24, 8, 12), kaggle=False):
    names, count = CELEBA.split(), sum(sizes)
    values = np.random.default_rng(0).choice([-1, 1], (count, 40))
    files, sides = [f"{n + 1:06}.jpg" for n in range(count)], np.repeat([0, 1, 2], sizes)
    folder = root / ("img_align_celeba/img_align_celeba" if kaggle else "Img/img_align_celeba")
    for file, row in zip(files, values, strict=True):
        _picture(folder / file, 100 + 90 * row[20])
    if kaggle:
        rows = [
            ["image_id", *names],
            *([f, *map(str, v)] for f, v in zip(files, values, strict=True)),
        ]
        (root / "list_attr_celeba.csv").write_text("".join(",".join(r) + "\n" for r in rows))
        lines = (f"{file},{side}\n" for file, side in zip(files, sides, strict=True))
        (root / "list_eval_partition.csv").write_text("image_id,partition\n" + "".join(lines))
        return values
    (root / "Anno").mkdir()
    (root / "Eval").mkdir()
    rows = (f + "".join(f"{x:3}" for x in v) for f, v in zip(files, values, strict=True))
    text = "\r\n".join([str(count), " ".join(names) + " ", *rows, ""])
    (root / "Anno/list_attr_celeba.txt").write_bytes(text.encode())
    lines = (f"{file} {side}\n" for file, side in zip(files, sides, strict=True))
    (root / "Eval/list_eval_partition.txt").write_text("".join(lines))
    return values


def write_cub(parent, answer=lambda species, number, attribute: ((species + attribute) % 2, 3)):
    """Three species, each of ten train images and then five test images."""
    root, species = parent / "CUB_200_2011", ["001.Auk", "002.Blue_Jay", "003.Crow"]
    images = [
        (s, n, f"{name}/{name[4:]}_{n}.jpg") for s, name in enumerate(species) for n in range(15)
    ]
    for s, n, file in images:
        _picture(root / "images" / file, 30 + 80 * s, "L" if n == 3 else "RGB")
    for name, values in {
        "classes.txt": species,
        "images.txt": [file for *_, file in images],
        "image_class_labels.txt": [s + 1 for s, *_ in images],
        "train_test_split.txt": [int(n < 10) for _, n, _ in images],
        "../attributes.txt": [f"has_part::kind_{a}_(up_or_down)" for a in range(1, 313)],
    }.items():
        (root / name).write_text("".join(f"{i} {value}\n" for i, value in enumerate(values, 1)))
    lines = (
        "{} {} {} {} ".format(i, a, *answer(s, n, a)) + ("0  1.5\n" if i == 7 else "27.7080\n")
        for i, (s, n, _) in enumerate(images, 1)
        for a in range(1, 313)
    )
    (root / "attributes").mkdir()
    (root / "attributes/image_attribute_labels.txt").write_text("".join(lines))
    return root
