"""One agent's gradient step, against Stable-Baselines3's and against the equations."""

import jax
import numpy as np
import pytest

from slippery_envs import SlipperyError
from slippery_envs.baselines.offpolicy import pixels
from slippery_envs.baselines.offpolicy.agent import SACAgent
from slippery_envs.baselines.offpolicy.methods import CDCCAAgent
from slippery_envs.baselines.offpolicy.networks import attend, squashed_gaussian
from slippery_envs.baselines.offpolicy.replay import Batch
from slippery_envs.protocols.sac_settings import SACSettings

SETTINGS = SACSettings(1e-2, tau=0.1, temperature=0.5, policy_layers=(6,), critic_layers=(8,), features=4)
STATE, KEY, SIZE = jax.ShapeDtypeStruct((3,), np.float32), np.uint32([0, 1]), 16


def example(seed):
    """A batch with some terminations, and the noise for it."""
    rng = np.random.default_rng(seed)
    state, after = rng.normal(size=(2, SIZE, 3))
    batch = Batch(state, rng.uniform(-1, 1, (SIZE, 2)), rng.normal(size=SIZE), 0.99 * (rng.random(SIZE) > 0.3), after)
    return jax.tree.map(np.float32, (batch, 0.5 * rng.normal(size=(2, SIZE, 2))))


def test_steps_equal_those_of_stable_baselines3(monkeypatch):
    sb3, torch = pytest.importorskip("stable_baselines3"), pytest.importorskip("torch")
    from gymnasium.envs.classic_control import PendulumEnv
    from gymnasium.spaces import Box
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.type_aliases import ReplayBufferSamples

    env = PendulumEnv()
    env.action_space = Box(-1, 1, (2,))
    arguments = {"tau": 0.1, "ent_coef": "auto_0.5", "policy_kwargs": {"net_arch": {"pi": [6], "qf": [8]}}}
    model = sb3.SAC("MlpPolicy", env, 1e-2, buffer_size=1, seed=0, device="cpu", **arguments)
    model.set_logger(Logger(None, []))

    def joined(*layers):
        weights, bias = (torch.cat([getattr(layer, role) for layer in layers]).detach() for role in ("weight", "bias"))
        return {"weights": weights.numpy().T, "bias": bias.numpy()}

    def theirs():
        def critics(module):
            return {name: [joined(q[0]), joined(q[2])] for name, q in [("critic", module.qf0), ("critic2", module.qf1)]}

        policy = [joined(model.actor.latent_pi[0]), joined(model.actor.mu, model.actor.log_std)]
        rest = {"policy": policy, "temperature": np.float32(model.log_ent_coef.item())}
        return critics(model.critic) | rest, critics(model.critic_target)

    sac = SACAgent(learner=SETTINGS).team(STATE, 2).sac
    params, targets = theirs()
    agent, step = jax.jit(sac.init)(KEY)._replace(params=params, targets=targets), jax.jit(sac.step)
    for seed in range(5):
        batch, noise = example(seed)
        done = np.float32(batch.discount == 0)[:, None]
        parts = batch.observation, batch.action, batch.next_observation, done, batch.reward[:, None]
        samples, draws = ReplayBufferSamples(*map(torch.tensor, parts)), iter(torch.tensor(noise))
        monkeypatch.setattr(model.replay_buffer, "sample", lambda *_, samples=samples, **__: samples)
        monkeypatch.setattr(torch.distributions.normal, "_standard_normal", lambda *_, draws=draws, **__: next(draws))
        model.train(1, SIZE)
        agent, losses = step(agent, batch, noise)
        assert losses.critic == pytest.approx(model.logger.name_to_value["train/critic_loss"], abs=1e-4)
        assert losses.policy == pytest.approx(model.logger.name_to_value["train/actor_loss"], abs=1e-4)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), (agent.params, agent.targets), theirs())


def test_the_log_density_stays_exact_where_the_action_saturates():
    action, log_density = jax.jit(squashed_gaussian)(np.float32([30, 0]), np.float32([0]))
    assert (action, log_density) == (1, pytest.approx(-0.5 * np.log(2 * np.pi) + 2 * np.log(np.cosh(30.0))))


def test_attention_by_hand():
    query, keys = np.float32([[2 * np.log(3), 0, 0, 0]]), np.float32([[[1, 0, 0, 0]], [[0, 1, 0, 0]]])
    assert jax.jit(attend)(query, keys, np.float32([[4], [8]])) == pytest.approx(0.75 * 4 + 0.25 * 8)


def projected(layer, state):
    z = state @ layer["weights"] + layer["bias"]
    z = (z - z.mean(1, keepdims=True)) / np.sqrt(z.var(1, keepdims=True) + 1e-5)
    return np.tanh(z * layer["gain"] + layer["offset"])


def mlp(layers, x):
    return np.maximum(x @ layers[0]["weights"] + layers[0]["bias"], 0) @ layers[1]["weights"] + layers[1]["bias"]


def values(params, state, action, settings):
    """Q* and each Q, from the paper's equations."""
    critics = [params[name] for name in sorted(params) if name.startswith("critic")]
    seen = [projected(critic[0], state) if settings.get("project_states", True) else state for critic in critics]
    each = np.array([mlp(critic[-2:], np.c_[z, action])[:, 0] for critic, z in zip(critics, seen, strict=True)])
    if settings.get("fusion") == "minimum":
        return each.min(0), each
    scores = np.exp([(projected(params["query"], state) * z).sum(1) / np.sqrt(4) for z in seen])
    return (scores * each).sum(0) / scores.sum(0), each


FOUR = {"critic_rules": ["cbp", "cbp", "ewc", "ewc"], "fusion": "minimum", "fused_weight": 0, "project_states": False}


@pytest.mark.parametrize("settings", [{}, {"fusion": "minimum"}, FOUR], ids=["full", "minimum", "four"])
def test_cd_ccas_target_and_losses_follow_the_equations(settings):
    sac = CDCCAAgent(learner=SETTINGS, beta=0.3, **settings).team(STATE, 2).sac
    rng, (batch, noise) = np.random.default_rng(0), example(0)
    agent = jax.tree.map(lambda leaf: rng.normal(0, 0.5, leaf.shape).astype(np.float32), jax.eval_shape(sac.init, KEY))

    def found(agent):
        y, state = sac.target(agent, batch, noise[1]), batch.observation
        return (
            y,
            sac.critic_loss(agent.params, state, batch.action, y)[0],
            sac.policy_loss(agent.params, state, noise[0])[0],
        )

    def soft_value(params, state, noise):
        mean, log_deviation = np.split(np.float64(mlp(agent.params["policy"], state)), 2, axis=1)
        log_deviation = log_deviation.clip(-20, 2)
        action = np.tanh(mean + np.exp(log_deviation) * noise)
        density = np.exp(-0.5 * noise**2 - log_deviation) / np.sqrt(2 * np.pi) / (1 - action**2)
        return values(params, state, action, settings)[0] - np.exp(agent.params["temperature"]) * np.log(density).sum(1)

    y = batch.reward + batch.discount * soft_value(agent.targets, batch.next_observation, noise[1])
    fused, each = values(agent.params, batch.observation, batch.action, settings)
    critic_loss = np.mean(settings.get("fused_weight", 1) * (fused - y) ** 2 + 0.3 * ((each - y) ** 2).sum(0))
    expected = y, critic_loss, -soft_value(agent.params, batch.observation, noise[0]).mean()
    assert len(each) == len(settings.get("critic_rules", "12"))
    for ours, by_hand in zip(jax.jit(found)(agent), expected, strict=True):
        np.testing.assert_allclose(ours, by_hand, rtol=1e-4, atol=1e-4)


def test_the_plastic_critic_replaces_units_and_the_stable_one_is_held():
    method = CDCCAAgent(learner=SETTINGS, cbp_rate=0.13, cbp_maturity=0, ewc_strength=1e6, ewc_period=1000)
    sac = method.team(STATE, 2).sac
    first, step = jax.device_get(jax.jit(sac.init)(KEY)), jax.jit(sac.step)
    agent = jax.device_get(step(first, *example(0))[0])
    (replaced,) = np.flatnonzero(agent.params["critic"][2]["weights"] == 0)
    assert agent.params["critic2"][2]["weights"].all()
    assert not np.allclose(agent.params["query"]["weights"], first.params["query"]["weights"])
    # The target lags by one optimiser step, and not by a whole new draw.
    online, target, old = (
        own["critic"][1]["weights"][:, replaced] for own in (agent.params, agent.targets, first.params)
    )
    assert abs(online - target).max() <= 0.01 < 0.1 < abs(online - old).max()

    def after_a_renewal(agent):
        stable = agent.optimisers["critic2"]._replace(steps=np.int32(999))
        return agent._replace(optimisers=agent.optimisers | {"critic2": stable})

    def drift(agent):
        anchor = agent = step(agent, *example(1))[0]
        for _ in range(40):
            agent = step(agent, *example(1))[0]
        return np.abs(
            np.subtract(*jax.device_get([own.params["critic2"][1]["weights"] for own in (agent, anchor)]))
        ).mean()

    assert drift(after_a_renewal(agent)) < 0.2 * drift(agent)


@pytest.mark.parametrize("names", [("cbp", "none"), ("none", "ewc"), ("none", "none"), ("cbp", "cbp"), ("ewc", "ewc")])
def test_each_ablation_is_a_setting(names):
    rules = CDCCAAgent(learner=SETTINGS, critic_rules=list(names)).critics().rules
    assert tuple(type(own[0]).__name__.lower() if own else "none" for own in rules) == names


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"critic_rules": ["cbp", "redo"]}, "critic_rules"),
        ({"fusion": "mean"}, "choose from"),
        ({"project_states": False}, "needs project_states"),
        ({"beta": 0, "fused_weight": 0}, "learn nothing"),
        ({"cbp_maturity": -1}, "maturity"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(SlipperyError, match=message):
        CDCCAAgent(learner=SETTINGS, **settings).critics()


def test_a_shift_is_a_crop_of_the_image_with_its_edges_repeated():
    image = np.random.default_rng(0).integers(256, size=(10, 12, 6), dtype=np.uint8)
    padded = np.pad(image, ((4, 4), (4, 4), (0, 0)), mode="edge")
    crops = {padded[top : top + 10, left : left + 12].tobytes() for top in range(9) for left in range(9)}
    shifted = jax.jit(pixels.shifted, static_argnums=1)(np.repeat(image[None], 1000, 0), 4, KEY)
    assert {one.tobytes() for one in np.asarray(shifted)} == crops


def test_the_encoder_has_drq_v2s_shape_in_every_layout():
    stack = np.random.default_rng(0).integers(256, size=(1, 3, 84, 84, 3), dtype=np.uint8)
    side_by_side = np.concatenate(list(stack[0]), axis=-1)[None]
    for images in (stack, side_by_side, side_by_side.transpose(0, 3, 1, 2)):
        assert np.array_equal(pixels.channels_last(images), side_by_side)
    sac = CDCCAAgent(learner=SACSettings()).team(jax.ShapeDtypeStruct(stack.shape[1:], np.uint8), 6).sac
    params = jax.eval_shape(sac.init, KEY).params
    assert [layer["weights"].shape for layer in params["encoder"]] == [(3, 3, 9, 32)] + [(3, 3, 32, 32)] * 3
    assert {params[name][0]["weights"].shape for name in sac.networks} == {(32 * 35 * 35, 50)}


def test_the_encoder_on_a_cpu_equals_xlas_convolutions(monkeypatch):
    rng = np.random.default_rng(0)
    images = rng.integers(256, size=(2, 18, 21, 3), dtype=np.uint8)
    shapes = jax.eval_shape(lambda: pixels.init_encoder(KEY, images.shape[1:]))
    params = jax.tree.map(lambda leaf: rng.normal(0, 0.1, leaf.shape).astype(np.float32), shapes)
    on_cpu = jax.jit(pixels.encode)(params, images)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    elsewhere = jax.jit(lambda: pixels.encode(params, images))()
    assert on_cpu.shape == (2, 2 * 4 * 32) and np.any(np.asarray(on_cpu))
    np.testing.assert_allclose(on_cpu, elsewhere, atol=1e-5)
