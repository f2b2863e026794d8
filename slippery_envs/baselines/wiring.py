"""Which layer reads which, and how an edit changes them. Shared by the adapters.

All of it works on the neutral layout, {layer: {role: array}}, with weights as (units, inputs).
"""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from array_api_compat import device

from slippery_envs.baselines.rule import Array, Edit
from slippery_envs.errors import SlipperyError

Neutral = Mapping[str, Mapping[str, Array]]
Draw = Callable[[str, str], Array]  # (layer, role) -> new "weights" or "alpha"

START = {"bias": 0.0, "offset": 0.0, "gain": 1.0}
# What Optax and torch call the running averages of their optimisers.
FIRST_MOMENTS = {"mu", "trace", "exp_avg", "momentum_buffer", "grad_avg"}
SECOND_MOMENTS = {
    *("nu", "nu_max", "sum_of_squares", "e_g", "e_x"),
    *("exp_avg_sq", "max_exp_avg_sq", "square_avg", "sum", "exp_inf", "acc_delta"),
}


class Link(NamedTuple):
    """From column `start` on, the reader's weights take the source's units in the order `shape`."""

    source: str
    start: int
    shape: tuple[int, int, int, int]  # (positions before, parts, units, positions after)

    @property
    def parts(self) -> int:
        return self.shape[1]

    @property
    def columns(self) -> slice:
        before, parts, units, after = self.shape
        return slice(self.start, self.start + before * parts * units * after)


@dataclasses.dataclass(frozen=True)
class Wiring:
    inputs: Mapping[str, tuple[Link, ...]]  # of every layer, in the order of the forward pass

    @functools.cached_property
    def readers(self) -> dict[str, list[tuple[str, Link]]]:
        links = [(reader, link) for reader, links in self.inputs.items() for link in links]
        return {name: [(reader, link) for reader, link in links if link.source == name] for name in self.inputs}

    @functools.cached_property
    def depth(self) -> dict[str, int]:
        """The longest way to an output, so that all readers of a layer are nearer to it."""
        depth: dict[str, int] = {}
        for name in reversed(list(self.inputs)):
            depth[name] = max((depth[reader] + 1 for reader, _ in self.readers[name]), default=0)
        return depth

    @functools.cached_property
    def hidden(self) -> list[str]:
        return [name for name in self.inputs if self.readers[name]]

    def parts(self, name: str) -> int:
        return self.readers[name][0][1].parts if self.readers[name] else 1

    def outgoing(self, xp: Any, parameters: Neutral, name: str) -> Array:
        blocks = []
        for reader, link in self.readers[name]:
            _, _, units, after = link.shape
            block = parameters[reader]["weights"][:, link.columns].reshape(-1, units, after)
            blocks.append(block.swapaxes(0, 1).reshape(units, -1))
        return blocks[0] if len(blocks) == 1 else xp.concat(blocks, axis=1)

    def touched(self, edits: Mapping[str, Edit]) -> list[str]:
        """The edited layers and their readers, in order."""
        names = {*edits, *(reader for name in edits for reader, _ in self.readers[name])}
        return [name for name in self.inputs if name in names]

    def edited(self, xp: Any, parameters: Neutral, edits: Mapping[str, Edit], draw: Draw) -> Neutral:
        """The parameters that the edits change: first biases take over, then incoming weights, then outgoing ones."""
        changed = {}
        for name in filter(parameters.__contains__, self.touched(edits)):
            old, edit, links = parameters[name], edits.get(name, Edit()), self.inputs[name]
            new = dict(old)
            cuts = [(link, edits[link.source]) for link in links if link.source in edits]
            cuts = [(link, cut) for link, cut in cuts if cut.keep_outgoing is not None]
            for link, cut in cuts:
                if cut.fold is not None and "bias" in old:
                    lost = xp.reshape(cut.fold, (link.shape[2], -1)).T * (1 - cut.keep_outgoing)
                    new["bias"] = new["bias"] + old["weights"] @ _by_column(xp, link, lost, old["weights"], 0)
            if edit.keep is not None:
                new["weights"] = edit.keep[:, None] * new["weights"]
            if edit.fresh is not None:
                new["weights"] = new["weights"] + edit.fresh[:, None] * draw(name, "weights")
            if edit.keep_bias is not None:
                for role in sorted(old.keys() - {"weights"}):
                    start = START[role] if role in START else draw(name, role)
                    new[role] = edit.keep_bias * new[role] + (1 - edit.keep_bias) * start
            for link, cut in cuts:
                new["weights"] = new["weights"] * _by_column(xp, link, cut.keep_outgoing, old["weights"], 1)
            changed[name] = {role: value for role, value in new.items() if value is not old[role]}
        return changed

    def cleared(self, xp: Any, moment: Array, kind: str, name: str, role: str, edits: Mapping[str, Edit]) -> Array:
        """One array of an optimiser's state after the edits. `kind` is what the optimiser calls it."""
        owners = [name, *(link.source for link in self.inputs[name] if role == "weights")]
        clearing = {owner: edits[owner] for owner in owners if owner in edits and edits[owner].clears_moments}
        if not clearing:
            return moment
        if kind not in FIRST_MOMENTS | SECOND_MOMENTS:
            raise SlipperyError(
                f"Layer {name}: the optimiser keeps {kind!r}, which is no moment that a reset can clear. "
                "Use Adam, RMSprop, SGD or one of their kin, or a rule that leaves moments alone, such as CCBP."
            )
        field = "clear_first_moment" if kind in FIRST_MOMENTS else "clear_second_moment"
        masks = {owner: getattr(edit, field) for owner, edit in clearing.items()}
        if masks.get(name) is not None:
            moment = xp.where((masks[name][:, None] if role == "weights" else masks[name]) != 0, 0.0, moment)
        for link in self.inputs[name]:
            if masks.get(link.source) is not None:
                moment = xp.where(_by_column(xp, link, masks[link.source], moment, 0) != 0, 0.0, moment)
        return moment


def _by_column(xp: Any, link: Link, values: Array, weights: Array, elsewhere: float) -> Array:
    """Spread values for the source's units, (units,) or (parts, units), over the columns of the reader's weights."""
    inside = (
        values
        if values.shape == (math.prod(link.shape),)
        else xp.broadcast_to(values[..., None], link.shape).reshape(-1)
    )
    margins = link.start, weights.shape[1] - link.columns.stop
    if not any(margins):
        return inside
    left, right = (xp.full((size,), elsewhere, dtype=inside.dtype, device=device(inside)) for size in margins)
    return xp.concat([left, inside, right])
