"""ReDo: units that have gone quiet are replaced."""

import dataclasses
import math

from slippery_envs.baselines.rule import (
    Array,
    Edit,
    Initialiser,
    Layer,
    NonNegative,
    Rule,
    State,
    hard_reset,
    lowest,
    relative,
)
from slippery_envs.protocols.base import Count, Fraction


@dataclasses.dataclass(frozen=True)
class ReDo(Rule):
    """Reset where mean|h| is at most `threshold` times the layer's mean. Defaults: the CCBP paper's Table 3 for Ant."""

    threshold: NonNegative = 0.65
    period: Count = 100
    max_fraction: Fraction = 1.0  # of a layer at one time, rounded down; the lowest scores go first
    keep_second_moment: bool = False
    initialiser: Initialiser = "own"

    reads = ("activations",)
    off_at_zero = ("max_fraction",)

    def score(self, layer: Layer) -> Array:
        return layer.magnitude(layer.activations)

    def decide(self, state: State, layer: Layer) -> tuple[State, Edit]:
        scores = relative(self.score(layer))
        most = math.floor(round(self.max_fraction * layer.units, 6))  # 0.29 * 100 is a hair under 29
        chosen = (scores <= self.threshold) & lowest(scores, most)
        return state, hard_reset(chosen, keep_second_moment=self.keep_second_moment)
