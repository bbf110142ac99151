"""`propose_concepts`: from class names to an editable concept list."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import Field

from cbmlab.annotators.chat.client import Server, ServerOptions
from cbmlab.annotators.prompts import spoken
from cbmlab.data.dataset import Dataset, check_has_images
from cbmlab.data.images.loader import check_images
from cbmlab.data.splits import check_seed, stratified_sample
from cbmlab.encoders.encoder import DEFAULT_MODEL, open_encoder
from cbmlab.encoders.hardware import as_compute
from cbmlab.encoders.sentences import open_sentence_encoder
from cbmlab.errors import InputError, counted, warn
from cbmlab.inputs import guarding_inputs, note_input
from cbmlab.options import without_secrets
from cbmlab.readers.loading import load_dataset
from cbmlab.storage import PathLike, beside, check_output_file, keeping_previous, write_json
from cbmlab.tables.table import write_table
from cbmlab.version import __version__
from cbmlab.vocab.filter import cannot_be_seen, never_fire, reasons_to_drop, text_likeness
from cbmlab.vocab.generate import LocalWriter, ServerWriter, generate

FORMAT = 1
DEFAULT_WRITER = "HuggingFaceTB/SmolLM2-360M-Instruct"


class ProposalOptions(ServerOptions):
    model: str | None = Field(
        default=None, description="The language model; by default SmolLM2-360M."
    )
    domain: str | None = Field(
        default=None, description="What the classes are kinds of, such as 'bird'."
    )
    samples: int = Field(default=2, ge=1, description="Replies to each question about each class.")
    max_tokens: int = Field(default=96, ge=8, description="The longest reply.")
    similarity_model: str = Field(
        default=DEFAULT_MODEL, description="Checks that each concept fires on some image."
    )
    sentence_model: str = Field(
        default="sentence-transformers/all-mpnet-base-v2",
        description="Compares the concepts' meanings.",
    )
    images: int = Field(
        default=300, ge=1, description="Train images on which each concept should fire."
    )


@dataclass(frozen=True, eq=False, repr=False)
class Proposal:
    """Concepts from a language model. Made by `propose_concepts`.

    Attributes
    ----------
    concepts : a row for each that was kept: name, classes, flags
    dropped : a row for each of the others: name, classes, reason
    provenance : the settings, and every prompt and raw reply

    Examples
    --------
    >>> server = {"model": "llama3.2", "base_url": "http://localhost:11434/v1"}
    >>> proposal = cbmlab.propose_concepts(cbmlab.load_dataset("shapes", limit=40), **server)
    >>> proposal.save("proposed.csv")
    """

    concepts: pd.DataFrame
    dropped: pd.DataFrame
    provenance: Mapping[str, Any]

    def __repr__(self) -> str:
        flags = self.concepts["flags"].str.split(" | ", regex=False).explode().value_counts()
        flagged = "".join(f"; {n} flagged '{flag}'" for flag, n in flags.items() if flag)
        proposed = counted(len(self.concepts), "concept")
        return f"Proposed {proposed}{flagged}; dropped {len(self.dropped)}."

    def save(self, path: PathLike) -> None:
        """Write the list and, beside it, `.dropped.csv` and `.provenance.json`.

        A different list that is already there may hold edits, so it is kept as `.previous-1`.
        """
        path = check_output_file(path)
        write_table(beside(path, "dropped.csv"), self.dropped)
        write_json(
            beside(path, "provenance.json"), {"format": FORMAT, "provenance": self.provenance}
        )
        with keeping_previous(path) as kept:
            write_table(path, self.concepts)
        if kept.exists():
            warn(f"{path} held another list, which is now {kept}.")


@guarding_inputs()
def propose_concepts(
    data: Dataset | PathLike,
    out: PathLike | None = None,
    *,
    seed: int = 0,
    device: str | None = None,
    **options: Any,
) -> Proposal:
    """Ask a language model for each class's visual concepts, then filter and flag them.

    Parameters
    ----------
    data : a data set, or anything that `load_dataset` reads; its classes must have names
    out : a file for the concept list, if it is to be saved
    seed : for the language model's sampling
    device : "cpu", "cuda", "cuda:N" or "mps"; by default the best present
    options : such as `model`, `base_url` and `domain`

    Returns
    -------
    Proposal, whose `concepts["name"]` is a concept list for `load_dataset`, as `out` is

    Raises
    ------
    InputError : if the classes are numbers, or no usable concept comes

    Examples
    --------
    >>> server = {"model": "llama3.2", "base_url": "http://localhost:11434/v1"}
    >>> list(cbmlab.propose_concepts(cbmlab.load_dataset("shapes", limit=40), **server).concepts)
    ['name', 'classes', 'flags']
    """
    data = data if isinstance(data, Dataset) else load_dataset(data)
    if out is not None:
        note_input(Path(data.source))
        check_output_file(out)
    settings = ProposalOptions.parse(options, "vocab")
    seed = check_seed(seed)
    compute = as_compute(device)
    check_has_images(data, "Proposing concepts")
    if all(label.lstrip("-").isdecimal() for label in data.classes):
        raise InputError(
            f"The classes of {data.source} are numbers. A language model needs their names."
        )
    seen = data.take(data.split != "test") if (data.split != "test").any() else data
    seen = seen.take(stratified_sample(seen.labels, seen.split, settings.images, seed=0))
    check_images(seen.images)
    writer = (
        LocalWriter(settings.model or DEFAULT_WRITER, compute)
        if settings.base_url is None
        else ServerWriter(Server(settings.model, settings))
    )
    encoder = open_encoder(settings.similarity_model, compute)
    sentences = open_sentence_encoder(settings.sentence_model, compute)

    exchanges = generate(
        writer,
        data.classes,
        settings.domain,
        samples=settings.samples,
        max_tokens=settings.max_tokens,
        seed=seed,
    )
    origins: dict[str, dict[str, None]] = {}
    for exchange in exchanges:
        for name in exchange.items:
            origins.setdefault(name, {})[exchange.label] = None
    likeness = text_likeness(sentences, encoder)
    reasons = reasons_to_drop(list(origins), [spoken(c) for c in data.classes], likeness)
    names = [name for name in origins if name not in reasons]
    if not names:
        raise InputError(
            f"No usable concept came from '{writer.identity['model']}'. Its first reply was "
            f"{exchanges[0].reply[:120]!r}. Try another model, or a larger max_tokens."
        )
    flags = {
        "not visual": cannot_be_seen(names, sentences),
        "never fires": never_fire(names, encoder.embed(seen.images), encoder),
    }
    raised = [" | ".join(flag for flag in flags if flags[flag][i]) for i in range(len(names))]

    def table(listed: list[str], **more: list[str]) -> pd.DataFrame:
        classes = [" | ".join(origins[name]) for name in listed]
        return pd.DataFrame({"name": listed, "classes": classes, **more}, dtype="str")

    provenance = {
        "cbmlab": __version__,
        "seed": seed,
        "options": without_secrets(settings.model_dump()),
        "models": [writer.identity, encoder.provenance, sentences.provenance],
        "exchanges": [asdict(exchange) for exchange in exchanges],
    }
    dropped = table(list(reasons), reason=list(reasons.values()))
    proposal = Proposal(table(names, flags=raised), dropped, provenance)
    if out is not None:
        proposal.save(out)
    return proposal
