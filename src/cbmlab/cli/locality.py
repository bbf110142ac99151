"""`cbmlab locality`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from cbmlab.cli import flags


@flags.reads_data
def locality(
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved model's folder.")],
    data: flags.Data,
    out: flags.Out,
    budget: Annotated[
        int, Option(metavar="N", help="The most passes through the model; images are sampled.")
    ] = 1000,
    split: Annotated[
        str, Option(metavar="ROWS", help="The rows to test: test, val, train or all.")
    ] = "test",
    seed: Annotated[int, Option(help="Decides the sample, the controls and the donors.")] = 0,
    device: flags.Device = None,
    no_images: flags.NoImages = False,
    plugins: flags.Plugins = None,
    **reading: Any,
) -> None:
    """Test whether each concept depends on its own region, by hiding and swapping regions."""
    from cbmlab.auditing.locality.result import check_locality_folder
    from cbmlab.models.concept_model import check_window, load_model
    from cbmlab.pipeline import locality as testing
    from cbmlab.readers.regions.reading import check_region_names

    check_locality_folder(out)
    fitted = load_model(model, device=device, plugins=plugins)
    check_window(fitted, reading["window"])
    dataset = flags.load(data, reading)
    if reading["regions"] and not any(concept.region for concept in dataset.vocabulary):
        check_region_names(reading["regions"], fitted.vocabulary)
    result = testing.locality(fitted, dataset, budget=budget, split=split, seed=seed)
    print(f"{result}\n\nReport: {result.save(out, images=not no_images)}")
