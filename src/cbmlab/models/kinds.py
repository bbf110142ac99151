"""The kinds of each part. A new one is a module, and its name here."""

from cbmlab.models.featurisers.base import Featuriser
from cbmlab.models.featurisers.features import GivenFeaturiser
from cbmlab.models.featurisers.images import ImageFeaturiser
from cbmlab.models.featurisers.texts import TextFeaturiser
from cbmlab.models.heads.linear import LinearHead
from cbmlab.models.layers.extractor import Extractor
from cbmlab.models.networks import NetworkConcepts, NetworkHead
from cbmlab.models.parts import ConceptLayer, LabelHead, SideChannel, by_kind

FEATURISERS: dict[str, type[Featuriser]] = by_kind(ImageFeaturiser, TextFeaturiser, GivenFeaturiser)
CONCEPT_LAYERS: dict[str, type[ConceptLayer]] = by_kind(Extractor, NetworkConcepts)
HEADS: dict[str, type[LabelHead]] = by_kind(LinearHead, NetworkHead)
SIDE_CHANNELS: dict[str, type[SideChannel]] = by_kind(SideChannel)
