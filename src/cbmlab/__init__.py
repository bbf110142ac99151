"""Build Concept Bottleneck Models, audit their concepts, and repair them."""

import importlib
from typing import TYPE_CHECKING, Any

from cbmlab.errors import InputError
from cbmlab.version import __version__ as __version__

if TYPE_CHECKING:
    from cbmlab import metrics
    from cbmlab.annotators.annotating import annotate
    from cbmlab.annotators.custom import Annotator
    from cbmlab.annotators.proposing import propose_concepts
    from cbmlab.data.loading import load_dataset
    from cbmlab.encoders.encoder import embed
    from cbmlab.experiments.studies import study
    from cbmlab.labelling.repairing import repair
    from cbmlab.models.concept_model import load_model
    from cbmlab.models.sparse_head import SparseHead
    from cbmlab.models.training import train
    from cbmlab.pipeline.running import run
    from cbmlab.quality.agreements import agreement
    from cbmlab.quality.auditing import audit, compare

__all__ = [
    "Annotator",
    "InputError",
    "SparseHead",
    "agreement",
    "annotate",
    "audit",
    "compare",
    "embed",
    "load_dataset",
    "load_model",
    "metrics",
    "propose_concepts",
    "repair",
    "run",
    "study",
    "train",
]

# Imported on first use, so that `cbmlab --help` answers at once.
_HOMES = {
    "Annotator": "annotators.custom",
    "SparseHead": "models.sparse_head",
    "agreement": "quality.agreements",
    "annotate": "annotators.annotating",
    "audit": "quality.auditing",
    "compare": "quality.auditing",
    "embed": "encoders.encoder",
    "load_dataset": "data.loading",
    "load_model": "models.concept_model",
    "propose_concepts": "annotators.proposing",
    "repair": "labelling.repairing",
    "run": "pipeline.running",
    "study": "experiments.studies",
    "train": "models.training",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return importlib.import_module("cbmlab.metrics")
    if name in _HOMES:
        return getattr(importlib.import_module(f"cbmlab.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'cbmlab' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
