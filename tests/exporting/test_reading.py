"""`predict.py` reads an image as cbmlab does, or refuses it."""

import numpy as np
import pytest
from PIL import ExifTags, Image

from cbmlab.data.images.deep import outside_window
from cbmlab.data.images.refs import ImageFile
from cbmlab.data.images.windows import Window
from cbmlab.exporting.predict import read_image
from tests.deep_pictures import RAMP, srgb_profile, swapped_profile, write_deep_png, write_tiff

WINDOW = Window(100.0, 3000.0)
PICTURE = Image.fromarray(np.random.default_rng(0).integers(256, size=(20, 30, 4), dtype=np.uint8))
DEEP = (4095 * RAMP).astype(np.uint16)


def turned():
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    return exif


def assert_read_alike(path):
    pixels, is_blank = read_image(path, WINDOW)
    image = ImageFile(path, reading=WINDOW)
    np.testing.assert_array_equal(pixels, image.load())
    assert is_blank == (image.header.is_deep and outside_window([image])[0])
    return is_blank


@pytest.mark.parametrize(
    ("mode", "name", "options"),
    [
        *((mode, "a.png", {}) for mode in ("1", "L", "LA", "P", "RGB", "RGBA")),
        *(("RGB", f"a.{suffix}", {}) for suffix in ("bmp", "gif", "jpg", "tif", "webp")),
        *(("RGB", f"a.{suffix}", {"exif": turned()}) for suffix in ("jpg", "png", "tif")),
        ("CMYK", "a.jpg", {}),
        ("P", "a.png", {"transparency": 3}),
        ("RGBA", "a.png", {"icc_profile": swapped_profile()}),
        ("RGB", "a.jpg", {"icc_profile": swapped_profile(), "exif": turned()}),
        ("RGB", "a.jpg", {"icc_profile": srgb_profile()}),
        ("RGB", "a.jpg", {"icc_profile": b"damaged"}),
        ("RGB", "a.tif", {"save_all": True, "append_images": [Image.new("RGB", (4, 4))]}),
        ("RGB", "a.mpo", {"save_all": True, "append_images": [Image.new("RGB", (30, 20))]}),
    ],
)
def test_ordinary_images(mode, name, options, tmp_path):
    PICTURE.convert(mode).save(tmp_path / name, **options)
    assert not assert_read_alike(tmp_path / name)


def test_deep_grey_images_go_through_the_window(tmp_path):
    Image.fromarray(DEEP).save(tmp_path / "a.png", exif=turned())
    Image.fromarray(DEEP).save(tmp_path / "a.pgm")
    Image.fromarray(DEEP.astype(np.int32) - 1000).save(tmp_path / "signed.tif")
    write_tiff(tmp_path / "float.tif", np.where(RAMP > 0.9, np.nan, DEEP).astype("<f4"), 1)
    write_tiff(tmp_path / "negative.tif", DEEP, photometric=0)
    Image.fromarray(DEEP // 100).save(tmp_path / "dim.png")
    assert [path.name for path in tmp_path.iterdir() if assert_read_alike(path)] == ["dim.png"]


def test_the_rest_are_refused_with_the_reason(tmp_path):
    colour = np.dstack([DEEP] * 3)
    Image.fromarray(DEEP).save(tmp_path / "deep.png")
    for name in ("pages.tif", "pages.gif"):
        PICTURE.save(tmp_path / name, save_all=True, append_images=[PICTURE.rotate(180)])
    (tmp_path / "scan").write_bytes(bytes(128) + b"DICM")
    (tmp_path / "notes.png").write_text("notes")
    reasons = {
        tmp_path / "notes.png": "not an image",
        tmp_path / "deep.png": "no window",
        tmp_path / "pages.tif": "several pages",
        tmp_path / "pages.gif": "several pages",
        tmp_path / "scan": "DICOM",
        write_deep_png(tmp_path / "colour.png", colour): "16-bit",
        write_deep_png(tmp_path / "alpha.png", colour[..., :2]): "16-bit",
        write_tiff(tmp_path / "colour.tif", colour, photometric=2): "16-bit",
    }
    for path, reason in reasons.items():
        with pytest.raises(ValueError, match=reason):
            read_image(path, None)
