"""`local-cbm` and `local-vlm`, which read each concept at its region."""

from dataclasses import replace
from typing import Annotated

from pydantic import BeforeValidator, Field, PositiveInt
from scipy.special import expit

from cbmlab.encoders.patches import PatchEncoder
from cbmlab.models.featurisers.base import Need
from cbmlab.models.heads.bottlenecks import concept_labels
from cbmlab.models.heads.correctable import CorrectableHeadOptions, correctable_cbm
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.local.fitting import ATTENTION_STEPS, fit_readout, locator_for
from cbmlab.models.method import TRUTH, FittedCBM, Method, TrainingData
from cbmlab.models.training.yes_no import with_standard_cosines


def _as_numbers(given: object) -> object:
    if isinstance(given, str):
        return given.split(",")
    return (given,) if isinstance(given, int) else given


class LocalOptions(CorrectableHeadOptions):
    layers: Annotated[tuple[PositiveInt, ...], BeforeValidator(_as_numbers)] = Field(
        default=(),
        description="The layers to read, such as 6,12; else the last of each quarter. "
        "Early ones are more local, and late ones know the class better.",
    )
    steps: int = Field(
        default=ATTENTION_STEPS,
        ge=1,
        description="The most steps of learning attention, 32 images each.",
    )


def fit(data: TrainingData, options: LocalOptions) -> FittedCBM:
    """The head and the calibration learn from scores that were held out, as new images' are."""
    encoder = data.encoder
    assert isinstance(encoder, PatchEncoder)
    encoder.check_layers(options.layers)
    data = with_standard_cosines(data)
    locator = locator_for(data, encoder)
    readout, log_odds = fit_readout(data, encoder, locator, options.layers, options.steps)
    data = replace(data, features=log_odds)
    fitted = correctable_cbm(data, Extractor(()), options, expit(log_odds), concept_labels(data))
    return replace(fitted, readout=readout)


CBM = Method("local-cbm", fit, LocalOptions, TRUTH, needs=(Need.PATCHES,), takes_amounts=True)
VLM = Method("local-vlm", fit, LocalOptions, "crops", needs=(Need.PATCHES,))
