"""Who acts, who learns and what a reset renews."""

import itertools

import jax
import numpy as np
import pytest

from slippery_envs import SlipperyError
from slippery_envs.baselines.offpolicy.agent import SACAgent
from slippery_envs.baselines.offpolicy.methods import AltNetAgent, RDEAgent, ResetAgent
from slippery_envs.baselines.offpolicy.sac import member
from slippery_envs.baselines.offpolicy.team import TeamState
from slippery_envs.protocols.agent import Trajectory
from slippery_envs.protocols.protocol import World
from slippery_envs.protocols.sac_settings import SACSettings

SMALL = {"policy_layers": (4,), "critic_layers": (4,), "batch_size": 8}
KEY, SEEN = np.uint32([0, 1]), np.float32([[0.3, -0.2, 0.1], [0.5, 0.4, -0.6]])


def same(first, second):
    return all(jax.tree.leaves(jax.tree.map(np.array_equal, first, second)))


@pytest.fixture(scope="module")
def altnet():
    """Three agents, with 1.5 gradient steps after each rollout of 2 steps: the agent, and its state after each."""
    settings = SACSettings(1e-2, replay_ratio=0.75, warmup_steps=4, **SMALL)
    agent = AltNetAgent(learner=settings, agents=3, reset_period=7, world=World("any", 2, 1, 50, 25))
    states, update, rng = (
        [jax.jit(agent.init, static_argnums=2)(KEY, SEEN, 1)],
        jax.jit(agent.update),
        np.random.default_rng(0),
    )
    for rollout in range(24):
        noise, never = rng.normal(size=(3, 1, 2)).astype(np.float32), np.zeros((1, 2), bool)
        steps = Trajectory(SEEN[None], noise[0, ..., None], noise[1], SEEN[None], never, never, None)
        states.append(update(states[-1], steps, np.uint32([1, rollout])))
    return agent, jax.device_get(states)


def rounds(states, with_reset):
    pairs = [
        pair for pair in itertools.pairwise(states[2:]) if (pair[1].team.resets > pair[0].team.resets) == with_reset
    ]
    assert len(pairs) >= 4
    return pairs


def test_the_replay_ratio_holds_after_the_warm_up(altnet):
    assert [state.team.updates for state in altnet[1]] == [0, 0, *(int(1.5 * rollout) for rollout in range(23))]


def test_resets_come_when_the_record_says(altnet):
    agent, states = altnet
    assert agent.reset_steps == (14, 24, 32, 42)  # the first even steps with 0.75 (step - 4) >= 7, 14, 21 and 28
    assert tuple(2 * after.rollouts for _, after in rounds(states, with_reset=True)) == agent.reset_steps


def test_a_reset_that_nothing_follows_is_not_recorded():
    world, settings = World("any", 1, 1, 100, 25), SACSettings(warmup_steps=0, replay_ratio=4)
    assert ResetAgent(learner=settings, reset_period=100, world=world).reset_steps == (25, 50, 75)
    assert ResetAgent(learner=settings, reset_period=1, world=world).reset_steps == tuple(range(1, 100))
    assert SACAgent(learner=settings, world=world).reset_steps == ()


def test_the_passive_agents_learn(altnet):
    for (before, after), index in itertools.product(rounds(altnet[1], with_reset=False), range(3)):
        old, new = before.team.agent(index), after.team.agent(index)
        assert not any(same(old.params[name], new.params[name]) for name in old.params)
        assert not same(old.targets, new.targets)


def test_a_newly_reset_agent_never_acts(altnet):
    agent, states = altnet
    act = jax.jit(agent.act)

    def act_with_only(state, index):
        def spoil_others(leaf):
            is_kept = (np.arange(3) == index).reshape(-1, *[1] * (leaf.ndim - 1))
            return np.where(is_kept, leaf, np.float32(np.nan))

        agents = state.team.agents._replace(params=jax.tree.map(spoil_others, state.team.agents.params))
        return np.asarray(act(state._replace(team=state.team._replace(agents=agents)), SEEN, KEY)[0])

    for state in states[2:]:
        (acting,) = [index for index in range(3) if np.isfinite(act_with_only(state, index)).all()]
        ages = state.team.agents.optimisers["policy"][0].count
        assert ages[acting] == ages.max() >= min(state.team.updates, 2 * 7 - 1)
    assert np.isfinite(act_with_only(states[1], None)).all()  # nobody acts in the warm-up


def test_a_reset_renews_everything_of_one_agent_and_keeps_the_buffer(altnet):
    newest = []
    for before, after in rounds(altnet[1], with_reset=True):
        new, steps = after.team.agent(2), after.team.updates - before.team.updates
        assert not any(leaf.any() for leaf in jax.tree.leaves(new.optimisers))
        online = {name: new.params[name] for name in ("critic", "critic2")}
        assert all(jax.tree.leaves(jax.tree.map(np.allclose, new.targets, online)))
        assert new.params["temperature"] == 0
        for name, layer in itertools.product(["policy", "critic", "critic2"], range(2)):
            assert not new.params[name][layer]["bias"].any()
            assert (
                abs(new.params[name][layer]["weights"] - before.team.agent(0).params[name][layer]["weights"]).max()
                > 0.1
            )
        ages = [state.team.agents.optimisers["critic"][0].count for state in (before, after)]
        assert ages[1].tolist() == [*(ages[0][1:] + steps), 0]
        held = before.slots.is_step
        assert after.slots.is_step.sum() == held.sum() + 2 == 2 * after.rollouts
        assert same(*([part[held] for part in state.slots[:5]] for state in (before, after)))
        newest.append(new.params["policy"][0]["weights"].tobytes())
    assert len(set(newest)) == len(newest)


@pytest.fixture(scope="module")
def vote():
    """The shares of three agents, which propose -0.5, 0 and 0.5. To the oldest, an action is worth slope x action."""
    settings = SACSettings(policy_layers=(), critic_layers=())
    team = RDEAgent(learner=settings, agents=3, beta=2.0).team(jax.ShapeDtypeStruct((1,), np.float32), 1)
    shapes, act = jax.eval_shape(team.init, KEY).agents, jax.jit(team.act, static_argnums=3)

    def shares(slope, resets, deterministic=False):
        agents = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), shapes)
        agents.params["policy"][0]["bias"][:] = np.c_[np.arctanh([-0.5, 0, 0.5]), [-20] * 3]
        for name in ("critic", "critic2"):
            agents.params[name][0]["weights"][:, 1, 0] = [slope, -100, -100]
        member(agents.params["critic2"], 0)[0]["bias"][:] = 7  # so that only the minimum gives the value
        actions = np.asarray(act(TeamState(agents, 0, resets), np.zeros((20_000, 1), np.float32), KEY, deterministic))
        return [np.isclose(actions, proposal, atol=1e-5).mean() for proposal in (-0.5, 0, 0.5)]

    return shares


@pytest.mark.parametrize(("slope", "logits"), [(1, [-1, 0, 1]), (8, [-2, 0, 2]), (-0.5, [0.5, 0, -0.5])])
def test_rde_draws_by_the_oldest_critics_values(vote, slope, logits):
    assert vote(slope, resets=1) == pytest.approx(np.exp(logits) / np.exp(logits).sum(), abs=0.012)


def test_rde_draws_uniformly_before_the_first_reset(vote):
    assert vote(8, resets=0) == pytest.approx([1 / 3] * 3, abs=0.012)


def test_rde_takes_the_best_proposal_when_deterministic_and_hides_no_divergence(vote):
    assert vote(1, resets=1, deterministic=True) == [0, 0, 1]
    assert vote(np.nan, resets=1) == [0, 0, 0]


def test_a_buffer_with_no_slot_for_each_copy_is_refused():
    with pytest.raises(SlipperyError, match="buffer_size must be at least 6"):
        SACAgent(learner=SACSettings(buffer_size=1)).init(KEY, SEEN, 1)
