"""Filtering proposed concepts as Label-free CBM does, and flagging the doubtful ones."""

import re
from collections.abc import Callable, Sequence

import numpy as np

from cbmlab.encoders.encoder import ImageEncoder, unit_rows
from cbmlab.encoders.sentences import SentenceEncoder

_MOST_CHARACTERS, _LIKE_A_CLASS, _LIKE_EACH_OTHER = 30, 0.85, 0.9
_TOP_IMAGES = 5
_SEEN = (
    *("a colour", "a shape", "a size", "a pattern or a texture", "a part of a body"),
    *("a part of an object", "a kind of animal", "a kind of plant", "a physical object"),
    *("a place or a landscape", "a material", "something under a microscope"),
)
_UNSEEN = (
    *("a sound, a song or a call", "a loud noise", "a smell", "a taste", "a temperament or a mood"),
    *("a diet or a habit", "a function or a purpose", "history and the origin of a name"),
    "a number on a scale of hardness or weight",
)
# Things that have nothing to do with most data sets, or with each other.
_UNRELATED = (
    *("a stapler", "a trombone", "a passport", "a lighthouse", "a sewing machine", "a pancake"),
    *("a fire engine", "a chessboard", "a wheelbarrow", "a volcano", "a shoelace", "a padlock"),
    *("a submarine", "a candle", "a tennis racket", "a toothbrush", "a cactus", "a tax form"),
    *("an escalator", "a walrus", "a harmonica", "a parachute", "a teapot", "a bulldozer"),
)

Likeness = Callable[[Sequence[str], Sequence[str]], np.ndarray]


def text_likeness(sentences: SentenceEncoder, encoder: ImageEncoder) -> Likeness:
    """One part the sentence model's cosine to three parts the image-text model's."""

    def likeness(first: Sequence[str], second: Sequence[str]) -> np.ndarray:
        texts = [*first, *second]
        split = [len(first)]
        meaning = np.split(unit_rows(sentences.embed(texts)), split)
        look = np.split(unit_rows(encoder.embed_texts(texts)), split)
        return (meaning[0] @ meaning[1].T + 3 * look[0] @ look[1].T) / 4

    return likeness


def reasons_to_drop(
    names: Sequence[str], classes: Sequence[str], likeness: Likeness
) -> dict[str, str]:
    dropped = {}
    bare_classes = {_bare(label): label for label in classes}
    first_spellings: dict[str, str] = {}
    for name in names:
        if len(name) > _MOST_CHARACTERS:
            dropped[name] = f"longer than {_MOST_CHARACTERS} characters"
        elif _bare(name) in bare_classes:
            dropped[name] = f"the name of the class '{bare_classes[_bare(name)]}'"
        elif (first := first_spellings.setdefault(_bare(name), name)) != name:
            dropped[name] = f"too like '{first}'"
    if left := [name for name in names if name not in dropped]:
        for name, row in zip(left, likeness(left, classes), strict=True):
            if row.max() >= _LIKE_A_CLASS:
                dropped[name] = f"too like the class '{classes[row.argmax()]}' ({row.max():.2f})"
    if left := [name for name in names if name not in dropped]:
        alike = likeness(left, left)
        # Of a pair, the one that is more like all the others is the more general, and stays.
        kept: list[int] = []
        for index in np.argsort(-alike.sum(axis=1), kind="stable").tolist():
            twin = max(kept, key=alike[index].__getitem__, default=None)
            if twin is not None and alike[index, twin] >= _LIKE_EACH_OTHER:
                dropped[left[index]] = f"too like '{left[twin]}' ({alike[index, twin]:.2f})"
            else:
                kept.append(index)
    return dropped


def cannot_be_seen(names: Sequence[str], sentences: SentenceEncoder) -> np.ndarray:
    """Which names mean something more like a sound or a smell than like anything visible."""
    vectors = unit_rows(sentences.embed([*names, *_SEEN, *_UNSEEN]))
    return (vectors[: len(names)] @ vectors[len(names) :].T).argmax(axis=1) >= len(_SEEN)


def never_fire(names: Sequence[str], features: np.ndarray, encoder: ImageEncoder) -> np.ndarray:
    """Which names fit even their best images no better than unrelated words commonly do.

    Label-free CBM's fixed cutoff of 0.25 suits one CLIP model only.
    """
    cosines = unit_rows(features) @ unit_rows(encoder.embed_texts([*names, *_UNRELATED])).T
    peaks = np.sort(cosines, axis=0)[-_TOP_IMAGES:].mean(axis=0)
    return peaks[: len(names)] <= np.quantile(peaks[len(names) :], 0.75)


def _bare(name: str) -> str:
    return re.sub(r"^(a|an|the) ", "", " ".join(re.sub(r"[-_]", " ", name.lower()).split()))
