"""Runs an agent that has its own loop, on a vector environment that keeps the record beneath all of its wrappers."""

import atexit
import contextlib
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from slippery_envs.envs.mnist import checked_answers
from slippery_envs.envs.mnist_lessons import as_observation
from slippery_envs.errors import NonFiniteAction, SlipperyError
from slippery_envs.runner.checkpoints import Arrays, as_array, save_checkpoint
from slippery_envs.runner.recorder import Recorder, Test
from slippery_envs.runner.worlds import copy_seeds, env_arrays, env_state, make_vector, world_kind

SHOWN_INFO = ("final_obs", "_final_obs", "_final_info", "label", "_label")


class RunOver(BaseException):
    """Ends the agent's loop. It is no Exception, so that the agent's own handlers let it through."""


def can_resume(agent: Any) -> bool:
    return hasattr(agent, "save") and hasattr(agent, "load")


class Meter(VectorEnv):
    """Not a wrapper, so that `unwrapped` leads no further. Task and friction are withheld, and a label is not."""

    metadata: dict[str, Any] = {"autoreset_mode": AutoresetMode.SAME_STEP, "render_modes": []}

    def __init__(self, agent: Any, recorder: Recorder, saved: Arrays | None, checkpoint_seconds: float) -> None:
        env = self._env = make_vector(recorder.world)
        self.num_envs, self.budget = env.num_envs, recorder.world.budget
        self.observation_space, self.single_observation_space = env.observation_space, env.single_observation_space
        self.action_space, self.single_action_space = env.action_space, env.single_action_space
        self._agent, self._recorder = agent, recorder
        self._checkpoint_seconds, self._last_checkpoint = checkpoint_seconds, time.monotonic()
        self._agent_chooses_moments = False
        is_tested = world_kind(recorder.world) == "data" and env.lessons.test_split is not None
        self._test = self._test_agent if is_tested else None
        env.reset(seed=copy_seeds(recorder.header.seed, env.num_envs))
        self._is_untouched = True
        if saved is not None:
            env.set_state(env_state(saved))
            load_agent(agent, saved)

    @property
    def steps_done(self) -> int:
        return self._recorder.clock

    def reset(self, *, seed: Any = None, options: dict[str, Any] | None = None) -> tuple[np.ndarray, dict[str, Any]]:
        """The run's seed alone decides the episodes. Before the first step, and between episodes, nothing happens."""
        cut = (self._env.episode_steps > 0) & (options or {}).get("reset_mask", True) & (not self._is_untouched)
        self._recorder.cut(cut)
        return self._env.reset(options={"reset_mask": cut})[0], {}

    def step(self, actions: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        if self._recorder.is_finished:
            raise RunOver
        if not self._agent_chooses_moments and not self._is_untouched:
            self._save_if_due()
        try:
            observation, reward, terminated, truncated, info = self._env.step(actions)
        except NonFiniteAction as error:
            self._recorder.finish("diverged", f"{error} (step {self.steps_done})")
            raise RunOver from None
        self._is_untouched = False
        diagnose = getattr(self._agent, "diagnose", dict)
        self._recorder.add(reward[None], (terminated | truncated)[None], diagnose, self._test)
        if self._recorder.is_spent:
            self._save()
            self._recorder.finish("complete")
        kept = {key: info[key] for key in SHOWN_INFO if key in info}
        return observation, reward, terminated, truncated, kept and kept | {"final_info": {}}

    def checkpoint(self) -> None:
        """Call this wherever the agent's state is whole. From then on `save` is called only from here."""
        self._agent_chooses_moments = True
        self._save_if_due()

    def _test_agent(self) -> Test:
        lessons = self._env.lessons
        images, labels = lessons.test(lessons.task(self.steps_done - self.num_envs))
        answers = checked_answers(self._agent.predict(as_observation(images)), labels.shape)
        return Test(len(labels), int((answers == labels).sum()))

    def _save_if_due(self) -> None:
        if time.monotonic() - self._last_checkpoint >= self._checkpoint_seconds and not self._recorder.is_finished:
            self._save()
            self._last_checkpoint = time.monotonic()

    def _save(self) -> None:
        if not can_resume(self._agent):
            return
        arrays = dict(env_arrays(self._env))
        with tempfile.TemporaryDirectory() as folder:
            self._agent.save(Path(folder))
            for path in filter(Path.is_file, Path(folder).rglob("*")):
                arrays[f"agent/{path.relative_to(folder).as_posix()}"] = as_array(path.read_bytes())
        save_checkpoint(self._recorder, arrays)


def load_agent(agent: Any, saved: Arrays) -> None:
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder, ignore_errors=True)  # an agent may read it only once it trains
    files = {name.removeprefix("agent/"): content for name, content in saved.items() if name.startswith("agent/")}
    for name, content in files.items():
        path = (folder / name).resolve()
        if not path.is_relative_to(folder.resolve()):
            raise SlipperyError(f"The checkpoint is damaged: it holds a file named {name!r}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.tobytes())
    agent.load(folder)


def run_own_loop(agent: Any, recorder: Recorder, saved: Arrays | None, checkpoint_seconds: float) -> None:
    with contextlib.suppress(RunOver):
        agent.train(Meter(agent, recorder, saved, checkpoint_seconds), recorder.header.seed)
    if not recorder.is_finished:
        recorder.finish("error", f"the agent stopped at step {recorder.clock} of {recorder.world.budget}")
