import runpy

import pytest


@pytest.mark.slow
def test_braxs_own_ppo_learns_across_frictions(repository):
    rewards = runpy.run_path(repository / "examples/brax_ppo.py")["train"]()
    assert rewards[-1] > rewards[0] + 20
