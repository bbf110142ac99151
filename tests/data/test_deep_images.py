import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cbmlab import InputError, load_dataset
from cbmlab.data.images.deep import window_of
from cbmlab.data.images.refs import ImageFile, ImageInMemory, content_digest
from cbmlab.data.images.windows import Window
from tests.deep_pictures import RAMP, write_deep_png, write_scans, write_tiff


def greys(image):
    return np.asarray(image.load())[..., 0].astype(int)


def with_corner(values, corner, side):
    values[:side, -side:] = corner
    return values


@pytest.mark.parametrize(
    "convert",
    [
        lambda units: units.astype(np.int32),
        lambda units: (units + 32768).astype(np.uint16),
        lambda units: (units * 1e-7).astype(np.float32),
        lambda units: with_corner(units, -32768, 8).astype(np.int32),
        lambda units: with_corner(units.astype(np.float32), np.finfo(np.float32).min, 8),
        lambda units: with_corner(units.astype(np.float32), np.nan, 8),
    ],
    ids=["Hounsfield", "offset", "tiny floats", "padding", "no data", "NaN"],
)
def test_lung_patch_and_tissue_get_their_own_greys_in_any_units(tmp_path, convert):
    shown = greys(load_dataset(write_scans(tmp_path, convert)).images[-1])
    expected = 255 * (np.array([-800, -500, 40]) + 810) / 860
    assert [shown[6, 6], shown[14, 14], shown[0, 0]] == pytest.approx(expected, abs=8)


@pytest.mark.parametrize(
    ("top", "kind", "stray"),
    [
        (300, np.uint16, 300),
        (300, np.uint16, 65535),
        (4095, np.uint16, 4096),
        (1, np.float32, 1.001),
        (1, np.float32, np.inf),
        (1, np.float32, -np.inf),
    ],
)
def test_one_pixel_darkens_no_image(tmp_path, top, kind, stray):
    table = write_scans(tmp_path, lambda _: (top * RAMP).astype(kind))
    Image.fromarray(with_corner((top * RAMP).astype(kind), stray, 1)).save(tmp_path / "0.tif")
    for image in load_dataset(table).images[:2]:
        np.testing.assert_allclose(greys(image)[-1], 255 * RAMP[-1], atol=8)


def test_the_window_comes_from_the_train_images_and_is_one_for_all(tmp_path):
    table = write_scans(tmp_path)
    window = window_of(load_dataset(table).images)
    for row in range(14, 24):
        Image.fromarray((9000 * RAMP - 500).astype(np.int32)).save(tmp_path / f"{row}.tif")
    data = load_dataset(table)
    assert {image.reading for image in data.images} == {window} == {(-810, 50)}
    assert "-810 is black, and 50 is white" in data.describe()


def test_a_few_bright_pixels_on_a_flat_ground_are_seen(tmp_path):
    table = write_scans(tmp_path, lambda _: with_corner(np.full((48, 64), 100, np.uint16), 130, 2))
    shown = greys(load_dataset(table).images[0])
    assert (shown[0, 0], shown[0, -1]) == (0, 255)


@pytest.mark.parametrize("window", [(-1000, -490), "-1000, -490", np.array([-1000, -490])])
def test_the_users_window_sets_black_and_white_and_has_its_own_digest(tmp_path, window):
    table = write_scans(tmp_path)
    usual = load_dataset(table).images[0]
    chosen = load_dataset(table, window=window).images[0]
    expected = (np.asarray(Image.open(usual.path)) + 1000) / 2
    np.testing.assert_allclose(greys(chosen), expected.clip(max=255), atol=0.51)
    assert chosen.digest() != usual.digest() != content_digest(usual) == content_digest(chosen)


@pytest.mark.parametrize("window", ["400", "400,-100", "5,5", "0,inf", "a,b", (1, 2, 3), 7])
def test_a_window_is_two_rising_numbers(window):
    with pytest.raises(InputError, match="two numbers, LOW,HIGH"):
        load_dataset("shapes", window=window)


def test_a_window_for_8_bit_images_is_refused(squares):
    with pytest.raises(InputError, match="deeper than 8 bits, and .* has none"):
        load_dataset(squares, window=(0, 100))


def test_the_flag_takes_a_negative_window(tmp_path, command):
    code, out, err = command("check", write_scans(tmp_path), "--window", "-1000,400")
    assert code == 0 and "-1000 is black, and 400 is white" in out + err


def test_images_in_a_frame_share_the_window_of_their_files(tmp_path):
    table = pd.read_csv(path := write_scans(tmp_path))
    table["image"] = [Image.open(tmp_path / name).copy() for name in table["image"]]
    assert (greys(load_dataset(table).images[3]) == greys(load_dataset(path).images[3])).all()


COLOURS = np.dstack([RAMP, RAMP[:, ::-1], RAMP / 4])
OPAQUE = np.full(RAMP.shape, 65535)


@pytest.mark.parametrize(
    "write",
    [
        write_deep_png,
        lambda path, values: write_deep_png(path, np.dstack([values, OPAQUE])),
        lambda path, values: write_tiff(path, values.astype("<u2"), 2),
        lambda path, values: write_tiff(path, values.astype(">u2"), 2),
        lambda path, values: write_tiff(path, values.astype(">u2"), 2, is_deflated=True),
        lambda path, values: write_tiff(path, np.rot90(values).astype("<u2"), 2, tags={274: 6}),
    ],
    ids=["PNG", "RGBA", "TIFF", "big-endian", "deflated", "on its side"],
)
def test_12_bit_colour_keeps_all_its_bits(tmp_path, write):
    path = write(tmp_path / "colour", 4095 * COLOURS)
    reading = Window(0, 4095)
    for image in (
        ImageFile(path, reading=reading),
        ImageInMemory(Image.open(path), reading=reading),
    ):
        np.testing.assert_allclose(image.load(), 255 * COLOURS, atol=0.6)


def test_deep_grey_with_alpha_is_put_on_white(tmp_path):
    values = np.dstack([4095 * RAMP, with_corner(OPAQUE.copy(), 0, 40)])
    shown = greys(ImageFile(write_deep_png(tmp_path / "a.png", values), reading=Window(0, 4095)))
    np.testing.assert_allclose(shown, with_corner(255 * RAMP, 255, 40), atol=0.6)


def test_deep_colour_in_planes_is_refused(tmp_path):
    values = (4095 * COLOURS).astype("<u2")
    path = write_tiff(tmp_path / "a.tif", values, 2, tags={284: 2})
    assert "separate planes" in ImageFile(path).fault


@pytest.mark.parametrize(("top", "kind"), [(255, "u1"), (4095, "<u2"), (65535, "<u2"), (1, "<f4")])
def test_white_is_zero_at_any_depth(tmp_path, top, kind):
    path = write_tiff(tmp_path / "a.tif", (top * RAMP).astype(kind), photometric=0)
    np.testing.assert_allclose(greys(ImageFile(path)), 255 * (1 - RAMP), atol=8)


def test_a_window_that_shows_nothing_is_refused(tmp_path):
    with pytest.raises(InputError, match="leaves most images all black"):
        load_dataset(write_scans(tmp_path), window=(20000, 30000))
    assert load_dataset(write_scans(tmp_path), window=(-1000, 400)).copies is None
