"""How long the package and the command take to start."""

import functools
import subprocess
import sys
from collections.abc import Iterator

from benchmarks.timing import Comparison, seconds_per_call

COMMANDS = {
    "`import gymnasium`": ["-c", "import gymnasium"],
    "`import slippery_envs`": ["-c", "import slippery_envs"],
    "`slippery --help`": ["-m", "slippery_envs", "--help"],
    "`slippery list`": ["-m", "slippery_envs", "list"],
}


def measure() -> Iterator[Comparison]:
    run = functools.partial(subprocess.run, capture_output=True, check=True)
    times = seconds_per_call(*(functools.partial(run, [sys.executable, *words]) for words in COMMANDS.values()), turn=0)
    (peer, theirs), *rest = zip(COMMANDS, times, strict=True)
    for work, ours in rest:
        yield Comparison(work, peer, ours, theirs, "s", at_most=2)
