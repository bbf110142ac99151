"""What a `ConceptModel` keeps from its users, for code that rebuilds it in another form."""

from dataclasses import replace
from typing import Any

from cbmlab.data.target import Target
from cbmlab.encoders.hardware import Compute
from cbmlab.encoders.protocol import Encoder
from cbmlab.models.cbm import CBM, ForwardPass
from cbmlab.models.concept_model import ConceptModel


def parts_of(model: ConceptModel) -> CBM:
    return model._cbm


def target_of(model: ConceptModel) -> Target:
    return model._target


def contrary_of(model: ConceptModel) -> tuple[str, ...]:
    """The concepts whose weights run against the data."""
    return model._contrary


def backbone_of(model: ConceptModel) -> Encoder:
    """The encoder that its featuriser is given."""
    return model._encoder


def forward_pass(model: ConceptModel, inputs: Any, interventions: Any) -> ForwardPass:
    """With no warning of unfamiliar inputs."""
    return model._forward(inputs, interventions)


def computing_on(model: ConceptModel, compute: Compute) -> ConceptModel:
    return replace(model, _compute=compute)
