"""MuJoCo's Euler step. It works in the root's own axes, where much of the geometry is constant."""

from collections.abc import Sequence

from slippery_envs.physics.constraints import Constraint, Contact, Limit
from slippery_envs.physics.kinematics import Link, move_links
from slippery_envs.physics.lanes import Lane, Scalar, less, repeat
from slippery_envs.physics.model import Foot, Model
from slippery_envs.physics.solver import Problem, minimise
from slippery_envs.physics.spatial import Matrix, Spatial, Vector, diagonal, dot, normalised, rotation_of, turned
from slippery_envs.physics.tree_matrix import TreeMatrix

IDENTITY = diagonal(1.0)


def motor_forces(model: Model, controls: Sequence[Scalar]) -> list[Scalar]:
    forces: list[Scalar] = [0.0] * len(model.lineages)
    for motor, control in zip(model.motors, controls, strict=True):
        forces[motor.dof] += motor.gear * control
    return forces


def advance(
    model: Model,
    qpos: Sequence[Scalar],
    qvel: Sequence[Scalar],
    controls: Sequence[Scalar],
    friction: Scalar,
    steps: int,
) -> tuple[list[Scalar], list[Scalar]]:
    """qpos and qvel after `steps` time steps. Each step's acceleration is the solver's first guess in the next."""
    applied, nq, nv = motor_forces(model, controls), len(qpos), len(qvel)

    def substep(state: Sequence[Scalar]) -> tuple[list[Scalar], Lane]:
        taken, *rest = state
        qpos, qvel, guess = rest[:nq], rest[nq:-nv], rest[-nv:]
        mass, acceleration = _accelerate(model, qpos, qvel, applied, friction, guess)
        qpos, qvel = _integrate(model, qpos, qvel, mass, acceleration)
        return [taken + 1, *qpos, *qvel, *acceleration], less(taken + 1, steps)

    state = repeat(substep, [0.0, *qpos[:3], *normalised(qpos[3:7]), *qpos[7:], *qvel, *[0.0] * nv])[1:]
    return state[:nq], state[nq:-nv]


def _accelerate(
    model: Model,
    qpos: Sequence[Scalar],
    qvel: Sequence[Scalar],
    applied: Sequence[Scalar],
    friction: Scalar,
    guess: Sequence[Scalar],
) -> tuple[TreeMatrix, list[Scalar]]:
    to_world = rotation_of(qpos[3:7])
    links = move_links(model, qpos, qvel, IDENTITY)
    # The root slides along the world's axes and turns about its own.
    axes = [Spatial(linear=axis) for axis in to_world] + [Spatial(angular=axis) for axis in IDENTITY]
    axes += [axis for link in links for axis in link.axes]

    mass, bias = _mass_and_bias(model, links, axes, to_world.transposed().apply(model.gravity))
    force = [applied[dof] - bias[dof] - model.damping[dof] * qvel[dof] for dof in range(len(qvel))]
    for hinge in model.hinges:
        force[hinge.dof] -= hinge.stiffness * qpos[hinge.dof + 1]

    constraints: list[Constraint] = [Limit.of(hinge, qpos[hinge.dof + 1]) for hinge in model.hinges]
    constraints += [_contact(model, foot, links[foot.body], axes, to_world, qpos[2], friction) for foot in model.feet]
    return mass, minimise(Problem(mass, force, constraints, qvel), guess)


def _mass_and_bias(
    model: Model, links: Sequence[Link], axes: Sequence[Spatial], gravity: Vector
) -> tuple[TreeMatrix, list[Scalar]]:
    """One pass up the tree: the composite rigid body method, and the recursive Newton-Euler method beside it."""
    inertias = [link.inertia(Vector()) for link in links]
    forces = [
        inertia.apply(link.bias_acceleration + Spatial(linear=gravity * -1.0))
        + link.velocity.cross_force(inertia.apply(link.velocity))
        for link, inertia in zip(links, inertias, strict=True)
    ]
    rows: list[dict[int, Scalar]] = [{} for _ in axes]
    bias: list[Scalar] = [0.0] * len(axes)
    for index, body in reversed(list(enumerate(model.bodies))):
        for dof in body.dofs:
            momentum = inertias[index].apply(axes[dof])
            rows[dof] = {ancestor: dot(axes[ancestor], momentum) for ancestor in model.lineages[dof]}
            rows[dof][dof] += model.armature[dof]
            bias[dof] = dot(axes[dof], forces[index])
        if index:
            inertias[body.parent] += inertias[index]
            forces[body.parent] += forces[index]
    return TreeMatrix(rows), bias


def _contact(
    model: Model, foot: Foot, link: Link, axes: Sequence[Spatial], to_world: Matrix, height: Scalar, friction: Scalar
) -> Contact:
    up, centre = to_world.z, link.locate(foot.centre)
    distance = height + dot(up, centre) - foot.radius
    point = centre - up * (foot.radius + distance / 2)  # midway through the penetration
    jacobian = dict(enumerate(IDENTITY))
    jacobian |= {dof: to_world.apply(axes[dof].at(point)) for dof in model.lineages[link.body.dofs[-1]][:-3]}
    return Contact(jacobian, friction, distance, foot.softness)


def _integrate(
    model: Model, qpos: Sequence[Scalar], qvel: Sequence[Scalar], mass: TreeMatrix, acceleration: Sequence[Scalar]
) -> tuple[list[Scalar], list[Scalar]]:
    """Joint damping B is implicit: (M + h B) a' = M a, so a' = a - (M + h B)^-1 h B a."""
    h, damped = model.timestep, mass.copy()
    for dof, damping in enumerate(model.damping):
        damped.rows[dof][dof] += h * damping
    drag = damped.solve([h * damping * value for damping, value in zip(model.damping, acceleration, strict=True)])
    qvel = [speed + h * (value - loss) for speed, value, loss in zip(qvel, acceleration, drag, strict=True)]

    position = Vector(*qpos[:3]) + Vector(*qvel[:3]) * h
    angles = [angle + h * speed for angle, speed in zip(qpos[7:], qvel[6:], strict=True)]
    return [*position, *turned(qpos[3:7], Vector(*qvel[3:6]) * h), *angles], qvel
