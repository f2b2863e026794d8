"""L2 regularisation, through the optimiser."""

import dataclasses

from slippery_envs.baselines.rule import Array, Layer, NonNegative, Rule, State


@dataclasses.dataclass(frozen=True)
class L2(Rule):
    """The penalty strength / 2 |theta|^2."""

    strength: NonNegative = 1e-4

    output_layers = True
    off_at_zero = ("strength",)

    def pull(self, state: State, layer: Layer) -> dict[str, Array]:
        return {role: self.strength * value for role, value in layer.parameters.items()}
