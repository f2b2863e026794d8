"""Small run records whose scores can be worked out by hand."""

import json

import msgspec
import numpy as np
from click.testing import CliRunner

from slippery_envs.cli import main
from slippery_envs.protocols.entry import Entry
from slippery_envs.protocols.protocol import BEHAVIOUR, CollapseRule, Scoring, World, load_protocol
from slippery_envs.protocols.record import FORMAT, Footer, Header, Row, encode, record_path

replace = msgspec.structs.replace
SMOKE = load_protocol("smoke")
# Ten tasks of 2,500 steps. A bin has 100 steps, and a window 500.
TINY = replace(
    SMOKE,
    name="tiny",
    world=World("SlipperyAnt-v0", 1, 10, 2500, 25, {"frictions": [0.1, 1.0]}),
    scoring=Scoring(5, floor=-300, standing_still=10, collapse=CollapseRule(steps=2000, fraction=0.5), seeds=6),
)


def write_record(out, entry, seed, returns, protocol=TINY, *, episodes=1, rewards=None, bins=None, **changes):
    """`returns`, `episodes` and `rewards` (per step) are stretched evenly over the bins. `bins` cuts the run short."""
    world, entry = protocol.world, Entry(entry) if isinstance(entry, str) else entry

    def stretched(values):
        return np.repeat(values, world.bins // np.size(values)).tolist()

    rewards = np.divide(returns, 100) if rewards is None else rewards
    columns = zip(stretched(returns), stretched(episodes), stretched(rewards), strict=True)
    diagnostics, rows = changes.pop("diagnostics", {}), []
    for index, (value, count, reward) in list(enumerate(columns))[:bins]:
        width = world.bin_end(index) - world.bin_end(index - 1)
        measured = diagnostics if diagnostics and (index + 1) % world.bins_per_task == 0 else None
        rows.append(Row(world.bin_end(index), count, float(value * count), float(reward * width), measured))
    status = changes.pop("status", "complete" if bins is None else "diverged")
    footer = Footer(status, rows[-1].step if rows else 0, 90.0, changes.pop("cut_episodes", 0))
    header = Header(FORMAT, protocol, protocol.hash(), BEHAVIOUR, entry, entry.hash(), seed, {}, "fast", "cpu", "avx2")
    path = record_path(out, protocol.name, entry.name, seed)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode(replace(header, **changes), *rows, footer))
    return path


def write_entry(out, entry, levels, protocol=TINY, **changes):
    """A seed with a flat curve for each level."""
    return [write_record(out, entry, seed, level, protocol, **changes) for seed, level in enumerate(levels)]


def slippery(*words):
    return CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)


def scored(*words):
    result = slippery("score", *words, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["entries"]


def refusal(*words):
    result = slippery(*words)
    assert result.exit_code != 0, result.output
    return result.output
