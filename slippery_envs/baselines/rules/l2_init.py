"""L2-Init: a pull toward the initial parameters."""

import dataclasses

from slippery_envs.baselines.rule import Array, Layer, NonNegative, Rule


@dataclasses.dataclass(frozen=True)
class L2Init(Rule):
    """The penalty strength / 2 |theta - theta_0|^2."""

    strength: NonNegative = 1e-3

    output_layers = True
    off_at_zero = ("strength",)

    def init(self, layer: Layer) -> dict[str, Array]:
        return dict(layer.parameters)

    def pull(self, start: dict[str, Array], layer: Layer) -> dict[str, Array]:
        return {role: self.strength * (value - start[role]) for role, value in layer.parameters.items()}
