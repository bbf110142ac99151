"""Whether a graph answers as its model does, when `predict.py` runs it."""

import numpy as np

from cbmlab.errors import InputError, collecting_warnings, refusing
from cbmlab.exporting import predict
from cbmlab.exporting.vectors import make_vectors
from cbmlab.models.concept_model import ConceptModel

# Rounding can tip a crop's edge or a yes/no on one set of inputs. A fault shows on both.
_SEEDS = (0, 1)


def checked_vectors(model: ConceptModel, onnx: bytes) -> tuple[dict[str, np.ndarray], float]:
    """Test vectors that the graph passes, and its largest gap from them."""
    # ONNX Runtime's errors have no base class of their own.
    with refusing(Exception, problem="ONNX Runtime cannot load its graph"):
        exported = predict.Model(onnx)
    for seed in _SEEDS:
        with collecting_warnings():  # they would be about the made-up inputs
            vectors = make_vectors(model, seed)
        with refusing(Exception, problem="ONNX Runtime cannot run its graph"):
            gaps = exported.gaps(vectors)
        output, gap = max(gaps.items(), key=lambda found: found[1])
        if gap <= predict.TOLERANCE:
            return vectors, gap
    raise InputError(
        f"the graph's '{output}' would differ from the model's by {gap:.2g}, and "
        f"{predict.TOLERANCE} is allowed. Nothing was written"
    )
