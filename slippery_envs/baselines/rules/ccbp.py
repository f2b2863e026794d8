"""Continuous Continual Backpropagation: every unit is reset in part, the less useful ones more."""

import dataclasses
import math
from typing import Literal

from slippery_envs.baselines.rule import Array, Decay, Edit, Initialiser, Layer, NonNegative, Rule, relative
from slippery_envs.protocols.base import Count, Fraction

# Each is 1 at x = 0, where the paper caps it, so x is capped instead and nothing can overflow.
TRANSFORMS = {
    "sigmoid": lambda xp, x: 2 * xp.exp(x) / (1 + xp.exp(x)),
    "exponential": lambda xp, x: xp.exp(x),
    "softplus": lambda xp, x: xp.log1p(xp.exp(x)) / math.log(2),
    "linear": lambda xp, x: xp.clip(1 + x, 0.0, None),
}


@dataclasses.dataclass(frozen=True)
class CCBP(Rule):
    """r = rho phi(sharpness (1 - u)); w = (1 - r) w + r xi; o = (1 - r) o. Defaults: the paper's Table 3 for Ant."""

    rho: Fraction = 0.015
    sharpness: NonNegative = 16.0
    decay: Decay = 0.99
    period: Count = 1000
    transform: Literal["sigmoid", "exponential", "softplus", "linear"] = "sigmoid"
    initialiser: Initialiser = "he_uniform"

    reads = ("gradient",)
    off_at_zero = ("rho",)

    def init(self, layer: Layer) -> Array:
        return layer.full(1.0)

    def observe(self, utility: Array, layer: Layer) -> Array:
        return self.decay * utility + (1 - self.decay) * relative(layer.magnitude(layer.gradient))

    def decide(self, utility: Array, layer: Layer) -> tuple[Array, Edit]:
        shortfall = layer.xp.clip(self.sharpness * (1 - utility), None, 0.0)
        share = self.rho * TRANSFORMS[self.transform](layer.xp, shortfall)
        return self.init(layer), Edit(keep=1 - share, fresh=share, keep_outgoing=1 - share)
