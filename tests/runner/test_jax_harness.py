import jax
import jax.numpy as jnp
import numpy as np
import pytest

from slippery_envs.protocols.entry import Entry
from slippery_envs.protocols.protocol import BEHAVIOUR, load_protocol
from slippery_envs.protocols.record import FORMAT, Header, read_record
from slippery_envs.runner.checkpoints import load_checkpoint
from slippery_envs.runner.jax_harness import JaxHarness
from slippery_envs.runner.recorder import Recorder


class Counter:
    """Stands still, and counts what it is shown."""

    rollout_steps = 32

    def __init__(self, breaks_after=None):
        self.breaks_after = breaks_after

    def init(self, key, observation, action_size):
        return {"updates": 0, "reward": 0.0, "ends": 0, "jumps": 0, "key": jax.random.key(0)}

    def act(self, state, observation, key):
        is_broken = state["updates"] == (self.breaks_after or -1)
        return jnp.where(is_broken, jnp.inf, jnp.zeros((len(observation), 8))), None

    def update(self, state, steps, key):
        ended = steps.terminated | steps.truncated
        jumped = (steps.next_observation[:-1] != steps.observation[1:]).any(axis=-1)
        return state | {
            "updates": state["updates"] + 1,
            "reward": state["reward"] + steps.reward.sum(),
            "ends": state["ends"] + ended.sum(),
            "jumps": state["jumps"] + (jumped != ended[:-1]).sum(),
        }

    def diagnose(self, state):
        return state, {name: value for name, value in state.items() if name != "key"}


@pytest.fixture
def run(project):
    def run(harness, seeds, saved=None):
        protocol = load_protocol("tiny.toml")
        headers = [Header(FORMAT, protocol, "", BEHAVIOUR, Entry("a"), "", seed, {}, "", "", "") for seed in seeds]
        recorders = [Recorder(project / f"seed-{header.seed}.jsonl", header) for header in headers]
        harness.run(recorders, saved, 60)
        return [read_record(recorder.path) for recorder in recorders]

    return run


def harness_of(agent, **options):
    return JaxHarness(agent, load_protocol("tiny.toml").world, **options)


def test_the_agent_sees_what_is_recorded_alone_and_among_other_seeds(run, project):
    harness = harness_of(Counter())
    (alone,), together = run(harness, [1]), run(harness, [0, 1])
    seen = alone.rows[-1].diagnostics
    assert seen["updates"] == 64
    assert seen["reward"] == pytest.approx(sum(row.reward_sum for row in alone.rows), rel=1e-3)
    assert seen["ends"] == sum(row.episodes for row in alone.rows) >= 16
    assert seen["jumps"] == 0  # the successor differs from the next observation exactly where an episode ended
    assert together[0].rows != together[1].rows == alone.rows
    assert np.isfinite(harness.policy(load_checkpoint(project / "seed-1.jsonl").arrays)(np.ones((8, 27)))).all()


def test_fresh_restarts_the_agent_at_each_boundary(run):
    (record,) = run(harness_of(Counter(), restart_at_boundaries=True), [0])
    assert [row.diagnostics["updates"] for row in record.rows if row.diagnostics] == [16] * 4


def test_a_divergence_ends_the_record_where_it_happens(run):
    (record,) = run(harness_of(Counter(breaks_after=21)), [0])
    assert (record.footer.status, record.footer.steps) == ("diverged", 21 * 256)
