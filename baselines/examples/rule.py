"""A rule: the reference learner with your idea in it, and nothing else changed.

slippery run smoke baselines/examples/rule.py:RenewQuietest --seeds 0-4
"""

import dataclasses

from slippery_envs.baselines.rule import Array, Edit, Layer, Rule, lowest


@dataclasses.dataclass(frozen=True)
class RenewQuietest(Rule):
    """Every `period` optimiser steps, redraw a share of each hidden layer's least active unit."""

    share: float = 0.1
    period: int = 1000

    reads = ("activations",)

    def init(self, layer: Layer) -> Array:
        return layer.full(0.0)

    def observe(self, activity: Array, layer: Layer) -> Array:
        return 0.99 * activity + 0.01 * layer.magnitude(layer.activations)

    def decide(self, activity: Array, layer: Layer) -> tuple[Array, Edit]:
        share = layer.xp.where(lowest(activity, 1), self.share, 0.0)
        return activity, Edit(keep=1 - share, fresh=share, keep_outgoing=1 - share)
