"""A protocol: the world, the budget, the reference learner and how runs are scored."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from slippery_envs.protocols.base import Count, Finite, Fraction, Name, Positive, Seed, Spec, digest
from slippery_envs.protocols.classifier_settings import ClassifierSettings
from slippery_envs.protocols.files import read_toml, shipped, unknown_name
from slippery_envs.protocols.sac_settings import SACSettings

# Raise one when a change alters what a run does. It enters every protocol's hash; tests/test_golden.py guards it.
BEHAVIOUR = {"dynamics": 1, "learner": 1}
MAX_TASKS = 10_000


class World(Spec, frozen=True):
    id: str
    copies: Annotated[int, msgspec.Meta(ge=1, le=2**20)]
    tasks: Annotated[int, msgspec.Meta(ge=1, le=MAX_TASKS)]
    steps_per_task: Count
    bins_per_task: Annotated[int, msgspec.Meta(ge=25, le=1000)]
    options: dict[str, Any] = {}  # further arguments of the environment, such as `frictions`

    def __post_init__(self) -> None:
        if self.steps_per_task < self.copies * self.bins_per_task:
            raise ValueError("steps_per_task must be at least copies x bins_per_task, so that no bin is empty")

    @property
    def arguments(self) -> dict[str, Any]:
        """Those of the environment's constructors."""
        return {"steps_per_task": self.steps_per_task, **self.options}

    @property
    def budget(self) -> int:
        return self.tasks * self.steps_per_task

    @property
    def bins(self) -> int:
        return self.tasks * self.bins_per_task

    def bin_end(self, index: int) -> int:
        """The clock when bin `index` (from 0) closes. A step of all copies belongs to the bin in which it starts."""
        return -(-(index + 1) * self.steps_per_task // (self.bins_per_task * self.copies)) * self.copies


class PPOSettings(Spec, frozen=True, tag="ppo", tag_field="kind"):
    learning_rate: Positive
    rollout_steps: Count  # per copy
    minibatches: Count  # per epoch
    epochs: Count
    discount: Fraction
    gae_lambda: Fraction
    clip_range: Positive
    entropy_weight: Finite
    value_weight: Positive  # of the mean squared error
    max_gradient_norm: Positive
    policy_layers: tuple[Count, ...]
    critic_layers: tuple[Count, ...]
    activation: str  # a name, or module:function
    normalisation: str = "none"  # or "layer"
    optimizer: str = "adam"  # a name in optax (in torch.optim under SB3), or module:function
    optimizer_options: dict[str, Any] = {}
    normalise_observations: bool = False
    reward_scale: Positive = 1.0


Learner = PPOSettings | SACSettings | ClassifierSettings


class CollapseRule(Spec, frozen=True):
    """The curve stays `drop` (or `fraction` of the running peak) below its running peak for `steps` steps."""

    steps: Count
    drop: Positive | None = None
    fraction: Fraction | None = None  # applies once the peak is above standing still

    def __post_init__(self) -> None:
        if (self.drop is None) == (self.fraction is None):
            raise ValueError("a collapse rule has either `drop` or `fraction`")


class Scoring(Spec, frozen=True):
    window_bins: Count
    floor: Finite  # the return of a seed from the moment it diverges, fails or stops
    standing_still: Finite
    collapse: CollapseRule
    paper_collapse: CollapseRule | None = None
    seeds: Count = 15  # evaluation seeds are 0 to seeds - 1


class Tuning(Spec, frozen=True):
    seeds: tuple[Seed, ...] = (100, 101)
    options: dict[str, Any] = {}  # replace the world's while tuning


class Protocol(Spec, frozen=True):
    name: Name
    version: Annotated[int, msgspec.Meta(ge=0)]  # 0 is a draft
    world: World
    learner: Learner
    scoring: Scoring
    tuning: Tuning = Tuning()
    description: str = ""

    def __post_init__(self) -> None:
        if self.world.bins_per_task % self.scoring.window_bins:
            raise ValueError("window_bins must divide bins_per_task")
        if self.scoring.floor >= self.scoring.standing_still:
            raise ValueError("the floor must be below standing_still")
        if min(self.tuning.seeds, default=-1) < self.scoring.seeds:
            raise ValueError(f"tuning needs seeds apart from the evaluation seeds 0 to {self.scoring.seeds - 1}")

    def hash(self, behaviour: dict[str, int] = BEHAVIOUR) -> str:
        """Covers what affects a run, and so leaves out names, comments and scoring."""
        return digest(self.world, self.learner, behaviour)


def load_protocol(source: str | Path) -> Protocol:
    """Read a shipped protocol by name, or a TOML file."""
    path, known = Path(source), shipped("protocols")
    if path.suffix.lower() != ".toml":
        if str(source) not in known:
            raise unknown_name("protocol", str(source), known)
        path = known[str(source)]
    return read_toml(path, Protocol, name=path.stem)
