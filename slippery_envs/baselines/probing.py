"""Finding out which layer reads which by experiment, so that a network's code can be anything.

Every layer's output is replaced by constants. Raising those of some units shows which inputs of other layers follow.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from slippery_envs.baselines.rule import Array
from slippery_envs.errors import SlipperyError

# Of opposite sign and unequal size, so that every usual activation tells them apart.
LOW, HIGH = -0.6, 0.9
NOBODY = -1

# Runs the network with each named module's units held at the given values. Returns each one's inputs, channels last.
Experiment = Callable[[Mapping[str, np.ndarray]], Mapping[str, list[np.ndarray]]]


class Span(NamedTuple):
    """From channel `start` on, a layer's input holds the source's units: `repeats` times all, each `run` in a row."""

    source: str
    start: int
    repeats: int
    units: int
    run: int

    def activations(self, inputs: Array) -> Array:
        """Cut (samples, repeats x units) out of the reader's input, which has its channels last."""
        width = self.repeats * self.units
        if inputs.shape[1:] == (width,):
            return inputs
        own = inputs[..., self.start : self.start + width * self.run]
        return own.reshape(-1, width, self.run).mT.reshape(-1, width)


class Findings(NamedTuple):
    inputs: dict[str, list[Span]]  # of each layer
    owners: dict[str, str]  # the layer whose units each follower works on


def probe(units: Mapping[str, int], followers: set[str], experiment: Experiment) -> Findings:
    """`units` lists the modules in the order of their calls. `followers` work unit by unit, like a normalisation."""
    names = np.repeat(np.arange(len(units)), list(units.values()))
    positions = np.concatenate([np.arange(count) for count in units.values()])
    origins, modules = _origins(units, experiment), list(units)
    found = Findings({}, {})
    for name in units:
        spans = []
        feeders = np.where(origins[name] == NOBODY, NOBODY, names[origins[name]])
        for feeder in dict.fromkeys(feeders[feeders != NOBODY].tolist()):
            source = found.owners.get(modules[feeder], modules[feeder])
            if source in followers:  # which normalises the network's input
                continue
            channels = np.flatnonzero(feeders == feeder)
            span = _span(source, units[source], channels, positions[origins[name][channels]])
            if span is None or source not in found.inputs:
                raise unreadable(name, f"it reads the units of {source} in part, out of order or in a loop")
            spans.append(span)
        if name not in followers:
            found.inputs[name] = spans
        elif spans:
            if spans != [Span(spans[0].source, 0, 1, units[name], 1)]:
                raise unreadable(name, "it does not work on exactly the units of one layer")
            found.owners[name] = spans[0].source
    return found


def unreadable(name: str, why: str) -> SlipperyError:
    return SlipperyError(f"Rules and diagnostics cannot read the layer {name}: {why}.")


def _origins(units: Mapping[str, int], experiment: Experiment) -> dict[str, np.ndarray]:
    """For each input channel of each module, the number of the unit that feeds it, found bit by bit."""
    numbers = np.arange(sum(units.values()))

    def raise_units(raised: np.ndarray) -> dict[str, np.ndarray]:
        values = np.split(np.where(raised, HIGH, LOW), np.cumsum(list(units.values()))[:-1])
        inputs = experiment(dict(zip(units, values, strict=True)))
        return {name: np.concatenate([x.reshape(-1, x.shape[-1]) for x in inputs[name]]) for name in units}

    resting = raise_units(numbers < 0)

    def moved_by(raised: np.ndarray) -> dict[str, np.ndarray]:
        return {name: (inputs != resting[name]).any(axis=0) for name, inputs in raise_units(raised).items()}

    origins = {name: np.where(moved, 0, NOBODY) for name, moved in moved_by(numbers >= 0).items()}
    for bit in range(len(numbers).bit_length()):
        by_ones, by_zeros = moved_by((numbers >> bit) % 2 == 1), moved_by((numbers >> bit) % 2 == 0)
        for name in units:
            if (by_ones[name].astype(int) + by_zeros[name] != (origins[name] != NOBODY)).any():
                raise unreadable(name, "one of its inputs mixes several units or is random, as after a residual sum")
            origins[name] += by_ones[name].astype(int) << bit
    return origins


def _span(source: str, units: int, channels: np.ndarray, order: np.ndarray) -> Span | None:
    run = max(1, int(np.argmax(order != 0)))
    repeats = len(order) // (units * run)
    is_regular = np.array_equal(order, np.tile(np.repeat(np.arange(units), run), repeats))
    is_unbroken = channels[-1] - channels[0] + 1 == len(channels)
    return Span(source, int(channels[0]), repeats, units, run) if is_regular and is_unbroken else None
