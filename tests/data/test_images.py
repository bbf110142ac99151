import hashlib

import numpy as np
import pytest
from PIL import Image

from cbmlab import InputError
from cbmlab.data.images.loader import check_images
from cbmlab.data.images.refs import ImageFile, ImageInMemory, content_digest
from tests.deep_pictures import srgb_profile, swapped_profile


def loaded(image, path, **options):
    image.save(path, **options)
    return np.asarray(ImageFile(path).load()).astype(int)


def test_exif_rotation(tmp_path):
    upright = Image.new("RGB", (8, 16), "blue")
    upright.paste("red", (0, 0, 8, 8))
    exif = Image.Exif()
    exif[0x0112] = 6
    assert (loaded(upright.rotate(90, expand=True), tmp_path / "a.png", exif=exif) == upright).all()


@pytest.mark.parametrize(
    ("image", "name", "colour"),
    [
        (Image.new("L", (4, 4), 90), "grey.png", (90, 90, 90)),
        (Image.new("CMYK", (4, 4), (0, 255, 255, 0)), "print.jpg", (255, 0, 0)),
        (Image.new("RGBA", (4, 4), (255, 0, 0, 0)), "hidden.png", (255, 255, 255)),
        (Image.new("LA", (4, 4), (0, 128)), "half.png", (127, 127, 127)),
        (Image.fromarray(np.full((4, 4), 32896, np.uint16)), "deep.png", (128, 128, 128)),
        (Image.fromarray(np.full((4, 4), 0.5, np.float32)), "float.tif", (128, 128, 128)),
    ],
)
def test_modes_look_as_in_a_viewer(tmp_path, image, name, colour):
    assert np.abs(loaded(image, tmp_path / name) - colour).max() <= 2


def test_unreadable_images_are_listed_together(tmp_path):
    noise = Image.fromarray(
        np.random.default_rng(0).integers(255, size=(64, 64, 3), dtype=np.uint8)
    )
    noise.save(tmp_path / "whole.jpg")
    (tmp_path / "cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:1500])
    (tmp_path / "page.png").write_text("<html>quota exceeded</html>")
    with pytest.raises(InputError, match="(?s)3 images.*cut.jpg.*page.png.*gone.png") as caught:
        check_images(
            [ImageFile(tmp_path / n) for n in ("whole.jpg", "cut.jpg", "page.png", "gone.png")]
        )
    assert "whole.jpg" not in str(caught.value)


@pytest.mark.parametrize("name", ["stack.tif", "cine.gif", "cine.png", "cine.webp"])
def test_several_pages_are_refused(tmp_path, name):
    first, *others = (Image.new("L", (16, 16), grey) for grey in (0, 120, 250))
    first.save(tmp_path / name, save_all=True, append_images=others)
    assert "several pages or frames" in ImageFile(tmp_path / name).fault
    with Image.open(tmp_path / name) as chosen:
        chosen.seek(1)
        assert ImageInMemory(chosen).load().getpixel((0, 0)) == pytest.approx((120,) * 3, abs=2)


@pytest.mark.parametrize("name", ["pyramid.tif", "phone.mpo"])
def test_a_thumbnail_is_no_page(tmp_path, name):
    image = Image.new("RGB", (16, 16), "red")
    found = loaded(image, tmp_path / name, save_all=True, append_images=[Image.new("RGB", (8, 8))])
    assert found.shape == (16, 16, 3) and np.abs(found - (255, 0, 0)).max() <= 2


@pytest.mark.parametrize(
    ("mode", "name"), [("RGB", "a.jpg"), ("RGB", "a.tif"), ("P", "a.png"), ("RGBA", "a.png")]
)
def test_a_colour_profile_is_applied(tmp_path, mode, name):
    image = Image.new("RGB", (8, 8), "red").convert(mode)
    if mode == "RGBA":
        image.putalpha(128)
    found = loaded(image, tmp_path / name, icc_profile=swapped_profile())
    assert np.abs(found - ((127, 127, 255) if mode == "RGBA" else (0, 0, 255))).max() <= 3
    assert ImageFile(tmp_path / name).digest() != content_digest(ImageFile(tmp_path / name))


@pytest.mark.parametrize("profile", [None, srgb_profile(), b"damaged"], ids=["no", "sRGB", "bad"])
def test_an_ordinary_image_keeps_its_pixels_and_its_place_in_caches(tmp_path, profile):
    noise = np.random.default_rng(0).integers(255, size=(8, 8, 3), dtype=np.uint8)
    path = tmp_path / "a.png"
    assert (loaded(Image.fromarray(noise), path, icc_profile=profile) == noise).all()
    assert ImageFile(path).digest() == hashlib.sha256(path.read_bytes()).hexdigest()
