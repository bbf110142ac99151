"""`locality`, for any model; and the same test for the models of a run or a study."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from cbmlab.auditing.locality.functions import REPEATS, ScoreFunction, names_given_by
from cbmlab.auditing.locality.measuring import Outputs, measure
from cbmlab.auditing.locality.plan import Plan, Targets, make_plan
from cbmlab.auditing.locality.records import LocalityResult
from cbmlab.auditing.locality.result import Locality
from cbmlab.console import say
from cbmlab.data.cases import in_cases_of
from cbmlab.data.dataset import Dataset, check_has_images, check_is_dataset
from cbmlab.data.levels import sides_of
from cbmlab.data.splits import check_seed
from cbmlab.data.vocabulary import Concept, Vocabulary
from cbmlab.errors import InputError, check_whole_number, counted, listing, unknown_name
from cbmlab.models import probing
from cbmlab.models.concept_model import ConceptModel, inputs_of, learned_from
from cbmlab.names import positions
from cbmlab.pipeline.evaluation import Evaluation

_SPLITS = ("test", "val", "train", "all")


def locality(
    model: ConceptModel | Callable[[list[Any]], Any],
    data: Dataset,
    *,
    budget: int = 1000,
    split: str = "test",
    names: Sequence[str] | None = None,
    head: Callable[[np.ndarray], Any] | None = None,
    batch_size: int = 16,
    seed: int = 0,
) -> Locality:
    """Test whether each concept depends on its own region, by hiding and swapping regions.

    Parameters
    ----------
    model : a `ConceptModel`, or any function from a list of n PIL images to (n, k) scores
    data : from `load_dataset`, with regions. Swapping needs true concepts too
    budget : the most passes of an image through the model; images are sampled to fit
    split : the rows to test: "test", "val", "train" or "all". Under "test" and "all", those that
        a `ConceptModel` learned from are left out
    names : a function's k concepts; by default its data frame's columns, else the data's concepts
    head : for a function's effect on the label: from an (n, k) array to (n, classes) logits
    batch_size : how many images a function is given at once
    seed : decides the sample, the controls and the donors

    Returns
    -------
    Locality

    Raises
    ------
    InputError : if none of those rows has marks, or the model's scores don't fit the concepts

    Examples
    --------
    >>> data = cbmlab.load_dataset("shapes", limit=40, concepts=["red wall"])
    >>> def redness_of_top(images):
    ...     return [[np.asarray(image)[:10, :, 0].mean()] for image in images]
    >>> cbmlab.locality(redness_of_top, data, budget=30).value > 10
    True
    """
    check_is_dataset(data)
    check_has_images(data, "The locality test")
    check_whole_number(budget, "The budget")
    check_whole_number(batch_size, "The batch size")
    seed = check_seed(seed)
    rows = _marked_rows(data, split)
    if isinstance(model, ConceptModel):
        if names is not None or head is not None:
            raise InputError("names= and head= are for a function. A ConceptModel has its own.")
        title = model.method
        if split in ("test", "all"):
            rows = _unseen_rows(model, data, rows)
        result = locality_of_models({0: model}, data, rows, budget=budget, seed=seed)
    elif callable(model):
        title = "the model"
        names = _column_names(model, names, data, rows)
        function = ScoreFunction(model, names, head, batch_size)
        result = _locality_of_function(function, data, rows, budget, seed)
    else:
        raise InputError(
            "model must be a ConceptModel, as load_model gives, or a function from a list of "
            f"images to scores, not a {type(model).__name__}."
        )
    if result.concepts is None:
        raise InputError(f"The locality test cannot be run. {result.reason}")
    about = {"data": data.source, "split": split, "budget": budget}
    return Locality(replace(result, provenance={**result.provenance, **about}), title)


def judged_locality(
    model: ConceptModel,
    fold_models: Mapping[str, ConceptModel],
    data: Dataset,
    evaluation: Evaluation,
) -> LocalityResult | None:
    """On the test rows; or under folds, each row by the fold's model that never saw it.

    None if the test is off, or none of those rows has marks.
    """
    rows = evaluation.locality_rows(data)
    if evaluation.locality_budget is None or not len(rows):
        return None
    if model.discovered:
        return LocalityResult(reason="Its concepts are discovered units, which have no regions.")
    return locality_of_models(
        fold_models or {"": model},
        data,
        rows,
        budget=evaluation.locality_budget,
        folds=evaluation.fold_of_rows(data),
    )


def locality_of_models(
    models: Mapping[Any, ConceptModel],
    data: Dataset,
    rows: np.ndarray,
    *,
    budget: int,
    seed: int = 0,
    folds: np.ndarray | None = None,
) -> LocalityResult:
    """One model; or, by fold, those that never saw the rows of each of `folds`."""
    first = next(iter(models.values()))
    data = replace(data, inputs=inputs_of(first, data))  # edits start from what the model reads
    shared = Vocabulary(tuple(c for c in first.vocabulary.read if _is_in_all(c.name, models)))
    targets, notes = _targets(shared, data)
    view_of = cache(partial(probing.view_of, first))
    plan = _plan(data, rows, targets, budget=budget, seed=seed, view_of=view_of, folds=folds)
    if isinstance(plan, str):
        return LocalityResult(reason=plan)
    _announce(plan, plan.passes)

    images = [image for case in plan.cases for image in case.images]
    sources = np.array([case.row for case in plan.cases for _ in case.images])
    scores = np.empty((len(images), len(shared)))
    classes = sorted({name for model in models.values() for name in model.classes})
    probabilities = np.zeros((len(images), len(classes)))
    for fold, model in models.items():
        own = np.arange(len(images)) if folds is None else np.flatnonzero(folds[sources] == fold)
        if len(own):
            found, chances = probing.scores_and_probabilities(model, [images[i] for i in own])
            scores[own] = found[:, np.array(positions(shared.names, model.vocabulary.names))]
            probabilities[own[:, None], np.searchsorted(classes, model.classes)] = chances
    return replace(measure(plan, Outputs(scores, probabilities)), notes=notes)


def _is_in_all(name: str, models: Mapping[Any, ConceptModel]) -> bool:
    return len(models) == 1 or all(name in model.vocabulary.names for model in models.values())


def _locality_of_function(
    function: ScoreFunction, data: Dataset, rows: np.ndarray, budget: int, seed: int
) -> LocalityResult:
    targets, notes = _targets(Vocabulary(tuple(map(Concept, function.names))), data)
    extra = REPEATS + 1  # and one for the names of its columns
    plan = _plan(data, rows, targets, budget=budget - extra, seed=seed)
    if isinstance(plan, str):
        return LocalityResult(reason=plan)
    passes = plan.passes + min(REPEATS, plan.passes) + 1
    _announce(plan, passes)
    result = measure(plan, function.outputs(plan))
    return replace(result, notes=notes, provenance={**result.provenance, "passes": passes})


def _marked_rows(data: Dataset, split: str) -> np.ndarray:
    if split not in _SPLITS:
        raise unknown_name("split", split, _SPLITS)
    if data.regions is None:
        raise InputError(
            f"{data.source} has no regions. Give points, boxes or masks for some test images with "
            "--regions FILE, or load_dataset(regions=...)."
        )
    chosen = data.judged if split == "test" else (data.split == split) | (split == "all")
    rows = np.flatnonzero(data.regions.marked & chosen)
    if not len(rows):
        raise InputError(
            f"No {split} image of {data.source} has marks. Mark some. Or, if the model never saw "
            'the images that are marked, test those with --split all, or split="all".'
        )
    return rows


def _unseen_rows(model: ConceptModel, data: Dataset, rows: np.ndarray) -> np.ndarray:
    """A model is most local on the images, and the marks, that it learned from."""
    cases = data.cases
    related = in_cases_of(np.isin(np.arange(len(data)), rows), cases)
    is_known = np.zeros(len(data), dtype=bool)
    is_known[related] = learned_from(model, data.take(related).images)
    unseen = rows[~in_cases_of(is_known, cases)[rows]]
    if not len(unseen):
        raise InputError(
            f"The model learned from all {counted(len(rows), 'marked image')} here, so none can "
            "test it. Mark images that it never saw. A run with --folds has tested each image by "
            "a model that never saw it: see its report."
        )
    if len(unseen) < len(rows):
        say(f"Leaving out {counted(len(rows) - len(unseen), 'image')} that the model learned from")
    return unseen


def _column_names(
    function: Callable[[list[Any]], Any],
    names: Sequence[str] | None,
    data: Dataset,
    rows: np.ndarray,
) -> tuple[str, ...]:
    given = names_given_by(function, data.images[rows[0]])
    if names is not None:
        return (names,) if isinstance(names, str) else tuple(map(str, names))
    if not given and not len(data.vocabulary):
        raise InputError(
            f"{data.source} has no concepts. Give load_dataset a concept list with the columns "
            "'name' and 'region', in the order of the model's scores."
        )
    return given or data.vocabulary.names


def _targets(vocabulary: Vocabulary, data: Dataset) -> tuple[Targets, list[str]]:
    """The data says where each concept is, or else the model does. With notes for the reader."""
    assert data.regions is not None
    concepts = list(vocabulary)
    if any(concept.region for concept in data.vocabulary):
        for column, found in enumerate(positions(vocabulary.names, data.vocabulary.names)):
            if found is not None:
                concepts[column] = data.vocabulary.concepts[found]
    regions = data.regions.of_concepts(Vocabulary(tuple(concepts)))
    notes = []
    if len(data.regions.names) == 1 and not any(c.region for c in (*concepts, *data.vocabulary)):
        regions = [data.regions.names[0]] * len(concepts)
        notes.append(
            f"No concept names a region, so all are taken to be of '{regions[0]}'. If some are "
            "not, add a 'region' column to the concept list."
        )
    return Targets(
        vocabulary.names, tuple(regions), sides_of(data.truth_for(vocabulary.names))
    ), notes


def _plan(data: Dataset, rows: np.ndarray, targets: Targets, **options: Any) -> Plan | str:
    """Or why there is nothing to test."""
    assert data.regions is not None
    if not targets.columns:
        return (
            f"None of the model's concepts has one of the regions {listing(data.regions.names)}. "
            "Name each concept's region in the 'region' column of a concept list."
        )
    plan = make_plan(data, rows, targets, **options)
    if plan.cases:
        return plan
    if plan.is_cut_short:
        return "The budget is too small for one image and its edits. Raise it."
    return "No concept's region is visible in the marked images, beside something else to hide."


def _announce(plan: Plan, passes: int) -> None:
    sample = f"{len(plan.cases):,} of {counted(plan.available, 'marked image')}"
    say(f"Locality test: {counted(passes, 'pass')}, for {sample}")
