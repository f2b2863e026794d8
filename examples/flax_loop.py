"""CBP in a plain Flax and Optax loop: a small network fits one random function after another.

Run it with `python examples/flax_loop.py`.
"""

import flax.linen as nn
import jax
import optax

from slippery_envs.baselines import CBP
from slippery_envs.baselines.diagnostics import diagnose
from slippery_envs.baselines.flax_network import FlaxNetwork
from slippery_envs.baselines.optax_adapter import with_rules

TASKS, STEPS_PER_TASK = 60, 400

model = nn.Sequential([nn.Dense(32), nn.relu, nn.Dense(32), nn.relu, nn.Dense(1)])
x = jax.random.normal(jax.random.key(0), (128, 8))
start = model.init(jax.random.key(1), x)
network = FlaxNetwork(model, start, x)


def loss(params, y):
    prediction, trace = network.apply(params, x)
    return optax.squared_error(prediction, y).mean(), trace


def train(rules):
    optimizer = with_rules(optax.adam(0.01), rules, network.layers, jax.random.key(2))

    def task(carry, key):
        y = jax.random.normal(key, (len(x), 1))

        def step(carry, _):
            params, state = carry
            (error, trace), grads = jax.value_and_grad(loss, has_aux=True)(params, y)
            updates, state = optimizer.update(grads, state, params, activations=trace.activations)
            return (optax.apply_updates(params, updates), state), error

        carry, errors = jax.lax.scan(step, carry, length=STEPS_PER_TASK)
        return carry, errors[-50:].mean()

    (params, _), errors = jax.lax.scan(task, (start, optimizer.init(start)), jax.random.split(jax.random.key(3), TASKS))
    return errors, diagnose("net", network.apply(params, x)[1])


for name, rules in {"Adam": [], "Adam with CBP": [CBP()]}.items():
    errors, health = train(rules)
    print(
        f"{name}: error {errors[:5].mean():.3f} on the first five tasks, {errors[-5:].mean():.3f} on the last five; "
        f"{health['net/2/dormant']:.0%} of the second layer is dormant"
    )
