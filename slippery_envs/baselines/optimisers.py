"""The Optax optimiser that a learner's settings name."""

import pkgutil

import optax

from slippery_envs.errors import SlipperyError
from slippery_envs.protocols.protocol import Learner


def find_optimiser(settings: Learner) -> optax.GradientTransformation:
    name = settings.optimizer if ":" in settings.optimizer else f"optax:{settings.optimizer}"
    try:
        return pkgutil.resolve_name(name)(settings.learning_rate, **settings.optimizer_options)
    except (ImportError, AttributeError, TypeError, ValueError) as error:
        raise SlipperyError(f"Cannot make the Optax optimiser {settings.optimizer!r}: {error}") from None
