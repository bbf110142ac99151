"""Everything that a report shows, already computed and worded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from cbmlab.data.images import ImageRef
from cbmlab.report.canvas import Drawing
from cbmlab.report.locality import LocalitySection
from cbmlab.report.tables import Table


@dataclass(frozen=True)
class Step:
    text: str
    command: str | None = None


@dataclass(frozen=True)
class Finding:
    model: str
    headline: str
    concepts: Mapping[str, Sequence[str]]  # by verdict, best first
    evidence: Sequence[str]
    steps: Sequence[Step]  # the most pressing first
    alerts: Sequence[str] = ()  # for the first screen


@dataclass(frozen=True, eq=False)
class Heads:
    """The frames are by model."""

    table: Table
    interventions: Mapping[str, pd.DataFrame]  # by order: share, f1_y
    sparsity: Mapping[str, pd.DataFrame]  # by nec: accuracy
    top_weights: Mapping[str, pd.DataFrame]  # by class: concept, weight


@dataclass(frozen=True)
class Example:
    image: ImageRef
    id: str
    truth: bool
    score: float
    label: str = field(default="", kw_only=True)
    is_exception: bool = field(default=False, kw_only=True)


@dataclass(frozen=True, eq=False)
class Section:
    """A part that only some reports have."""

    name: str  # safe as an id and as a file name
    title: str
    text: str
    table: Table | None = None
    drawing: Drawing | None = None
    names_images: bool = False  # in its table, which is then kept out of the page


@dataclass(frozen=True, eq=False)
class Report:
    title: str
    conclusion: str  # one sentence on all the models
    leader: Finding  # the model most to be trusted, whose first step is the next
    findings: Sequence[Finding]
    cautions: Sequence[str]
    summary: Table
    heads: Heads | None
    notes: Sequence[str]
    references: Mapping[str, str]  # what each reference row means
    curves: Mapping[str, pd.DataFrame]  # by model; by concept: model, and perhaps leak-free
    heat_maps: Mapping[str, pd.DataFrame]  # by model; scores by true concepts
    verdicts: Mapping[str, str]  # what each means, best first
    concepts: Mapping[str, pd.DataFrame]  # by model
    examples: Mapping[tuple[str, str], Sequence[Example]]  # by model and concept
    classes: Mapping[str, pd.DataFrame]  # by model
    provenance: Mapping[str, Any]
    sections: Sequence[Section] = ()
    locality: LocalitySection | None = None
    paragraphs: Mapping[str, str] = field(default_factory=dict)  # for a paper, by heading
    public_names: Sequence[str] = ()  # of concepts and classes, which a caution may quote
