"""`train`, for one model; and `run`, from labelled images to models and a report on them."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from cbmlab.auditing.api import check_model_names
from cbmlab.auditing.result import Audit
from cbmlab.console import say
from cbmlab.data.annotations import Annotations
from cbmlab.data.dataset import Dataset, check_is_dataset
from cbmlab.data.images.loader import check_images
from cbmlab.data.splits import check_seed
from cbmlab.encoders.hardware import Compute, as_compute
from cbmlab.errors import InputError, listing, warn
from cbmlab.folders import locked, new_result
from cbmlab.inputs import guarding_inputs, note_output
from cbmlab.metrics.registry import check_affordable, choose_metrics
from cbmlab.models.concept_model import ConceptModel
from cbmlab.models.heads.bottlenecks import check_bottleneck
from cbmlab.models.method import Method
from cbmlab.models.methods import find_method, known_methods
from cbmlab.pipeline import steps
from cbmlab.pipeline.calls import Call
from cbmlab.pipeline.default_method import default_method
from cbmlab.pipeline.evaluation import LOCALITY_BUDGET, make_evaluation
from cbmlab.pipeline.learning import learn, with_workload
from cbmlab.pipeline.outcomes import audit_outcomes, save_outcomes, train_outcomes
from cbmlab.pipeline.remedies import judging_keywords, remedies_of_run, with_more_data
from cbmlab.pipeline.spec import SIMILARITY_MODEL, ModelSpec, make_specs, present
from cbmlab.pipeline.split_record import SplitRecord
from cbmlab.plugins import Plugins, load_plugins
from cbmlab.storage import PathLike, check_results_folder


def train(
    data: Dataset,
    method: str | Method | None = None,
    *,
    annotations: Annotations | PathLike | None = None,
    backbone: PathLike | None = None,
    bottleneck: str | None = None,
    seed: int = 0,
    device: str | None = None,
    plugins: Any = None,
    positive: Any = None,
    sensitivity: float | None = None,
    **options: Any,
) -> ConceptModel:
    """Train one CBM on the train rows, stopping by the val rows. Test rows take no part.

    Parameters
    ----------
    data : from `load_dataset`
    method : a name or a `Method`; by default the best that applies, which for images with true
        concepts is "tuned-cbm"
    annotations : from `annotate`, or their file; by default the method's usual annotator runs
    backbone : the network, by hub name or folder; by default the method's own
    bottleneck : "logits", "debiased", "probabilities" or "hard", if not the method's own
    seed : for the starting weights and the order of batches
    device : "cpu", "cuda", "cuda:N" or "mps"; by default the best present
    plugins : files, modules or objects whose methods and annotators can then be named
    positive, sensitivity : a class, and the share of it that the model should find. It is then
        predicted from a threshold, which is chosen on the training rows and saved with the model
    options : the method's settings, such as `lam=1e-3`, `unfreeze=5` or `annotator="chat"`

    Returns
    -------
    ConceptModel

    Raises
    ------
    InputError : for an unknown method or option, or data that the method cannot learn from

    Examples
    --------
    >>> model = cbmlab.train(cbmlab.load_dataset("shapes", limit=40), "cbm", lam=1e-3, epochs=5)
    >>> model.weights.shape
    (2, 42)
    """
    check_is_dataset(data)
    check_bottleneck(bottleneck)
    seed = check_seed(seed)
    if positive is not None and sensitivity is None:
        raise InputError("In training, positive only sets a threshold. Give a sensitivity too.")
    evaluation = make_evaluation(positive=positive, sensitivity=sensitivity).checked(data)
    offered = load_plugins(plugins)
    compute = as_compute(device)
    sources = present(backbone=backbone, annotations=annotations)
    recipe = find_method(method or default_method(data, sources, compute), offered)
    own = {key if "." in key else f"{recipe.name}.{key}": value for key, value in options.items()}
    own |= present(backbone=backbone, bottleneck=bottleneck)
    (spec,) = make_specs({recipe.name: recipe}, own, offered)
    given = steps.open_annotations(annotations)
    if spec.reads_annotations:  # else they only name the backbone, and needn't cover the data
        given = steps.given_annotations(given, data)
    setup = steps.set_up(spec, data, given, compute)
    steps.warn_of_unused([setup])
    return learn(with_workload(setup, evaluation), setup.annotations(), seed, evaluation).model


@guarding_inputs()
def run(
    data: Dataset | PathLike,
    methods: str | Method | Sequence[str | Method] | None = None,
    out: PathLike | None = None,
    *,
    annotations: Annotations | PathLike | None = None,
    model: PathLike | None = None,
    backbone: PathLike | None = None,
    bottleneck: str | None = None,
    seed: int = 0,
    device: str | None = None,
    options: Mapping[str, Any] | None = None,
    folds: int | None = None,
    positive: Any = None,
    sensitivity: float | None = None,
    by: str | Sequence[str] | None = None,
    locality: bool = True,
    locality_budget: int = LOCALITY_BUDGET,
    metrics: Any = None,
    images: bool = True,
    plugins: Any = None,
    verbose: bool = False,
    **data_options: Any,
) -> Audit:
    """Annotate, train and audit each method, and write the models and one report to `out`.

    Parameters
    ----------
    data : a data set, or anything that `load_dataset` reads
    methods : one or several, as for `train`; by default the best that applies
    out : the folder for the report, and for each method's `model` and `scores.csv`
    annotations : in place of each method's annotator; the `cbm` methods still learn the truth
    model : the similarity model
    backbone : the network under the concepts; by default each method's own
    bottleneck : "logits", "debiased", "probabilities" or "hard": what the heads read; by default
        each method's own. The report then compares the four
    seed : changes training alone
    device : "cpu", "cuda", "cuda:N" or "mps"; by default the best present
    options : settings such as {"lam": 1e-3} for every method that has it, or {"cbm.lam": 1e-3}
    folds : judge every row by cross-validation with this many folds, in place of DATA's split.
        `split_seed` deals them, and the saved model learns from all the rows
    positive : the class for sensitivity, specificity and predictive values
    sensitivity : the share of that class to find, as for `train`
    by : columns that form subgroups, such as "meta:age"
    locality : whether to run the locality test, where judged rows have marks of regions
    locality_budget : the most passes through each model for that
    metrics : as for `audit`
    images : whether the report shows thumbnails
    plugins : files, modules or objects whose methods, metrics and annotators can then be named
    verbose : whether the result prints every finding, and not one screen
    data_options : for `load_dataset`

    Returns
    -------
    Audit, with a row for each method

    Raises
    ------
    InputError : before any long work, for a wrong name, option, image or folder, or if another
        command is writing that folder

    Examples
    --------
    >>> result = cbmlab.run("shapes", "cbm", "results", limit=60, options={"epochs": 5}, metrics=[])
    >>> result.summary.index[0]
    'cbm'
    """
    if out is None:
        raise InputError('Name the folder for the results, as in out="results".')
    offered = load_plugins(plugins)
    flags = present(backbone=backbone, bottleneck=bottleneck, **{SIMILARITY_MODEL: model})
    settings = {**(options or {}), **flags}
    folder = check_results_folder(out)

    def specs_of(named: str | Method | Sequence[str | Method]) -> list[ModelSpec]:
        listed = [named] if isinstance(named, str | Method) else named
        recipes = [find_method(method, offered) for method in listed]
        found = make_specs(_by_name(recipes), settings, offered)
        for spec in found:
            note_output(folder / spec.name / "scores.csv")
        return found

    specs = [] if methods is None else specs_of(methods)
    seed = check_seed(seed)
    compute = as_compute(device)
    chosen = choose_metrics(metrics, offered)
    evaluation = make_evaluation(
        folds,
        positive,
        sensitivity,
        by,
        data_options.get("split_seed", 0),
        locality,
        locality_budget,
    )
    if folds is not None and isinstance(data, Dataset):
        data_options.pop("split_seed", None)  # which still deals the folds of loaded data
    reading = Call("run", data, {**data_options, "annotations": annotations, "seed": seed})
    with locked(folder):
        sides = SplitRecord(folder)
        data = sides.kept(evaluation.prepared(steps.load(data, data_options)))
        if folds is not None:
            say(f"That split is set aside: each image is judged once, in one of {folds} folds.")
        check_affordable(chosen, data.truth)
        sources = settings | present(annotations=annotations)
        specs = specs or specs_of(default_method(data, sources, compute))
        setups = _set_up_all(specs, data, annotations, compute)
        _warn_of_untrained_classes(data)
        check_images(data.images)
        evaluation = evaluation.checked(data)

        outcomes = train_outcomes(setups, seed, evaluation, images)
        models = {name: outcome.model for name, outcome in outcomes.items()}
        origin = steps.origin_of(data, data_options, seed, models)
        named = [spec.name for spec in specs]
        modules = _plugin_sources(offered, specs)
        whole = reading.but(**judging_keywords(evaluation), plugins=modules, out=out)
        whole = whole.but(methods=methods and named, options=options, model=model)
        more = with_more_data(whole.but(backbone=backbone, bottleneck=bottleneck), data)
        result = replace(
            audit_outcomes(outcomes, chosen, images),
            title=f"Concept audit of {steps.short_source(data)}",
            origin=origin | {"evaluation": asdict(evaluation)},
            remedies={
                spec.name: remedies_of_run(
                    spec,
                    reading,
                    data,
                    folder / spec.name,
                    folder,
                    modules,
                    evaluation,
                    named,
                    more,
                )
                for spec in specs
            },
        )
        audit = Audit(result, verbose)
        with new_result(folder):
            steps.write_split(folder / "split.csv", data, evaluation.fold_of_rows(data))
            if folds is None:
                sides.record(data)
            save_outcomes(folder, outcomes, result, data)
            audit.save(folder)
    return audit


def _plugin_sources(offered: Plugins, specs: Sequence[ModelSpec]) -> list[object]:
    """The files and modules, and any method that was given as an object."""
    named = known_methods(load_plugins(sources := list(offered.flags[1::2])))
    return [*sources, *(spec.method for spec in specs if spec.method.name not in named)]


def _warn_of_untrained_classes(data: Dataset) -> None:
    if untrained := set(data.classes) - set(data.labels[data.split == "train"]):
        warn(
            f"No train rows have the class {listing(sorted(untrained))}, so it is never predicted."
        )


def _by_name(methods: Sequence[Method]) -> dict[str, Method]:
    if not methods:
        raise InputError("Name at least one method to train.")
    named: dict[str, Method] = {}
    for method in methods:
        if named.setdefault(method.name, method) != method:
            raise InputError(f"Two methods are called '{method.name}'. Rename one.")
    check_model_names(named)
    return named


def _set_up_all(
    specs: Sequence[ModelSpec],
    data: Dataset,
    annotations: Annotations | PathLike | None,
    compute: Compute,
) -> list[steps.Setup]:
    """Each file of annotations is read once."""
    sources = [spec.annotations or annotations for spec in specs]
    read = {source: steps.given_annotations(source, data) for source in dict.fromkeys(sources)}
    setups = [
        steps.set_up(spec, data, read[source], compute)
        for spec, source in zip(specs, sources, strict=True)
    ]
    steps.warn_of_unused(setups)
    return setups
