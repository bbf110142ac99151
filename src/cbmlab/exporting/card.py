"""`model-card.md`: what a model is, what its audit found, and where it stops."""

from collections import Counter
from importlib.resources import files
from pathlib import PureWindowsPath

import jinja2

from cbmlab.auditing.references import ALL_MEANINGS
from cbmlab.auditing.verdicts import FAILED, FEW_TEST_ROWS, UNSETTLED, VERDICTS
from cbmlab.auditing.wording.retelling import retelling
from cbmlab.errors import counted
from cbmlab.exporting.graph.resizing import OPSET
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.featurisers.images import ImageFeaturiser
from cbmlab.models.featurisers.texts import TextFeaturiser
from cbmlab.models.internals import contrary_of, parts_of, target_of
from cbmlab.report.tables import escape_markdown
from cbmlab.version import __version__


def model_card(model: ConceptModel, gap: float) -> str:
    """`gap` is the graph's largest from the test vectors."""
    cbm = parts_of(model)
    counts = Counter(model.verdicts.values())
    environment = jinja2.Environment(
        finalize=lambda value: escape_markdown(str(value)),  # so that every name stays text
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    template = files("cbmlab.exporting").joinpath("card.md.jinja").read_text("utf-8")
    return environment.from_string(template).render(
        model=model,
        cbm=cbm,
        target=target_of(model),
        reads_images=isinstance(cbm.featuriser, ImageFeaturiser),
        reads_texts=isinstance(cbm.featuriser, TextFeaturiser),
        backbone=_backbone_name(model),
        audit=model.provenance.get("audit"),
        meanings=ALL_MEANINGS,
        retell=retelling("text" if isinstance(cbm.featuriser, TextFeaturiser) else "image"),
        few_test_rows=FEW_TEST_ROWS,
        verdicts=[(name, counts[name], VERDICTS[name]) for name in VERDICTS if counts[name]],
        failed=sum(counts[name] for name in FAILED),
        unsettled=sum(counts[name] for name in UNSETTLED),
        contrary=contrary_of(model),
        gap=gap,
        opset=OPSET,
        version=__version__,
        counted=counted,
    )


def _backbone_name(model: ConceptModel) -> str:
    """A folder's path stays on this computer."""
    name = str(model.backbone["model"])
    path = PureWindowsPath(name)  # which takes either slash
    return path.name if path.root else name
