import numpy as np
import pandas as pd
import pytest

import cbmlab
from cbmlab import InputError
from cbmlab.errors import CbmlabWarning
from cbmlab.readers.datasets import celeba, shapes3d
from tests.official_files import write_celeba, write_cub, write_shapes3d

QUOTA_PAGE = "<!DOCTYPE html><html><title>Quota exceeded</title></html>"


def sizes(data):
    return [int((data.split == side).sum()) for side in ("train", "val", "test")]


def truth(data):
    return pd.DataFrame(data.truth, data.ids, data.vocabulary.names)


def test_shapes3d_has_the_papers_concepts_label_and_caps(tmp_path, monkeypatch):
    grid = write_shapes3d(tmp_path / "3dshapes.h5")
    monkeypatch.setattr(shapes3d, "_SIZES", {"train": 4800, "val": 500, "test": 3000})
    data = cbmlab.load_dataset(tmp_path)
    factors = grid[[int(name[-6:]) for name in data.ids]]
    assert sizes(data) == [4800, 500, 3000]
    assert data.vocabulary == cbmlab.load_dataset("shapes").vocabulary
    assert (truth(data)["enormous object"] == (factors[:, 3] == 1.25)).all()
    assert (truth(data)["green wall"] == np.isclose(factors[:, 1], 0.3)).all()
    assert ((data.labels == "red pill") == ((factors[:, 2] == 0) & (factors[:, 4] == 3))).all()
    for row in (0, 4000, -1):
        expected = (factors[row, 2:5] * [250, 200, 80]).astype(np.uint8)
        assert data.images[row].load().getpixel((1, 2)) == tuple(expected)


def test_shapes3d_keeps_only_the_sampled_images_and_reads_a_part_of_the_grid(tmp_path):
    grid = write_shapes3d(tmp_path / "few.h5", count=12)
    data = cbmlab.load_dataset(tmp_path / "few.h5", limit=6)
    factors = grid[[int(name[-6:]) for name in data.ids]]
    assert (data.truth[:, :10].argmax(axis=1) == np.round(10 * factors[:, 0])).all()
    data.images[0].load()
    assert len(data.images[0].store._unpacked) == 6


@pytest.mark.parametrize("kaggle", [False, True])
def test_celeba_in_both_layouts(tmp_path, monkeypatch, kaggle):
    values = write_celeba(tmp_path, kaggle=kaggle)
    data = cbmlab.load_dataset(tmp_path)
    assert sizes(data) == [24, 8, 12]
    assert (data.truth == (np.delete(values, 20, axis=1) == 1)).all()
    assert ((data.labels == "male") == (values[:, 20] == 1)).all()
    assert data.vocabulary.names[::19] == ("5 o Clock Shadow", "High Cheekbone", "Young")
    assert data.images[0].load().size == (36, 40)

    for name, value in {"_TRAIN_END": 20, "_TRAIN_ROWS": 10, "_VAL_ROWS": 3}.items():
        monkeypatch.setattr(celeba, name, value)
    data = cbmlab.load_dataset(tmp_path)
    assert (sizes(data), data.ids[0], data.ids[10]) == ([10, 3, 12], "000011.jpg", "000025.jpg")


def test_a_broken_celeba_download_is_named(tmp_path):
    write_celeba(tmp_path)
    attributes = tmp_path / "Anno/list_attr_celeba.txt"
    attributes.write_text("\n".join(attributes.read_text().splitlines()[:-2]))
    with pytest.raises(InputError, match="announces 44 images and has 42"):
        cbmlab.load_dataset(tmp_path)
    (tmp_path / "Img").rename(tmp_path / "elsewhere")
    (tmp_path / "img_align_celeba.zip").write_text(QUOTA_PAGE)
    with pytest.raises(InputError, match="img_align_celeba.zip is a web page.*download it again"):
        cbmlab.load_dataset(tmp_path)


def test_cub_votes_as_koh_did_on_train_images_alone(tmp_path):
    def answer(species, number, attribute):
        return {
            2: (int(number < 3), 3 if number < 5 else 1),  # 3 to 2, the rest not visible
            5: (number % 2, 4),  # a tie
            7: (int(number > 5), 4),  # 4 to 6 on train; the test images would overturn it
            8: (0, 1),  # no votes
        }.get(attribute, (int(species == 1), 3))

    write_cub(tmp_path, answer)
    data = cbmlab.load_dataset(tmp_path)
    assert (sizes(data), data.classes[1], len(data.vocabulary)) == (
        [24, 6, 15],
        "002.Blue_Jay",
        112,
    )
    assert (data.truth[:, :4] == [1, 1, 0, 1]).all()
    assert (truth(data)["multi-colored wing"] == (data.labels == "002.Blue_Jay")).all()

    own = truth(cbmlab.load_dataset(tmp_path / "CUB_200_2011", per_image=True))
    np.testing.assert_equal(own["dagger beak"].to_numpy()[:7], [1, 1, 1, 0, 0, np.nan, np.nan])
    other = cbmlab.load_dataset(
        tmp_path, per_image=True, concepts=["has_part::kind_3_(up_or_down)"]
    )
    assert other.truth.sum() == 15


def test_a_cut_cub_label_file_is_refused(tmp_path):
    labels = write_cub(tmp_path) / "attributes/image_attribute_labels.txt"
    labels.write_text("".join(labels.read_text().splitlines(keepends=True)[:-400]))
    with pytest.raises(InputError, match="lacks labels for 2 of the 45 images"):
        cbmlab.load_dataset(tmp_path)


def test_the_real_partial_cub_is_told_exactly_what_it_lacks(real_data):
    root, table = real_data / "cub/CUB_200_2011", cbmlab.load_dataset(real_data / "cub/dataset.csv")
    lacks = "lacks attributes/image_attribute_labels.txt.* and 8,899 of its 11,788 images"
    with pytest.raises(InputError, match=lacks):
        cbmlab.load_dataset(root)
    with pytest.warns(CbmlabWarning, match=lacks):
        data = cbmlab.load_dataset(root, skip_unreadable=True, limit=100)
    assert (data.truth, data.classes) == (None, table.classes)
    assert data.vocabulary.names == table.vocabulary.names


@pytest.mark.parametrize(
    ("name", "advice"),
    [("CUB_200_2011", "caltech"), ("celeba", "list_attr_celeba"), ("3dshapes.h5", "3d-shapes")],
)
def test_a_missing_data_set_says_where_to_get_it(tmp_path, name, advice):
    with pytest.raises(InputError, match=f"does not exist.*{advice}"):
        cbmlab.load_dataset(tmp_path / name)
    (tmp_path / name).mkdir()
    with pytest.raises(InputError, match=advice):
        cbmlab.load_dataset(tmp_path / name)
