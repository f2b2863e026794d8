"""Signs of lost plasticity, for any network. All of it runs on NumPy, torch and jitted JAX."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from array_api_compat import array_namespace

from slippery_envs.baselines.rule import Array, relative
from slippery_envs.baselines.snapshot import by_unit

DORMANT_BELOW = 0.1
LINEARISED_ABOVE = 0.9
STABLE_RANK_SHARE = 0.99


class Trace(NamedTuple):
    """A forward pass through the hidden layers: for each, an array of (samples, units)."""

    pre_activations: Sequence[Array]  # after any normalisation
    activations: Sequence[Array]


class Probe(NamedTuple):
    """What a network makes of the fixed probe batch."""

    activations: Sequence[Array]
    output: Array


def dormant_ratio(activations: Array, parts: int = 1) -> Array:
    """The share of units whose mean |activation| is below a tenth of the layer's."""
    xp = array_namespace(activations)
    scores = relative(xp.mean(xp.abs(by_unit(xp, activations, parts)), axis=1))
    return _unless_broken(activations, xp.mean(xp.astype(scores < DORMANT_BELOW, scores.dtype)))


def linearised_ratio(pre_activations: Array) -> Array:
    """The share of units whose pre-activation is positive on more than nine samples in ten."""
    xp = array_namespace(pre_activations)
    most = math.floor(LINEARISED_ABOVE * pre_activations.shape[0])  # counted, so that exactly 9 in 10 cannot round up
    is_linear = xp.count_nonzero(pre_activations > 0, axis=0) > most
    return _unless_broken(pre_activations, xp.mean(xp.astype(is_linear, pre_activations.dtype)))


def ranks(activations: Array) -> tuple[Array, Array]:
    """The stable rank (fewest singular values with 99% of their sum) and the effective rank (exp of their entropy)."""
    xp = array_namespace(activations)
    values = xp.linalg.svdvals(xp.where(xp.isfinite(activations), activations, 0.0))
    total = xp.sum(values)
    shares = values / xp.where(total > 0, total, 1.0)
    stable = 1 + xp.sum(xp.astype(xp.cumulative_sum(shares) < STABLE_RANK_SHARE, values.dtype))
    effective = xp.exp(-xp.sum(shares * xp.log(xp.where(shares > 0, shares, 1.0))))
    stable, effective = (_unless_broken(activations, xp.where(total > 0, rank, 0.0)) for rank in (stable, effective))
    return stable, effective


def linear_cka(first: Array, second: Array) -> Array:
    """How alike two sets of features of the same samples are: 1 up to rotation and scale. NaN if one is constant."""
    xp = array_namespace(first, second)
    first, second = (features - xp.mean(features, axis=0) for features in (first, second))
    # Scaled first, since the fourth powers of a network that has blown up overflow float32.
    first, second = (_divide(features, xp.max(xp.abs(features))) for features in (first, second))
    return _divide(norm([first.T @ second]) ** 2, norm([first.T @ first]) * norm([second.T @ second]))


def value_change(output: Array, previous: Array) -> Array:
    """The root mean square change of a network's output."""
    xp = array_namespace(output)
    return xp.sqrt(xp.mean((output - previous) ** 2))


def norm(arrays: Iterable[Array]) -> Array:
    """The Euclidean norm of all entries together."""
    return sum(array_namespace(array).sum(array * array) for array in arrays) ** 0.5


def diagnose(
    network: str,
    trace: Trace,
    *,
    parameters: Sequence[Mapping[str, Array]] | None = None,
    gradients: Sequence[Mapping[str, Array]] | None = None,
    mass_reset: Sequence[Array] | Array | None = None,
    probe: Probe | None = None,
    previous_probe: Probe | None = None,
) -> dict[str, Array]:
    """Every measure that the arguments allow, named network/layer/measure or network/measure.

    `parameters`, `gradients` and `mass_reset` go layer by layer: the hidden ones in the trace's order, then the rest.
    """
    found: dict[str, Array] = {}
    norms = {"parameter_norm": parameters, "gradient_norm": gradients}
    for index, (z, h) in enumerate(zip(*trace, strict=True)):
        z, h = _samples(z), _samples(h)
        layer = {"dormant": dormant_ratio(h, h.shape[1] // z.shape[1]), "linearised": linearised_ratio(z)}
        layer["stable_rank"], layer["effective_rank"] = ranks(h)
        layer |= {name: norm(layers[index].values()) for name, layers in norms.items() if layers is not None}
        if mass_reset is not None:
            layer["mass_reset"] = mass_reset[index]
        if probe is not None and previous_probe is not None:
            layer["cka"] = linear_cka(_samples(probe.activations[index]), _samples(previous_probe.activations[index]))
        found |= {f"{network}/{index + 1}/{name}": value for name, value in layer.items()}
    for name, layers in norms.items():
        if layers is not None:
            found[f"{network}/{name}"] = norm(array for layer in layers for array in layer.values())
    if probe is not None and previous_probe is not None:
        found[f"{network}/value_change"] = value_change(probe.output, previous_probe.output)
    return found


def _samples(values: Array) -> Array:
    return array_namespace(values).reshape(values, (-1, values.shape[-1]))


def _divide(numerator: Array, denominator: Array) -> Array:
    return numerator / array_namespace(denominator).where(denominator > 0, denominator, math.nan)


def _unless_broken(source: Array, measure: Array) -> Array:
    """NaN for a network that has diverged, whose comparisons would otherwise pass for healthy numbers."""
    xp = array_namespace(source)
    return xp.where(xp.all(xp.isfinite(source)), measure, math.nan)
