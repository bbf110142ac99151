"""`cbmlab annotate` and `cbmlab vocab`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from cbmlab.cli import flags
from cbmlab.errors import InputError
from cbmlab.inputs import guarding_inputs
from cbmlab.storage import beside, check_output_file

_OWN_FLAGS = {
    "data",
    "out",
    "annotator",
    "label_aware",
    "class_concepts",
    "seed",
    "device",
    "plugins",
}
OutFile = Annotated[
    Path, Option(metavar="FILE", help="The table to write; other files go beside it.")
]
Model = Annotated[
    str | None, Option(metavar="NAME", help="A hub name, a folder, or the server's name for it.")
]
BaseUrl = Annotated[
    str | None,
    Option(metavar="URL", help="An OpenAI-compatible server. Its key comes from CBMLAB_API_KEY."),
]


@flags.reads_data
@guarding_inputs()
def annotate(
    data: flags.Data,
    out: OutFile,
    annotator: Annotated[
        str, Option(metavar="NAME", help="similarity, crops, detector or chat.")
    ] = "similarity",
    model: Model = None,
    base_url: BaseUrl = None,
    templates: Annotated[
        list[str] | None,
        Option("--template", metavar="TEXT", help="Repeatable: a wording that holds {concept}."),
    ] = None,
    contrast: Annotated[
        str | None,
        Option(metavar="TEXT", help="For similarity: a prompt whose cosine is subtracted."),
    ] = None,
    label_aware: Annotated[
        bool,
        Option("--label-aware", help="Tell the annotator each image's class, as the paper does."),
    ] = False,
    class_concepts: Annotated[
        Path | None,
        Option(metavar="FILE", help="With --label-aware: the concepts to ask for each class."),
    ] = None,
    device: flags.Device = None,
    settings: flags.Settings = None,
    no_images: flags.NoImages = False,
    plugins: flags.Plugins = None,
    **reading: Any,
) -> None:
    """Score each image and concept with a vision-language model, and compare with any truth."""
    import cbmlab
    from cbmlab.auditing.wording.retelling import retelling

    _check_outputs(
        out, "provenance.json", "boxes.csv", "agreement.csv", "report.html", "report.private.js"
    )
    dataset = flags.load(data, reading)
    options = _options(
        settings, annotator, model=model, base_url=base_url, templates=templates, contrast=contrast
    )
    annotations = cbmlab.annotate(
        dataset,
        annotator,
        label_aware=label_aware,
        class_concepts=class_concepts,
        device=device,
        plugins=plugins,
        **options,
    )
    annotations.save(out)
    if dataset.truth is not None:
        agreement = cbmlab.agreement(annotations, dataset)
        print(f"{agreement}\n\nReport: {agreement.save(out, images=not no_images)}")
    print(f"{retelling(dataset.inputs.noun_in_reports)(repr(annotations))}: {out}")


@flags.reads_data
@guarding_inputs()
def vocab(
    data: flags.Data,
    out: OutFile,
    model: Model = None,
    base_url: BaseUrl = None,
    domain: Annotated[
        str | None, Option(metavar="TEXT", help="What the classes are kinds of, such as 'bird'.")
    ] = None,
    seed: Annotated[int, Option(help="For the language model's sampling.")] = 0,
    device: flags.Device = None,
    settings: flags.Settings = None,
    **reading: Any,
) -> None:
    """Propose a concept list for DATA's classes with a language model."""
    import cbmlab

    _check_outputs(out, "provenance.json", "dropped.csv")
    dataset = flags.load(data, reading)
    options = _options(settings, "vocab", model=model, base_url=base_url, domain=domain)
    proposal = cbmlab.propose_concepts(dataset, out, seed=seed, device=device, **options)
    print(f"{proposal}\nList to edit: {out}\nDropped, and why: {beside(out, 'dropped.csv')}")


def _check_outputs(out: Path, *endings: str) -> None:
    check_output_file(out)
    for ending in endings:
        check_output_file(beside(out, ending))


def _options(settings: list[str] | None, owner: str, **from_flags: object) -> dict[str, Any]:
    given = {
        key.removeprefix(f"{owner}."): value
        for key, value in flags.parse_settings(settings).items()
    }
    for key in given.keys() & _OWN_FLAGS:
        raise InputError(f"Give '{key}' as its own flag or argument, not with --option.")
    return {**given, **{key: value for key, value in from_flags.items() if value is not None}}
