"""The dip after each of an agent's own resets, in reward per step, since an episode's return straddles the reset."""

import numpy as np

from slippery_envs.envs.catalogue import EPISODE_STEPS
from slippery_envs.evaluation.runs import Recording
from slippery_envs.evaluation.tasks import changes_and_revisits, pays_by_the_step


def dips(recording: Recording) -> dict[int, float]:
    """By each reset's step, the reward per step just before it less that just after.

    Each side is the fewest whole bins that hold an episode's length of every copy. A reset is left out if its sides
    reach beyond the run, or over a change of the world or another reset, whose effect would pass for its own.
    """
    world, resets = recording.header.protocol.world, sorted(set(recording.header.resets))
    if not resets or pays_by_the_step(recording):
        return {}
    span, edges = world.copies * EPISODE_STEPS, np.array([0, *map(world.bin_end, range(world.bins))])
    events = np.array([*resets, *(edges[task * world.bins_per_task] for task in changes_and_revisits(world)[0])])
    rewards, found = recording.reward_sums, {}
    for reset in resets:
        middle = np.searchsorted(edges, reset, "right") - 1
        first, last = np.searchsorted(edges, edges[middle] - span, "right") - 1, np.searchsorted(edges, reset + span)
        if first < 0 or last > world.bins or np.sum((edges[first] < events) & (events < edges[last])) > 1:
            continue
        if recording.footer.status != "complete":
            found[reset] = np.inf  # as in the measures of tasks, a seed that stopped is worse than any other
            continue
        before = rewards[first:middle].sum() / (edges[middle] - edges[first])
        # In a bin that the reset cuts, the steps before it are taken to have earned at the earlier rate.
        after = (rewards[middle:last].sum() - before * (reset - edges[middle])) / (edges[last] - reset)
        found[reset] = float(before - after)
    return found
