"""What a plasticity rule is made of. A rule decides; an adapter edits the network."""

import dataclasses
import sys
import typing
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from array_api_compat import array_namespace, device

from slippery_envs.errors import SlipperyError

Array = Any  # of NumPy, JAX or torch
State = Any  # an array, or dicts of arrays

Decay = Annotated[float, msgspec.Meta(ge=0, lt=1)]
NonNegative = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]
Initialiser = Literal["own", "he_uniform"]

SIGNALS = ("gradient", "activations", "fisher")


@dataclasses.dataclass(frozen=True)
class Layer:
    """One layer as a rule sees it. Every array has the units on its first axis; a convolution's unit is a channel."""

    xp: Any  # the array namespace
    parameters: Mapping[str, Array]  # "weights", and where they exist "bias", "gain", "offset" and "alpha"
    depth: int  # layers between this one and the output; 0 is an output layer
    parts: int  # outputs of each unit: 2 under CReLU and Fourier features
    fetch: Callable[[str], Any]  # computes a signal when it is asked for

    @property
    def units(self) -> int:
        return self.weights.shape[0]

    @property
    def weights(self) -> Array:
        """Incoming weights, (units, inputs)."""
        return self.parameters["weights"]

    @property
    def outgoing(self) -> Array:
        """All weights that read each unit, (units, any)."""
        return self.fetch("outgoing")

    @property
    def gradient(self) -> Array:
        """The loss's minibatch gradient for `weights`, after clipping and before any pull."""
        return self.fetch("gradient")

    @property
    def activations(self) -> Array:
        """The minibatch's activations, (units, parts x samples), one part after the other."""
        return self.fetch("activations")

    @property
    def fisher(self) -> Mapping[str, Array]:
        """Mean squared per-example gradients of the loss, named like `parameters`. Only `decide` can read them."""
        return self.fetch("fisher")

    def full(self, value: float) -> Array:
        """One `value` for each unit, in a float type that can count steps."""
        dtype = self.xp.result_type(self.weights.dtype, self.xp.float32)
        return self.xp.full((self.units,), value, dtype=dtype, device=device(self.weights))

    def total(self, values: Array) -> Array:
        """Each unit's sum. As a product it takes XLA a quarter of the time on a CPU, and NumPy two thirds."""
        return self.xp.ones_like(values[0]) @ values.T

    def magnitude(self, values: Array) -> Array:
        """Each unit's mean absolute value."""
        return self.total(abs(values)) / values.shape[1]


class Edit(NamedTuple):
    """What to do to each unit. A field is one number for all units or an array of one each; None changes nothing."""

    keep: Array = None  # weights = keep * weights + fresh * a new draw
    fresh: Array = None
    keep_outgoing: Array = None
    keep_bias: Array = None  # the rest goes back to its start: bias and offset 0, gain 1, alpha a new draw
    clear_first_moment: Array = None  # true or false, for the unit's own parameters and its outgoing weights
    clear_second_moment: Array = None
    fold: Array = None  # mean activation, (units,) or (units, parts): the next bias takes over what `outgoing` loses

    @property
    def clears_moments(self) -> bool:
        return self.clear_first_moment is not None or self.clear_second_moment is not None


class Rule:
    """Subclass this as a frozen dataclass and define the functions that you need.

    They must be pure: fixed shapes, no mutation, no branching on array values, no random numbers. Each is called for
    one layer at a time with that layer's state. Fields are checked against their annotations.
    """

    reads: Collection[str] = ()  # of SIGNALS
    period: int = 1  # optimiser steps between two calls of `decide`
    output_layers: bool = False  # whether the rule also takes them
    initialiser: Initialiser = "own"  # of new draws
    off_at_zero: Collection[str] = ()  # settings which, when all are 0, make the rule do nothing; not inherited

    def init(self, layer: Layer) -> State:
        return {}

    def pull(self, state: State, layer: Layer) -> Array | Mapping[str, Array]:
        """Each step, before the optimiser: a gradient to add, for the weights or named like `layer.parameters`."""
        return {}

    def observe(self, state: State, layer: Layer) -> State:
        """Each step, after the optimiser."""
        return state

    def has_work(self, state: State) -> Array:
        """False promises that `decide` would change nothing now, so that an adapter may skip it."""
        return True

    def decide(self, state: State, layer: Layer) -> tuple[State, Edit]:
        """Each `period` steps, after `observe`."""
        return state, Edit()

    def __post_init__(self) -> None:
        annotations = typing.get_type_hints(type(self), include_extras=True)
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            value = value.item() if isinstance(value, np.generic) else value
            try:
                object.__setattr__(self, field.name, msgspec.convert(value, annotations[field.name]))
            except msgspec.ValidationError as error:
                shape = annotations[field.name]
                choices = f"; choose from {typing.get_args(shape)}" if typing.get_origin(shape) is Literal else ""
                raise SlipperyError(f"{type(self).__name__}: {field.name} = {value!r}: {error}{choices}") from None


def defines(rule: Rule, function: str) -> bool:
    return getattr(type(rule), function) is not getattr(Rule, function)


def is_off(rule: Rule) -> bool:
    settings = vars(type(rule)).get("off_at_zero", ())
    return bool(settings) and not any(getattr(rule, name) for name in settings)


def checked(rules: Rule | Iterable[Rule]) -> tuple[Rule, ...]:
    """One rule or several as a tuple, refusing any that an adapter could not run."""
    found = tuple(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else (rules,)
    for rule in found:
        if not isinstance(rule, Rule):
            raise SlipperyError(f"{rule!r} is not a rule. Give an instance of a Rule subclass, such as CCBP().")
        name = type(rule).__name__
        if not (defines(rule, "pull") or defines(rule, "decide")):
            raise SlipperyError(f"{name} would do nothing: define `pull` or `decide`.")
        if not set(rule.reads) <= set(SIGNALS):
            raise SlipperyError(f"{name}.reads is {rule.reads!r}; it must be a tuple of some of {SIGNALS}.")
        if not isinstance(rule.period, int) or rule.period < 1:
            raise SlipperyError(f"{name}.period is {rule.period!r}; it must be a whole number of steps, at least 1.")
        if rule.initialiser not in typing.get_args(Initialiser):
            raise SlipperyError(f"{name}.initialiser must be one of {typing.get_args(Initialiser)}.")
    return found  # type: ignore[return-value]


def signals(rules: Iterable[Rule]) -> frozenset[str]:
    """Which of "gradient", "activations" and "fisher" the rules read."""
    return frozenset(signal for rule in rules for signal in rule.reads)


def relative(scores: Array) -> Array:
    """Scores divided by the layer's mean. A layer of zeros stays zero."""
    xp = array_namespace(scores)
    mean = xp.mean(scores)
    return scores / xp.where(mean == 0, 1.0, mean)


def lowest(scores: Array, count: Array) -> Array:
    """A mask of the `count` lowest scores. Among equals the earlier unit goes first."""
    xp = array_namespace(scores)
    return xp.argsort(xp.argsort(scores, stable=True)) < count


def hard_reset(chosen: Array, *, keep_second_moment: bool = False, fold: Array = None) -> Edit:
    """Redraw the chosen units' weights, zero their biases and outgoing weights, and clear the moments of all these."""
    kept = ~chosen
    return Edit(kept, chosen, kept, kept, chosen, None if keep_second_moment else chosen, fold)
