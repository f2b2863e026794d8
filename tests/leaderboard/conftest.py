import pytest

from slippery_envs.leaderboard.build import build
from slippery_envs.protocols.entry import Entry, TuningBudget
from tests.evaluation.invented import TINY, replace, write_entry, write_record


@pytest.fixture(scope="session")
def awkward_names():
    return ["</script><script>alert(1)</script>", "=1+1", "a|b", "50%_x", "_$\\frac{[ß\u03c1中]$ & `x` \x1b[31m\n*"]


@pytest.fixture(scope="session")
def site(tmp_path_factory, awkward_names):
    """A whole leaderboard of two protocols, with an ablation, a diverged seed, and names that formats could misread."""
    out = tmp_path_factory.mktemp("site")
    runs, digits = out / "runs", replace(TINY, name="digits", world=replace(TINY.world, id="PermutedMNIST-v0"))
    for index, name in enumerate(awkward_names):
        entry = Entry(name, description=name, learner={"learning_rate": 10.0**-index}, command=f"'{name}'; echo")
        curves = [[20, 60 + seed, 90 * index + 7 * seed, 80 + seed, 70 * index] for seed in range(5)]
        write_entry(runs, entry, curves, diagnostics={"policy/0/dormant": index / 10, name: None})
    tuned = Entry("adam", tuning=TuningBudget(12, 2, "tiny"), command="adam")
    write_entry(runs, tuned, [[900, 1200 + 40 * seed] for seed in range(5)])
    write_record(runs, tuned, 5, 900, bins=100)
    write_entry(runs, Entry("fresh", restart_at_boundaries=True), [40])
    for name in ("adam", *awkward_names[1:3]):
        write_entry(runs, name, [len(name) * 10 + seed for seed in range(5)], digits)
    build(runs, out)
    return out
