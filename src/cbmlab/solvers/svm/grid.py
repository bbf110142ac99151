"""An `SvmProblem` at a few widths, for tables too wide to factorise at every one.

All classes descend together by conjugate gradients, so a step is two matrix products and its cost
grows with the width, not its cube. Each width starts from the last one's weights.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.linalg import solve_triangular

from cbmlab.solvers.runtime import check_interrupt, kernel
from cbmlab.solvers.svm.path import move_each
from cbmlab.solvers.svm.problem import SvmProblem
from cbmlab.solvers.tiles import as_panels, product

_MOST_STEPS = 400
_SETTLED = 1e-2  # the duality gap, relative to the objective
_USUALLY_INSIDE = 0.3  # the share of the rows' cost within the margin, for the preconditioner


def predict_at_widths(
    fit: np.ndarray, labels: np.ndarray, held_out: np.ndarray, widths: Sequence[int]
) -> np.ndarray:
    """(widths, n_held_out) labels, each row from that many of the first columns. Widths rise."""
    problem = SvmProblem.of(fit, labels, held_out)
    rows, columns = (as_panels(own, np.float32) for own in (problem.table, problem.table.T))
    curvature = 2 * _USUALLY_INSIDE * (problem.table.T * problem.counts) @ problem.table
    factor = np.linalg.cholesky(curvature + np.eye(len(curvature)))
    # Triangular, so that its corner serves each narrower table.
    whitening = solve_triangular(factor, np.eye(len(factor)), lower=True).astype(np.float32)

    def solve(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        signs, costs = problem.signs_and_costs(block)
        weights = np.zeros((len(block), len(whitening)), np.float32)
        top = np.empty((len(widths), problem.held_columns.shape[1]))
        winner = np.empty(top.shape, np.uint8)
        inverse = np.zeros_like(whitening)
        for place, (done, size) in enumerate(pairwise([0, *(width + 1 for width in widths)])):
            added = whitening[done:size, :size]
            inverse[:size, :size] += added.T @ added
            corner = as_panels(inverse[:size, :size], np.float32)
            weights[:, :size] = _descend(rows, columns, corner, signs, costs, weights[:, :size])
            values = weights[:, :size] @ problem.held_columns[:size]
            top[place], winner[place] = values.max(axis=0), values.argmax(axis=0)
        return top, winner

    return problem.predictions(solve)


def _descend(
    rows: np.ndarray,
    columns: np.ndarray,
    inverse: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    start: np.ndarray,
) -> np.ndarray:
    """Polak and Ribière's method, with exact line searches. Classes leave as they settle.

    The first three are panels: of the table, its transpose, and the preconditioner.
    """
    n, size = signs.shape[1], start.shape[1]
    solved = start.copy()
    open_ = np.arange(len(start))
    weights = start.copy()
    slack = 1 - signs * product(weights, columns, n)
    pulls = np.empty_like(slack)
    direction = np.zeros_like(weights)
    earlier = np.zeros_like(weights)
    earlier_size = np.full(len(start), np.inf, np.float32)
    for _ in range(_MOST_STEPS):
        check_interrupt()
        losses = _pull(slack, signs, costs, pulls)
        gradient = weights - product(pulls, rows, size)
        objective = losses + _row_products(weights, weights) / 2
        is_open = _row_products(gradient, gradient) / 2 > _SETTLED * objective
        if not is_open.all():
            solved[open_] = weights
            open_, weights, gradient, direction, earlier, earlier_size = (
                own[is_open] for own in (open_, weights, gradient, direction, earlier, earlier_size)
            )
            slack, pulls, signs, costs = (own[is_open] for own in (slack, pulls, signs, costs))
            if not len(open_):
                break
        steepest = product(gradient, inverse, size)
        momentum = (_row_products(steepest, gradient - earlier) / earlier_size).clip(min=0)
        direction = momentum[:, None] * direction - steepest
        earlier, earlier_size = gradient, _row_products(steepest, gradient)
        move_each(weights, direction, slack, product(direction, columns, n), signs, costs)
    solved[open_] = weights
    return solved


def _row_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


@kernel
def _pull(slack: np.ndarray, signs: np.ndarray, costs: np.ndarray, pulls: np.ndarray) -> np.ndarray:
    """Fill in how hard each row pulls on the weights, and return each problem's loss."""
    losses = np.empty(len(slack), np.float32)
    for problem in range(len(slack)):
        loss = np.float32(0)
        for row in range(slack.shape[1]):
            short = slack[problem, row] * np.float32(slack[problem, row] > 0)
            pulls[problem, row] = np.float32(2) * costs[problem, row] * short * signs[problem, row]
            loss += costs[problem, row] * short * short
        losses[problem] = loss
    return losses
