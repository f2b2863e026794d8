import functools
import math

import gymnasium
import msgspec
import numpy as np
import pytest

from slippery_envs.baselines import CBP, CCBP, EWC, L2, PeriodicReset, ReDo, ReGraMa, Rule
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.protocol import load_protocol

sb3 = pytest.importorskip("stable_baselines3")

import torch  # noqa: E402
from stable_baselines3.common.callbacks import CheckpointCallback  # noqa: E402
from stable_baselines3.common.logger import KVWriter, Logger  # noqa: E402

from slippery_envs.baselines.sb3_callback import PlasticityCallback  # noqa: E402
from slippery_envs.baselines.sb3_ppo import SB3PPO  # noqa: E402
from slippery_envs.baselines.torch_modules import AdaLin  # noqa: E402

ALGORITHMS = ["PPO", "A2C", "SAC", "TD3", "DQN"]
VECTOR = gymnasium.spaces.Box(-1, 1, (3,))
IMAGE = gymnasium.spaces.Box(0, 255, (36, 36, 1), np.uint8)
SPACES = {"MlpPolicy": VECTOR, "CnnPolicy": IMAGE, "MultiInputPolicy": gymnasium.spaces.Dict(a=VECTOR, image=IMAGE)}


class Noise(gymnasium.Env):
    def __init__(self, observations=VECTOR, is_discrete=False):
        self.observation_space = observations
        self.action_space = gymnasium.spaces.Discrete(2) if is_discrete else gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed or 0)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(np.sum(action)), False, False, {}


class Keep(KVWriter):
    def __init__(self):
        self.values = {}

    def write(self, key_values, key_excluded, step=0):
        self.values |= key_values


def make(algorithm, policy="MlpPolicy", **policy_kwargs):
    off_policy = {"learning_starts": 4, "batch_size": 4, "buffer_size": 50, "train_freq": 2, "gradient_steps": 1}
    options = {"PPO": {"n_steps": 8, "batch_size": 4, "n_epochs": 1}, "A2C": {"n_steps": 4}}.get(algorithm, off_policy)
    sizes = {"CnnPolicy": {"features_dim": 6}, "MultiInputPolicy": {"cnn_output_dim": 6}}.get(policy)
    policy_kwargs = {"net_arch": [6, 6], "features_extractor_kwargs": sizes} | policy_kwargs
    env = Noise(SPACES[policy], algorithm == "DQN")
    return getattr(sb3, algorithm)(policy, env, policy_kwargs=policy_kwargs, seed=0, device="cpu", **options)


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_neutral_rules_and_diagnostics_leave_training_exactly_as_it_was(algorithm):
    rules = [CCBP(rho=0, period=2), CBP(rate=0), L2(0), EWC(0, period=2), ReDo(period=2, max_fraction=0)]
    watched = make(algorithm).learn(24, PlasticityCallback(rules, log_every=4))
    assert_same(watched.policy.state_dict(), make(algorithm).learn(24).policy.state_dict())


@pytest.mark.parametrize(
    ("algorithm", "policy", "options", "layers"),
    [
        ("PPO", "MlpPolicy", {}, {"policy": 2, "critic": 2}),
        ("PPO", "CnnPolicy", {}, {"policy": 6, "critic": 6}),
        ("A2C", "MultiInputPolicy", {"share_features_extractor": False}, {"policy": 6, "critic": 6}),
        ("SAC", "CnnPolicy", {"share_features_extractor": True}, {"policy": 6, "critic": 6, "critic2": 6}),
        ("TD3", "CnnPolicy", {"share_features_extractor": True}, {"policy": 6, "critic": 6, "critic2": 6}),
        ("TD3", "MlpPolicy", {"activation_fn": AdaLin}, {"policy": 2, "critic": 2, "critic2": 2}),
        ("DDPG", "MlpPolicy", {}, {"policy": 2, "critic": 2}),
        ("DQN", "CnnPolicy", {}, {"critic": 6}),
    ],
)
def test_every_hidden_layer_is_reset_and_logged(algorithm, policy, options, layers):
    model, log = make(algorithm, policy, **options), Keep()
    model.set_logger(Logger(None, [log]))
    model.learn(24, PlasticityCallback([CBP(0.3, maturity=0), ReGraMa(period=2), EWC(period=3)], log_every=4))
    model.logger.dump()
    logged = {name.removeprefix("plasticity/"): x for name, x in log.values.items() if name.startswith("plasticity/")}
    masses = {f"{network}/{layer + 1}/mass_reset" for network, count in layers.items() for layer in range(count)}
    assert {name for name, value in logged.items() if name.endswith("mass_reset") and value > 0} == masses
    assert len(logged) == 8 * len(masses) + 3 * len(layers)
    assert all(math.isfinite(value) for name, value in logged.items() if not name.endswith("cka"))


@pytest.mark.parametrize("algorithm", ["SAC", "TD3", "DQN"])
def test_targets_take_the_same_reset(algorithm):
    model = make(algorithm, activation_fn=functools.partial(AdaLin, "tanh"))
    model.tau = 0.0
    state = model.learn(12, PlasticityCallback(PeriodicReset("all", period=1))).policy.state_dict()
    targets = [name for name in state if "_target" in name]
    assert_same([state[name] for name in targets], [state[name.replace("_target", "")] for name in targets])
    assert not torch.equal(state[targets[0]], make(algorithm).policy.state_dict()[targets[0]])


def test_lazy_adalin_targets_start_as_copies():
    model = make("SAC", activation_fn=AdaLin).learn(2, PlasticityCallback())
    assert_same(model.critic.state_dict(), model.critic_target.state_dict())


def test_a_critics_rule_sees_the_critics_pass_not_the_actors():
    class Compare(Rule):
        reads = ("activations",)

        def pull(self, state, layer):
            if np.array_equal(layer.weights, first.weight.detach()):
                expected = torch.relu(first(batches[-1])).T
                matches.append(np.allclose(layer.activations, expected))
            return {}

    def sample(*args, **kwargs):
        batch = type(model.replay_buffer).sample(model.replay_buffer, *args, **kwargs)
        batches.append(torch.cat([batch.observations, batch.actions], dim=1))
        return batch

    model, batches, matches = make("SAC"), [], []
    first, model.replay_buffer.sample = model.critic.qf0[0], sample
    model.learn(10, PlasticityCallback(Compare()))
    assert matches == [True] * 3


def test_save_and_load_keep_the_state_also_in_mid_training(tmp_path):
    model = make("PPO").learn(24, [PlasticityCallback(CBP(maturity=99)), CheckpointCallback(20, tmp_path, "mid")])
    model.save(tmp_path / "end")
    for file, steps in ("mid_20_steps", 4), ("end", 6):
        callback = PlasticityCallback(CBP(maturity=99))
        sb3.PPO.load(tmp_path / file, Noise(), device="cpu").learn(8, callback)
        ages = [state["age"] for state in callback.adapter.state_dict()["states"][0][0].values()]
        assert torch.cat(ages).tolist() == [steps + 2] * 24


def test_hooks_never_double_even_after_an_interrupt():
    def interrupt(*_):
        if model.num_timesteps > 8:
            raise KeyboardInterrupt
        return True

    model, callback = make("PPO"), PlasticityCallback(PeriodicReset(period=1))
    with pytest.raises(KeyboardInterrupt):
        model.learn(16, [callback, sb3.common.callbacks.ConvertCallback(interrupt)])
    model.learn(8, callback).learn(8, callback).learn(8)
    assert callback.adapter.mass_reset["value_net"] == 6


def test_misuse_gets_a_clear_error():
    with pytest.raises(SlipperyError, match="layer log_std"):
        sb3.PPO("MlpPolicy", Noise(), use_sde=True, device="cpu").learn(1, PlasticityCallback(CCBP()))
    with pytest.raises(SlipperyError, match="one PlasticityCallback"):
        make("PPO").learn(1, [PlasticityCallback(CCBP()), PlasticityCallback(L2())])
    with pytest.raises(SlipperyError, match="log_every"):
        PlasticityCallback(log_every=0)


class Stop(BaseException):
    pass


class Harness(gymnasium.vector.VectorEnv):
    """Two copies whose whole state is the clock, which `reset` leaves alone."""

    def __init__(self, agent, folder, clock=0):
        self.num_envs, self.metadata = 2, {"autoreset_mode": gymnasium.vector.AutoresetMode.SAME_STEP}
        self.single_observation_space, self.single_action_space = VECTOR, gymnasium.spaces.Box(-1, 1, (2,))
        self.agent, self.folder, self.clock, self.log = agent, folder, clock, {}

    def reset(self, *, seed=None, options=None):
        return np.random.default_rng(self.clock).normal(2, 3, (2, 3)).astype(np.float32), {}

    def step(self, actions):
        self.log[self.clock] = actions.tolist(), self.agent.diagnose() if self.clock % 6 == 0 else {}
        self.clock += 1
        if self.clock > 24:
            raise Stop
        return self.reset()[0], actions.sum(1), np.zeros(2, bool), np.zeros(2, bool), {}

    def checkpoint(self):
        if self.clock == 12:
            self.agent.save(self.folder)

    def run(self):
        with pytest.raises(Stop):
            self.agent.train(self, 3)
        return self.log


def learner(**changes):
    tiny = {"rollout_steps": 4, "minibatches": 2, "epochs": 1, "policy_layers": (4,), "critic_layers": (6, 4)}
    return msgspec.structs.replace(load_protocol("smoke").learner, **tiny | changes)


def test_the_agent_resumes_bit_for_bit(tmp_path):
    settings = learner(activation="adalin-swish", normalisation="layer", normalise_observations=True, reward_scale=0.1)
    first, second = (SB3PPO(settings, [CBP(0.2, 1), CCBP(period=5)]) for _ in range(2))
    unbroken = Harness(first, tmp_path).run()
    second.load(tmp_path)
    assert Harness(second, tmp_path, 12).run() == {clock: row for clock, row in unbroken.items() if clock >= 12}
    assert {"policy/1/cka", "critic/2/gradient_norm", "critic/value_change"} <= unbroken[12][1].keys()


def test_the_agent_follows_the_learner_settings(tmp_path):
    agent = SB3PPO(learner(activation="crelu", optimizer="rmsprop", optimizer_options={"alpha": 0.5}, reward_scale=0.1))
    log, model = Harness(agent, tmp_path).run(), agent.model
    shapes = [tuple(p.shape) for name, p in model.policy.named_parameters() if name.endswith("weight")]
    assert shapes == [(2, 3), (3, 3), (2, 6), (2, 4), (1, 4)]
    assert model.policy.optimizer.defaults.items() >= {"alpha": 0.5, "lr": 1e-3}.items()
    assert (model.batch_size, model.gamma, model.vf_coef, model._n_updates) == (4, 0.97, 0.25, 6)
    assert len(log) == 25
    model.env.env.unwrapped.clock = 0
    assert model.env.step(np.ones((2, 2)))[1] == pytest.approx([0.2, 0.2])


def test_a_diverged_agent_shows_itself_to_the_environment(tmp_path):
    log = Harness(SB3PPO(learner(learning_rate=1e30)), tmp_path).run()
    assert np.isnan(log[24][0]).all() and math.isnan(log[24][1]["policy/1/dormant"])


@pytest.mark.parametrize(
    "changes", [{"optimizer": "lion"}, {"optimizer_options": {"b1": 0.9}}, {"minibatches": 3}, {"activation": "sin"}]
)
def test_the_agent_refuses_settings_it_cannot_follow(changes):
    with pytest.raises(SlipperyError, match=r"lion|b1|3 minibatches|'sin'"):
        SB3PPO(learner(**changes)).build(Harness(None, None), 0)
