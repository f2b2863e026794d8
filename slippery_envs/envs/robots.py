"""The robots. Reward, observation, termination and reset are written once, over lanes, for every engine."""

import functools
import hashlib
import importlib.metadata
from collections.abc import Sequence
from pathlib import Path

import mujoco

from slippery_envs.errors import SlipperyError
from slippery_envs.physics import dynamics
from slippery_envs.physics.kinematics import Link, move_links
from slippery_envs.physics.lanes import Program, Scalar, less, maximum, minimum, trace, where
from slippery_envs.physics.model import read_model
from slippery_envs.physics.spatial import Vector, dot, normalised, rotation_of

Row = Sequence[Scalar]
Rows = dict[str, Row]

SUBSTEPS = 5
FLOAT32_FRICTIONS = (0.015, 4.0)  # outside this range the contact problem needs float64


class Robot:
    """Brax's robot of the same name, with MuJoCo's dynamics."""

    name: str
    xml_sha256: str
    control_range: float
    forward_weight: float
    alive_reward: float
    control_weight: float
    healthy_heights: tuple[float, float]
    reset_noise: float
    normal_velocity_noise: bool

    def __init__(self) -> None:
        self.spec_xml = self._read_xml()
        source = self.mujoco_model()
        self.model = read_model(source)
        self.first_qpos = (source.numeric("init_qpos").data if self.name == "ant" else source.qpos0).tolist()
        self.dt = SUBSTEPS * self.model.timestep
        self.nq, self.nv, self.action_size = source.nq, source.nv, source.nu

    def mujoco_model(self) -> mujoco.MjModel:
        """A new copy of the model, with the solver run to convergence."""
        spec = mujoco.MjSpec.from_string(self.spec_xml)
        spec.compiler.fusestatic = True  # as Brax does; without it Humanoid's feet are other constraints
        spec.option.iterations = 100
        return spec.compile()

    def _read_xml(self) -> str:
        # Located through the package's metadata, since importing Brax takes seconds.
        path = Path(str(importlib.metadata.distribution("brax").locate_file(f"brax/envs/assets/{self.name}.xml")))
        xml = path.read_text(encoding="utf-8")
        if hashlib.sha256(xml.encode()).hexdigest() != self.xml_sha256:
            raise SlipperyError(f"{path} is not the robot that this benchmark is defined on. Install brax==0.14.2.")
        return xml

    def controls(self, action: Row) -> Row:
        return [self.control_range * maximum(-1.0, minimum(1.0, value)) for value in action]

    def observe(self, qpos: Row, qvel: Row, controls: Row) -> Row:
        return [*qpos[2:], *qvel]

    def lead(self, qpos: Row) -> Scalar:
        """How far the point whose progress is rewarded lies ahead of the root, along x."""
        return 0.0

    def start(self, qpos: Row, qvel: Row) -> Rows:
        """An episode's first state, from unit noise: uniform in [0, 1), or standard normal where the robot says so."""
        qpos = [first + self.reset_noise * (2 * noise - 1) for first, noise in zip(self.first_qpos, qpos, strict=True)]
        qpos[3:7] = normalised(qpos[3:7])
        qvel = [self.reset_noise * (noise if self.normal_velocity_noise else 2 * noise - 1) for noise in qvel]
        return {"qpos": qpos, "qvel": qvel, "observation": self.observe(qpos, qvel, [0.0] * self.action_size)}

    def outcome(self, qpos_before: Row, action: Row, qpos: Row, qvel: Row) -> Rows:
        """What the agent gets from a step that any engine has taken."""
        controls = self.controls(action)
        speed = (qpos[0] - qpos_before[0] + (self.lead(qpos) - self.lead(qpos_before))) / self.dt
        reward = self.forward_weight * speed + self.alive_reward - self.control_weight * dot(controls, controls)
        lowest, highest = self.healthy_heights
        fallen = where(less(qpos[2], lowest) | less(highest, qpos[2]), 1.0, 0.0)
        return {"observation": self.observe(qpos, qvel, controls), "reward": [reward], "terminated": [fallen]}

    def step(self, qpos: Row, qvel: Row, action: Row, friction: Row) -> Rows:
        """One control step on the batched engine."""
        after = dynamics.advance(self.model, qpos, qvel, self.controls(action), friction[0], SUBSTEPS)
        return {"qpos": after[0], "qvel": after[1], **self.outcome(qpos, action, *after)}

    @property
    def start_program(self) -> Program:
        return trace(self.start, (self.nq, self.nv), False)

    @property
    def outcome_program(self) -> Program:
        return trace(self.outcome, (self.nq, self.action_size, self.nq, self.nv), False)

    def step_program(self, frictions: Sequence[float]) -> Program:
        lowest, highest = FLOAT32_FRICTIONS
        double = min(frictions) < lowest or max(frictions) > highest
        return trace(self.step, (self.nq, self.nv, self.action_size, 1), double)

    @property
    def observation_size(self) -> int:
        return len(self.start_program.outputs["observation"])

    def __reduce__(self) -> tuple[object, tuple[str]]:
        return load_robot, (self.name,)


class Ant(Robot):
    name = "ant"
    xml_sha256 = "2edb5f3fb33541e852fed27db08af6d2e05baa47144caee75f7d368bb9d5a15b"
    control_range = 1.0
    forward_weight = 1.0
    alive_reward = 1.0
    control_weight = 0.5
    healthy_heights = (0.2, 1.0)
    reset_noise = 0.1
    normal_velocity_noise = True


class Humanoid(Robot):
    name = "humanoid"
    xml_sha256 = "b687fba9d89a5b4b124fb4674641fb48a06401dbfa5423ddc065a253473e370d"
    control_range = 0.4
    forward_weight = 1.25
    alive_reward = 5.0
    control_weight = 0.1
    healthy_heights = (1.0, 2.0)
    reset_noise = 0.01
    normal_velocity_noise = False

    def observe(self, qpos: Row, qvel: Row, controls: Row) -> Row:
        links = self._links(qpos, qvel)
        centre = self._centre_of_mass(links)
        observation = [*super().observe(qpos, qvel, controls)]
        for link in links:
            observation += [entry for row in link.inertia(centre).rotational for entry in row] + [link.body.mass]
        for link in links:
            velocity = Vector(*qvel[:3]) + link.velocity.at(link.centre)
            observation += [*velocity * (link.body.mass / self.model.mass), *link.velocity.angular]
        return observation + dynamics.motor_forces(self.model, controls)

    def lead(self, qpos: Row) -> Scalar:
        return self._centre_of_mass(self._links(qpos, [0.0] * self.nv)).x

    def _links(self, qpos: Row, qvel: Row) -> list[Link]:
        return move_links(self.model, qpos, qvel, rotation_of(qpos[3:7]))

    def _centre_of_mass(self, links: Sequence[Link]) -> Vector:
        return sum((link.centre * (link.body.mass / self.model.mass) for link in links), Vector())


@functools.cache
def load_robot(name: str) -> Robot:
    return {"ant": Ant, "humanoid": Humanoid}[name]()
