"""Which column of a log plays which role."""

import functools
import re
from collections.abc import Iterable, Sequence

from slippery_envs.errors import SlipperyError
from slippery_envs.evaluation.logs.options import LogOptions
from slippery_envs.evaluation.runs import listed

# Usual names in tiers. The first tier that the file has decides, and two names of one tier are ambiguous.
NAMES = {
    "method": ["method", "algorithm algo agent entry"],
    "seed": ["seed", "run run_id trial"],
    "env": ["env env_id env_name environment game"],
    "step": [
        "global_step time/total_timesteps",
        "step",
        "steps timestep timesteps total_timesteps total_steps env_step env_steps frame frames",
    ],
    "return": [
        "return",
        "rollout/ep_rew_mean charts/episodic_return",
        "returns episode_return episodic_return mean_return episode_reward ep_rew_mean mean_reward eval/mean_reward "
        "reward score accuracy value",
    ],
}
LIKELY = {"step": "step|frame", "return": "ret|rew|score|acc"}
WANDB_COUNTER = "_step"  # counts calls to `log`, unless the user set it


@functools.lru_cache(maxsize=4096)
def plain(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().casefold())


def candidates(role: str, columns: Sequence[str], options: LogOptions) -> list[int]:
    given = options.column(role)
    if given in columns:
        return [index for index, name in enumerate(columns) if name == given]
    for tier in [[plain(given)]] if given else map(str.split, NAMES[role]):
        if found := [index for index, name in enumerate(columns) if plain(name) in tier]:
            return found
    if role == "step" and not given and _likely(role, columns) == [WANDB_COUNTER]:
        return [columns.index(WANDB_COUNTER)]
    return []


def choose(role: str, columns: Sequence[str], options: LogOptions, where: str) -> int | None:
    """The column's position. None only for a role that a log may do without."""
    found, option = candidates(role, columns, options), f"--{role}-column"
    if len(found) == 1:
        return found[0]
    if found:
        names = [columns[index] for index in found]
        mend = f"Name one with {option}." if len(set(names)) > 1 else "Rename or remove one."
        raise SlipperyError(f"{where}: {_quoted(names)} could each hold the {role}. {mend}")
    given = options.column(role)
    if not given and role not in LIKELY:
        return None
    missing = f"there is no column {given!r}" if given else f"no column has a usual name for the {role}"
    choices = _quoted(_likely(role, columns) or filter(None, columns))
    raise SlipperyError(f"{where}: {missing}. Name one with {option}, such as: {choices}")


def _likely(role: str, columns: Sequence[str]) -> list[str]:
    return sorted(name for name in columns if re.search(LIKELY.get(role, ".^"), name, re.IGNORECASE))


def _quoted(names: Iterable[str]) -> str:
    return listed((repr(name[:100]) for name in names), most=40)
