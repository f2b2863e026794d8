"""One suite over every rule that a shipped entry names."""

import dataclasses
import functools
import pkgutil
import subprocess
import sys
import tomllib

import array_api_compat.numpy as xp
import jax
import numpy as np
import optax
import pytest

from slippery_envs import baselines
from slippery_envs.baselines.mlp import MLP
from slippery_envs.baselines.optax_adapter import empirical_fisher, mass_reset, with_rules
from slippery_envs.baselines.rule import defines
from slippery_envs.baselines.snapshot import Snapshot
from slippery_envs.baselines.tree_layers import wire
from slippery_envs.protocols.files import shipped

ENTRIES = {name: tomllib.loads(path.read_text()) for name, path in shipped("baselines").items()}
CLASSES = {pkgutil.resolve_name(rule["use"]) for entry in ENTRIES.values() for rule in entry.get("rules", ())}
EAGER = {"period": 3, "maturity": 2, "rate": 0.2, "rho": 0.3, "tail": 0.6, "threshold": 0.9, "strength": 10}
EAGER |= {"shrink": 0.1, "perturb": 0.1, "initialiser": "own"}
STEPS, RATE, EPSILON = 8, 0.01, 1e-3

every_rule = pytest.mark.parametrize("kind", sorted(CLASSES, key=str), ids=lambda kind: kind.__name__)
PLAIN, ORNATE = MLP(3, (6, 4), 2, "relu"), MLP(3, (8, 6), 2, "crelu", "layer")
X, Y = (np.random.default_rng(width).normal(size=(STEPS, 3, width)).astype(np.float32) for width in (3, 2))


def configured(kind, settings):
    return kind(**{field.name: settings[field.name] for field in dataclasses.fields(kind) if field.name in settings})


def neutral_rule(kind):
    """A rule with no strength to turn down is never due."""
    return configured(kind, EAGER | (dict.fromkeys(kind.off_at_zero, 0) or {"period": STEPS + 1}))


def pattern(units, inputs):
    """Stands in for a random draw, so that the three libraries draw the same."""
    return np.sin(1 + 1.7 * np.arange(units * inputs, dtype=np.float32)).reshape(units, inputs)


@functools.cache
def start(network):
    rng = np.random.default_rng(0)
    shapes = jax.eval_shape(network.init, jax.random.key(0))
    return jax.tree.map(lambda leaf: rng.normal(0.1, 0.6, leaf.shape).astype(np.float32), shapes)


@functools.partial(jax.jit, static_argnums=0)
def signals(network, params, x, y):
    def loss(params, batch):
        return ((network.apply(params, batch[0])[0] - batch[1]) ** 2).mean()

    activations = network.apply(params, x)[1].activations
    return jax.grad(loss)(params, (x, y)), activations, empirical_fisher(loss, params, (x, y))


def train_jax(network, rules):
    layers = [
        dataclasses.replace(layer, initialiser=lambda key, shape, dtype: pattern(*shape[::-1]).T)
        for layer in network.layers()
    ]
    optimizer = with_rules(optax.adam(RATE, eps=EPSILON), rules, layers, jax.random.key(0))
    params, update = start(network), jax.jit(optimizer.update)
    state = jax.jit(optimizer.init)(params)
    for x, y in zip(X, Y, strict=True):
        grads, activations, fisher = signals(network, params, x, y)
        updates, state = update(grads, state, params, activations=activations, fisher=fisher)
        params = jax.tree.map(np.add, params, updates)
    return params, state


def as_neutral(layers, tree):
    return {
        layer.weights: {role: array.T for role, array in roles.items()}
        for layer, roles in zip(layers, tree, strict=True)
    }


@functools.cache
def train_numpy(network, rule):
    """The neutral layout throughout, with Adam written out."""
    layers = network.layers()
    wiring, params = wire(layers, start(network)), jax.tree.map(np.copy, start(network))
    views = as_neutral(layers, params)
    arrays = [(name, role) for name, roles in views.items() for role in roles]
    moments = {kind: jax.tree.map(np.zeros_like, views) for kind in ("mu", "nu")}
    states = Snapshot(xp, wiring, jax.tree.map(np.copy, views)).start(rule, list(views))
    for step, (x, y) in enumerate(zip(X, Y, strict=True), 1):
        grads, activations, fisher = jax.tree.map(np.array, signals(network, params, x, y))
        grads = as_neutral(layers, grads)
        sources = {
            "gradient": {name: roles["weights"] for name, roles in grads.items()}.get,
            "activations": dict(zip(wiring.hidden, activations, strict=True)).get,
            "fisher": as_neutral(layers, fisher).get,
        }
        pulls = Snapshot(xp, wiring, views, sources).pulls(rule, states)
        for name, role in arrays:
            gradient = grads[name][role] + pulls.get(name, {}).get(role, 0)
            mu = moments["mu"][name][role] = 0.9 * moments["mu"][name][role] + 0.1 * gradient
            nu = moments["nu"][name][role] = 0.999 * moments["nu"][name][role] + 0.001 * gradient**2
            views[name][role] -= RATE * mu / (1 - 0.9**step) / (np.sqrt(nu / (1 - 0.999**step)) + EPSILON)
        snapshot = Snapshot(xp, wiring, jax.tree.map(np.copy, views), sources)
        states = snapshot.observe(rule, states)
        if defines(rule, "decide") and step % rule.period == 0:
            states, edits = snapshot.decide(rule, states)
            edited = wiring.edited(xp, snapshot.parameters, edits, lambda name, role: pattern(*views[name][role].shape))
            for name, role in arrays:
                views[name][role][:] = edited.get(name, {}).get(role, views[name][role])
                for kind, moment in moments.items():
                    moment[name][role] = wiring.cleared(xp, moment[name][role], kind, name, role, edits)
    return params


def train_torch(network, rules):
    torch = pytest.importorskip("torch")
    from slippery_envs.baselines.torch_adapter import TorchNetwork, TorchRules
    from slippery_envs.baselines.torch_modules import hidden_layers

    model = hidden_layers(network.inputs, network.hidden, network.activation, network.normalisation)
    model.append(torch.nn.Linear(network.hidden[-1], network.outputs))
    found = TorchNetwork(model, torch.zeros(1, network.inputs))
    for roles, values in zip(found.parameters.values(), start(network), strict=True):
        for role, parameter in roles.items():
            parameter.detach().copy_(torch.tensor(values[role].T))
    optimizer = torch.optim.Adam(model.parameters(), RATE, eps=EPSILON)
    with TorchRules(found, optimizer, rules, initialiser=lambda w, generator: w.copy_(torch.tensor(pattern(*w.shape)))):
        for x, y in zip(X, Y, strict=True):
            optimizer.zero_grad(set_to_none=False)
            ((model(torch.tensor(x)) - torch.tensor(y)) ** 2).mean().backward()
            optimizer.step()
    return [{role: p.detach().numpy().T for role, p in roles.items()} for roles in found.parameters.values()]


def flat(params):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)])


@functools.cache
def adam(train, network):
    result = train(network, [])
    return flat(result[0] if train is train_jax else result)


def network_for(kind):
    return PLAIN if kind is baselines.SNR else ORNATE  # one of CReLU's two outputs always fires


@every_rule
def test_it_acts_and_jitted_jax_agrees_with_numpy(kind):
    rule, network = configured(kind, EAGER), network_for(kind)
    params = flat(train_jax(network, rule)[0])
    assert np.abs(params - adam(train_jax, network)).max() > 1e-3
    np.testing.assert_allclose(params, flat(train_numpy(network, rule)), atol=2e-5)


@every_rule
def test_torch_agrees_with_numpy(kind, torch_arrays):
    rule, network = configured(kind, EAGER), network_for(kind)
    np.testing.assert_allclose(flat(train_torch(network, rule)), flat(train_numpy(network, rule)), atol=2e-5)


@every_rule
def test_a_neutral_setting_is_adam_exactly_under_jax(kind):
    params, state = train_jax(PLAIN, neutral_rule(kind))
    np.testing.assert_array_equal(flat(params), adam(train_jax, PLAIN))
    assert mass_reset(state) is None or not mass_reset(state).any()


@every_rule
def test_a_neutral_setting_is_adam_exactly_under_torch(kind, torch_arrays):
    np.testing.assert_array_equal(flat(train_torch(PLAIN, neutral_rule(kind))), adam(train_torch, PLAIN))


def test_a_subclass_is_not_taken_for_off_by_its_parents_settings():
    class Constant(baselines.L2):
        def pull(self, state, layer):
            return layer.weights * 0 + 1

    assert np.abs(flat(train_jax(PLAIN, Constant(0))[0]) - adam(train_jax, PLAIN)).max() > 1e-3


def test_stacked_rules_agree():
    rules = [configured(kind, EAGER) for kind in (baselines.CBP, baselines.L2Init, baselines.CCBP)]
    np.testing.assert_allclose(flat(train_torch(PLAIN, rules)), flat(train_jax(PLAIN, rules)[0]), atol=2e-5)


def test_the_suite_covers_every_exported_rule():
    exported = {getattr(baselines, name) for name in baselines.__all__}
    assert {kind for kind in exported if baselines.Rule in getattr(kind, "__mro__", ())[1:]} <= CLASSES


def test_rules_import_without_jax_or_torch():
    code = "import sys, slippery_envs.baselines.diagnostics; print({'jax', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


TABLE_3 = {
    "ccbp": ({"rho": 0.015, "sharpness": 16, "decay": 0.99, "period": 1000}, {"rho": 0.05}),
    "cbp": ({"rate": 3e-3, "maturity": 100, "decay": 0.99}, {"rate": 2.5e-3}),
    "redo": ({"threshold": 0.65, "period": 100}, {"threshold": 0.5}),
    "regrama": ({"threshold": 0.25, "period": 100}, {"threshold": 0.15}),
    "shrink-perturb": ({"shrink": 1e-3, "perturb": 5e-3, "period": 1000}, {}),
}


@pytest.mark.parametrize("name", TABLE_3)
def test_the_full_protocols_use_the_ccbp_papers_table(name):
    (rule,), under = ENTRIES[name]["rules"], ENTRIES[name].get("under", {})
    ant, humanoid = TABLE_3[name]
    assert (rule | under.get("slippery-ant-full", {})).items() >= ant.items()
    assert (rule | under.get("slippery-humanoid-full", {})).items() >= (ant | humanoid).items()
