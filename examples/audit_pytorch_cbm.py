"""Train a small CBM in plain PyTorch on simulated features, and audit its concepts."""

import torch
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

import cbmlab

torch.manual_seed(0)
names = ["round", "red", "striped", "glossy", "large"]
truth = (torch.rand(3000, 5) < 0.4).float()
labels = (truth[:, 0] + 2 * (torch.rand(3000) < 0.5)).long()  # half of it is in no concept
features = torch.cat([truth, labels[:, None] // 2], dim=1) + 0.3 * torch.randn(3000, 6)
split = ["train"] * 2000 + ["test"] * 1000

extractor, head = torch.nn.Linear(6, 5), torch.nn.Linear(5, 4)
optimiser = torch.optim.Adam([*extractor.parameters(), *head.parameters()], lr=0.05)
for _ in range(300):  # joint training, which lets the label bend the concepts
    scores = extractor(features[:2000])
    concept_loss = binary_cross_entropy_with_logits(scores, truth[:2000])
    optimiser.zero_grad()
    (cross_entropy(head(scores), labels[:2000]) + 0.1 * concept_loss).backward()
    optimiser.step()

scores = extractor(features)
result = cbmlab.audit(scores, truth, labels, head=head, split=split, names=names)
print(result)
result.save("pytorch-audit")
