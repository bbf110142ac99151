"""The report on an annotator: the paper's Table 2, and examples like those of its Figure 5."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import ImageDraw

from cbmlab.data.inputs import Shown
from cbmlab.report.page import Page, jpeg_url

_SIDE = 220


@dataclass(frozen=True)
class AnnotatedImage:
    image: Shown
    id: str
    truth: bool
    score: float
    boxes: np.ndarray  # (any, 5): score and corners, best first; NaN pads


@dataclass(frozen=True, eq=False)
class AgreementReport:
    title: str
    sentences: Sequence[str]
    summary: pd.DataFrame
    concepts: pd.DataFrame
    best: Mapping[str, Sequence[AnnotatedImage]]  # by concept
    worst: Mapping[str, Sequence[AnnotatedImage]]
    provenance: Mapping[str, Any]
    noun: str = "image"


def write_agreement_report(report: AgreementReport, path: Path) -> None:
    Page("agreement.html", {"report": report, "picture": _picture}, report.provenance).save(path)


def _picture(case: AnnotatedImage) -> str:
    """With the best box, and any that score over half as much, in yellow edged with black."""
    assert not isinstance(case.image, str)
    image = case.image.load()
    zoom = _SIDE / max(image.size)
    image = image.resize((max(1, round(image.width * zoom)), max(1, round(image.height * zoom))))
    pen = ImageDraw.Draw(image)
    for rank, (score, *corners) in reversed(list(enumerate(case.boxes))):
        if score >= case.boxes[0, 0] / 2:
            left, top, right, bottom = (zoom * corner for corner in corners)
            pen.rectangle((left, top, right, bottom), outline="black", width=2 if rank else 4)
            pen.rectangle((left, top, right, bottom), outline="#F0E442", width=1 if rank else 3)
    return jpeg_url(image)
