"""Copies of a picture, as augmenting tools export them."""

import io

from PIL import Image, ImageEnhance, ImageOps


def edited(image, rng, most_cropped=0.2, most_turned=0.0):
    """Perhaps flipped; then cropped, brightened or darkened, and saved again as a JPEG."""
    if rng.random() < 0.5:
        image = ImageOps.mirror(image)
    if rng.random() < 0.25:
        image = ImageOps.flip(image)
    if most_turned:
        image = image.rotate(rng.uniform(-most_turned, most_turned), Image.Resampling.BILINEAR)
    kept = 1 - rng.uniform(0, most_cropped, 2)
    corner = rng.random(2) * (1 - kept)
    image = image.crop((*(corner * image.size), *((corner + kept) * image.size)))
    image = ImageEnhance.Brightness(image).enhance(rng.uniform(0.8, 1.25))
    image.save(saved := io.BytesIO(), "JPEG", quality=int(rng.integers(60, 95)))
    return Image.open(saved).convert("RGB")
