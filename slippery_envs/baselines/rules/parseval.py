"""Parseval regularisation: each hidden layer's units are kept orthogonal and of equal length."""

import dataclasses

from slippery_envs.baselines.rule import Array, Layer, NonNegative, Rule, State


@dataclasses.dataclass(frozen=True)
class Parseval(Rule):
    """The penalty strength |W W^T - scale I|^2, whose gradient is 4 strength (W W^T W - scale W)."""

    strength: NonNegative = 1e-3
    scale: NonNegative = 1.0

    off_at_zero = ("strength",)

    def pull(self, state: State, layer: Layer) -> Array:
        w = layer.weights
        cubed = (w @ w.T) @ w if w.shape[0] <= w.shape[1] else w @ (w.T @ w)  # by way of the smaller Gram matrix
        return 4 * self.strength * (cubed - self.scale * w)
