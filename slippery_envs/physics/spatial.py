"""Vectors, rotations and Featherstone's spatial algebra, over scalars that may be lanes."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from slippery_envs.physics.lanes import Scalar, sqrt


def dot(left: Iterable[Scalar], right: Iterable[Scalar], start: Scalar = 0.0) -> Scalar:
    return sum((a * b for a, b in zip(left, right, strict=True)), start)


@dataclass(frozen=True)
class Vector:
    x: Scalar = 0.0
    y: Scalar = 0.0
    z: Scalar = 0.0

    def __iter__(self) -> Iterator[Scalar]:
        return iter((self.x, self.y, self.z))

    def __add__(self, other: "Vector") -> "Vector":
        return Vector(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: "Vector") -> "Vector":
        return Vector(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, scale: Scalar) -> "Vector":
        return Vector(self.x * scale, self.y * scale, self.z * scale)

    def cross(self, other: "Vector") -> "Vector":
        (a, b, c), (d, e, f) = self, other
        return Vector(b * f - c * e, c * d - a * f, a * e - b * d)


@dataclass(frozen=True)
class Matrix:
    """Three rows."""

    x: Vector = Vector()
    y: Vector = Vector()
    z: Vector = Vector()

    def __iter__(self) -> Iterator[Vector]:
        return iter((self.x, self.y, self.z))

    def __add__(self, other: "Matrix") -> "Matrix":
        return Matrix(self.x + other.x, self.y + other.y, self.z + other.z)

    def __matmul__(self, other: "Matrix") -> "Matrix":
        return Matrix(*(other.transposed().apply(row) for row in self))

    def apply(self, vector: Vector) -> Vector:
        return Vector(*(dot(row, vector) for row in self))

    def transposed(self) -> "Matrix":
        return Matrix(*(Vector(*column) for column in zip(*self, strict=True)))


def diagonal(value: Scalar) -> Matrix:
    return Matrix(Vector(x=value), Vector(y=value), Vector(z=value))


def outer(vector: Vector, scale: Scalar) -> Matrix:
    """scale v v^T, exactly symmetric."""
    (x, y, z), (a, b, c) = vector, vector * scale
    return Matrix(Vector(a * x, a * y, a * z), Vector(a * y, b * y, b * z), Vector(a * z, b * z, c * z))


def _series(square: Scalar, first_power: int) -> Scalar:
    """The Taylor series of cos x (from power 0) or of sin(x)/x (from power 1), good to 1e-7 up to x = 2."""
    total: Scalar = 0.0
    for term in reversed(range(7)):
        total = total * square + (-1) ** term / math.factorial(2 * term + first_power)
    return total


def rotation_about(axis: Vector, angle: Scalar) -> Matrix:
    """Rodrigues' formula, by way of the half angle."""
    half = angle * 0.5
    half_sine, half_cosine = half * _series(half * half, 1), _series(half * half, 0)
    sine, versine = 2 * half_sine * half_cosine, 2 * half_sine * half_sine
    x, y, z = axis
    return Matrix(
        Vector(1 - (y * y + z * z) * versine, x * y * versine - z * sine, x * z * versine + y * sine),
        Vector(x * y * versine + z * sine, 1 - (x * x + z * z) * versine, y * z * versine - x * sine),
        Vector(x * z * versine - y * sine, y * z * versine + x * sine, 1 - (x * x + y * y) * versine),
    )


def rotation_of(quaternion: Sequence[Scalar]) -> Matrix:
    w, x, y, z = quaternion
    return Matrix(
        Vector(1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)),
        Vector(2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)),
        Vector(2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)),
    )


def normalised(quaternion: Sequence[Scalar]) -> list[Scalar]:
    scale = 1 / sqrt(dot(quaternion, quaternion))
    return [part * scale for part in quaternion]


def turned(quaternion: Sequence[Scalar], rotation_vector: Vector) -> list[Scalar]:
    """The orientation after a turn that is given in its own frame."""
    half = rotation_vector * 0.5
    turn_real, turn = _series(dot(half, half), 0), half * _series(dot(half, half), 1)
    real, imaginary = quaternion[0], Vector(*quaternion[1:])
    return normalised(
        [real * turn_real - dot(imaginary, turn), *(turn * real + imaginary * turn_real + imaginary.cross(turn))]
    )


@dataclass(frozen=True)
class Spatial:
    """A motion or a force, about the origin."""

    angular: Vector = Vector()
    linear: Vector = Vector()

    def __iter__(self) -> Iterator[Scalar]:
        return iter((*self.angular, *self.linear))

    def __add__(self, other: "Spatial") -> "Spatial":
        return Spatial(self.angular + other.angular, self.linear + other.linear)

    def __mul__(self, scale: Scalar) -> "Spatial":
        return Spatial(self.angular * scale, self.linear * scale)

    def at(self, point: Vector) -> Vector:
        """The velocity of a point that follows this motion."""
        return self.linear + self.angular.cross(point)

    def cross_motion(self, motion: "Spatial") -> "Spatial":
        linear = self.angular.cross(motion.linear) + self.linear.cross(motion.angular)
        return Spatial(self.angular.cross(motion.angular), linear)

    def cross_force(self, force: "Spatial") -> "Spatial":
        angular = self.angular.cross(force.angular) + self.linear.cross(force.linear)
        return Spatial(angular, self.angular.cross(force.linear))


@dataclass(frozen=True)
class Inertia:
    """A spatial inertia, about the origin."""

    mass: float
    first_moment: Vector
    rotational: Matrix

    def __add__(self, other: "Inertia") -> "Inertia":
        return Inertia(
            self.mass + other.mass, self.first_moment + other.first_moment, self.rotational + other.rotational
        )

    def apply(self, motion: Spatial) -> Spatial:
        angular = self.rotational.apply(motion.angular) + self.first_moment.cross(motion.linear)
        return Spatial(angular, motion.linear * self.mass + motion.angular.cross(self.first_moment))
