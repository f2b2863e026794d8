"""The settings of the off-policy reference learner. docs/off-policy.md explains each."""

from typing import Annotated, Any

import msgspec

from slippery_envs.protocols.base import Count, Finite, Fraction, Positive, Spec


class SACSettings(Spec, frozen=True, tag="sac", tag_field="kind"):
    learning_rate: Positive = 3e-4
    replay_ratio: Annotated[float, msgspec.Meta(ge=1e-6, le=1024)] = 1.0  # gradient steps per environment step
    rollout_steps: Count = 1  # per copy, between two rounds of gradient steps
    warmup_steps: Annotated[int, msgspec.Meta(ge=0, le=10**9)] = 5000  # of uniform actions, over all copies
    batch_size: Annotated[int, msgspec.Meta(ge=1, le=2**20)] = 256
    buffer_size: Count = 1_000_000  # frames, over all copies
    discount: Fraction = 0.99
    n_steps: Annotated[int, msgspec.Meta(ge=1, le=1000)] = 1  # rewards in a target
    tau: Fraction = 0.005
    temperature: Positive = 1.0  # at the start
    learn_temperature: bool = True
    target_entropy: Finite | None = None  # None is minus the number of actions
    policy_layers: tuple[Count, ...] = (256, 256)
    critic_layers: tuple[Count, ...] = (256, 256)
    activation: str = "relu"  # a name, or module:function
    normalisation: str = "none"  # or "layer"
    optimizer: str = "adam"  # a name in optax, or module:function
    optimizer_options: dict[str, Any] = {}
    features: Count = 50  # the width of a projection, where there is one
    frames: Count = 1  # stacked along an observation's first axis, oldest first
    shift: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 4  # pixels by which a training image moves, at most
