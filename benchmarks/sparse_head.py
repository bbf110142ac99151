"""`SparseHead` against the glm-saga package, with the paper's settings, at CUB's size.

pip install ".[benchmark]"; python -m benchmarks.sparse_head

Both run on one thread, and are timed in seconds of processor time.
"""

import argparse
import time
import warnings

import numpy as np
import torch
from glm_saga.elasticnet import train_saga
from scipy.special import log_softmax
from threadpoolctl import threadpool_limits

import cbmlab
from benchmarks.synthetic import make_problem

LAM, ALPHA, STEP, BATCH, TRAIN_ROWS = 7e-4, 0.99, 0.1, 256, 4796


def objective(weights: np.ndarray, bias: np.ndarray, x: np.ndarray, y: np.ndarray) -> float:
    loss = -log_softmax(x @ weights.T + bias, axis=1)[np.arange(len(y)), y].mean()
    penalty = ALPHA * np.abs(weights).sum() + (1 - ALPHA) / 2 * np.square(weights).sum()
    return float(loss + LAM / ALPHA * penalty)


def ours(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    head = cbmlab.SparseHead(LAM, ALPHA).fit(x, y)
    return head.coef_, head.intercept_


def theirs(x: np.ndarray, y: np.ndarray, epochs: int) -> tuple[np.ndarray, np.ndarray]:
    """The one fit that `glm_saga(..., k=1)` makes for LF-CBM and VLG-CBM."""
    torch.manual_seed(0)
    linear = torch.nn.Linear(x.shape[1], int(y.max()) + 1)
    for parameter in linear.parameters():
        parameter.data.zero_()
    rows = torch.utils.data.TensorDataset(
        torch.tensor(x, dtype=torch.float32), torch.tensor(y), torch.arange(len(y))
    )
    loader = torch.utils.data.DataLoader(rows, batch_size=BATCH, shuffle=True)
    train_saga(linear, loader, STEP, epochs, LAM / ALPHA, ALPHA, group=False, verbose=200)
    return linear.weight.detach().double().numpy(), linear.bias.detach().double().numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=2000)
    epochs = parser.parse_args().epochs
    warnings.filterwarnings("ignore", "Implicit dimension")
    problem = make_problem("cub")
    x, y = problem.scores[:TRAIN_ROWS], problem.labels[:TRAIN_ROWS]
    x = (x - x.mean(axis=0)) / x.std(axis=0, ddof=1)
    torch.set_num_threads(1)
    seconds = []
    for name, fit in (("SparseHead", ours), ("glm-saga", lambda x, y: theirs(x, y, epochs))):
        with threadpool_limits(1):
            start = time.process_time()
            weights, bias = fit(x, y)
            seconds.append(time.process_time() - start)
        value = objective(weights, bias, x, y)
        print(f"{name}: {seconds[-1]:.1f} s, objective {value:.6f}", flush=True)
    print(f"SparseHead is {seconds[1] / seconds[0]:.0f} times as fast")


if __name__ == "__main__":
    main()
