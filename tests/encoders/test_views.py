import pytest
from PIL import Image

from cbmlab.data.marks import Box
from cbmlab.data.views import View
from cbmlab.encoders.adjustments import Adjustments
from cbmlab.encoders.encoder import open_encoder
from cbmlab.encoders.hardware import as_compute
from cbmlab.encoders.views import views_of
from tests import tiny_models


@pytest.mark.parametrize(
    ("adjustments", "wide_box", "tall_box"),
    [
        (None, (0, 0, 300, 200), (0, 0, 100, 400)),
        (Adjustments(), (50, 0, 250, 200), (0, 150, 100, 250)),
    ],
    ids=["new", "of an earlier model"],
)
def test_a_mark_lands_where_the_encoder_puts_its_pixels(tiny_clip, adjustments, wide_box, tall_box):
    encoder = open_encoder(tiny_clip, as_compute("cpu"), adjustments=adjustments)
    wide, tall = views_of(encoder, [(300, 200), (100, 400)])
    assert (wide.x0, wide.y0, wide.x1, wide.y1) == pytest.approx(wide_box, abs=1)
    assert (tall.x0, tall.y0, tall.x1, tall.y1) == pytest.approx(tall_box, abs=1)
    mask = Box(30, 50, 125, 100).mask((300, 200))
    pixels = encoder.inputs([encoder.prepare(Image.fromarray(mask).convert("RGB"))])
    pixels = pixels["pixel_values"][0, 0].numpy()
    assert ((wide.coverage(mask, (32, 32)) > 0.5) == (pixels > 0)).all()


def test_a_preprocessor_that_squeezes_sees_the_whole_image(tmp_path):
    encoder = open_encoder(tiny_models.save_vit_classifier(tmp_path), as_compute("cpu"))
    assert views_of(encoder, [(300, 200)]) == [View.whole((300, 200))]
