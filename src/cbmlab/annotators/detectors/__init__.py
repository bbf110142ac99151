"""The `detector` annotator: the class that suits the model."""

from cbmlab.annotators.detectors.base import Detector, DetectorOptions
from cbmlab.annotators.detectors.grounding_dino import GroundingDino
from cbmlab.annotators.detectors.owl import Owl
from cbmlab.encoders.checkpoints import find_checkpoint
from cbmlab.encoders.hardware import Compute
from cbmlab.errors import InputError

_FAMILIES = {"owlvit": Owl, "owlv2": Owl, "grounding-dino": GroundingDino}


def make_detector(options: DetectorOptions, compute: Compute) -> Detector:
    checkpoint = find_checkpoint(options.model)
    # Grounding DINO samples its features on a grid that half precision rounds badly.
    hardware = compute.hardware(may_round=checkpoint.model_type != "grounding-dino")
    if checkpoint.model_type not in _FAMILIES:
        raise InputError(
            f"'{options.model}' is a {checkpoint.model_type} model. The detector annotator needs "
            "OWL-ViT, OWLv2 or Grounding DINO."
        )
    return _FAMILIES[checkpoint.model_type](options, checkpoint, hardware)
