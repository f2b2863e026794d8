"""Symmetric matrices with entries only between a degree of freedom and its ancestors."""

from collections.abc import Sequence
from dataclasses import dataclass

from slippery_envs.physics.lanes import Scalar


@dataclass(frozen=True)
class TreeMatrix:
    rows: list[dict[int, Scalar]]  # rows[i][j], for j = i and then each ancestor of i

    def copy(self) -> "TreeMatrix":
        return TreeMatrix([dict(row) for row in self.rows])

    def apply(self, vector: Sequence[Scalar]) -> list[Scalar]:
        product: list[Scalar] = [0.0] * len(vector)
        for i, row in enumerate(self.rows):
            for j, entry in row.items():
                product[i] += entry * vector[j]
                if j != i:
                    product[j] += entry * vector[i]
        return product

    def quadratic_form(self, vector: Sequence[Scalar]) -> Scalar:
        total: Scalar = 0.0
        for i, row in enumerate(self.rows):
            off_diagonal = sum(entry * vector[j] for j, entry in row.items() if j != i)
            total += vector[i] * (row[i] * vector[i] + 2 * off_diagonal)
        return total

    def solve(self, right_side: Sequence[Scalar]) -> list[Scalar]:
        """Gaussian elimination from the leaves to the root, an order that fills in no zero."""
        rows, solution = self.copy().rows, list(right_side)
        for i in reversed(range(len(rows))):
            inverse_pivot = 1 / rows[i].pop(i)
            ratios = {j: entry * inverse_pivot for j, entry in rows[i].items()}
            for j, ratio in ratios.items():
                solution[j] -= ratio * solution[i]
                for k in rows[j]:
                    rows[j][k] -= ratio * rows[i][k]
            rows[i] = ratios
            solution[i] *= inverse_pivot
        for i, ratios in enumerate(rows):
            for j in reversed(ratios):
                solution[i] -= ratios[j] * solution[j]
        return solution
