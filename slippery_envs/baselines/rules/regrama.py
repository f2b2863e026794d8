"""ReGraMa: units that have stopped receiving gradient are replaced."""

import dataclasses

from slippery_envs.baselines.rule import Array, Layer, NonNegative
from slippery_envs.baselines.rules.redo import ReDo


@dataclasses.dataclass(frozen=True)
class ReGraMa(ReDo):
    """ReDo, scored by the mean |gradient| of the incoming weights. Defaults: the CCBP paper's Table 3 for Ant."""

    threshold: NonNegative = 0.25

    reads = ("gradient",)
    off_at_zero = ("max_fraction",)

    def score(self, layer: Layer) -> Array:
        return layer.magnitude(layer.gradient)
