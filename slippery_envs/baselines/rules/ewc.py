"""Elastic weight consolidation, without task boundaries."""

import dataclasses

from slippery_envs.baselines.rule import Array, Edit, Layer, NonNegative, Rule
from slippery_envs.protocols.base import Count, Fraction

Memory = dict[str, dict[str, Array]]


@dataclasses.dataclass(frozen=True)
class EWC(Rule):
    """The penalty strength / 2 sum F (theta - anchor)^2. Each period, anchor = theta and F = retain F + Fisher."""

    strength: NonNegative = 1e-2
    period: Count = 1000
    retain: Fraction = 0.0

    reads = ("fisher",)
    output_layers = True
    off_at_zero = ("strength",)

    def init(self, layer: Layer) -> Memory:
        fisher = {role: layer.xp.zeros_like(value) for role, value in layer.parameters.items()}
        return {"anchor": dict(layer.parameters), "fisher": fisher}

    def pull(self, state: Memory, layer: Layer) -> dict[str, Array]:
        anchor, fisher = state["anchor"], state["fisher"]
        return {role: self.strength * fisher[role] * (value - anchor[role]) for role, value in layer.parameters.items()}

    def decide(self, state: Memory, layer: Layer) -> tuple[Memory, Edit]:
        fisher = {role: self.retain * state["fisher"][role] + value for role, value in layer.fisher.items()}
        return {"anchor": dict(layer.parameters), "fisher": fisher}, Edit()
