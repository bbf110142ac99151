"""`export`: a folder with which a model can be used without cbmlab."""

import io
from pathlib import Path
from typing import Any

import numpy as np

from cbmlab.console import say
from cbmlab.encoders.hardware import Compute
from cbmlab.errors import InputError, errors_about, require_extra, require_vision
from cbmlab.exporting import predict
from cbmlab.exporting.card import model_card
from cbmlab.exporting.checking import checked_vectors
from cbmlab.exporting.description import metadata_of
from cbmlab.exporting.graph.tracing import as_onnx
from cbmlab.exporting.refusals import check_exportable
from cbmlab.folders import locked, new_result
from cbmlab.models.concept_model import ConceptModel, load_model
from cbmlab.models.internals import computing_on
from cbmlab.storage import PathLike, keeping_previous, read_contents, write_bytes

GRAPH = "model.onnx"
SCRIPT = "predict.py"
VECTORS = "test-vectors.npz"
CARD = "model-card.md"
_AS_THE_GRAPH = Compute("cpu", "float32")


def export(model: ConceptModel | PathLike, out: PathLike, *, plugins: Any = None) -> Path:
    """Write a model as ONNX, with `predict.py`, test vectors and a model card.

    Nothing is written unless the graph matches the model, in float32, within 0.001.

    Parameters
    ----------
    model : a model, or its folder. One that `run` or `repair` saved has verdicts and figures
    out : the folder to write. An earlier export in it is replaced
    plugins : as for `load_model`

    Returns
    -------
    The folder's path

    Raises
    ------
    InputError : for a model that cannot be exported, with the reason; or if that would overwrite
        files that aren't cbmlab's

    Examples
    --------
    >>> model = cbmlab.train(cbmlab.load_dataset("shapes", limit=40), "cbm", epochs=5)
    >>> sorted(file.name for file in cbmlab.export(model, "exported").glob("[!.]*"))
    ['model-card.md', 'model.onnx', 'predict.py', 'test-vectors.npz']
    """
    require_vision()
    require_extra("onnx", ("onnx", "onnxruntime", "onnxscript"), "Exporting")
    folder = Path(out)
    with locked(folder):
        _check_overwrites_nothing(folder)
        if not isinstance(model, ConceptModel):
            model = load_model(model, device=_AS_THE_GRAPH, plugins=plugins)
        model = computing_on(model, _AS_THE_GRAPH)
        with errors_about("This model cannot be exported"):
            check_exportable(model)
            say("Tracing the model")
            onnx = as_onnx(model, metadata_of(model))
            vectors, gap = checked_vectors(model, onnx)
        say(f"On {len(vectors['input'])} test vectors it is within {gap:.1e} of the model.")
        with new_result(folder, replaces=lambda _: False):
            write_bytes(folder / GRAPH, onnx)
            write_bytes(folder / VECTORS, _as_npz(vectors))
            texts = {
                SCRIPT: Path(predict.__file__).read_text("utf-8"),
                CARD: model_card(model, gap),
            }
            for name, text in texts.items():
                with keeping_previous(folder / name):  # its owner may have added to it
                    write_bytes(folder / name, text.encode())
    return folder


def _check_overwrites_nothing(folder: Path) -> None:
    ours = read_contents(folder)
    for name in (GRAPH, SCRIPT, VECTORS, CARD):
        if (folder / name).exists() and name not in ours:
            raise InputError(
                f"{folder / name} is not from cbmlab, and would be overwritten. Choose another "
                "folder."
            )


def _as_npz(arrays: dict[str, Any]) -> bytes:
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()
