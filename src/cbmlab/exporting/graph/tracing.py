"""From a model to the bytes of its ONNX file."""

import logging
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from cbmlab.encoders.encoder import ImageEncoder
from cbmlab.encoders.sentences import SentenceEncoder
from cbmlab.errors import InputError
from cbmlab.exporting.graph.deciding import OUTPUTS, decide
from cbmlab.exporting.graph.featurising import ImageFeatures
from cbmlab.exporting.graph.resizing import OPSET, translations
from cbmlab.exporting.graph.texts import TextFeatures
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.featurisers.images import ImageFeaturiser
from cbmlab.models.featurisers.texts import TextFeaturiser
from cbmlab.models.internals import backbone_of, parts_of

_MOST_BYTES = 2_000_000_000  # protobuf holds 2 GiB


def as_module(model: ConceptModel) -> Any:
    """A torch module from one input and its corrections to `OUTPUTS`."""
    import torch

    featuriser = parts_of(model).featuriser
    read: ImageFeatures | TextFeatures | None = None
    if isinstance(featuriser, ImageFeaturiser):
        read = ImageFeatures(featuriser, cast(ImageEncoder, backbone_of(model)))
    elif isinstance(featuriser, TextFeaturiser):
        read = TextFeatures(featuriser, cast(SentenceEncoder, backbone_of(model)))

    class Exported(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.networks = torch.nn.ModuleList(read.modules if read else [])

        def forward(self, given: torch.Tensor, corrections: torch.Tensor) -> tuple[Any, ...]:
            features, read_out = read(given) if read else (given.double(), given.double())
            return decide(model, features, read_out, corrections)

    return Exported().eval().requires_grad_(False)


def as_onnx(model: ConceptModel, metadata: Mapping[str, str]) -> bytes:
    import torch

    any_size = None
    if isinstance(parts_of(model).featuriser, ImageFeaturiser):
        name = "image"
        given = torch.zeros((48, 64, 3), dtype=torch.uint8)
        any_size = {0: "height", 1: "width"}
    elif isinstance(parts_of(model).featuriser, TextFeaturiser):
        name = "tokens"
        given = torch.zeros((2, 5), dtype=torch.int64)
        any_size = {0: "pieces", 1: "length"}
    else:
        name = "features"
        given = torch.zeros(model.backbone["width"])
    module = as_module(model)
    try:
        with _quietly():
            program = torch.onnx.export(
                module,
                (given, torch.zeros(len(model.vocabulary), dtype=torch.float64)),
                input_names=[name, "corrections"],
                output_names=OUTPUTS,
                dynamic_shapes=(any_size, None),
                opset_version=OPSET,
                custom_translation_table=translations(),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise InputError(f"torch cannot write its network as ONNX ({cause})") from error
    assert program is not None
    return _serialised(program, metadata)


def _serialised(program: Any, metadata: Mapping[str, str]) -> bytes:
    graph = program.model.graph
    size = sum(weights.const_value.nbytes for weights in graph.initializers.values())
    if size > _MOST_BYTES:
        raise InputError(
            f"its weights take {size / 1e9:.1f} GB, and an ONNX file holds 2. Train it on a "
            "smaller backbone"
        )
    # The exporter notes each node's stack trace, with this computer's paths.
    for part in (graph, *graph.all_nodes(), *graph.inputs, *graph.initializers.values()):
        for noted in (part, *getattr(part, "outputs", ())):
            noted.metadata_props.clear()
    program.model.metadata_props.update(metadata)
    return bytes(program.model_proto.SerializeToString())


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter's notices are about its own workings."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
