"""Continual Backpropagation: a steady trickle of the least useful mature units is replaced."""

import dataclasses
import math
from typing import Annotated

import msgspec

from slippery_envs.baselines.rule import Array, Decay, Edit, Initialiser, Layer, Rule, hard_reset, lowest
from slippery_envs.protocols.base import Fraction

Tallies = dict[str, Array]


@dataclasses.dataclass(frozen=True)
class CBP(Rule):
    """u = decay u + (1 - decay) mean|h| mean|o|. Defaults: the CCBP paper's Table 3 for Ant."""

    rate: Fraction = 3e-3  # replacements per mature unit and step
    maturity: Annotated[int, msgspec.Meta(ge=0, le=10**7)] = 100  # float32 ages stop at 2**24
    decay: Decay = 0.99
    keep_second_moment: bool = False
    initialiser: Initialiser = "own"

    reads = ("activations",)
    off_at_zero = ("rate",)

    def init(self, layer: Layer) -> Tallies:
        zeros = layer.full(0.0)
        return {"age": zeros, "utility": zeros, "owed": layer.xp.sum(zeros)}

    def observe(self, state: Tallies, layer: Layer) -> Tallies:
        age = state["age"] + 1
        contribution = layer.magnitude(layer.activations) * layer.magnitude(layer.outgoing)
        return {
            "age": age,
            "utility": self.decay * state["utility"] + (1 - self.decay) * contribution,
            "owed": state["owed"] + self.rate * layer.xp.astype(age > self.maturity, age.dtype).sum(),
        }

    def has_work(self, state: Tallies) -> Array:
        return state["owed"] >= 1

    def decide(self, state: Tallies, layer: Layer) -> tuple[Tallies, Edit]:
        xp, count = layer.xp, layer.xp.floor(state["owed"])
        correction = 1 - self.decay ** state["age"]
        chosen = lowest(xp.where(state["age"] > self.maturity, state["utility"] / correction, math.inf), count)
        remaining = {
            "age": xp.where(chosen, 0.0, state["age"]),
            "utility": xp.where(chosen, 0.0, state["utility"]),
            "owed": state["owed"] - count,
        }
        mean = xp.mean(xp.reshape(layer.activations, (layer.units, layer.parts, -1)), axis=2)
        return remaining, hard_reset(chosen, keep_second_moment=self.keep_second_moment, fold=mean)
