"""The settings of the off-policy reference learner."""

from slippery_envs.protocols.base import Positive, Spec


class SACSettings(Spec, frozen=True, tag="sac", tag_field="kind"):
    learning_rate: Positive = 3e-4
