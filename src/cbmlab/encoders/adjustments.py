"""Where cbmlab departs from a checkpoint's own way to embed an image."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from typing import Any

from cbmlab.cache import VectorCache
from cbmlab.encoders import timm_resnets
from cbmlab.encoders.checkpoints import (
    Checkpoint,
    find_checkpoint,
    known_revision,
    load_skeleton,
)
from cbmlab.encoders.plain_config import plain_config
from cbmlab.encoders.preparation import settings_of
from cbmlab.errors import InputError, MissingExtraError

_CLASS_TOKEN = re.compile("cls|class_(token|embedding)")


@dataclass(frozen=True)
class Adjustments:
    """Each is on only where it changes the embedding. Models of formats 1 to 5 have none."""

    uncropped: bool = False  # the whole image is squeezed in, where the preprocessor would crop
    mean_pooled: bool = False  # the network has neither a pooled output nor a class token

    @property
    def in_use(self) -> dict[str, bool]:
        """For provenance, and for the keys of caches and jobs."""
        return {name: True for name, is_on in asdict(self).items() if is_on}

    @classmethod
    def from_provenance(cls, backbone: Mapping[str, Any]) -> "Adjustments":
        return cls(*(bool(backbone.get(field.name)) for field in fields(cls)))


def needed_adjustments(checkpoint: Checkpoint) -> Adjustments:
    """Cached, since finding them may import transformers."""

    def find(_: list[int]) -> list[bytes]:
        found = Adjustments(_crops(checkpoint), _has_no_summary(checkpoint))
        return [json.dumps(found.in_use).encode()]

    cache = VectorCache({"input": "adjustments"})
    ((_, found),) = cache.stream_bytes([checkpoint.revision], find)
    return Adjustments.from_provenance(json.loads(found))


def known_adjustments(name: str) -> dict[str, bool]:
    """Those in use for a new model; none if that takes a download, or the network is unusable."""
    with suppress(InputError, MissingExtraError):
        if known_revision(name) is not None:
            return needed_adjustments(find_checkpoint(name)).in_use
    return {}


def _crops(checkpoint: Checkpoint) -> bool:
    settings = settings_of(checkpoint)
    return any(settings.get(name) for name in ("do_center_crop", "crop_pct"))


def _has_no_summary(checkpoint: Checkpoint) -> bool:
    if checkpoint.model_type == timm_resnets.MODEL_TYPE or plain_config(checkpoint):
        return False
    network = load_skeleton(checkpoint)
    pools = hasattr(network, "get_image_features") or getattr(network, "pooler", None) is not None
    return not pools and not any(_CLASS_TOKEN.search(name) for name in network.state_dict())
