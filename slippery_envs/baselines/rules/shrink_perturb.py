"""Shrink and Perturb: all weights fade a little and get a little noise."""

import dataclasses

from slippery_envs.baselines.rule import Edit, Initialiser, Layer, NonNegative, Rule, State
from slippery_envs.protocols.base import Count, Fraction


@dataclasses.dataclass(frozen=True)
class ShrinkPerturb(Rule):
    """w = (1 - shrink) w + perturb xi. Defaults: the CCBP paper's Table 3."""

    shrink: Fraction = 1e-3
    perturb: NonNegative = 5e-3
    period: Count = 1000
    initialiser: Initialiser = "own"

    output_layers = True
    off_at_zero = ("shrink", "perturb")

    def decide(self, state: State, layer: Layer) -> tuple[State, Edit]:
        return state, Edit(keep=1 - self.shrink, fresh=self.perturb)
