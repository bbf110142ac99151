"""Copies and subjects: what a model learned from never judges it."""

import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageDraw, ImageFilter

import cbmlab
from cbmlab.auditing.api import audit_tables
from cbmlab.copies.pictures import same_pictures
from cbmlab.copies.vectors import same_features
from cbmlab.data.images.refs import as_image_refs
from cbmlab.models.concept_model import learned_from
from cbmlab.readers.scores.audit_files import read_score_table
from cbmlab.repairing.judging import sample_rows
from tests.edited_copies import edited
from tests.simulated import simulate

pytestmark = pytest.mark.filterwarnings("ignore::cbmlab.errors.CbmlabWarning")


def coin_flips(sources, rng, k=4):
    truth = {f"c{j}": rng.integers(2, size=sources) for j in range(k)}
    return pd.DataFrame({"label": rng.choice(["a", "b"], sources), **truth})


def copied_features(noise, sources=120, times=3, width=256):
    rng = np.random.default_rng(0)
    source = rng.permutation(np.repeat(np.arange(sources), times))
    features = rng.normal(size=(sources, width))[source]
    features += noise * rng.normal(size=features.shape)
    return coin_flips(sources, rng).iloc[source].reset_index(drop=True), features, source


def texture(seed):
    pixels = np.random.default_rng(seed).integers(0, 255, (12, 16, 3), dtype=np.uint8)
    picture = Image.fromarray(pixels).resize((128, 96), Image.Resampling.BICUBIC)
    return picture.filter(ImageFilter.GaussianBlur(1))


def same_partition(found, source):
    return (pd.factorize(found)[0] == pd.factorize(source)[0]).all()


def share_merged(groups):
    return (np.bincount(groups)[groups] > 1).mean()


@pytest.mark.parametrize(("noise", "folds"), [(0, None), (0.3, None), (0, 3), (0.3, 3)])
def test_coin_flips_stay_at_chance_however_the_rows_are_copied(noise, folds, tmp_path):
    pytest.importorskip("torch")
    table, features, source = copied_features(noise)
    result = cbmlab.run(table, "cbm", tmp_path, features=features, folds=folds, metrics=[])
    assert result.summary.at["cbm", "auc_c"] == pytest.approx(0.5, abs=0.12)
    assert not result.concepts["seen"].fillna(False).any()
    sides = pd.read_csv(tmp_path / "split.csv")["fold" if folds else "split"]
    assert (sides.groupby(source).nunique() == 1).all()
    assert result.concepts["exceptions"].max() <= (60 if folds else 20)  # not three times that
    again = audit_tables({"cbm": read_score_table(tmp_path / "cbm" / "scores.csv")}, [])
    exceptions = again.models["cbm"][0].concepts["exceptions"]
    assert exceptions.tolist() == result.concepts["exceptions"].tolist()


def test_a_drawn_split_keeps_its_shares_and_only_copies_move():
    table, features, source = copied_features(0.3)
    shares = pd.Series(cbmlab.load_dataset(table, features=features).split).value_counts() / 360
    assert shares[["train", "val", "test"]].tolist() == pytest.approx([0.6, 0.1, 0.3], abs=0.04)
    distinct = np.random.default_rng(1).normal(size=features.shape)
    before = cbmlab.load_dataset(table, features=distinct)
    distinct[1::30] = distinct[::30]
    after = cbmlab.load_dataset(table, features=distinct)
    assert before.copies is None
    assert (after.split[1::30] == after.split[::30]).all()
    assert (after.split == before.split)[np.arange(len(source)) % 30 > 1].all()


@pytest.mark.parametrize("tie", ["copy", "subject"])
def test_test_rows_that_are_tied_to_training_rows_are_not_judged(tie, tmp_path):
    pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    source = np.r_[np.arange(200), np.arange(80)]
    table = coin_flips(200, rng).iloc[source].reset_index(drop=True)
    table["split"] = np.repeat(["train", "test"], [120, 160])
    features = rng.normal(size=(200, 256))[source]
    if tie == "subject":
        table["subject"] = source
        features += 1.5 * rng.normal(size=features.shape)
    result = cbmlab.run(table, "cbm", tmp_path, features=features, metrics=[])
    assert (result.concepts["positives"] + result.concepts["negatives"] == 80).all()
    assert result.summary.at["cbm", "auc_c"] == pytest.approx(0.5, abs=0.08)
    told = f"Not judged: 80 of the 160 test rows, for having a {tie} among"
    assert told in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(cbmlab.InputError, match="Not judged: 80 of the 80"):
        rows = np.r_[:120, 200:280]
        cbmlab.run(table.iloc[rows], "cbm", tmp_path / "none", features=features[rows])


def test_val_rows_that_must_judge_take_no_part_in_training(tmp_path):
    pytest.importorskip("torch")
    table, features, _ = copied_features(0, times=1)
    table["split"] = ["train", "train", "val"] * 40
    result = cbmlab.run(table, "cbm", tmp_path, features=features, metrics=[])
    assert (result.concepts["positives"] + result.concepts["negatives"] == 40).all()
    rows = cbmlab.load_dataset(table, features=features)
    is_known = learned_from(cbmlab.load_model(tmp_path / "cbm" / "model"), rows)
    assert is_known.tolist() == [True, True, False] * 40


def test_copies_count_once_towards_a_verdict():
    table, features, _ = copied_features(0, sources=16)
    found = cbmlab.check(table, features=features).concepts
    assert (found["yes"] + found["no"] == 16).all()
    truth = table.drop(columns="label")
    scores = 4 * truth + features[:, :4]
    concepts = cbmlab.audit(scores, truth, table["label"], metrics=[]).concepts
    assert concepts["positives"].tolist() == found["yes"].tolist()
    assert set(concepts["verdict"]) == {"too few labels"}


def test_an_audit_leaves_out_the_rows_that_repeat_training_rows():
    data = simulate(400)
    rows = np.r_[:400, :10]
    split = np.r_[data.split, ["test"] * 10]
    found = cbmlab.audit(*(part[rows] for part in data.arrays), split=split, metrics=[])
    clean = cbmlab.audit(*data.arrays, split=data.split, metrics=[])
    assert found.concepts["auc"].tolist() == clean.concepts["auc"].tolist()


def test_a_trees_leaves_are_no_copies():
    data = simulate(600)
    leaves = np.random.default_rng(0).integers(80, size=600)
    found = cbmlab.audit(data.scores[leaves], *data.arrays[1:], split=data.split, metrics=[])
    assert (found.concepts["positives"] + found.concepts["negatives"] == 240).all()


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return {"bytes": file.getvalue(), "path": None}


@pytest.mark.parametrize("where", ["files", "parquet", "memory"])
def test_the_same_pixels_saved_twice_are_one_case(where, tmp_path):
    pictures = [texture(seed).resize((12, 12)) for seed in range(20)]
    table = pd.DataFrame({"label": list("ab") * 20})
    stored = [saved(picture, kind) for kind in ("PNG", "BMP") for picture in pictures]
    source = table.assign(image=pictures * 2)
    if where == "parquet":
        table.assign(image=stored).to_parquet(source := tmp_path / "data.parquet")
    elif where == "files":
        for row, image in enumerate(stored):
            (tmp_path / f"{row}.img").write_bytes(image["bytes"])
        table["image"] = [f"{row}.img" for row in range(40)]
        table.to_csv(source := tmp_path / "data.csv", index=False)
    found = cbmlab.check(source)
    assert len(found.repeated) == 20
    assert (found.data.split[:20] == found.data.split[20:]).all()


def test_edited_pictures_are_found_and_no_others():
    rng = np.random.default_rng(0)
    source = np.r_[np.arange(40), np.arange(20), np.arange(10)]
    pictures = [edited(texture(seed), rng, 0.15, most_turned=10) for seed in source]
    pictures[40] = texture(0).transpose(Image.Transpose.ROTATE_90).convert("L")
    pictures[41] = texture(1).resize((64, 64))
    assert same_partition(same_pictures(as_image_refs(pictures)), source)


def test_a_fixed_cameras_pictures_are_not_one_case():
    pictures = [texture(0) for _ in range(80)]
    for number, picture in enumerate(pictures):
        picture.paste((255, 0, 0), (20 + number, 40, 26 + number, 46))
    assert share_merged(same_pictures(as_image_refs(pictures))) < 0.1


@pytest.mark.parametrize("noise", [0, 2])
def test_drawings_of_one_shape_are_no_copies(noise):
    rng = np.random.default_rng(0)
    pictures = []
    for x, y, side, red in rng.integers((4, 4, 20, 0), (20, 20, 40, 256), (30, 4)).tolist():
        picture = Image.new("RGB", (64, 64), "white")
        ImageDraw.Draw(picture).ellipse((x, y, x + side, y + side), (red, 0, 99))
        pixels = picture + noise * rng.normal(size=(64, 64, 3))
        pictures.append(Image.fromarray(pixels.clip(0, 255).astype(np.uint8)))
    assert share_merged(same_pictures(as_image_refs(pictures))) == 0


def test_rendered_scenes_and_squares_only_look_alike(squares):
    scenes = [scene.load() for scene in cbmlab.load_dataset("shapes", limit=100).images]
    assert share_merged(same_pictures(as_image_refs(scenes))) == 0
    assert cbmlab.load_dataset(squares).copies is None


@pytest.mark.parametrize("name", ["wbcatt", "cub", "lidc", "breast"])
def test_real_images_are_told_from_their_edited_copies(name, real_data):
    rng = np.random.default_rng(1)
    files = pd.read_csv(real_data / name / "dataset.csv")["image"][:100]
    pictures = [Image.open(real_data / name / file).convert("RGB") for file in files]
    pictures += [edited(picture, rng) for picture in pictures[:50]]
    groups = same_pictures(as_image_refs(pictures))
    assert (groups[100:] == groups[:50]).mean() >= 0.92
    assert len(set(groups[:100])) >= 99


@pytest.mark.parametrize("name", ["wbcatt", "cub"])
def test_real_features_are_seldom_taken_for_copies(name, real_data):
    features = np.load(real_data / name / "siglip.npz")["image"].astype(np.float32)
    assert share_merged(same_features(features, np.zeros(len(features)))) < 0.01


def test_near_copies_are_found_among_more_rows_than_are_all_compared():
    _, features, source = copied_features(0.3, sources=2000, times=2, width=64)
    groups = same_features(features.astype(np.float32), np.zeros(4000))
    assert (pd.Series(groups).groupby(source).nunique() == 1).mean() > 0.99
    assert groups.max() + 1 >= 1990


def test_features_that_agree_by_nature_are_no_copies():
    rng = np.random.default_rng(0)
    concepts = rng.integers(2, size=(600, 8))
    classes = np.arange(600) // 6
    alike = {
        "yes and no": concepts,
        "a form's answers": rng.normal(size=(60, 12))[rng.integers(60, size=600)],
        "constant": np.ones((600, 3)),
        "made of a few concepts": concepts @ rng.normal(size=(8, 64)) + rng.random((600, 64)),
        "small classes": rng.normal(size=(100, 256))[classes] + 0.2 * rng.random((600, 256)),
        "few dimensions": rng.normal(size=(600, 4)),
    }
    for name, features in alike.items():
        assert share_merged(same_features(features.astype(np.float32), classes)) < 0.01, name


def test_an_expert_is_asked_to_judge_a_picture_once_and_never_a_training_picture():
    table, features, source = copied_features(0, sources=40)
    table["split"] = np.where((source < 10) & ~pd.Series(source).duplicated(), "train", "test")
    data = cbmlab.load_dataset(table, features=features)
    done = (source == 10) & ~pd.Series(source).duplicated().to_numpy()
    assert sorted(source[sample_rows(data, done, 120)]) == list(range(11, 40))


def test_the_locality_test_leaves_out_what_the_model_learned_from(roaming, tiny_clip, tmp_path):
    cbmlab.run(roaming, "cbm", tmp_path, backbone=tiny_clip, folds=2, metrics=[], locality=False)
    for split in ("test", "all"):
        with pytest.raises(cbmlab.InputError, match="learned from all"):
            cbmlab.locality(cbmlab.load_model(tmp_path / "cbm" / "model"), roaming, split=split)
    model = cbmlab.train(roaming, "cbm", backbone=tiny_clip, epochs=2)
    everywhere, on_test = (cbmlab.locality(model, roaming, split=s) for s in ("all", "test"))
    pd.testing.assert_frame_equal(everywhere.concepts, on_test.concepts)


@pytest.mark.parametrize("how", ["folds", "another split", "folds, from an earlier file"])
def test_annotations_that_learned_from_judged_rows_are_refused(
    how, roaming, tiny_clip, tiny_dinov2, tmp_path
):
    file = tmp_path / "crops.csv"
    made = cbmlab.annotate(roaming, "crops", model=tiny_clip, locator=tiny_dinov2)
    if "earlier" in how:
        made = replace(made, traits=replace(made.traits, learned_from=None))
    made.save(file)
    options = {"annotations": file, "backbone": tiny_clip}
    cbmlab.train(roaming, "naive", epochs=1, **options)
    data = roaming if "folds" in how else replace(roaming, split=np.roll(roaming.split, 1))
    with pytest.raises(cbmlab.InputError, match="made with marks on images that would judge"):
        cbmlab.run(data, "naive", tmp_path / "out", folds=2 if "folds" in how else None, **options)
    assert not (tmp_path / "out").exists()
