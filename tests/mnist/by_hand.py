"""Entries for the tests: an agent with its own loop, written in NumPy from the textbook, and JAX agents."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np

from slippery_envs.baselines.mlp import MLP


class Textbook:
    """The reference learner of digits.toml, sharing only its first weights."""

    def __init__(self):
        self.weights = None

    def train(self, env, seed):
        if self.weights is None:
            key = jax.random.split(jax.random.split(jax.random.PRNGKey(seed))[0])[0]
            layers = MLP(784, (16,), 10, "relu").init(key)
            self.weights = [np.array(layer[role], float) for layer in layers for role in ("weights", "bias")]
            self.moments, self.steps = [np.zeros((2, *each.shape)) for each in self.weights], 0
        images, _ = env.reset()
        while True:
            env.checkpoint()
            following, _, _, _, info = env.step(self.predict(images))
            assert "task" not in info
            self.learn(images, info["label"])
            images = following

    def forward(self, images):
        hidden = np.maximum(images @ self.weights[0] + self.weights[1], 0)
        return hidden, hidden @ self.weights[2] + self.weights[3]

    def predict(self, images):
        return self.forward(images)[1].argmax(axis=1)

    def learn(self, images, labels):
        hidden, logits = self.forward(images)
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        error = (chances / chances.sum(axis=1, keepdims=True) - np.eye(10)[labels]) / len(labels)
        back = error @ self.weights[2].T * (hidden > 0)
        gradients = images.T @ back, back.sum(axis=0), hidden.T @ error, error.sum(axis=0)
        self.steps += 1
        for weights, (mean, square), gradient in zip(self.weights, self.moments, gradients, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            weights -= 1e-2 * mean / (1 - 0.9**self.steps) / (np.sqrt(square / (1 - 0.999**self.steps)) + 1e-8)

    def save(self, folder):
        (folder / "state").write_bytes(pickle.dumps(vars(self)))

    def load(self, folder):
        vars(self).update(pickle.loads((folder / "state").read_bytes()))


class Counter:
    """Answers with the number of its updates, modulo 10, and reports that number. It can be made to diverge."""

    def __init__(self, rollout_steps=1, breaks_at=-1):
        self.rollout_steps, self.breaks_at = rollout_steps, breaks_at

    def init(self, key, observation, action_size):
        return 0

    def act(self, state, observation, key):
        scores = jax.nn.one_hot(jnp.full(len(observation), state % 10), 10)
        return jnp.where(state == self.breaks_at, jnp.nan, scores), None

    def update(self, state, answered, key):
        return state + 1

    def diagnose(self, state):
        return state, {"updates": state}


def never_predicts(env, seed):
    raise AssertionError("it must be refused before it trains")
