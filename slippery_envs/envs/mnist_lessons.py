"""Which image comes when, and with its pixels where. The environments and the supervised harness all draw from here."""

import functools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slippery_envs.envs.mnist_files import PIXELS, load_split
from slippery_envs.envs.permutations import permutations
from slippery_envs.envs.schedule import STEPS_PER_TASK, checked_task_length
from slippery_envs.errors import SlipperyError


class Examples(NamedTuple):
    images: Any  # bytes
    labels: Any


class Lessons:
    """A split is dealt like a deck of cards, and shuffled anew whenever it runs out."""

    def __init__(
        self,
        split: str = "train",
        test_split: str | None = None,
        folder: str | os.PathLike[str] | None = None,
        steps_per_task: int = STEPS_PER_TASK,
        positions: int | str = "all",
        schedule_seed: int | str = 0,
    ) -> None:
        self.steps_per_task = checked_task_length(steps_per_task)
        self._permutations = permutations(PIXELS, positions, schedule_seed)
        if test_split == split:
            raise SlipperyError(f"The split {split!r} cannot be both learned and held out for the test")
        self.split = load_split(split, folder)
        self.test_split = None if test_split is None else load_split(test_split, folder)
        self.data_hashes = self.split.hashes | (self.test_split.hashes if self.test_split else {})

    def task(self, clock: int) -> int:
        return clock // self.steps_per_task

    def deal(self, deck: int, first: int, count: int) -> np.ndarray:
        """The numbers of `count` images, from place `first` on in the endless order that `deck` seeds."""
        size = len(self.split.labels)
        turns = range(first // size, (first + count) // size + 1)
        parts = [
            _shuffle(deck, turn, size)[max(first - turn * size, 0) : first + count - turn * size] for turn in turns
        ]
        return np.concatenate(parts)

    def examples(self, numbers: np.ndarray, task: int) -> Examples:
        return Examples(self._permuted(self.split.images[numbers], task), self.split.labels[numbers])

    def test(self, task: int) -> Examples:
        if self.test_split is None:
            raise SlipperyError("There is no test without the argument `test_split`")
        return Examples(self._permuted(self.test_split.images, task), self.test_split.labels)

    def _permuted(self, images: np.ndarray, task: int) -> np.ndarray:
        return images.take(self._permutations.at(task), axis=-1)


def new_deck(seed: int | Sequence[int] | np.random.Generator) -> int:
    return int(np.random.default_rng(seed).integers(2**63))


def as_observation(images: Any) -> Any:
    """From 0 to 1, in NumPy or JAX. A product, since a compiler may round a quotient in another way."""
    return images.astype(np.float32) * np.float32(1 / 255)


@functools.lru_cache(maxsize=64)
def _shuffle(deck: int, turn: int, size: int) -> np.ndarray:
    return np.random.default_rng([deck, turn]).permutation(size).astype(np.int32)
