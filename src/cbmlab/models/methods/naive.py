"""Naïve (Debole et al., 2025): a chat model's yes and no, a concept classifier, an SVM head."""

from pydantic import Field

from cbmlab.models.heads.linear import fit_svm_head
from cbmlab.models.layers.classifiers import ClassifierOptions, fit_concept_classifier
from cbmlab.models.method import FittedCBM, Method, TrainingData
from cbmlab.models.training.yes_no import YesNoOptions, with_yes_no


class NaiveOptions(ClassifierOptions, YesNoOptions):
    svm_c: float = Field(default=1.0, gt=0, description="The C of the SVM head.")


def fit(data: TrainingData, options: NaiveOptions) -> FittedCBM:
    data, extractor = fit_concept_classifier(with_yes_no(data, options), options)
    head = fit_svm_head(extractor(data.features), data, options.svm_c)
    return FittedCBM(data, extractor, head)


METHOD = Method("naive", fit, NaiveOptions, "chat")
