"""Setting friction, gravity and mass in a MuJoCo model, and knowing where that would do nothing."""

import copy
from collections.abc import Iterable, Mapping

import mujoco
import numpy as np

from slippery_envs.errors import SlipperyError

_DISABLED = mujoco.mjtDisableBit
_PROBED_POSES = 8


class Original:
    """A model's own gravity and masses, of which the scheduled ones are multiples."""

    def __init__(self, model: mujoco.MjModel, quantities: Iterable[str], name: str) -> None:
        for quantity in quantities:
            if obstacle := _OBSTACLES[quantity](model):
                raise SlipperyError(f"Cannot change the {quantity} of {name}: {obstacle}")
        self._gravity, self._mass, self._inertia = map(
            np.copy, [model.opt.gravity, model.body_mass, model.body_inertia]
        )

    def edit(self, model: mujoco.MjModel, values: Mapping[str, float]) -> None:
        if "friction" in values:
            # A contact takes the larger friction of its two geoms, or its pair's, or the override: so set them all.
            friction = model.geom_friction[:, 0] = model.flex_friction[:, 0] = values["friction"]
            model.pair_friction[:, :2] = model.opt.o_friction[:2] = friction
        if "gravity" in values:
            model.opt.gravity = values["gravity"] * self._gravity
        if "mass" in values and not np.array_equal(model.body_mass, masses := values["mass"] * self._mass):
            model.body_mass, model.body_inertia = masses, values["mass"] * self._inertia
            view = model.stat.extent, model.stat.meansize, model.stat.center.copy()
            mujoco.mj_setConst(model, mujoco.MjData(model))  # the softness of contacts follows from the masses
            model.stat.extent, model.stat.meansize, model.stat.center = view


def _frictionless(model: mujoco.MjModel) -> str | None:
    if model.opt.disableflags & (int(_DISABLED.mjDSBL_CONTACT) | int(_DISABLED.mjDSBL_CONSTRAINT)):
        return "its contacts are switched off"
    if (model.pair_dim > 1).any() or model.nflex:
        return None
    body, priority, dimensions = model.body_weldid[model.geom_bodyid], model.geom_priority, model.geom_condim
    for geom in np.flatnonzero(dimensions > 1):
        may_touch = (
            model.geom_contype[geom] & model.geom_conaffinity | model.geom_contype & model.geom_conaffinity[geom]
        )
        if (may_touch.astype(bool) & (body != body[geom]) & (priority <= priority[geom])).any():
            return None
    return "no two of its bodies can touch with friction"


def _weightless(model: mujoco.MjModel) -> str | None:
    heavier, poses = copy.copy(model), np.random.default_rng(0).uniform(-1, 1, (_PROBED_POSES, model.nv))
    heavier.opt.gravity *= 2
    if any(not np.allclose(_pull(model, pose), _pull(heavier, pose)) for pose in poses):
        return None
    return "gravity moves none of its joints"


def _pull(model: mujoco.MjModel, pose: np.ndarray) -> np.ndarray:
    data = mujoco.MjData(model)
    mujoco.mj_integratePos(model, data.qpos, pose, 1)
    mujoco.mj_forward(model, data)
    return data.qfrc_smooth


def _motionless(model: mujoco.MjModel) -> str | None:
    return None if model.nv else "it has no joints"


_OBSTACLES = {"friction": _frictionless, "gravity": _weightless, "mass": _motionless}
