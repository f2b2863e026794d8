"""The settings of the supervised reference learner, and what a supervised agent learns from."""

from typing import TYPE_CHECKING, Any, NamedTuple

from slippery_envs.protocols.base import Count, Positive, Spec

if TYPE_CHECKING:
    from jax import Array


class ClassifierSettings(Spec, frozen=True, tag="classifier", tag_field="kind"):
    """A batch is one image from each of the world's copies."""

    learning_rate: Positive = 1e-3
    layers: tuple[Count, ...] = (128, 128)
    activation: str = "relu"  # a name, or module:function
    normalisation: str = "none"  # or "layer"
    optimizer: str = "adam"  # a name in optax, or module:function
    optimizer_options: dict[str, Any] = {}


class Answered(NamedTuple):
    """What `update` gets in the place of a trajectory. Every array starts with the axes (step, copy)."""

    observation: "Array"
    action: "Array"  # a score for each class, of which the highest was the answer
    reward: "Array"
    label: "Array"
    extras: Any
