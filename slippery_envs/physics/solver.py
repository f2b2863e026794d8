"""The acceleration a that minimises a^T M a / 2 - a^T force + the constraints' costs.

Once it is known which rows are active, the cost is quadratic and one linear solve gives a. So the solver first guesses
the active rows from each solution in turn, which is cheap and nearly always settles. Newton's method with a line search
then finishes the rest, and removes the rounding errors that stiff rows leave at low friction.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from slippery_envs.physics.constraints import Constraint, weight_and_references
from slippery_envs.physics.lanes import Lane, Scalar, less, repeat, where
from slippery_envs.physics.spatial import dot
from slippery_envs.physics.tree_matrix import TreeMatrix

MAX_GUESSES = 6
MAX_NEWTON_STEPS = 30
MAX_LINE_SEARCH_STEPS = 3
TOLERANCE = 1e-3  # of the last Newton step, relative to the acceleration
GRAVITY = 10.0  # the scale of acceleration for a robot at rest


class Problem:
    """Lists that are not over degrees of freedom are over the rows J of all constraints."""

    def __init__(
        self, mass: TreeMatrix, force: Sequence[Scalar], constraints: Sequence[Constraint], qvel: Sequence[Scalar]
    ) -> None:
        self.mass, self.force, self.constraints = mass, force, constraints
        costs = [weight_and_references(constraint, qvel) for constraint in constraints]
        self.weights = [weight for weight, references in costs for _ in references]
        self.references = [reference for _, references in costs for reference in references]

    def rows(self, motion: Sequence[Scalar]) -> list[Scalar]:
        return [row for constraint in self.constraints for row in constraint.rows(motion)]

    def residuals(self, acceleration: Sequence[Scalar]) -> list[Scalar]:
        return [row - reference for row, reference in zip(self.rows(acceleration), self.references, strict=True)]

    def active_weights(self, residuals: Sequence[Scalar]) -> list[Scalar]:
        return [_if_active(weight, residual) for weight, residual in zip(self.weights, residuals, strict=True)]

    def solve(self, weights: Sequence[Scalar], force: Sequence[Scalar], targets: Sequence[Scalar]) -> list[Scalar]:
        """x in (M + J^T W J) x = force + J^T W targets. Contacts are with the world, so this is as sparse as M."""
        hessian, right_side = self.mass.copy(), list(force)
        pulls = [weight * target for weight, target in zip(weights, targets, strict=True)]
        for constraint, rows in self._slices():
            constraint.add_stiffness(hessian, weights[rows])
            constraint.add_force(right_side, pulls[rows])
        return hessian.solve(right_side)

    def _slices(self) -> Iterator[tuple[Constraint, slice]]:
        first = 0
        for constraint in self.constraints:
            yield constraint, slice(first, first + constraint.size)
            first += constraint.size


def minimise(problem: Problem, guess: Sequence[Scalar]) -> list[Scalar]:
    dofs = len(guess)

    def guess_active_rows(state: Sequence[Scalar]) -> tuple[list[Scalar], Lane]:
        guesses, weights = state[0] + 1, state[1 + dofs :]
        acceleration = problem.solve(weights, problem.force, problem.references)
        next_weights = problem.active_weights(problem.residuals(acceleration))
        return [guesses, *acceleration, *next_weights], _differ(weights, next_weights) & less(guesses, MAX_GUESSES)

    def newton_step(state: Sequence[Scalar]) -> tuple[list[Scalar], Lane]:
        steps, running, acceleration = state[0] + 1, less(0.0, state[1]), state[2:]
        spare = [applied - used for applied, used in zip(problem.force, problem.mass.apply(acceleration), strict=True)]
        residuals = problem.residuals(acceleration)
        weights = problem.active_weights(residuals)
        direction = problem.solve(weights, spare, [-residual for residual in residuals])

        rows = [_Row(*row) for row in zip(problem.weights, residuals, problem.rows(direction), strict=True)]
        switched = running & _differ(weights, problem.active_weights([row.residual + row.rate for row in rows]))
        searched = _line_search(-dot(spare, direction), problem.mass.quadratic_form(direction), rows, switched)
        length = where(running, searched, 0.0)

        acceleration = [value + length * change for value, change in zip(acceleration, direction, strict=True)]
        large = less(TOLERANCE**2 * dot(acceleration, acceleration, GRAVITY**2), dot(direction, direction))
        again = (switched | (running & large)) & less(steps, MAX_NEWTON_STEPS)
        return [steps, where(again, 1.0, 0.0), *acceleration], again

    guessed = repeat(guess_active_rows, [0.0, *guess, *problem.active_weights(problem.residuals(guess))])
    return repeat(newton_step, [0.0, 1.0, *guessed[1 : 1 + dofs]])[2:]


class _Row(NamedTuple):
    """A constraint row along a search direction."""

    weight: Scalar
    residual: Scalar
    rate: Scalar


def _if_active(value: Scalar, residual: Scalar) -> Scalar:
    return where(less(residual, 0.0), value, 0.0)


def _differ(weights: Sequence[Scalar], others: Sequence[Scalar]) -> Lane:
    changes = [weight - other for weight, other in zip(weights, others, strict=True)]
    return less(0.0, dot(changes, changes))


def _line_search(smooth_slope: Scalar, smooth_curvature: Scalar, rows: Sequence[_Row], needed: Lane) -> Scalar:
    """Newton's method on the step's length, from the full step. Where it is not needed, the full step stays."""

    def improve(state: Sequence[Scalar]) -> tuple[list[Scalar], Lane]:
        steps, length = state[0] + 1, state[1]
        slope, curvature = smooth_slope, smooth_curvature
        for weight, residual, rate in rows:
            pull = _if_active(weight * rate, residual + length * rate)
            slope += pull * residual
            curvature += pull * rate
        return [steps, where(needed, -slope / curvature, 1.0)], needed & less(steps, MAX_LINE_SEARCH_STEPS)

    return repeat(improve, [0.0, 1.0])[1]
