"""Filming a trained agent."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from PIL import Image

from slippery_envs.envs.catalogue import EPISODE_STEPS, own_environment
from slippery_envs.envs.schedule import whole_number
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.protocol import MAX_TASKS, Protocol, load_protocol
from slippery_envs.protocols.record import record_path
from slippery_envs.runner.checkpoints import checkpoint_path, load_checkpoint
from slippery_envs.runner.entries import resolve
from slippery_envs.runner.meter import load_agent
from slippery_envs.runner.settings import split_settings
from slippery_envs.runner.sources import users_code
from slippery_envs.runner.work import harness_for
from slippery_envs.runner.worlds import make_vector

Policy = Callable[[np.ndarray], np.ndarray]
FRAME_SECONDS = 0.05
FRAME_SIZE = 320


class Film(NamedTuple):
    steps: int
    reward: float


def load_policy(
    protocol: str | Path | Protocol,
    entry: str | Path,
    seed: int = 0,
    *,
    out: str | Path = "runs",
    settings: Mapping[str, Any] | None = None,
) -> Policy:
    """The agent at its last checkpoint, as a function from one observation to one action. It explores as in training.

    The code comes from `entry`, never from the checkpoint.
    """
    protocol = protocol if isinstance(protocol, Protocol) else load_protocol(protocol)
    protocol, settings = split_settings(protocol, settings or {})
    runnable, copies = resolve(str(entry), protocol, settings, Path()), protocol.world.copies
    record = record_path(Path(out), protocol.name, runnable.entry.name, seed)
    checkpoint = load_checkpoint(record)
    if checkpoint is None:
        raise SlipperyError(f"There is no {checkpoint_path(record)}. Run that seed first, with an agent that can save.")
    if (checkpoint.header.protocol_hash, checkpoint.header.entry_hash) != (protocol.hash(), runnable.entry.hash()):
        raise SlipperyError(f"{checkpoint_path(record)} is of another version of the protocol or the entry")

    agent = runnable.build(protocol.world)
    if runnable.has_own_loop:
        if not hasattr(agent, "policy"):
            raise SlipperyError(f"{runnable.entry.name} needs a method `policy(env)` that gives a function to act with")
        with users_code(f"load the agent of {runnable.entry.name}"):
            load_agent(agent, checkpoint.arrays)
            act = agent.policy(make_vector(protocol.world))
    else:
        act = harness_for(agent, runnable, protocol.world).policy(checkpoint.arrays)
    # Agents know only batches of the protocol's size.
    return lambda observation: np.asarray(act(np.stack([observation] * copies)))[0]


def film(
    policy: Policy, env_id: str, friction: float, to: str | Path, steps: int = 200, task: int = 0, **options: Any
) -> Film:
    """Write an animation of one episode, or of its first `steps` steps.

    `options` are the world's. With `task`, they say in what order a permuted robot senses and acts.
    """
    if not ((own := own_environment(env_id)) and own.robot):
        raise SlipperyError(f"Films are of this project's robots, which {env_id} is not")
    if Path(to).suffix.lower() not in (".gif", ".webp"):
        raise SlipperyError(f"{to}: a film is a .gif or a .webp file")
    steps = whole_number("steps", steps, 1, EPISODE_STEPS)
    options = own.defaults | options
    options = (options if options.get("permute") else {}) | {"frictions": [friction], "steps_per_task": EPISODE_STEPS}
    with gymnasium.make(env_id, render_mode="rgb_array", width=FRAME_SIZE, height=FRAME_SIZE, **options) as env:
        env.set_wrapper_attr("clock", whole_number("task", task, 0, MAX_TASKS) * EPISODE_STEPS)
        dt = env.get_wrapper_attr("dt")
        stride, frames, rewards = round(FRAME_SECONDS / dt), [], []
        observation, _ = env.reset(seed=0)
        for step in range(steps):
            if step % stride == 0:
                frames.append(Image.fromarray(np.asarray(env.render())))
            observation, reward, has_fallen, _, _ = env.step(policy(observation))
            rewards.append(float(reward))
            if has_fallen:
                break
    frames[0].save(to, save_all=True, append_images=frames[1:], duration=round(1000 * stride * dt), loop=0)
    return Film(len(rewards), sum(rewards))
