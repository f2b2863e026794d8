"""Joint limits and foot contacts as MuJoCo's soft constraints (see the Computation chapter of its manual).

Each constraint is a few rows J. At acceleration a, a row costs weight/2 (J a - reference)^2 while J a < reference.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from slippery_envs.physics.lanes import Scalar, less, maximum, minimum, where
from slippery_envs.physics.model import Hinge, Softness
from slippery_envs.physics.spatial import Matrix, Vector, dot
from slippery_envs.physics.tree_matrix import TreeMatrix

LEAST_FRICTION = 1e-5  # MuJoCo's own floor


@dataclass(frozen=True)
class Limit:
    """One row, for whichever end of a hinge's range is nearer."""

    dof: int
    sign: Scalar
    distance: Scalar
    softness: Softness
    size = 1
    compliance = 1.0

    @classmethod
    def of(cls, hinge: Hinge, angle: Scalar) -> "Limit":
        above_lower, below_upper = angle - hinge.lower, hinge.upper - angle
        sign = where(less(above_lower, below_upper), 1.0, -1.0)
        return cls(hinge.dof, sign, minimum(above_lower, below_upper), hinge.softness)

    def rows(self, motion: Sequence[Scalar]) -> list[Scalar]:
        """J times a motion of the joints."""
        return [self.sign * motion[self.dof]]

    def add_force(self, total: list[Scalar], forces: Sequence[Scalar]) -> None:
        """total += J^T forces"""
        total[self.dof] += self.sign * forces[0]

    def add_stiffness(self, total: TreeMatrix, weights: Sequence[Scalar]) -> None:
        """total += J^T diag(weights) J"""
        total.rows[self.dof][self.dof] += weights[0]


class Contact:
    """Four rows, the edges of the friction pyramid: z + mu x, z - mu x, z + mu y and z - mu y."""

    size = 4

    def __init__(self, jacobian: dict[int, Vector], friction: Scalar, distance: Scalar, softness: Softness) -> None:
        self.jacobian = jacobian  # the contact point's velocity in the world, for a unit speed of each joint
        self.friction = mu = maximum(LEAST_FRICTION, friction)
        self.compliance = (1 + mu * mu) * 2 * mu * mu
        self.distance, self.softness = distance, softness

    def rows(self, motion: Sequence[Scalar]) -> list[Scalar]:
        x, y, z = sum((column * motion[dof] for dof, column in self.jacobian.items()), Vector())
        return [z + self.friction * x, z - self.friction * x, z + self.friction * y, z - self.friction * y]

    def add_force(self, total: list[Scalar], forces: Sequence[Scalar]) -> None:
        east, west, north, south = forces
        force = Vector(self.friction * (east - west), self.friction * (north - south), east + west + north + south)
        for dof, column in self.jacobian.items():
            total[dof] = dot(column, force, total[dof])

    def add_stiffness(self, total: TreeMatrix, weights: Sequence[Scalar]) -> None:
        (east, west, north, south), mu = weights, self.friction
        xz, yz = mu * (east - west), mu * (north - south)
        stiffness = Matrix(
            Vector(mu * mu * (east + west), 0.0, xz),
            Vector(0.0, mu * mu * (north + south), yz),
            Vector(xz, yz, (east + west) + (north + south)),
        )
        for i, column in self.jacobian.items():
            force = stiffness.apply(column)
            for j in total.rows[i]:
                total.rows[i][j] = dot(force, self.jacobian[j], total.rows[i][j])


Constraint = Limit | Contact


def weight_and_references(constraint: Constraint, qvel: Sequence[Scalar]) -> tuple[Scalar, list[Scalar]]:
    """The rows' common weight, which is zero unless the constraint is violated, and their reference accelerations."""
    soft = constraint.softness
    depth = minimum(1.0, constraint.distance / -soft.width)
    rising, settling = depth * depth / soft.midpoint, 1 - (1 - depth) * (1 - depth) / (1 - soft.midpoint)
    blend = where(less(depth, soft.midpoint), rising, settling)
    impedance = soft.least_impedance + blend * (soft.most_impedance - soft.least_impedance)
    weight = impedance / ((1 - impedance) * (soft.inverse_weight * constraint.compliance))

    damping = 2 / (soft.most_impedance * soft.time_constant)
    stiffness = 1 / (soft.most_impedance * soft.time_constant * soft.damping_ratio) ** 2
    violated = less(constraint.distance, 0.0)
    spring = -stiffness * impedance * constraint.distance
    references: list[Scalar] = [spring - damping * speed for speed in constraint.rows(qvel)]
    return where(violated, weight, 0.0), references
