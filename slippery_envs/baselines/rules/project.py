"""The projection of Normalize-and-Project. Use it on a network with LayerNorm."""

import dataclasses

from slippery_envs.baselines.rule import Array, Edit, Layer, Rule
from slippery_envs.protocols.base import Count


@dataclasses.dataclass(frozen=True)
class Project(Rule):
    """W = W |W_0| / |W|, in the Frobenius norm."""

    period: Count = 1
    output_layers: bool = False  # no LayerNorm follows them, so there a projection would limit the output's range

    def init(self, layer: Layer) -> Array:
        return layer.xp.linalg.vector_norm(layer.weights)

    def decide(self, start: Array, layer: Layer) -> tuple[Array, Edit]:
        now = self.init(layer)
        return start, Edit(keep=start / layer.xp.where(now > 0, now, 1.0))
