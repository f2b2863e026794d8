"""What an agent must offer to run under a protocol.

The harness calls the agent's class with the entry's settings as keyword arguments. A parameter named `learner` gets
the protocol's learner settings with the entry's changes, one named `rules` gets the entry's rules, and one named
`world` the protocol's world.
"""

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

if TYPE_CHECKING:
    from gymnasium.vector import VectorEnv
    from jax import Array


class Trajectory(NamedTuple):
    """One rollout. Every array starts with the axes (step, copy)."""

    observation: "Array"
    action: "Array"  # as the agent gave it, before the environment clipped it
    reward: "Array"
    next_observation: "Array"  # the true successor, also where the episode ended
    terminated: "Array"
    truncated: "Array"
    extras: Any  # whatever `act` returned beside the action


class JaxAgent(Protocol):
    """Pure functions that the harness compiles. It may also have `diagnose(state) -> (state, {name: number})`."""

    @property
    def rollout_steps(self) -> int:
        """Steps of each copy between two updates."""

    def init(self, key: "Array", observation: "Array", action_size: int) -> Any:
        """The agent's state, a tree of arrays. `observation` is the first one of every copy."""

    def act(self, state: Any, observation: "Array", key: "Array") -> tuple["Array", Any]:
        """An action for every copy, and extras to keep in the trajectory."""

    def update(self, state: Any, trajectory: Trajectory, key: "Array") -> Any:
        """The state after learning from a rollout."""


class LoopAgent(Protocol):
    """An agent with its own loop. docs/agents.md has the optional `diagnose`, `save`, `load` and `policy`."""

    def train(self, env: "VectorEnv", seed: int) -> object:
        """Step `env` for ever: the harness ends the run at the budget."""
