"""Self-normalised resets: a unit is replaced once it has been silent for improbably long, by its own standards."""

import dataclasses

from slippery_envs.baselines.rule import Array, Decay, Edit, Initialiser, Layer, Rule, hard_reset

Tallies = dict[str, Array]


@dataclasses.dataclass(frozen=True)
class SNR(Rule):
    """A unit fires (h > 0) on a share p of the samples. Reset it after n silent samples once (1 - p)^n < tail."""

    tail: Decay = 0.01
    decay: Decay = 0.99  # of the history, at each step on which the unit fires
    keep_second_moment: bool = False
    initialiser: Initialiser = "own"

    reads = ("activations",)
    off_at_zero = ("tail",)

    def init(self, layer: Layer) -> Tallies:
        zeros = layer.full(0.0)
        return {"fired": zeros, "seen": zeros, "silence": zeros}

    def observe(self, state: Tallies, layer: Layer) -> Tallies:
        xp, activations = layer.xp, layer.activations
        fired = layer.total(xp.astype(activations > 0, state["fired"].dtype))
        waited = state["silence"] + activations.shape[1]
        # A silence joins the history only when it ends, or it would make itself look likely.
        return {
            "fired": xp.where(fired > 0, self.decay * state["fired"] + fired, state["fired"]),
            "seen": xp.where(fired > 0, self.decay * state["seen"] + waited, state["seen"]),
            "silence": xp.where(fired > 0, 0.0, waited),
        }

    def is_improbable(self, state: Tallies) -> Array:
        share = (state["fired"] + 1) / (state["seen"] + 2)  # Laplace's estimate: a half without any history
        return (1 - share) ** state["silence"] < self.tail

    def has_work(self, state: Tallies) -> Array:
        return self.is_improbable(state).any()

    def decide(self, state: Tallies, layer: Layer) -> tuple[Tallies, Edit]:
        chosen = self.is_improbable(state)
        remaining = {name: layer.xp.where(chosen, 0.0, tally) for name, tally in state.items()}
        return remaining, hard_reset(chosen, keep_second_moment=self.keep_second_moment)
