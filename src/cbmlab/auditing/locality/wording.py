"""The locality test's findings, in sentences."""

from collections.abc import Mapping

import numpy as np

from cbmlab.auditing.locality.records import (
    LOCAL,
    NOT_LOCAL,
    PARTLY_LOCAL,
    UNCLEAR,
    LocalityResult,
)
from cbmlab.auditing.ratios import HIGHEST
from cbmlab.auditing.wording.phrases import Sentence, Values, phrase, verb
from cbmlab.errors import counted, listing

LOCALITY_READING = (
    "How far a score moves when its own region is hidden, over how far when as much is hidden "
    "elsewhere. 1 is no sign of looking there. It is cut off at 100."
)
_FAR_UNDER_ONE = 0.67
_HEADLINES = {
    LOCAL: "On the whole, concepts depend on their own regions",
    PARTLY_LOCAL: "Concepts depend on their own regions only a little more than on others",
    UNCLEAR: "The test doesn't settle whether concepts depend on their own regions",
    NOT_LOCAL: "Concepts depend about as much on other regions as on their own",
}


def _say_overall(v: Values) -> str:
    said = _HEADLINES[v.verdict]
    if v.verdict == NOT_LOCAL and v.ratio["high"] < _FAR_UNDER_ONE:
        said = "Concepts depend more on other regions than on their own"
    if v.concepts and v.verdict == LOCAL:  # a mean hides those that fail
        said += f", except for {len(v.concepts):,} of {v.tested:,}"
    floor = f", against a floor of {v.ratio['floor']:.2f}" if v.ratio["floor"] > 1 else ""
    return f"{said}: locality is {_with_interval(v.ratio)}{floor}."


def _say_not_local(v: Values) -> str:
    count = len(v.concepts)
    return (
        f"{counted(count, 'concept')} of {v.tested} {verb(count, 'answer')} about as much to other "
        f"regions as to {'its' if count == 1 else 'their'} own, or more: {listing(v.concepts, 4)}."
    )


SENTENCES: dict[str, Sentence] = {
    "no_locality": "There is no locality ratio. {reason}",
    "locality": _say_overall,
    "not_local": _say_not_local,
}


def headline(result: LocalityResult) -> str:
    return phrase(result.findings[0], SENTENCES)


def for_a_paper(result: LocalityResult) -> str:
    images = counted(result.provenance["images"], "image")
    return f"Locality was {_with_interval(result.figures)}, on {images}."


def sentences(result: LocalityResult) -> list[str]:
    """What there is to say besides the findings."""
    if result.verdict is None:
        return [*result.notes]
    found = [_hiding(result), _swapping(result), _label(result)]
    return [*filter(None, found), _sample(result), *result.notes]


def _with_interval(figures: Mapping[str, float]) -> str:
    value, low, high = (figures[key] for key in ("locality", "low", "high"))
    text = f"{HIGHEST:.0f} or more" if value == HIGHEST else f"{value:.2f}"
    if np.isnan(low) or low == HIGHEST:
        return text
    return f"{text} (95% interval {low:.2f} to {high:.2f})"


def _hiding(result: LocalityResult) -> str:
    return (
        f"Hiding a concept's own region moves its score by {result.figure('own'):.2f} standard "
        f"deviations, and hiding as much elsewhere by {result.figure('control'):.2f}. The regions' "
        f"colour and place alone would earn a ratio of {result.figure('floor'):.2f}."
    )


def _swapping(result: LocalityResult) -> str:
    follows = result.figure("follows")
    control = result.figure("follows_control")
    if not result.figure("swaps"):
        return (
            "Nothing was swapped: that needs test images whose true concepts are known to differ."
        )
    if np.isnan(follows):
        return (
            "Swapping gives no figure: these images are too few, or their scores aren't clearly "
            "higher where concepts are present."
        )
    said = f"With its region swapped, a score moves {follows:z.0%} of the way to the donor's value"
    if np.isnan(control):
        return f"{said}."
    return f"{said}; with a swap elsewhere, {control:z.0%}."


def _label(result: LocalityResult) -> str | None:
    """For a single region. With several, the table says it."""
    if result.label is None or len(result.label) > 1:
        return None
    effect = result.label.iloc[0]
    return (
        f"Hiding '{effect.name}' changes the predicted class in {effect['flipped']:.0%} of images, "
        f"and hiding as much elsewhere in {effect['flipped_control']:.0%}. That class's "
        f"probability moves by {effect['own']:.2f} and by {effect['control']:.2f}."
    )


def _sample(result: LocalityResult) -> str:
    about = result.provenance
    said = (
        f"The test took {counted(about['concepts'], 'concept')} and {about['images']:,} of "
        f"{counted(about['marked_images'], 'marked image')}, in {counted(about['passes'], 'pass')}."
    )
    if result.verdict == UNCLEAR and about["images"] < about["marked_images"]:
        said += " A larger budget would use more of them."
    if not about["marked_controls"]:
        return f"{said} The control is the region's shape, moved off it."
    moved = about["moved_controls"] / (about["moved_controls"] + about["marked_controls"])
    but = f" For {moved:.0%}, none lay apart, so the shape was moved." if moved >= 0.005 else ""
    return f"{said} The control is as much of other marked regions.{but}"
