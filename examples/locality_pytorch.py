"""Train a small network in plain PyTorch, and test whether it looks where its concepts are."""

import numpy as np
import torch
from torch import nn

import cbmlab


def as_tensor(images: list) -> torch.Tensor:
    pixels = np.stack([image.resize((16, 16)) for image in images])
    return torch.tensor(pixels).permute(0, 3, 1, 2) / 128 - 1


torch.manual_seed(0)
data = cbmlab.load_dataset("shapes", limit=200, concepts=["floor colour", "wall colour"])
train = data.take(data.split == "train")
inputs = as_tensor([image.load() for image in train.images])
network = nn.Sequential(nn.Conv2d(3, 16, 1), nn.ReLU(), nn.Flatten(), nn.Linear(16 * 256, 20))
optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
for _ in range(100):
    optimiser.zero_grad()
    nn.BCEWithLogitsLoss()(network(inputs), torch.tensor(train.truth).float()).backward()
    optimiser.step()

result = cbmlab.locality(lambda images: network(as_tensor(images)), data, budget=150)
print(result)
result.save("pytorch-locality")
