import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import cbmlab
from benchmarks.planted_models import EVERYWHERE, FLOOR, OBJECT, WALL, colours_of, reading
from cbmlab.data.images.refs import ImageInMemory
from cbmlab.data.inputs import Images
from cbmlab.data.marks import Point
from cbmlab.errors import InputError
from tests.marked_pictures import SIZE, SPOTS, redness, write_spots


@pytest.fixture(scope="module")
def spots(tmp_path_factory):
    return write_spots(tmp_path_factory.mktemp("spots"), 24)


def test_planted_models_on_shapes_are_told_apart():
    data = cbmlab.load_dataset("shapes", concepts=colours_of("floor", "wall", "object"))
    data = data.take(np.flatnonzero(data.split == "test")[:16])
    data = replace(data, inputs=Images(tuple(ImageInMemory(image.load()) for image in data.images)))

    own = cbmlab.locality(reading(FLOOR, WALL, OBJECT), data)
    assert own.value > 10
    assert own.summary["follows"] > 0.8 > 0.1 > abs(own.summary["follows_control"])

    off_the_wall = cbmlab.locality(reading(WALL), data, names=colours_of("object"))
    assert off_the_wall.value < 1
    assert set(off_the_wall.matrix.idxmax(axis=1)) == {"wall"}
    assert set(off_the_wall.concepts["verdict"]) == {"not local"}

    mean_colour = cbmlab.locality(reading(EVERYWHERE, EVERYWHERE, EVERYWHERE), data)
    assert 0.8 < mean_colour.value < 1.3
    assert mean_colour.value == pytest.approx(mean_colour.summary["floor"], abs=0.1)
    assert "local" not in set(mean_colour.concepts["verdict"])


def test_the_ratio_is_that_of_hiding_discs_by_hand(spots):
    weights = np.random.default_rng(0).normal(size=(SIZE[1] * SIZE[0] * 3, 3)) * [1, 10, 100]

    def model(images):
        return np.array([np.asarray(image).ravel() for image in images]) @ weights + 9 * redness(
            images
        )

    down, across = np.mgrid[: SIZE[1], : SIZE[0]] + 0.5
    unedited = []
    changes = []
    for image in spots.images:
        pixels = np.asarray(image.load())
        discs = (np.hypot(across - x, down - y) <= 0.08 * SIZE[1] for x, y in SPOTS.values())
        edits = [
            np.where(disc[..., None], pixels.mean(axis=(0, 1)).round(), pixels) for disc in discs
        ]
        unedited.append(model([pixels])[0])
        changes.append(np.abs(model(edits) - unedited[-1]))
    means = np.mean(changes, axis=0) / np.std(unedited, axis=0)
    own = means.diagonal()
    control = (means.sum(axis=0) - own) / 2

    result = cbmlab.locality(model, replace(spots, truth=None))
    np.testing.assert_allclose(result.concepts["locality"], own / control)
    assert result.value == pytest.approx(own.mean() / control.mean(), rel=0.02)
    assert result.concepts["follows"].isna().all()
    assert "Nothing was swapped" in repr(result)


def test_a_model_that_recognises_the_class_is_caught_though_its_scores_are_perfect(tmp_path):
    data = write_spots(tmp_path, 16, one_class=True)

    def by_class(images):
        return redness(images).mean(axis=1, keepdims=True).repeat(3, axis=1)

    images = [image.load() for image in data.images]
    assert (by_class(images) == redness(images)).all()
    looks, guesses = (cbmlab.locality(model, data) for model in (redness, by_class))
    assert set(looks.concepts["verdict"]) == {"local"}
    assert looks.summary[["follows", "follows_control"]].tolist() == pytest.approx([1, 0])
    assert set(guesses.concepts["verdict"]) == {"not local"}
    assert guesses.value == pytest.approx(1, abs=0.02)
    assert guesses.summary[["follows", "follows_control"]].tolist() == pytest.approx([1 / 3] * 2)


def test_a_region_that_gives_away_the_class_earns_its_concepts_nothing(tmp_path):
    data = write_spots(tmp_path, 16, one_class=True)
    concepts = cbmlab.locality(lambda images: redness(images)[:, [0, 0, 0]], data).concepts
    assert concepts.loc["red head", ["locality", "bystanders"]].tolist() == [100, 100]
    assert concepts["verdict"].tolist() == ["unclear", "not local", "not local"]


def test_one_other_region_that_counts_as_much_is_named(spots):
    mixing = np.array([[1, 0, 0], [1.1, 1, 0], [0, 0, 1]])
    concepts = cbmlab.locality(lambda images: redness(images) @ mixing, spots).concepts
    assert concepts["verdict"].tolist() == ["partly local", "local", "local"]
    assert concepts["rival"].tolist() == ["wing", None, None]


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (lambda images: np.ones((len(images), 3)), "same for every image"),
        (lambda images, rng=np.random.default_rng(0): rng.random((len(images), 3)), "two passes"),  # noqa: B008
        (lambda images: np.random.default_rng(0).random((len(images), 3)), "two passes"),
        (lambda images: [image.getpixel((63, 0)) for image in images], "whichever region"),
    ],
)
def test_a_model_that_ignores_the_regions_gets_no_ratio(spots, model, reason, tmp_path):
    result = cbmlab.locality(model, spots, budget=60)
    assert np.isnan(result.value)
    assert result.concepts["locality"].isna().all()
    assert reason in result.reason
    assert reason in result.save(tmp_path).read_text()


def test_a_single_region_is_weighed_against_its_shape_elsewhere_and_tells_on_the_label(tmp_path):
    data = write_spots(tmp_path, 20, regions=["wing"])
    result = cbmlab.locality(redness, data, head=lambda scores: (scores[:, 1] - 50) / 20)
    assert result.concepts["verdict"].isna().tolist() == [True, False, True]
    figures = result.summary[["locality", "follows", "follows_control"]]
    assert figures.tolist() == pytest.approx([100, 1, 0])
    assert result.label.loc["wing", "flipped"] == data.truth[:, 1].mean()
    assert result.label.loc["wing", "flipped_control"] == 0

    # The spot stands out, so hiding it moves the mean colour far more than its control does.
    def mean_colour(images):
        return [np.asarray(image).mean(axis=(0, 1)) for image in images]

    blind = cbmlab.locality(mean_colour, data).concepts.loc["red wing"]
    assert blind["low"] > 2
    assert blind["verdict"] == "unclear"
    assert "colour and place" in blind["reason"]


def test_it_keeps_to_its_budget_and_to_the_test_rows(spots, capsys):
    data = replace(spots, split=np.array(["train", "test"] * 12, dtype=object))
    given = []

    def model(images):
        given.extend(image.getpixel((63, 0)) for image in images)
        assert len(images) <= 5
        return redness(images)

    result = cbmlab.locality(model, data, budget=50, batch_size=5)
    assert 35 < len(given) <= 50
    assert f"{len(given)} passes, for 5 of 12 marked images" in capsys.readouterr().err
    assert set(given) <= {image.load().getpixel((63, 0)) for image in data.images[1::2]}
    assert set(result.concepts["verdict"]) == {"unclear"}


def test_a_larger_budget_repeats_the_edits_of_a_smaller(spots):
    def seen_at(budget):
        seen = set()
        cbmlab.locality(
            lambda images: seen.update(i.tobytes() for i in images) or redness(images),
            spots,
            budget=budget,
        )
        return seen

    assert seen_at(80) < seen_at(160)


def test_the_order_of_rows_and_columns_changes_nothing(spots):
    def model(images):
        return redness(images) @ (np.eye(3) + 0.2)

    def as_frame(images):
        return pd.DataFrame(model(images), columns=spots.vocabulary.names).iloc[:, ::-1]

    first = cbmlab.locality(model, spots, budget=90)
    second = cbmlab.locality(as_frame, spots.take(np.arange(24)[::-1]), budget=90)
    pd.testing.assert_frame_equal(first.concepts, second.concepts[::-1])


def test_a_large_image_is_hidden_to_the_edge_of_its_mark(spots):
    mark = Point(701, 403)
    inside = mark.mask((1500, 900))
    image = ImageInMemory(Image.fromarray(inside).convert("RGB"))
    data = spots.take(np.arange(1))
    data = replace(
        data, inputs=Images((image,)), regions=cbmlab.Regions(("wing",), ({"wing": (mark,)},))
    )
    brightest = set()

    def model(images):
        brightest.update(np.asarray(image).max() for image in images)
        return np.zeros((len(images), 3))

    cbmlab.locality(model, data)
    assert brightest == {255, round(255 * inside.mean())}


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (lambda images: redness(images)[:, :2], {}, "gives 2 scores.* 3 concepts"),
        (lambda images: redness(images)[:1], {}, "one row of scores for each"),
        (lambda images: redness(images) * np.nan, {}, "NaN"),
        (lambda images: None, {}, "must return an array"),
        ("model", {}, "as load_model gives"),
        (redness, {"budget": 12}, "budget is too small"),
        (redness, {"budget": 0}, "positive whole number"),
        (redness, {"split": "val"}, "No val image .* has marks"),
        (redness, {"names": ["a", "b", "c"]}, "None of the model's concepts"),
    ],
)
def test_mistakes_are_named(spots, model, options, message):
    with pytest.raises(InputError, match=message):
        cbmlab.locality(model, spots, **{"budget": 30, **options})


def test_data_without_regions_is_refused(spots):
    with pytest.raises(InputError, match="has no regions.*--regions"):
        cbmlab.locality(redness, replace(spots, regions=None))


def test_the_page_shows_edits_and_keeps_names_as_text(spots, open_page, tmp_path):
    name = "=<img src=x onerror=alert(1)> $x^$"
    concepts = (replace(spots.vocabulary.concepts[0], name=name), *spots.vocabulary.concepts[1:])
    result = cbmlab.locality(redness, replace(spots, vocabulary=cbmlab.Vocabulary(concepts)))
    page = open_page(result.save(tmp_path / "out"))
    assert page.locator("#concepts tbody th").first.inner_text() == name
    assert page.locator(".edits").first.locator("img").count() >= 3
    assert page.evaluate("[...document.images].every(image => !image.src || image.naturalWidth)")
    assert f"'{name}" in (tmp_path / "out/concepts.csv").read_text()
    assert json.loads((tmp_path / "out/summary.json").read_text())["locality"] == result.value
    result.save(tmp_path / "out", images=False)
    assert "image/jpeg" not in (tmp_path / "out/report.private.js").read_text()

    (tmp_path / "summary.json").write_text('{"format": 1, "rows": [], "provenance": {}}')
    with pytest.raises(InputError, match="not from a locality test"):
        result.save(tmp_path)


def test_watching_where_lesions_usually_lie_is_not_finding_them(tmp_path):
    rng = np.random.default_rng(0)
    rows = []
    for number in range(60):
        pixels = rng.integers(100, 140, (64, 64, 3), dtype=np.uint8)
        x, y = rng.integers(2, 52), rng.integers(2, 14)
        pixels[y : y + 10, x : x + 10, 0] = rng.integers(60)
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
        rows.append((f"{number}.png", "ab"[number % 2], "lesion", x, y, x + 10, y + 10))
    table = pd.DataFrame(rows, columns=["image", "label", "region", "x0", "y0", "x1", "y1"])
    table[["image", "label"]].to_csv(tmp_path / "data.csv", index=False)
    table.drop(columns="label").to_csv(tmp_path / "regions.csv", index=False)
    data = cbmlab.load_dataset(
        tmp_path / "data.csv", concepts=["finds", "watches"], regions=tmp_path / "regions.csv"
    )

    def model(images):
        return [[np.min(image), np.asarray(image)[:24, :, 1].std()] for image in images]

    finds, watches = cbmlab.locality(model, data, split="all").concepts.itertuples()
    assert finds.verdict in ("local", "partly local")
    assert watches.locality > 2
    assert watches.verdict == "unclear"
