import numpy as np
import pytest
from PIL import Image

from cbmlab import InputError
from cbmlab.data.images import ImageFile, check_images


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
