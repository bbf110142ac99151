"""`LinearSVC(C=1, class_weight="balanced")` on the first 1, 2, ... k columns of a table.

Each class minimises  |w|^2 / 2 + sum_i cost_i * max(0, 1 - sign_i * w.x_i)^2  by finite Newton
steps. The k problems are nested, so each starts from the last one's solution and Gram matrix,
which changes only by the rows that cross the margin. As in liblinear, the intercept is a
penalised column of ones, and with more than two classes only a class's own rows are reweighted.
"""

import numpy as np

from cbmlab.solvers.rows import merge_equal_rows
from cbmlab.solvers.runtime import in_threads, kernel

_BLOCK = 16  # classes that share each pass over the table
_MOST_STEPS = 200
_SETTLED = 1e-9  # Newton decrement, relative to the total cost
_TIE = 1e-7  # classes that the columns cannot tell apart go to the first, not to rounding


def predict_along_path(fit: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """(k, n_held_out) labels: row l is predicted from the first l + 1 columns."""
    classes, codes, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    firsts, merged = merge_equal_rows(np.column_stack([fit, codes]))
    table, codes, counts = _with_intercept(fit[firsts]), codes[firsts], np.bincount(merged)
    held_firsts, held_merged = merge_equal_rows(held_out)
    columns, held_columns = table.T.copy(), _with_intercept(held_out[held_firsts]).T.copy()
    balanced = counts * (len(labels) / (len(classes) * sizes))[codes]

    def solve(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        own = codes == block[:, None]
        costs = np.where(own | (len(classes) == 2), balanced, counts)
        path = solve_path(table, columns, np.where(own, 1.0, -1.0), costs)
        top, winner = _winners(path, held_columns)
        return top, block[winner]

    if len(classes) == 2:
        ((top, _),) = in_threads(solve, [np.array([1])])
        return classes[(top > _TIE).astype(int)][:, held_merged]
    blocks = np.array_split(
        np.arange(len(classes), dtype=np.int32), 2 * (1 + len(classes) // (2 * _BLOCK))
    )
    best = np.full((fit.shape[1], len(held_firsts)), -np.inf)
    winners = np.zeros(best.shape, dtype=np.int32)
    for top, winner in in_threads(solve, blocks):
        better = top > best + _TIE
        np.copyto(best, top, where=better)
        np.copyto(winners, winner, where=better)
    return classes[winners][:, held_merged]


def _with_intercept(table: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(np.column_stack([np.ones(len(table)), table]))


@kernel
def solve_path(
    table: np.ndarray, columns: np.ndarray, signs: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """Weights (width, problems, width), where entry d is fitted on the first d + 1 columns.

    `table` is (n, width) and `columns` its transpose; `signs` and `costs` are (problems, n).
    """
    (problems, n), width = signs.shape, table.shape[1]
    path, weights = np.zeros((width, problems, width)), np.zeros((problems, width))
    slack, inside = np.ones((problems, n)), costs.copy()  # a row's cost inside the margin, else 0
    gram, factor = np.zeros((problems, width, width)), np.zeros((problems, width, width))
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
            steps = np.empty((left, size))
            for slot in range(left):
                p = pending[slot]
                _newton_step(gram[p], factor[p], factored[p], targets[p], weights[p], steps[slot])
                factored[p] = size
            np.dot(steps, used, scratch[:left])
            unfinished = 0
            for slot in range(left):
                p = pending[slot]
                settled = _move(
                    weights[p], steps[slot], slack[p], scratch[slot], signs[p], costs[p]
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
    for i in range(valid_rows, size):
        for j in range(i):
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
def _move(
    weights: np.ndarray,
    step: np.ndarray,
    slack: np.ndarray,
    change: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
) -> bool:
    """Go to the objective's minimum along `step`, in place. True if that was no distance."""
    along, squared = _dot(weights, step, len(step)), _dot(step, step, len(step))
    first_slope, objective = along, 1.0
    for row in range(len(slack)):
        change[row] *= signs[row]
        pull = costs[row] * max(slack[row], 0.0)
        first_slope -= 2 * pull * change[row]
        objective += pull * slack[row]
    settled = -first_slope <= _SETTLED * objective

    length, low, high = 1.0, 0.0, np.inf
    for _ in range(0 if settled else 30):
        slope, curvature = along + length * squared, squared
        for row in range(len(slack)):
            remaining = slack[row] - length * change[row]
            pull = 2 * costs[row] * change[row] * (remaining > 0)
            slope -= pull * remaining
            curvature += pull * change[row]
        if abs(slope) <= -0.01 * first_slope:
            break
        low, high = (length, high) if slope < 0 else (low, length)
        length -= slope / curvature
        if not low < length < high:
            length = (low + high) / 2
    for column in range(len(step)):
        weights[column] += length * step[column]
    for row in range(len(slack)):
        slack[row] -= length * change[row]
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
    crossed = False
    for row in range(len(slack)):
        if (slack[row] > 0) != (inside[row] > 0):
            crossed = True
            change = costs[row] if slack[row] > 0 else -costs[row]
            inside[row] += change
            values = table[row]
            for i in range(size):
                scaled, line = change * values[i], gram[i]
                target[i] += scaled * signs[row]
                for j in range(i + 1):
                    line[j] += scaled * values[j]
    return crossed


@kernel
def _winners(path: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each prefix past the intercept and each row: the top decision value, and whose it is."""
    (width, problems, _), n = path.shape, columns.shape[1]
    top, winner = np.full((width - 1, n), -np.inf), np.zeros((width - 1, n), np.uint8)
    values = np.empty((problems, n))
    for prefix in range(width - 1):
        np.dot(path[prefix + 1, :, : prefix + 2].copy(), columns[: prefix + 2], values)
        for problem in range(problems):
            for row in range(n):
                better = values[problem, row] > top[prefix, row] + _TIE
                winner[prefix, row] = problem if better else winner[prefix, row]
                top[prefix, row] = values[problem, row] if better else top[prefix, row]
    return top, winner
