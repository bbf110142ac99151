"""Train a CBM and a CEM from pytorch-concepts (PyC) on simulated data, and audit both."""

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch_concepts import Annotations
from torch_concepts.nn import ConceptBottleneckModel, ConceptEmbeddingModel

import cbmlab

torch.manual_seed(0)
names = ["round", "red", "striped", "glossy", "large"]
truth = (torch.rand(1500, 5) < 0.4).float()
hidden = (torch.rand(1500) < 0.5).long()  # half of the class is in no concept
labels = truth[:, 0].long() + 2 * hidden
x = torch.cat([truth, hidden[:, None]], dim=1) + 0.3 * torch.randn(1500, 6)
split = ["train"] * 1000 + ["test"] * 500
annotations = Annotations(labels=[*names, "class"], cardinalities=[1, 1, 1, 1, 1, 4])

cbm = ConceptBottleneckModel(6, annotations, task_names=["class"])
cem = ConceptEmbeddingModel(6, annotations, task_names=["class"], embedding_size=4)
for model in (cbm, cem):
    optimiser = torch.optim.Adam(model.parameters(), lr=0.05)
    for _ in range(150):
        logits = model(query=[*names, "class"], input=x[:1000]).logits
        concept_loss = binary_cross_entropy_with_logits(logits[names].tensor, truth[:1000])
        optimiser.zero_grad()
        (cross_entropy(logits["class"].tensor, labels[:1000]) + 5 * concept_loss).backward()
        optimiser.step()

# PyC's heads read probabilities, so those are the scores. The tensor brings its names along.
scores = cbm(query=names, input=x).logits[names].sigmoid()
head = cbm.pgm.factors["tasks"].parametrization["logits"]
of_cbm = cbmlab.audit(scores, truth, labels, head=head, split=split)

# A CEM's head reads each concept's embedding, mixed by its probability.
out = cem(query=[*names, "embeddings"], input=x)
scores = out.logits[names].sigmoid()
task = cem.pgm.factors["tasks"].parametrization["logits"]
embeddings = task.mixture(scores.tensor, out.value.tensor.reshape(len(x), len(names), -1))
weights, bias = task.predictor.weight, task.predictor.bias
of_cem = cbmlab.audit(
    scores, truth, labels, embeddings=embeddings, weights=weights, bias=bias, split=split
)

result = cbmlab.compare({"CBM": of_cbm, "CEM": of_cem})
print(result)
result.save("pyc-audit")
