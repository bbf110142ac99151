"""An `SvmProblem` on the first 1, 2, ... k columns of a table, by finite Newton steps.

The k problems are nested, so each starts from the last one's solution and Gram matrix, which
changes only by the rows that cross the margin.
"""

import numpy as np

from cbmlab.solvers.runtime import interrupt_flag, kernel
from cbmlab.solvers.svm_problem import TIE, SvmProblem

_MOST_STEPS = 200
_SETTLED = 1e-5  # Newton decrement, relative to the loss


def predict_along_path(fit: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """(k, n_held_out) labels: row l is predicted from the first l + 1 columns."""
    problem = SvmProblem.of(fit, labels, held_out)
    columns = problem.table.T.copy()
    rough_columns = columns.astype(np.float32)

    def solve(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        signs, costs = problem.signs_and_costs(block)
        path = solve_path(problem.table, columns, rough_columns, signs, costs, interrupt_flag())
        return _winners(path, problem.held_columns, TIE)

    return problem.predictions(solve)


@kernel
def solve_path(
    table: np.ndarray,
    columns: np.ndarray,
    rough_columns: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    interrupted: np.ndarray,
) -> np.ndarray:
    """Weights (width, problems, width), where entry d is fitted on the first d + 1 columns.

    `table` is (n, width) and `columns` its transpose; `signs` and `costs` are (problems, n).
    Those two and `rough_columns` are single precision, which serves to choose the step length
    and the rows inside the margin. The weights for those rows are solved in double.
    """
    (problems, n), width = signs.shape, table.shape[1]
    path, weights = np.zeros((width, problems, width)), np.zeros((problems, width))
    slack, changes = np.ones((problems, n), np.float32), np.empty((problems, n), np.float32)
    inside = costs.copy()  # a row's cost while it is inside the margin, else 0
    gram = np.zeros((problems, width + 3, width))
    factor = np.zeros((problems, width + 3, width))
    factored = np.zeros(problems, np.int64)  # rows of `factor` that are still valid
    targets, scratch = np.zeros((problems, width)), np.empty((problems, n))
    pending = np.empty(problems, np.int64)

    for size in range(1, width + 1):
        used, new = columns[:size], size - 1
        for problem in range(problems):
            target = 0.0
            for row in range(n):
                scratch[problem, row] = inside[problem, row] * used[new, row]
                target += scratch[problem, row] * signs[problem, row]
            targets[problem, new], pending[problem] = target, problem
        products = np.dot(scratch, used.T)
        for problem in range(problems):
            for column in range(size):
                gram[problem, new, column] = products[problem, column]

        left = problems
        for _ in range(_MOST_STEPS):
            if interrupted[0]:
                return path
            steps = np.empty((left, size))
            for slot in range(left):
                p = pending[slot]
                _newton_step(gram[p], factor[p], factored[p], targets[p], weights[p], steps[slot])
                factored[p] = size
            np.dot(steps.astype(np.float32), rough_columns[:size], changes[:left])
            unfinished = 0
            for slot in range(left):
                p = pending[slot]
                settled = _move(
                    weights[p], steps[slot], slack[p], changes[slot], signs[p], costs[p], _SETTLED
                )
                if _cross(
                    table, size, slack[p], inside[p], signs[p], costs[p], gram[p], targets[p]
                ):
                    factored[p] = 0
                    if not settled:
                        pending[unfinished] = p
                        unfinished += 1
            left = unfinished
            if not left:
                break
        for problem in range(problems):
            for column in range(size):
                path[new, problem, column] = weights[problem, column]
    return path


@kernel
def _dot(first: np.ndarray, second: np.ndarray, size: int) -> float:
    total = 0.0
    for index in range(size):
        total += first[index] * second[index]
    return total


@kernel
def _newton_step(
    gram: np.ndarray,
    factor: np.ndarray,
    valid_rows: int,
    target: np.ndarray,
    weights: np.ndarray,
    step: np.ndarray,
) -> None:
    """Solve (gram + I / 2)(weights + step) = target, completing the Cholesky `factor` in place."""
    size = len(step)
    for first in range(valid_rows, size, 4):
        # Four rows at a time share each earlier row's loads. `factor` has three rows to spare.
        a, b, c, d = factor[first], factor[first + 1], factor[first + 2], factor[first + 3]
        for j in range(first):
            earlier, in_a, in_b, in_c, in_d = factor[j], 0.0, 0.0, 0.0, 0.0
            for t in range(j):
                in_a += a[t] * earlier[t]
                in_b += b[t] * earlier[t]
                in_c += c[t] * earlier[t]
                in_d += d[t] * earlier[t]
            a[j] = (gram[first, j] - in_a) * earlier[j]
            b[j] = (gram[first + 1, j] - in_b) * earlier[j]
            c[j] = (gram[first + 2, j] - in_c) * earlier[j]
            d[j] = (gram[first + 3, j] - in_d) * earlier[j]
        for i in range(first, min(first + 4, size)):
            for j in range(first, i):
                factor[i, j] = (gram[i, j] - _dot(factor[i], factor[j], j)) * factor[j, j]
            # The diagonal is stored inverted, to save the divisions.
            factor[i, i] = 1 / np.sqrt(gram[i, i] + 0.5 - _dot(factor[i], factor[i], i))
    for i in range(size):
        step[i] = (target[i] - _dot(factor[i], step, i)) * factor[i, i]
    for i in range(size - 1, -1, -1):
        solved = step[i] * factor[i, i]
        for j in range(i):
            step[j] -= solved * factor[i, j]
        step[i] = solved - weights[i]


@kernel
def move_each(
    weights: np.ndarray,
    steps: np.ndarray,
    slack: np.ndarray,
    changes: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
) -> None:
    for p in range(len(weights)):
        _move(weights[p], steps[p], slack[p], changes[p], signs[p], costs[p], 0.0)


@kernel
def _move(
    weights: np.ndarray,
    step: np.ndarray,
    slack: np.ndarray,
    change: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    tolerance: float,
) -> bool:
    """Go to the objective's minimum along `step`, in place. True if that was no distance."""
    along, squared = _dot(weights, step, len(step)), _dot(step, step, len(step))
    zero = np.float32(0)
    pulled, loss = zero, zero
    for row in range(len(slack)):
        change[row] *= signs[row]
        pull = costs[row] * slack[row] * np.float32(slack[row] > 0)
        pulled += pull * change[row]
        loss += pull * slack[row]
    first_slope = along - 2 * pulled
    settled = -first_slope <= tolerance * (1 + loss)

    length, low, high = 1.0, 0.0, np.inf
    for _ in range(0 if settled else 30):
        pulled, stiffness, rough_length = zero, zero, np.float32(length)
        for row in range(len(slack)):
            remaining = slack[row] - rough_length * change[row]
            pull = costs[row] * change[row] * np.float32(remaining > 0)
            pulled += pull * remaining
            stiffness += pull * change[row]
        slope, curvature = along + length * squared - 2 * pulled, squared + 2 * stiffness
        if abs(slope) <= -0.01 * first_slope:
            break
        low, high = (length, high) if slope < 0 else (low, length)
        length -= slope / curvature
        if not low < length < high:
            length = (low + high) / 2
    for column in range(len(step)):
        weights[column] += length * step[column]
    for row in range(len(slack)):
        slack[row] -= np.float32(length) * change[row]
    return settled


@kernel
def _cross(
    table: np.ndarray,
    size: int,
    slack: np.ndarray,
    inside: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
    gram: np.ndarray,
    target: np.ndarray,
) -> bool:
    """Update the lower Gram triangle for rows that crossed the margin. True if any did."""
    crossed, count = np.empty(len(slack), np.uint32), 0
    for start in range(0, len(slack), 64):  # few rows cross: a vectorised look skips the rest
        near, held, differing = slack[start : start + 64], inside[start : start + 64], 0
        for index in range(len(near)):
            differing += (near[index] > 0) != (held[index] > 0)
        for index in range(len(near) if differing else 0):
            crossed[count] = start + index
            count += (near[index] > 0) != (held[index] > 0)
    if not count:
        return False
    rows, scaled = np.empty((count, size)), np.empty((count, size))
    for slot in range(count):
        row = crossed[slot]
        change = costs[row] if slack[row] > 0 else -costs[row]
        inside[row] += change
        for column in range(size):
            rows[slot, column] = table[row, column]
            scaled[slot, column] = change * table[row, column]
            target[column] += scaled[slot, column] * signs[row]
    update = np.dot(scaled.T, rows)
    for i in range(size):
        for j in range(i + 1):
            gram[i, j] += update[i, j]
    return True


@kernel
def _winners(path: np.ndarray, columns: np.ndarray, tie: float) -> tuple[np.ndarray, np.ndarray]:
    """For each prefix past the intercept and each row: the top decision value, and whose it is."""
    (width, problems, _), n = path.shape, columns.shape[1]
    top, winner = np.full((width - 1, n), -np.inf), np.zeros((width - 1, n), np.uint8)
    values = np.empty((problems, n))
    for prefix in range(width - 1):
        np.dot(path[prefix + 1, :, : prefix + 2].copy(), columns[: prefix + 2], values)
        for problem in range(problems):
            for row in range(n):
                better = values[problem, row] > top[prefix, row] + tie
                winner[prefix, row] = problem if better else winner[prefix, row]
                top[prefix, row] = values[problem, row] if better else top[prefix, row]
    return top, winner
