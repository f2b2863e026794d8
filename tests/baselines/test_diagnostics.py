import math

import jax
import numpy as np
import pytest
import scipy.stats

from slippery_envs.baselines.diagnostics import (
    Probe,
    Trace,
    diagnose,
    dormant_ratio,
    linear_cka,
    linearised_ratio,
    ranks,
)


def features(seed, width=5):
    return np.random.default_rng(seed).normal(size=(20, width)).astype(np.float32)


def test_dormant_units_are_those_below_a_tenth_of_the_mean():
    assert dormant_ratio(np.array([[0.0, 0.09, -0.11, 3.8]])) == 0.5
    assert dormant_ratio(np.zeros((3, 4))) == 1
    assert dormant_ratio(np.array([[1.0, 0, 0, 0]]), parts=2) == 0.5


@pytest.mark.parametrize("samples", [10, 30, 1000])
def test_linearised_units_are_positive_on_more_than_nine_in_ten(samples):
    positives = np.array([samples, samples * 9 // 10 + 1, samples * 9 // 10, 0])
    assert linearised_ratio(np.float32(np.arange(samples)[:, None] < positives)) == 0.5


@pytest.mark.parametrize(("values", "stable"), [([1, 1, 1, 1], 4), ([90, 9.5, 0.5, 0], 2), ([90, 8.5, 1.5, 0], 3)])
def test_ranks_of_known_singular_values(values, stable):
    matrix = np.diag(values) @ scipy.stats.ortho_group.rvs(4, random_state=0)
    assert ranks(matrix) == pytest.approx((stable, math.exp(scipy.stats.entropy(values))))


def test_a_dead_layer_has_rank_zero():
    assert ranks(np.zeros((3, 2))) == (0, 0)


@pytest.mark.parametrize("seed", range(3))
def test_cka_matches_its_kernel_form_and_ignores_rotation_scale_and_shift(seed):
    x, y, centre = features(seed), features(seed + 9, 3), np.eye(20) - 1 / 20
    k, m = centre @ x @ x.T @ centre, centre @ y @ y.T @ centre
    assert linear_cka(x, y) == pytest.approx(np.trace(k @ m) / math.sqrt(np.trace(k @ k) * np.trace(m @ m)), rel=1e-5)
    rotation = scipy.stats.ortho_group.rvs(5, random_state=seed).astype(np.float32)
    assert linear_cka(x, 1e20 * (x @ rotation + 3)) == pytest.approx(1)
    assert math.isnan(linear_cka(x, np.ones_like(x)))


def everything(a, b):
    layers = [{"weights": a, "bias": b[0]}, {"weights": b}]
    probes = {"probe": Probe([a], a[:, 0]), "previous_probe": Probe([b], a[:, 0] + 2)}
    return diagnose(
        "critic", Trace([a], [b]), parameters=layers, gradients=layers[::-1], mass_reset=[a[0, 0]], **probes
    )


def test_names_and_norms():
    a, b = features(0), features(1)
    found = everything(a, b)
    by_layer = "dormant linearised stable_rank effective_rank gradient_norm parameter_norm mass_reset cka".split()  # noqa: SIM905
    whole = ["gradient_norm", "parameter_norm", "value_change"]
    assert found.keys() == {f"critic/1/{name}" for name in by_layer} | {f"critic/{name}" for name in whole}
    assert found["critic/1/parameter_norm"] == pytest.approx(np.linalg.norm(np.vstack([a, b[0]])))
    assert found["critic/gradient_norm"] == pytest.approx(np.linalg.norm(np.vstack([a, b[0], b])))
    assert found["critic/value_change"] == pytest.approx(2)


@pytest.mark.parametrize("library", ["jax", "torch"])
def test_libraries_agree(library):
    a, b = features(0), features(1)
    if library == "jax":
        found = jax.jit(everything)(a, b)
    else:
        found = everything(*map(pytest.importorskip("torch").tensor, (a, b)))
    expected = everything(a, b)
    np.testing.assert_allclose([float(found[name]) for name in expected], list(expected.values()), rtol=1e-4)


def test_a_diverged_network_gets_no_healthy_looking_number():
    broken = features(0)
    broken[3, 1] = math.nan
    assert all(map(math.isnan, diagnose("critic", Trace([broken], [broken])).values()))
