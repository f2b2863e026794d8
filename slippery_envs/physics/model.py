"""The numbers of a MuJoCo model that the batched step needs: a free body, a tree of hinges, spheres on a floor."""

from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from slippery_envs.errors import SlipperyError
from slippery_envs.physics.spatial import Matrix, Vector, rotation_of


@dataclass(frozen=True)
class Softness:
    """How a constraint yields: MuJoCo's solref and solimp, and the inverse of the inertia that it acts on."""

    time_constant: float
    damping_ratio: float
    least_impedance: float
    most_impedance: float
    width: float
    midpoint: float
    inverse_weight: float


@dataclass(frozen=True)
class Hinge:
    dof: int  # its angle is qpos[dof + 1], since the root's quaternion takes four places
    anchor: Vector
    axis: Vector
    stiffness: float
    lower: float
    upper: float
    softness: Softness


@dataclass(frozen=True)
class Body:
    parent: int
    position: Vector
    rotation: Matrix
    hinges: tuple[Hinge, ...]
    dofs: range
    mass: float
    centre: Vector
    principal_axes: Matrix  # one to a row
    principal_moments: tuple[float, ...]


@dataclass(frozen=True)
class Foot:
    body: int
    centre: Vector
    radius: float
    softness: Softness


@dataclass(frozen=True)
class Motor:
    dof: int
    gear: float


@dataclass(frozen=True)
class Model:
    timestep: float
    gravity: Vector
    bodies: tuple[Body, ...]  # the root first, and parents before their children
    feet: tuple[Foot, ...]
    motors: tuple[Motor, ...]
    lineages: tuple[tuple[int, ...], ...]  # for each degree of freedom: itself, then its ancestors up to the root
    armature: tuple[float, ...]
    damping: tuple[float, ...]

    @property
    def hinges(self) -> list[Hinge]:
        return [hinge for body in self.bodies for hinge in body.hinges]

    @property
    def mass(self) -> float:
        return sum(body.mass for body in self.bodies)


def read_model(source: mujoco.MjModel) -> Model:
    _refuse_uncovered(source)
    lineages: list[tuple[int, ...]] = []
    for dof, parent in enumerate(source.dof_parentid):
        lineages.append((dof, *(lineages[parent] if parent >= 0 else ())))
    return Model(
        timestep=float(source.opt.timestep),
        gravity=_vector(source.opt.gravity),
        bodies=tuple(_body(source, body) for body in range(1, source.nbody)),
        feet=tuple(_foot(source, int(geom)) for geom in np.flatnonzero(source.geom_contype)),
        motors=tuple(
            Motor(int(source.jnt_dofadr[joint]), float(gear))
            for joint, gear in zip(source.actuator_trnid[:, 0], source.actuator_gear[:, 0], strict=True)
        ),
        lineages=tuple(lineages),
        armature=tuple(source.dof_armature.tolist()),
        damping=tuple(source.dof_damping.tolist()),
    )


def _tidy(values: Any) -> list[float]:
    """Numbers without the compiler's rounding noise, so that zeros and equal values fold away."""
    return np.round(list(values), 12).tolist()


def _vector(values: Any) -> Vector:
    return Vector(*_tidy(values))


def _rotation(quaternion: np.ndarray) -> Matrix:
    return Matrix(*map(_vector, rotation_of(quaternion.tolist())))


def _softness(source: mujoco.MjModel, solref: np.ndarray, solimp: np.ndarray, inverse_weight: float) -> Softness:
    time_constant = max(solref[0], 2 * source.opt.timestep)
    return Softness(*_tidy([time_constant, solref[1], *solimp[:4], inverse_weight]))


def _hinge(source: mujoco.MjModel, joint: int) -> Hinge:
    dof = int(source.jnt_dofadr[joint])
    lower, upper = source.jnt_range[joint].tolist()
    return Hinge(
        dof=dof,
        anchor=_vector(source.jnt_pos[joint]),
        axis=_vector(source.jnt_axis[joint]),
        stiffness=float(source.jnt_stiffness[joint]),
        lower=lower,
        upper=upper,
        softness=_softness(source, source.jnt_solref[joint], source.jnt_solimp[joint], source.dof_invweight0[dof]),
    )


def _body(source: mujoco.MjModel, body: int) -> Body:
    return Body(
        parent=int(source.body_parentid[body]) - 1,
        position=_vector(source.body_pos[body]),
        rotation=_rotation(source.body_quat[body]),
        hinges=tuple(_hinge(source, int(joint)) for joint in np.flatnonzero(source.jnt_bodyid == body) if joint > 0),
        dofs=range(source.body_dofadr[body], source.body_dofadr[body] + source.body_dofnum[body]),
        mass=float(source.body_mass[body]),
        centre=_vector(source.body_ipos[body]),
        principal_axes=_rotation(source.body_iquat[body]).transposed(),
        principal_moments=tuple(_tidy(source.body_inertia[body])),
    )


def _foot(source: mujoco.MjModel, geom: int) -> Foot:
    body = int(source.geom_bodyid[geom])
    softness = _softness(source, source.geom_solref[geom], source.geom_solimp[geom], source.body_invweight0[body, 0])
    return Foot(body - 1, _vector(source.geom_pos[geom]), float(source.geom_size[geom, 0]), softness)


def _refuse_uncovered(model: mujoco.MjModel) -> None:
    option, feet, floors = model.opt, model.geom_contype != 0, model.geom_conaffinity != 0
    colliding = feet | floors
    softness = np.hstack([model.geom_solref, model.geom_solimp])[colliding]
    uncovered = {
        "an integrator other than Euler": option.integrator != mujoco.mjtIntegrator.mjINT_EULER,
        "elliptic friction cones": option.cone != mujoco.mjtCone.mjCONE_PYRAMIDAL,
        "impratio": option.impratio != 1,
        "the no-slip solver": option.noslip_iterations,
        "option flags": option.disableflags or option.enableflags,
        "fluid forces": option.density or option.viscosity,
        "tendons": model.ntendon,
        "equality constraints": model.neq,
        "contact pairs": model.npair,
        "gravity compensation": model.body_gravcomp.any(),
        "a root that is not one free body": model.jnt_type[0] != mujoco.mjtJoint.mjJNT_FREE
        or (model.body_parentid[2:] == 0).any()
        or model.jnt_stiffness[0],
        "bodies without a joint": not model.body_dofnum[1:].all(),
        "joints other than hinges": (model.jnt_type[1:] != mujoco.mjtJoint.mjJNT_HINGE).any(),
        "unlimited hinges": not model.jnt_limited[1:].all() or (np.abs(model.jnt_range) > np.pi).any(),
        "reference angles": model.qpos0[7:].any() or model.qpos_spring[7:].any(),
        "joint friction": model.dof_frictionloss.any(),
        "margins": model.jnt_margin[1:].any() or model.geom_margin[colliding].any(),
        "direct stiffness in solref": (model.jnt_solref <= 0).any() or (softness[:, :2] <= 0).any(),
        "a solimp power other than 2": (model.jnt_solimp[:, 4] != 2).any() or (softness[:, 6] != 2).any(),
        "geoms that differ in softness": (softness != softness[:1]).any(),
        "a condim other than 3": (model.geom_condim[colliding] != 3).any(),
        "feet other than spheres": (model.geom_type[feet] != mujoco.mjtGeom.mjGEOM_SPHERE).any(),
        "a floor other than the plane z = 0": model.geom_type[floors].tolist() != [mujoco.mjtGeom.mjGEOM_PLANE]
        or model.geom_pos[floors].any()
        or model.geom_quat[floors, 1:].any(),
        "actuators other than joint motors": model.actuator_trntype.any()
        or model.actuator_dyntype.any()
        or model.actuator_gaintype.any()
        or model.actuator_biastype.any()
        or (model.actuator_gainprm[:, 0] != 1).any(),
        "force limits": model.actuator_forcelimited.any() or model.jnt_actfrclimited.any(),
    }
    for feature, present in uncovered.items():
        if present:
            raise SlipperyError(f"The batched step does not cover {feature}")
