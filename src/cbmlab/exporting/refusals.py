"""The models that are known, before any work, to have no faithful graph."""

from cbmlab.data.images.decoding import EarlyReading
from cbmlab.data.kinds import KINDS
from cbmlab.errors import InputError
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.featurisers.features import GivenFeaturiser
from cbmlab.models.featurisers.images import ImageFeaturiser
from cbmlab.models.featurisers.texts import TextFeaturiser
from cbmlab.models.heads.linear import LinearHead
from cbmlab.models.internals import parts_of
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.networks import NetworkConcepts

_KNOWN = {
    ImageFeaturiser,
    TextFeaturiser,
    GivenFeaturiser,
    Extractor,
    LinearHead,
    *map(type, KINDS.values()),
}


def check_exportable(model: ConceptModel) -> None:
    cbm = parts_of(model)
    if isinstance(cbm.concept_layer, NetworkConcepts):
        raise InputError(
            f"'{model.method}' is a plugin's own network, and cbmlab cannot tell whether that "
            "holds training rows. Hand over the saved model, with the plugin"
        )
    for part in (cbm.featuriser, cbm.concept_layer, cbm.head, *model.vocabulary.kinds):
        if type(part) not in _KNOWN:
            raise InputError(f"its {type(part).__name__} has no form in ONNX")
    is_early = isinstance(getattr(cbm.featuriser, "reading", None), EarlyReading)
    if is_early or cbm.calibration is None or cbm.outliers is None:
        raise InputError(
            "it is from an earlier cbmlab, which read its inputs in another way. Train it again"
        )
