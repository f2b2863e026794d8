"""A short trial of an entry, which tells its author what to mend before a long run."""

import dataclasses
import importlib
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
from array_api_compat import array_namespace, is_jax_array

from slippery_envs.baselines.rule import Edit, Rule, defines
from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.protocol import Protocol, World, load_protocol
from slippery_envs.protocols.record import Record, read_record
from slippery_envs.protocols.sac_settings import SACSettings
from slippery_envs.runner.checkpoints import load_checkpoint
from slippery_envs.runner.entries import Runnable, resolve
from slippery_envs.runner.jobs import Job, Logging
from slippery_envs.runner.work import Work

WORLD = World("SlipperyAnt-v0", copies=16, tasks=2, steps_per_task=4096, bins_per_task=30)
SHORT_FIELDS = {"period": 8, "maturity": 8}  # optimiser steps, of the 512 that the trial takes
SMALL_SAC = {"policy_layers": (32, 32), "critic_layers": (32,), "batch_size": 32, "warmup_steps": 0}
SEED = 100


class Finding(NamedTuple):
    question: str
    passed: bool
    advice: str = ""


def check(entry: str | Path, settings: Mapping[str, Any] | None = None) -> Iterator[Finding]:
    """Whether the entry loads, runs, stays finite, repeats from its seed and acts. It stops at the first failure."""
    for finding in _findings(str(entry), settings or {}):
        yield finding
        if not finding.passed:
            return


def _findings(source: str, settings: Mapping[str, Any]) -> Iterator[Finding]:
    smoke = load_protocol("smoke")
    learner = msgspec.structs.replace(smoke.learner, policy_layers=(32, 32), critic_layers=(32,))  # quick to compile
    protocol = msgspec.structs.replace(smoke, name="check", world=WORLD, learner=learner)
    question = "loads"
    try:
        runnable = resolve(source, protocol, settings, Path())
        yield Finding(question, True)
        question, acted = "runs", set[int]()
        rules = tuple(_watched(_shortened(rule), index, acted) for index, rule in enumerate(runnable.rules))
        runnable = dataclasses.replace(_small_if_sac(runnable), rules=rules)
        record, learned, harness = _trial(runnable, protocol)
    except SlipperyError as error:
        is_tracing = "Tracer" in str(error) or "Concretization" in str(error)
        hint = " The code is compiled: choose with `where` in place of `if`, and use `layer.xp` or jax.numpy for NumPy."
        yield Finding(question, False, str(error) + hint * is_tracing)
        return

    footer = record.footer
    stop_hint = ". `train` must go on until the harness ends it." if "stopped at step" in footer.message else ""
    yield Finding("runs", footer.status != "error", footer.message + stop_hint)
    yield Finding(
        "stays finite",
        footer.status == "complete",
        f"{footer.message}. Look for a division by zero, such as by a layer's mean, or lower the learning rate.",
    )
    yield Finding(
        "keeps its episodes whole",
        not footer.cut_episodes,
        "It calls `reset` in the middle of episodes, which leaves a run unranked. The environment resets itself.",
    )
    yield Finding(
        "repeats from its seed",
        _trial(runnable, protocol, harness)[0].rows == record.rows,
        "Two runs of one seed differ. Draw random numbers only from the key or the seed that you are given; "
        "a rule asks for new weights through Edit(fresh=...).",
    )
    idle = [type(rule).__name__ for index, rule in enumerate(runnable.rules) if index not in acted]
    yield Finding(
        "acts",
        not idle and learned,
        f"{', '.join(idle)} changed nothing in 512 steps. Return a `pull` other than zero or an Edit that alters some "
        "unit. For so short a trial, call waiting times `period` or `maturity`, or loosen a threshold with --set."
        if idle
        else "`update` never changes the agent's state. Return the new state.",
    )


def _trial(runnable: Runnable, protocol: Protocol, earlier: Any = None) -> tuple[Record, bool, Any]:
    """A run's record, whether the agent's state changed in it as far as can be seen, and a JAX agent's harness."""
    with tempfile.TemporaryDirectory() as out:
        entry = runnable.entry
        job = Job(protocol, "", {}, "", entry.name, entry.hash(), out, (SEED,), 3600, Logging(), runnable.has_own_loop)
        with Work(job, runnable) as work:
            # Traced again, since a random number can become a constant of the program. Only compiling is spared.
            if earlier is not None and _program(earlier) == _program(work.harness):
                work.harness = earlier
            work.run([SEED])
        record, last = read_record(job.path(SEED)), load_checkpoint(job.path(SEED))
    harness = None if runnable.has_own_loop else work.harness
    if runnable.agent_class is None or harness is None or last is None:
        return record, True, harness
    first = harness.first_arrays(SEED)
    changed = (not np.array_equal(first[name], last.arrays[name]) for name in first if name.startswith("agent"))
    return record, any(changed), harness


def _program(harness: Any) -> list[str]:
    seeds = np.zeros(1, np.uint32)
    return [harness.start.lower(seeds).as_text(), harness.advance.lower(harness.start.eval_shape(seeds)).as_text()]


def _small_if_sac(runnable: Runnable) -> Runnable:
    """As many optimiser steps as PPO takes in the trial, and the agent's own waiting times shortened."""
    if not isinstance(runnable.learner, SACSettings):
        return runnable
    learner = msgspec.structs.replace(runnable.learner, **SMALL_SAC, replay_ratio=1 / WORLD.copies)
    short = {
        name: min(value, SHORT_FIELDS[kind])
        for name, value in (runnable.entry.agent.settings if runnable.entry.agent else {}).items()
        if (kind := name.rpartition("_")[2]) in SHORT_FIELDS and isinstance(value, int)
    }
    file = msgspec.structs.replace(runnable.file, agent=runnable.file.agent and runnable.file.agent | short)
    return dataclasses.replace(runnable, learner=learner, file=file)


def _shortened(rule: Any) -> Rule:
    names = {field.name for field in dataclasses.fields(rule)} & SHORT_FIELDS.keys()
    return dataclasses.replace(rule, **{name: min(getattr(rule, name), SHORT_FIELDS[name]) for name in names})


def _watched(rule: Any, index: int, acted: set[int]) -> Rule:
    """The same rule, which adds `index` to `acted` when it asks for a change."""

    def note(value: Any, neutral: float) -> None:
        def add_if(differs: Any) -> None:
            acted.update([index] if differs else [])

        if isinstance(value, int | float):
            add_if(value != neutral)
        elif is_jax_array(value):
            importlib.import_module("jax").debug.callback(add_if, (value != neutral).any())
        elif value is not None:
            add_if(array_namespace(value).any(value != neutral))

    def pull(self: Rule, state: Any, layer: Any) -> Any:
        gradient = rule.pull(state, layer)
        for part in gradient.values() if isinstance(gradient, Mapping) else [gradient]:
            note(part, 0)
        return gradient

    def decide(self: Rule, state: Any, layer: Any) -> Any:
        decision = rule.decide(state, layer)
        if isinstance(decision, tuple) and isinstance(edit := decision[-1], Edit):
            for field, value in edit._replace(fold=None)._asdict().items():
                note(value, 1 if field.startswith("keep") else 0)
        return decision

    overrides: dict[str, Any] = {spy.__name__: spy for spy in (pull, decide) if defines(rule, spy.__name__)}
    watched: Any = object.__new__(type(type(rule).__name__, (type(rule),), overrides))
    vars(watched).update(vars(rule), period=min(rule.period, SHORT_FIELDS["period"]))
    return watched
