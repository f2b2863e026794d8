"""One pass down the tree: where each body is and how it moves.

Everything is about the root's position, and seen by an observer who glides along at the root's linear velocity. That
changes no force, and keeps float32 accurate however far and fast the robot runs.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from slippery_envs.physics.lanes import Scalar
from slippery_envs.physics.model import Body, Model
from slippery_envs.physics.spatial import Inertia, Matrix, Spatial, Vector, diagonal, dot, outer, rotation_about


@dataclass(frozen=True)
class Link:
    """A body in motion."""

    body: Body
    position: Vector
    rotation: Matrix
    axes: list[Spatial]  # the motion that a unit speed of each of its hinges gives
    velocity: Spatial
    bias_acceleration: Spatial  # its acceleration while no joint accelerates

    def locate(self, point: Vector) -> Vector:
        return self.position + self.rotation.apply(point)

    @property
    def centre(self) -> Vector:
        return self.locate(self.body.centre)

    def inertia(self, origin: Vector) -> Inertia:
        mass, offset = self.body.mass, self.centre - origin
        # Measured from the median moment, a capsule needs one principal axis and a sphere none.
        median = sorted(self.body.principal_moments)[1]
        rotational = diagonal(median + mass * dot(offset, offset)) + outer(offset, -mass)
        for moment, axis in zip(self.body.principal_moments, self.body.principal_axes, strict=True):
            rotational += outer(self.rotation.apply(axis), moment - median)
        return Inertia(mass, offset * mass, rotational)


def move_links(model: Model, qpos: Sequence[Scalar], qvel: Sequence[Scalar], root_rotation: Matrix) -> list[Link]:
    """The links, in the axes in which the root has `root_rotation`."""
    spin = root_rotation.apply(Vector(*qvel[3:6]))
    links = [Link(model.bodies[0], Vector(), root_rotation, [], Spatial(spin), Spatial())]
    for body in model.bodies[1:]:
        parent = links[body.parent]
        position, rotation = parent.locate(body.position), parent.rotation @ body.rotation
        axes, velocity, acceleration = [], parent.velocity, parent.bias_acceleration
        for hinge in body.hinges:
            anchor, direction = position + rotation.apply(hinge.anchor), rotation.apply(hinge.axis)
            rotation = rotation @ rotation_about(hinge.axis, qpos[hinge.dof + 1])
            position = anchor - rotation.apply(hinge.anchor)
            axes.append(Spatial(direction, anchor.cross(direction)))
            swing = axes[-1] * qvel[hinge.dof]
            acceleration += velocity.cross_motion(swing)
            velocity += swing
        links.append(Link(body, position, rotation, axes, velocity, acceleration))
    return links
