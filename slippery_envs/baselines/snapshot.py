"""Calling a rule on every layer of a network at one moment. Shared by the adapters."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from array_api_compat import device

from slippery_envs.baselines.rule import Array, Edit, Layer, Rule, State
from slippery_envs.baselines.wiring import Neutral, Wiring
from slippery_envs.errors import SlipperyError

States = dict[str, State]  # of one rule, by layer


@dataclasses.dataclass(frozen=True)
class Snapshot:
    xp: Any
    wiring: Wiring
    parameters: Neutral
    # Each takes a layer's name. Activations come as (samples, parts x units).
    signals: Mapping[str, Callable[[str], Any]] = dataclasses.field(default_factory=dict)

    def start(self, rule: Rule, names: Sequence[str]) -> States:
        takes_outputs = rule.output_layers
        if takes_outputs and "activations" in rule.reads:
            raise SlipperyError(f"{type(rule).__name__} takes output layers, which have no activations to read.")
        chosen = [name for name in names if takes_outputs or self.wiring.readers[name]]
        if not chosen:
            raise SlipperyError(
                f"{type(rule).__name__} acts on hidden layers, and there is none among {', '.join(names)}."
            )
        return {name: rule.init(self._layer(rule, name)) for name in chosen}

    def pulls(self, rule: Rule, states: States) -> Neutral:
        pulls = {}
        for name, state in states.items():
            pull = rule.pull(state, self._layer(rule, name))
            pulls[name] = pull if isinstance(pull, Mapping) else {"weights": pull}
            for role, value in pulls[name].items():
                if (
                    role not in self.parameters[name]
                    or getattr(value, "shape", ()) != self.parameters[name][role].shape
                ):
                    raise SlipperyError(
                        f"{type(rule).__name__}.pull must return an array shaped like layer.weights, "
                        f"or a dict shaped like layer.parameters. For layer {name}, {role!r} does not fit."
                    )
        return pulls

    def observe(self, rule: Rule, states: States) -> States:
        return {name: rule.observe(state, self._layer(rule, name)) for name, state in states.items()}

    def decide(self, rule: Rule, states: States) -> tuple[States, dict[str, Edit]]:
        decided, edits = {}, {}
        for name, state in states.items():
            layer = self._layer(rule, name)
            result = rule.decide(state, layer)
            if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Edit)):
                raise SlipperyError(f"{type(rule).__name__}.decide must return (state, Edit).")
            decided[name], edits[name] = result[0], _per_unit(rule, result[1], layer)
        return decided, edits

    def _layer(self, rule: Rule, name: str) -> Layer:
        fetch = functools.partial(self._fetch, rule, name)
        return Layer(self.xp, self.parameters[name], self.wiring.depth[name], self.wiring.parts(name), fetch)

    def _fetch(self, rule: Rule, name: str, signal: str) -> Any:
        who = type(rule).__name__
        if signal == "outgoing":
            if not self.wiring.readers[name]:
                raise SlipperyError(f"{who} reads the outgoing weights of {name}, an output layer (layer.depth is 0).")
            return self.wiring.outgoing(self.xp, self.parameters, name)
        if signal not in rule.reads:
            raise SlipperyError(f"{who} reads layer.{signal}: add {signal!r} to its `reads`.")
        if signal not in self.signals:
            raise SlipperyError(
                f"{who} reads layer.{signal} too early: `init` has no signals, only `decide` has fisher."
            )
        value = self.signals[signal](name)
        return by_unit(self.xp, value, self.wiring.parts(name)) if signal == "activations" else value


def by_unit(xp: Any, activations: Array, parts: int) -> Array:
    """(samples, parts x units) as (units, parts x samples)."""
    if parts == 1:
        return activations.T
    split = xp.reshape(activations, (activations.shape[0], parts, -1))
    return xp.reshape(xp.permute_dims(split, (2, 1, 0)), (split.shape[2], -1))


def any_work(rule: Rule, states: States) -> Array:
    return functools.reduce(operator.or_, map(rule.has_work, states.values()))


def _per_unit(rule: Rule, edit: Edit, layer: Layer) -> Edit:
    """The edit with every field as an array over the units, in the weights' type."""
    xp, weights, fields = layer.xp, layer.weights, {}
    for field, value in edit._asdict().items():
        if value is not None:
            value = xp.asarray(value, dtype=weights.dtype, device=device(weights))
            if value.shape not in [(), (layer.units,), *[(layer.units, layer.parts)] * (field == "fold")]:
                raise SlipperyError(
                    f"{type(rule).__name__}: Edit.{field} has shape {tuple(value.shape)}. "
                    f"Give one number, or one for each of the layer's {layer.units} units."
                )
            fields[field] = value if value.ndim else xp.broadcast_to(value, (layer.units,))
    return Edit(**fields)
