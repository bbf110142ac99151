"""An `SvmProblem` on the first 1, 2, ... k columns of a table, by finite Newton steps.

The k problems are nested, so each starts from the last one's solution and Gram matrix, which
changes only by the rows that cross the margin. A block of classes shares each pass over the table.
Each class goes on to its next column as soon as it has settled, so none waits for another.
"""

from typing import NamedTuple

import numpy as np
from numba import uintp

from cbmlab.solvers.lanes import as_bits, load, lowest_bit, store, where, zeros_like
from cbmlab.solvers.runtime import aligned_zeros, interrupt_flag, kernel, kernel_part
from cbmlab.solvers.svm.problem import TIE, SvmProblem
from cbmlab.solvers.tiles import DOUBLES, SINGLES, TALL, as_panels, fill_product, tile

_MOST_STEPS = 200
_SETTLED = 1e-5  # Newton decrement, relative to the loss
_GATHERED = 64  # rows that join a Gram matrix at once


class _Table(NamedTuple):
    """Padded with zeros to whole tiles."""

    rows: np.ndarray  # (n, width)
    panels: np.ndarray  # of its transpose, in single precision


class _Classes(NamedTuple):
    """Each has an entry for each class. What is by row is in single precision, which serves to
    choose a step's length and the rows inside the margin. The weights are solved in double.
    """

    signs: np.ndarray
    costs: np.ndarray
    slack: np.ndarray
    inside: np.ndarray  # a row's cost while it is inside the margin, else 0
    loss: np.ndarray
    gram: np.ndarray  # the upper triangle, of the rows inside
    targets: np.ndarray  # the sum of those rows, times their signs and costs
    weights: np.ndarray
    steps: np.ndarray  # from the weights to the solution for those rows
    solved: np.ndarray  # how many prefixes are in `path`
    tries: np.ndarray  # steps taken for the next one
    path: np.ndarray  # (prefixes, width, classes), where entry d is fitted on d + 1 columns


class _Room(NamedTuple):
    moving: np.ndarray  # the classes that take a step in this pass ...
    steps: np.ndarray  # ... (width, moving) those steps ...
    changes: np.ndarray  # ... and (moving, n) what they add to the decision values
    crossed: np.ndarray
    gathered: np.ndarray  # (2, _GATHERED, width) rows, and rows times costs
    factor: np.ndarray  # Cholesky's, upper, with the diagonal inverted
    half_solved: np.ndarray


def predict_along_path(fit: np.ndarray, labels: np.ndarray, held_out: np.ndarray) -> np.ndarray:
    """(k, n_held_out) labels: row l is predicted from the first l + 1 columns."""
    problem = SvmProblem.of(fit, labels, held_out)
    n, prefixes = problem.table.shape
    rows = np.pad(problem.table, ((0, -n % SINGLES), (0, -prefixes % DOUBLES)))
    table = _Table(rows, as_panels(rows.T, np.float32))
    held_panels = as_panels(problem.held_columns, np.float64)

    def solve(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        classes = _new_classes(table, *problem.signs_and_costs(block), prefixes)
        _solve_path(table, classes, _new_room(table, len(block)), interrupt_flag())
        top = np.empty((prefixes - 1, len(held_panels) * DOUBLES))
        winner = np.empty(top.shape, np.uint8)
        _find_winners(classes.path[1:], len(block), held_panels, top, winner)
        real = problem.held_columns.shape[1]
        return top[:, :real], winner[:, :real]

    return problem.predictions(solve)


def _new_classes(table: _Table, signs: np.ndarray, costs: np.ndarray, prefixes: int) -> _Classes:
    count = len(signs)
    n, width = table.rows.shape
    signs, costs = (np.pad(own, ((0, 0), (0, n - own.shape[1]))) for own in (signs, costs))
    return _Classes(
        signs=signs,
        costs=costs,
        slack=(costs > 0).astype(np.float32),
        inside=costs.copy(),
        loss=costs.sum(axis=1, dtype=float),
        gram=aligned_zeros((count, width, width), np.float64),
        targets=np.zeros((count, width)),
        weights=np.zeros((count, width)),
        steps=np.zeros((count, width)),
        solved=np.zeros(count, np.int64),
        tries=np.zeros(count, np.int64),
        path=np.zeros((prefixes, width, count + -count % TALL)),
    )


def _new_room(table: _Table, count: int) -> _Room:
    n, width = table.rows.shape
    count += -count % TALL
    return _Room(
        moving=np.zeros(count, np.int64),
        steps=np.zeros((width, count), np.float32),
        changes=aligned_zeros((count, n), np.float32),
        crossed=np.zeros(n, np.uint32),
        gathered=aligned_zeros((2, _GATHERED, width), np.float64),
        factor=aligned_zeros((width, width), np.float64),
        half_solved=np.zeros(width),
    )


@kernel
def _solve_path(table: _Table, classes: _Classes, room: _Room, interrupted: np.ndarray) -> None:
    """Fill in `classes.path`."""
    while not interrupted[0]:
        count, widest = 0, 0
        for own in range(len(classes.solved)):
            if _plan_step(table, classes, own, room):
                for column in range(len(room.steps)):
                    room.steps[column, count] = classes.steps[own, column]
                room.moving[count] = own
                count += 1
                widest = max(widest, classes.solved[own] + 1)
        if not count:
            return
        fill_product(room.steps[:widest], count, table.panels, room.changes)
        for slot in range(count):
            own = room.moving[slot]
            classes.loss[own] = _move(
                classes.weights[own],
                classes.steps[own],
                classes.slack[own],
                room.changes[slot],
                classes.signs[own],
                classes.costs[own],
            )
            _cross(table, classes, own, room)


@kernel_part
def _plan_step(table: _Table, classes: _Classes, own: int, room: _Room) -> bool:
    """Record each prefix that has settled, up to one that needs a step. False if none is left."""
    weights, step = classes.weights[own], classes.steps[own]
    factored = 0
    while classes.solved[own] < len(classes.path):
        last = classes.solved[own]
        if last % DOUBLES == 0 and not classes.tries[own]:
            _widen(table, classes, own, room)
        if factored <= last:
            factored = _whole_tiles(last + 1)
            _factorise(classes.gram[own], room.factor, factored)
        decrement = _newton_step(room, classes.targets[own], weights, step, last + 1)
        if decrement > _SETTLED * (1 + classes.loss[own]) and classes.tries[own] < _MOST_STEPS:
            classes.tries[own] += 1
            return True
        # So short a step is not worth a pass: the next prefix's first step will include it.
        for column in range(last + 1):
            classes.path[last, column, own] = weights[column] + step[column]
        classes.solved[own] += 1
        classes.tries[own] = 0
    return False


@kernel_part
def _whole_tiles(size: int) -> int:
    return (size + DOUBLES - 1) // DOUBLES * DOUBLES


@kernel_part
def _widen(table: _Table, classes: _Classes, own: int, room: _Room) -> None:
    """Add the next tile's columns to the Gram matrix and the targets."""
    inside, count = classes.inside[own], uintp(0)
    for row in range(len(inside)):
        room.crossed[count] = row
        count += uintp(inside[row] > 0)
    _add_rows(table, classes, own, room, np.int64(count), classes.solved[own])


@kernel_part
def _cross(table: _Table, classes: _Classes, own: int, room: _Room) -> None:
    """Update the Gram matrix and the targets for the rows that crossed the margin."""
    slack, inside = classes.slack[own], classes.inside[own]
    count = 0
    for first in range(0, len(slack), SINGLES):
        now, before = load(slack, first, SINGLES) > 0, load(inside, first, SINGLES) > 0
        bits = as_bits(now) ^ as_bits(before)
        while bits:
            row = uintp(first) + lowest_bit(bits)
            inside[row] = classes.costs[own, row] - inside[row]
            room.crossed[count] = row
            bits &= bits - uintp(1)
            count += 1
    _add_rows(table, classes, own, room, count, np.int64(0))


@kernel_part
def _add_rows(
    table: _Table, classes: _Classes, own: int, room: _Room, count: int, start: int
) -> None:
    """In the columns from `start`: add the `crossed` rows that are inside, and subtract others."""
    gram, target = classes.gram[own], classes.targets[own]
    rows, scaled = room.gathered[0], room.gathered[1]
    size = _whole_tiles(classes.solved[own] + 1)
    for first in range(0, count, _GATHERED):
        depth = min(_GATHERED, count - first)
        for slot in range(depth):
            row = room.crossed[first + slot]
            cost = 2 * classes.inside[own, row] - classes.costs[own, row]
            sign = classes.signs[own, row]
            for column in range(0, size, DOUBLES):
                store(rows, (slot, column), load(table.rows, (row, column), DOUBLES))
            for column in range(start, size, DOUBLES):
                values = load(rows, (slot, column), DOUBLES) * cost
                store(scaled, (slot, column), values)
                store(target, column, load(target, column, DOUBLES) + values * sign)
        for j in range(start, size, DOUBLES):
            for i in range(0, j + DOUBLES, TALL):
                sums = tile(rows, i, scaled, j, depth)
                for place in range(TALL):
                    store(gram, (i + place, j), load(gram, (i + place, j), DOUBLES) + sums[place])


@kernel_part
def _factorise(gram: np.ndarray, factor: np.ndarray, size: int) -> None:
    """Of gram + I / 2, four rows at a time. What lies under `factor`'s diagonal means nothing."""
    for i in range(0, size, TALL):
        start = i // DOUBLES * DOUBLES
        for j in range(start, size, DOUBLES):
            sums = tile(factor, i, factor, j, i)
            for place in range(TALL):
                store(factor, (i + place, j), load(gram, (i + place, j), DOUBLES) - sums[place])
        for row in range(i, i + TALL):
            pivot = factor[uintp(row), uintp(row)] + 0.5
            for above in range(i, row):
                pivot -= factor[uintp(above), uintp(row)] ** 2
            inverse = 1 / np.sqrt(pivot)
            for j in range(start, size, DOUBLES):
                values = load(factor, (row, j), DOUBLES)
                for above in range(i, row):
                    values -= load(factor, (above, j), DOUBLES) * factor[uintp(above), uintp(row)]
                store(factor, (row, j), values * inverse)
            factor[uintp(row), uintp(row)] = inverse


@kernel_part
def _newton_step(
    room: _Room, target: np.ndarray, weights: np.ndarray, step: np.ndarray, size: int
) -> float:
    """Solve (gram + I / 2)(weights + step) = target, and return the Newton decrement."""
    factor, half = room.factor, room.half_solved
    end, one = uintp(size), uintp(1)  # unsigned, so that numba doesn't test for negative indices
    for i in range(end):
        half[i] = target[i]
    for i in range(end):
        solved = half[i] * factor[i, i]
        for j in range(i + one, end):
            half[j] -= solved * factor[i, j]
        half[i] = solved
    decrement = 0.0
    for from_end in range(end):
        row = end - one - from_end
        rest, taken = half[row] - weights[row] / factor[row, row], 0.0
        for j in range(row + one, end):
            rest -= factor[row, j] * weights[j]
            taken += factor[row, j] * step[j]
        step[row] = (rest - taken) * factor[row, row]
        decrement += 2 * rest * rest
    return decrement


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
        _move(weights[p], steps[p], slack[p], changes[p], signs[p], costs[p])


@kernel_part
def _move(
    weights: np.ndarray,
    step: np.ndarray,
    slack: np.ndarray,
    change: np.ndarray,
    signs: np.ndarray,
    costs: np.ndarray,
) -> float:
    """Go to the objective's minimum along `step`, in place, and return the loss there."""
    along, squared = 0.0, 0.0
    for column in range(len(step)):
        along += weights[column] * step[column]
        squared += step[column] * step[column]
    zero = np.float32(0)
    pulled = zero
    for row in range(len(slack)):
        change[row] *= signs[row]
        pulled += costs[row] * slack[row] * np.float32(slack[row] > 0) * change[row]
    first_slope = along - 2 * pulled

    length, low, high = 1.0, 0.0, np.inf
    for _ in range(30):
        pulled, stiffness, rough_length = zero, zero, np.float32(length)
        for row in range(len(slack)):
            remaining = slack[row] - rough_length * change[row]
            pull = costs[row] * change[row] * np.float32(remaining > 0)
            pulled += pull * remaining
            stiffness += pull * change[row]
        slope, curvature = along + length * squared - 2 * pulled, squared + 2 * stiffness
        if abs(slope) <= 0.01 * abs(first_slope):
            break
        low, high = (length, high) if slope < 0 else (low, length)
        length -= float(slope / curvature)
        if not low < length < high:
            length = (low + high) / 2
    for column in range(len(step)):
        weights[column] += length * step[column]
    loss = zero
    for row in range(len(slack)):
        slack[row] -= np.float32(length) * change[row]
        loss += costs[row] * slack[row] * slack[row] * np.float32(slack[row] > 0)
    return float(loss)


@kernel
def _find_winners(
    path: np.ndarray, count: int, panels: np.ndarray, top: np.ndarray, winner: np.ndarray
) -> None:
    """For each prefix past the intercept and each row: the top decision value, and whose it is."""
    for prefix in range(len(path)):
        for panel in range(len(panels)):
            at = prefix, panel * DOUBLES
            whose = zeros_like(load(winner, at, DOUBLES))
            best = zeros_like(load(top, at, DOUBLES)) - np.inf
            for first in range(0, count, TALL):
                sums = tile(path[prefix], first, panels[panel], 0, prefix + 2)
                for place in range(min(TALL, count - first)):
                    is_better = sums[place] > best + TIE
                    whose = where(is_better, first + place, whose)
                    best = where(is_better, sums[place], best)
            store(top, at, best)
            store(winner, at, whose)
