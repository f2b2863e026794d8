"""Rules around any Optax optimiser."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from slippery_envs.baselines.rule import Edit, Rule, checked, defines, is_off, signals
from slippery_envs.baselines.snapshot import Snapshot, States, any_work
from slippery_envs.baselines.tree_layers import TreeLayer, by_path, merge, native, neutral, path_name, read, wire
from slippery_envs.baselines.wiring import Wiring
from slippery_envs.errors import SlipperyError
from slippery_envs.physics.batching import any_copy

__all__ = ["RulesState", "TreeLayer", "empirical_fisher", "mass_reset", "signals", "with_rules"]


class RulesState(NamedTuple):
    inner: optax.OptState
    rules: tuple[States, ...]
    steps: jax.Array
    key: jax.Array  # raw key data, so that a checkpoint holds plain arrays
    mass_reset: jax.Array  # by layer


def with_rules(
    inner: optax.GradientTransformation, rules: Rule | Iterable[Rule], layers: Sequence[TreeLayer], key: jax.Array
) -> optax.GradientTransformationExtraArgs:
    """An optimiser whose updates include what the rules do. Chain clipping before it, and nothing after it.

    Only `init` uses `key`. Where `signals(rules)` names them, `update(grads, state, params, ...)` also needs
    - `activations=`: a list of each hidden layer's activations on the minibatch, with the units last;
    - `fisher=`: a tree like the parameters (see `empirical_fisher`), or a function without arguments that returns one.
      The function runs only on the steps that need it.
    """
    # Even idle code changes how XLA fuses, and so how it rounds. Without it a neutral setting is `inner` to the bit.
    rules = [rule for rule in checked(rules) if not is_off(rule)]
    inner = optax.with_extra_args_support(inner)
    if not rules:
        return inner

    def init(params: optax.Params) -> RulesState:
        snapshot = Snapshot(jnp, wire(layers, params), read(layers, params))
        states = tuple(snapshot.start(rule, list(snapshot.parameters)) for rule in rules)
        # Copied, since a state that shares a buffer with the parameters cannot be donated.
        states, key_data = jax.tree.map(jnp.array, (states, jax.random.key_data(key)))
        return RulesState(inner.init(params), states, jnp.zeros((), jnp.int32), key_data, jnp.zeros(len(layers)))

    def update(
        grads: optax.Updates,
        state: RulesState,
        params: optax.Params | None = None,
        *,
        activations: Sequence[jax.Array] | None = None,
        fisher: Any = None,
        **extra: Any,
    ) -> tuple[optax.Updates, RulesState]:
        given = {"params": params, "activations": activations, "fisher": fisher}
        for name in sorted({"params"} | signals(rules) - {"gradient"}):
            if given[name] is None:
                raise SlipperyError(f"These rules need `{name}=` in the optimiser's `update`.")
        wiring, gradients = wire(layers, params), read(layers, grads)
        sources: dict[str, Callable[[str], Any]] = {"gradient": lambda name: gradients[name]["weights"]}
        if activations is not None and "activations" in signals(rules):
            sources["activations"] = _by_hidden_layer(wiring, activations).__getitem__
        step = _Step(layers, wiring, params, sources, fisher)

        for rule, states in zip(rules, state.rules, strict=True):
            grads = merge(layers, step.snapshot(params).pulls(rule, states), jnp.add, grads)
        updates, inner_state = inner.update(grads, state.inner, params, **extra)
        stepped = step.snapshot(optax.apply_updates(params, updates))
        observed = tuple(stepped.observe(rule, states) for rule, states in zip(rules, state.rules, strict=True))
        state = state._replace(inner=inner_state, rules=observed, steps=state.steps + 1)
        for index, rule in enumerate(rules):
            if defines(rule, "decide"):
                updates, state = step.decide_if_due(index, rule, updates, state)
        return updates, state

    return optax.GradientTransformationExtraArgs(init, update)


def mass_reset(state: optax.OptState) -> jax.Array | None:
    """For each layer, the shares of it redrawn so far, summed; None without rules. `state` may be a chain's."""
    nodes = jax.tree.leaves(state, is_leaf=lambda node: isinstance(node, RulesState))
    return next((node.mass_reset for node in nodes if isinstance(node, RulesState)), None)


def empirical_fisher(loss: Callable[[Any, Any], jax.Array], params: optax.Params, batch: Any) -> optax.Params:
    """The mean squared per-example gradient of `loss(params, batch)`, which gets batches of one example."""

    def add(total: Any, example: Any) -> tuple[Any, None]:
        gradient = jax.grad(loss)(params, jax.tree.map(lambda leaf: leaf[None], example))
        return jax.tree.map(lambda sum_, leaf: sum_ + leaf**2, total, gradient), None

    # One example at a time: all their gradients at once would take gigabytes at the full protocols' sizes.
    total, _ = jax.lax.scan(add, jax.tree.map(jnp.zeros_like, params), batch)
    return jax.tree.map(lambda sum_: sum_ / len(jax.tree.leaves(batch)[0]), total)


def _by_hidden_layer(wiring: Wiring, activations: Sequence[jax.Array]) -> dict[str, jax.Array]:
    if len(activations) != len(wiring.hidden):
        raise SlipperyError(f"`activations` must list one array for each of {', '.join(wiring.hidden)}.")
    found = {}
    for name, values in zip(wiring.hidden, activations, strict=True):
        _, parts, units, _ = wiring.readers[name][0][1].shape
        if getattr(values, "shape", ())[-1:] != (parts * units,):
            raise SlipperyError(f"The activations of {name} must be an array with {parts * units} on its last axis.")
        found[name] = values.reshape(-1, parts * units)
    return found


@dataclasses.dataclass(frozen=True)
class _Step:
    """What one call of `update` was given."""

    layers: Sequence[TreeLayer]
    wiring: Wiring
    params: Any
    sources: Mapping[str, Callable[[str], Any]]
    fisher: Any

    def snapshot(self, params: Any, **more: Callable[[str], Any]) -> Snapshot:
        return Snapshot(jnp, self.wiring, read(self.layers, params), {**self.sources, **more})

    def decide_if_due(self, index: int, rule: Rule, updates: Any, state: RulesState) -> tuple[Any, RulesState]:
        if rule.period == 1 and not defines(rule, "has_work"):
            return self._decide(index, rule, updates, state)
        due = (state.steps % rule.period == 0) & any_work(rule, state.rules[index])

        def decide_where_due(*before: Any) -> Any:
            # Under vmap the branch runs for all seeds when one is due. Leaves passed through cost the cond nothing.
            after = self._decide(index, rule, *before)
            return jax.tree.map(lambda new, old: old if new is old else jnp.where(due, new, old), after, before)

        return jax.lax.cond(any_copy(due), decide_where_due, lambda *before: before, updates, state)

    def _decide(self, index: int, rule: Rule, updates: Any, state: RulesState) -> tuple[Any, RulesState]:
        stepped = optax.apply_updates(self.params, updates)
        fisher = functools.cache(lambda: read(self.layers, self.fisher() if callable(self.fisher) else self.fisher))
        snapshot = self.snapshot(stepped, fisher=lambda name: fisher()[name])
        states, edits = snapshot.decide(rule, state.rules[index])
        key = jax.random.fold_in(jax.random.wrap_key_data(state.key), state.steps)
        keys = jax.random.split(key, (len(state.rules), len(self.layers), 2))[index]
        edited = self.wiring.edited(jnp, snapshot.parameters, edits, functools.partial(self._draw, rule, keys))

        def update_to(new: jax.Array, update: jax.Array, stepped: jax.Array, old: jax.Array) -> jax.Array:
            return jnp.where(new == stepped, update, new - old)  # what no edit touched keeps its update to the bit

        fresh = [edits.get(layer.weights, Edit()).fresh for layer in self.layers]
        if any(share is not None for share in fresh):
            mass = jnp.array([0.0 if share is None else share.mean() for share in fresh], state.mass_reset.dtype)
            state = state._replace(mass_reset=state.mass_reset + mass)
        rules = (*state.rules[:index], states, *state.rules[index + 1 :])
        state = state._replace(inner=self._clear_moments(state.inner, edits), rules=rules)
        return merge(self.layers, edited, update_to, updates, stepped, self.params), state

    def _draw(self, rule: Rule, keys: jax.Array, name: str, role: str) -> jax.Array:
        position, layer = next((position, layer) for position, layer in enumerate(self.layers) if layer.weights == name)
        like = by_path(self.params)[layer.paths[role]]
        if role == "alpha":
            return jax.random.uniform(keys[position, 1], like.shape, like.dtype)
        initialiser = layer.initialiser if rule.initialiser == "own" else jax.nn.initializers.he_uniform()
        return neutral(initialiser(keys[position, 0], like.shape, like.dtype))

    def _clear_moments(self, inner: optax.OptState, edits: Mapping[str, Edit]) -> optax.OptState:
        owners = {path: (layer.weights, role) for layer in self.layers for role, path in layer.paths.items()}

        def visit(path: jax.tree_util.KeyPath, leaf: jax.Array) -> jax.Array:
            # However deeply optimisers are nested, a moment's path ends in its name and then its parameter's path.
            for start in range(1, len(path)):
                if owner := owners.get(path_name(path[start:])):
                    moment = neutral(leaf)
                    cleared = self.wiring.cleared(jnp, moment, path_name(path[start - 1 : start]), *owner, edits)
                    return leaf if cleared is moment else native(cleared, leaf)
            return leaf

        return jax.tree.map_with_path(visit, inner)
