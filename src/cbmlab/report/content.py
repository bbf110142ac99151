"""Everything that a report shows, already computed and worded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from cbmlab.data.inputs import Shown
from cbmlab.report.canvas import Drawing
from cbmlab.report.locality import LocalitySection
from cbmlab.report.tables import Table

# The checks' tables, such as "classes" and "gaps", by name and model. Any other name gives {}.
Tables = Mapping[str, Mapping[str, pd.DataFrame]]


@dataclass(frozen=True)
class Step:
    text: str
    command: str | None = None


@dataclass(frozen=True)
class Assessment:
    """One model's verdicts and findings, in words."""

    model: str
    headline: str
    concepts: Mapping[str, Sequence[str]]  # by verdict, best first
    evidence: Sequence[str]
    steps: Sequence[Step]  # the most pressing first
    alerts: Sequence[str]  # faults that the means hide
    worst: Sequence[str]  # two or three findings, briefly


class Mistake(NamedTuple):
    id: str
    truth: bool
    score: float
    label: str = ""
    is_exception: bool = False  # it differs from most of its class
    passed: float | None = None  # the share of the images with the other value that it lies beyond
    probability: float | None = None  # that the model gives the concept
    amount: float | None = None  # the true grade or number


@dataclass(frozen=True, eq=False)
class Section:
    """A part that only some reports have."""

    name: str  # safe as an id and as a file name
    title: str
    text: str
    table: Table | None = None
    drawing: Drawing | None = None
    names_images: bool = False  # in its table, which is then kept out of the page
    is_of_paper: bool = False  # it stands under the paper's metrics


@dataclass(frozen=True, eq=False)
class Report:
    title: str
    conclusion: str  # one sentence on all the models
    worst: Sequence[str]  # the leader's worst findings, and then its rivals'
    overview: Sequence[Table]
    leader: Assessment  # the model most to be trusted, whose first step is the next
    findings: Sequence[Assessment]
    cautions: Sequence[str]
    summary: Table
    notes: Sequence[str]
    paper: Table | None  # of the published metrics
    paper_notes: Sequence[str]
    publishable: Table
    references: Mapping[str, str]  # what each reference row means
    tables: Tables
    verdicts: Mapping[str, str]  # what each means, best first
    trust: Mapping[str, str]  # by verdict, in a word
    concepts: Mapping[str, pd.DataFrame]  # by model
    mistakes: Mapping[str, Mapping[str, Sequence[Mistake]]]  # by model and concept
    images: Mapping[str, Shown]  # by id
    provenance: Mapping[str, Any]
    noun: str = "image"
    sections: Sequence[Section] = ()
    locality: LocalitySection | None = None
    paragraphs: Mapping[str, str] = field(default_factory=dict)  # for a paper, by heading
    public_names: Sequence[str] = ()  # of concepts and classes, which a caution may quote
