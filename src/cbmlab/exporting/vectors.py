"""Test vectors: made-up inputs and corrections, with what cbmlab itself answers."""

from typing import cast

import numpy as np
from PIL import Image, ImageDraw

from cbmlab.data.vocabulary import Vocabulary
from cbmlab.models.calibration.outliers import OutlierDetector
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.featurisers.images import ImageFeaturiser
from cbmlab.models.featurisers.texts import TextFeaturiser
from cbmlab.models.internals import forward_pass, parts_of

# Wide, tall, small and large: each takes another path through the resizing.
_SIZES = ((320, 240), (150, 400), (61, 47), (700, 530))
_SHAPES = 12
_WORD_COUNTS = (1, 9, 40, 700)  # the last is read in pieces
_WORDS = ("The", "a", "not", "very", "good,", "bad.", "small", "was", "and", "Café!", "7", "loud")
_CORRECTED_SHARES = (0.0, 0.5, 1.0)  # of the concepts and groups


def make_vectors(model: ConceptModel, seed: int) -> dict[str, np.ndarray]:
    """`input_0` and so on; and for each case a row of `input`, `corrections` and each output."""
    rng = np.random.default_rng(seed)
    cbm = parts_of(model)
    reads_images = isinstance(cbm.featuriser, ImageFeaturiser)
    if reads_images:
        inputs = [_picture(size, rng) for size in _SIZES]
    elif isinstance(cbm.featuriser, TextFeaturiser):
        inputs = [np.array(" ".join(rng.choice(_WORDS, count))) for count in _WORD_COUNTS]
    else:
        inputs = [_features(cast(OutlierDetector, cbm.outliers), rng) for _ in _SIZES]
    vocabulary = model.vocabulary
    numbers = np.repeat(np.arange(len(inputs)), len(_CORRECTED_SHARES))
    corrections = np.array(
        [_corrections(vocabulary, share, rng) for _ in inputs for share in _CORRECTED_SHARES]
    )
    cases = [inputs[number] for number in numbers]
    found = forward_pass(
        model,
        list(map(Image.fromarray, cases)) if reads_images else np.array(cases),
        dict(zip(vocabulary.names, corrections.T, strict=True)),
    )
    return {
        **{f"input_{number}": values for number, values in enumerate(inputs)},
        "input": numbers,
        "corrections": corrections,
        "prediction": found.predictions.astype(float) if found.values is None else found.values,
        "probabilities": found.probabilities,
        "concepts": np.where(vocabulary.is_ordered, found.scores, found.presence),
        "scores": found.scores,
        "unfamiliar": found.unfamiliar,
    }


def _picture(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    """Sharp shapes on a smooth ground."""
    ground = Image.fromarray(rng.integers(256, size=(3, 3, 3), dtype=np.uint8))
    image = ground.resize(size, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(_SHAPES):
        corner = rng.random(2) * size
        box = [*corner, *(corner + rng.uniform(0.05, 0.3, 2) * size)]
        draw.ellipse(box, tuple(rng.integers(256, size=3).tolist()))
    return np.asarray(image)


def _features(outliers: OutlierDetector, rng: np.random.Generator) -> np.ndarray:
    """In the features' own range, outside which every probability would be 0 or 1."""
    *along, rest = np.sqrt(outliers.variances)
    noise = rng.normal(0, along) @ outliers.directions + rng.normal(0, rest, len(outliers.mean))
    return np.asarray(outliers.mean + noise, dtype=np.float32)


def _corrections(vocabulary: Vocabulary, share: float, rng: np.random.Generator) -> np.ndarray:
    """One member of each corrected group is set, and every measured value."""
    values = np.full(len(vocabulary), np.nan)
    is_measured = vocabulary.is_measured
    for members in vocabulary.choices:
        column = rng.choice(members)
        kind = vocabulary.concepts[column].kind
        if is_measured[column] or rng.random() < share:
            values[column] = (
                rng.uniform(kind.low, kind.high) if kind.is_ordered else rng.integers(2)
            )
    return values
