"""`cbmlab demo`."""

from pathlib import Path
from typing import TYPE_CHECKING

from cbmlab.cli import flags

if TYPE_CHECKING:
    from cbmlab.data.dataset import Dataset
    from cbmlab.models.concept_model import ConceptModel

_BRIEFLY = {"image_size": 70, "steps": 400}
_LOCALITY_BUDGET = 200


def demo(out: flags.Out = Path("cbmlab-demo"), device: flags.Device = None) -> None:
    """Tune and audit a model on the built-in scenes, and correct it on one of them."""
    import cbmlab

    data = cbmlab.load_dataset("shapes")
    result = cbmlab.run(
        data, out=out, device=device, options=_BRIEFLY, locality_budget=_LOCALITY_BUDGET
    )
    model = cbmlab.load_model(out / "tuned-cbm" / "model", device=device)
    correction = correct_least_sure(model, data.take(data.split == "test"))
    print(f"{result}\n\n{correction}\n\nReport: {out / 'report.html'}")


def correct_least_sure(model: "ConceptModel", data: "Dataset") -> str:
    """The true concepts answer the model's questions about the scene that it gets most wrong."""
    from cbmlab.report.explanation import chance
    from cbmlab.report.questions import questions_of

    classes = data.target.values(data.labels)
    of_truth = model.predict_proba(data)[range(len(data)), classes]
    row = int(of_truth.argmin())
    scene = data.take([row])
    truth = scene.truth_for(model.vocabulary.names)[0]
    questions = {question.title: question for question in questions_of(model.vocabulary)}
    label = data.labels[row]
    lines = [f"Its hardest test scene is of the class '{label}', at {chance(of_truth[row])}."]
    answers: dict[str, float] = {}
    while len(worth_asking := model.questions(scene, answers)):
        question = questions[worth_asking["concept"][0]]
        answers |= dict(zip(question.concepts.names, truth[question.columns], strict=True))
        answer = question.choices[int(truth[question.columns].argmax())]
        now = chance(model.predict_proba(scene, answers)[0, classes[row]])
        lines.append(f"  It asks for the {question.title}. Told '{answer}', it says {now}.")
    return "\n".join([*lines, "  No further answer would change its decision."])
