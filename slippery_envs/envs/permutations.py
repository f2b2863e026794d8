"""Which positions have traded places by each task, written once for NumPy and JAX.

The draws come from an integer hash and no library's generator, so they are the same in every version of either.
"""

import dataclasses
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from slippery_envs.envs.schedule import whole_number
from slippery_envs.errors import SlipperyError

DEFAULT_POSITIONS = 4
STREAMS = {"observations": 0, "actions": 1}


@dataclasses.dataclass
class Permutations:
    """Task 0 has every position in its place. At each boundary `moved` of them change place, in one cycle."""

    size: int
    moved: int
    stream: int

    def __post_init__(self) -> None:
        self._task, self._order = 0, np.arange(self.size)

    def at(self, task: int) -> np.ndarray:
        """Position i holds what `at(task)[i]` held in task 0. Going through the tasks in turn is quickest."""
        if task < self._task:
            self.__post_init__()
        for later in range(self._task + 1, task + 1):
            self._task, self._order = later, self._order[self.change(np, np.array([later % 2**32]))]
        return self._order

    def change(self, xp: Any, task: Any) -> Any:
        """The indices that turn the order of the task before into that of `task`, an array of one number."""
        start = _mixed(_mixed(task.astype(xp.uint32)) + np.uint32(self.stream))
        # The hash is one to one, so no two positions tie.
        shuffle = xp.argsort(_mixed(start + _mixed(xp.arange(self.size, dtype=xp.uint32))))
        sources = xp.concatenate([xp.roll(shuffle[: self.moved], 1), shuffle[self.moved :]])
        return sources[xp.argsort(shuffle)]


def permutations(size: int, positions: int | str, seed: int | str = 0, of: str = "observations") -> Permutations:
    """The schedule that the arguments `positions` and `schedule_seed` describe."""
    if size < 2:
        raise SlipperyError(f"The {of} have fewer than two positions, so there is nothing to permute")
    moved = size if isinstance(positions, str) and positions == "all" else _some(positions, size, of)
    is_tuning = isinstance(seed, str) and seed == "tuning"
    seed = 2**31 - 1 if is_tuning else whole_number("schedule_seed", seed, 0, 2**31 - 2)
    return Permutations(size, moved, 2 * seed + STREAMS[of])


class Permuting(NamedTuple):
    """What an environment permutes. The agent sees `observation[order]`, and the world gets `action[order]`."""

    observations: Permutations | None = None
    actions: Permutations | None = None

    def observation(self, task: int, values: np.ndarray) -> np.ndarray:
        """Always a new array. Positions are on the last axis."""
        return values.take(self.observations.at(task), axis=-1) if self.observations else values.copy()

    def action(self, task: int, values: np.ndarray) -> np.ndarray:
        return values.take(self.actions.at(task), axis=-1) if self.actions else values


def permuted_parts(permute: str | None) -> list[str]:
    choices = {None: [], "observations": ["observations"], "actions": ["actions"], "both": list(STREAMS)}
    if not isinstance(permute, str | None) or permute not in choices:
        raise SlipperyError(f"permute must be 'observations', 'actions' or 'both', not {permute!r}")
    return choices[permute]


def permuting(sizes: Mapping[str, int], positions: int | str | None, seed: int | str | None) -> Permuting:
    """`sizes` has the parts to permute. A part with fewer positions than the other moves at most all that it has."""
    if not sizes and positions is not None:
        raise SlipperyError("positions would do nothing, since nothing is permuted")
    largest = max(sizes, key=sizes.__getitem__, default="")
    most = DEFAULT_POSITIONS if positions is None else permutations(sizes[largest], positions, of=largest).moved
    seed = 0 if seed is None else seed
    return Permuting(**{of: permutations(size, min(most, size), seed, of) for of, size in sizes.items()})


def _some(positions: Any, size: int, of: str) -> int:
    return whole_number(f"Unless it is 'all', positions (of the {of})", positions, 2, size)


def _mixed(x: Any) -> Any:
    """The finaliser of MurmurHash3, on unsigned 32-bit integers."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    x = (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
    return x ^ (x >> 16)
