"""`cbmlab demo`."""

from pathlib import Path
from typing import TYPE_CHECKING

from cbmlab.cli import flags
from cbmlab.console import wrapped

if TYPE_CHECKING:
    from cbmlab.data.dataset import Dataset
    from cbmlab.models.concept_model import ConceptModel

_LABEL = "red pill"
_BRIEFLY = {"image_size": 70, "steps": 250}
_LOCALITY_BUDGET = 120


def demo(
    out: flags.Out = Path("cbmlab-demo"),
    device: flags.Device = None,
    verbose: flags.Verbose = False,
) -> None:
    """Tune and audit a model on the built-in scenes, and correct it on one of them."""
    import cbmlab

    data = cbmlab.load_dataset("shapes")
    result = cbmlab.run(
        "shapes",
        out=out,
        device=device,
        options=_BRIEFLY,
        locality_budget=_LOCALITY_BUDGET,
        verbose=verbose,
    )
    model = cbmlab.load_model(out / "tuned-cbm" / "model", device=device)
    correction = correct_a_grey_scene(
        model, data.take((data.split == "test") & (data.labels == _LABEL))
    )
    flags.print_result(result, out / "report.html", wrapped(correction))


def correct_a_grey_scene(model: "ConceptModel", scenes: "Dataset") -> str:
    """The first scene's true concepts answer the model's questions about a copy without colour."""
    from cbmlab.errors import collecting_warnings, joined
    from cbmlab.report.explanation import chance
    from cbmlab.report.questions import questions_of

    grey = scenes.images[0].load().convert("L").convert("RGB")
    truth = scenes.truth_for(model.vocabulary.names)[0]
    questions = {question.title: question for question in questions_of(model.vocabulary)}
    answers: dict[str, float] = {}

    def decision() -> str:
        with collecting_warnings():  # that a grey scene is unfamiliar
            why = model.explain(grey, answers)
        return f"'{why.label}' ({chance(why.probabilities[why.label])})"

    opening = f"A correction: it calls a {scenes.labels[0]} in greyscale {decision()}."
    told = []
    while len(worth_asking := model.questions(grey, answers)):
        question = questions[worth_asking["concept"][0]]
        answers |= dict(zip(question.concepts.names, truth[question.columns], strict=True))
        answer = question.choices[int(truth[question.columns].argmax())]
        told.append(f"{question.title} ({answer})")
    return f"{opening} Told the {joined(told)}, it says {decision()}." if told else opening
