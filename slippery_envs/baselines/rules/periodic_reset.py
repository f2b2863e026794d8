"""Periodic reset: the last layers start again."""

import dataclasses
from typing import Literal

from slippery_envs.baselines.rule import Edit, Initialiser, Layer, Rule, State, hard_reset
from slippery_envs.protocols.base import Count


@dataclasses.dataclass(frozen=True)
class PeriodicReset(Rule):
    """Redraw the last `layers` layers, counting the output layer."""

    layers: Count | Literal["all"] = 2
    period: Count = 20_000
    keep_second_moment: bool = False
    initialiser: Initialiser = "own"

    output_layers = True

    def decide(self, state: State, layer: Layer) -> tuple[State, Edit]:
        if self.layers != "all" and layer.depth >= self.layers:
            return state, Edit()
        edit = hard_reset(layer.full(1.0) > 0, keep_second_moment=self.keep_second_moment)
        return state, edit._replace(keep_outgoing=None)  # the next layer is redrawn too, and must not be zeroed
