"""The settings of the supervised reference learner."""

from slippery_envs.protocols.base import Positive, Spec


class ClassifierSettings(Spec, frozen=True, tag="classifier", tag_field="kind"):
    learning_rate: Positive
