"""What `predict.py` must know of a model. It is JSON in the graph's metadata, and never code."""

import json
import math
from typing import cast

from cbmlab.encoders.sentences import SentenceEncoder
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.featurisers.texts import TextFeaturiser
from cbmlab.models.internals import backbone_of, parts_of, target_of
from cbmlab.names import name_key
from cbmlab.readers.cells import BINARY
from cbmlab.report.questions import questions_of
from cbmlab.tables.table import FORMULA
from cbmlab.version import __version__

FORMAT = 1


def metadata_of(model: ConceptModel) -> dict[str, str]:
    concepts = [
        {
            "name": concept.name,
            "kind": concept.kind.name,
            "low": concept.kind.low,
            "high": concept.kind.high,
            "values": concept.kind.values_in_words,
        }
        for concept in model.vocabulary
    ]
    groups = {
        name_key(asked.title): dict(zip(map(name_key, asked.choices), asked.columns, strict=True))
        for asked in questions_of(model.vocabulary)
        if len(asked.columns) > 1
    }
    about = {
        "format": FORMAT,
        "version": __version__,
        "method": model.method,
        "target": target_of(model).kind,
        "classes": model.classes,
        "concepts": concepts,
        "groups": groups,
        "window": model.window,
        "feature_names": getattr(parts_of(model).featuriser, "columns", None),
        "words": {word: value for word, value in BINARY.items() if not math.isnan(value)},
        "formula": FORMULA,
    }
    if isinstance(parts_of(model).featuriser, TextFeaturiser):
        encoder = cast(SentenceEncoder, backbone_of(model))
        about |= {"prompt": encoder.settings.prompt, "lower_case": encoder.settings.is_lower_case}
        return {"cbmlab": json.dumps(about), "tokenizer": encoder.tokenizer.to_str()}
    return {"cbmlab": json.dumps(about)}
