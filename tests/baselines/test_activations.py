import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from slippery_envs.baselines.activations import ACTIVATIONS, find_activation
from slippery_envs.errors import SlipperyError

Z = np.linspace(-6, 6, 480, dtype=np.float32).reshape(-1, 4)
ALPHA = np.array([0.0, 0.3, 0.9, -0.5], np.float32)
BASES = {
    "relu": jax.nn.relu,
    "tanh": jnp.tanh,
    "gelu": lambda z: jax.nn.gelu(z, approximate=False),
    "swish": jax.nn.silu,
}


def with_slope(function):
    return jax.jit(lambda z: jax.jvp(function, (z,), (jnp.ones_like(z),)))


@pytest.mark.parametrize("base", BASES)
def test_adalin_follows_the_papers_equation_with_no_gradient_through_the_gate(base):
    value, slope = map(np.array, with_slope(BASES[base])(Z))
    steepest = np.max(with_slope(BASES[base])(np.linspace(-3, 3, 6001))[1])
    gate = np.cos(np.pi / 2 * np.abs(slope) / steepest)
    assert_allclose(with_slope(ACTIVATIONS[base])(Z), (value, slope), atol=5e-6)
    found = with_slope(lambda z: ACTIVATIONS[f"adalin-{base}"](z, ALPHA))(Z)
    assert_allclose(found, (value + ALPHA * Z * gate, slope + ALPHA * gate), atol=2e-5)


def test_doubling_activations():
    assert ACTIVATIONS["crelu"](np.array([2.0, -3.0])).tolist() == [2, 0, 0, 3]
    assert_allclose(ACTIVATIONS["fourier"](np.array([0, np.pi / 2])), [0, 1, 1, 0], atol=1e-12)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_torch_modules_agree_with_numpy(name):
    torch = pytest.importorskip("torch")
    from slippery_envs.baselines.torch_modules import hidden_layers

    module = hidden_layers(1, (4 * ACTIVATIONS[name].parts,), name)[1]
    module.load_state_dict({"alpha": torch.tensor(ALPHA)} if ACTIVATIONS[name].has_alpha else {})
    assert_allclose(module(torch.tensor(Z)).detach(), ACTIVATIONS[name](Z, ALPHA), atol=5e-6)


def test_adalin_on_relu_is_prelu_with_its_gradients():
    torch = pytest.importorskip("torch")
    from slippery_envs.baselines.torch_modules import AdaLin

    z, adalin = torch.tensor(Z).reshape(-1, 4, 3, 2).requires_grad_(), AdaLin()
    ours, theirs = adalin(z), torch.nn.functional.prelu(z, adalin.alpha)
    torch.testing.assert_close(*[(h, torch.autograd.grad(h.sin().sum(), (z, adalin.alpha))) for h in (ours, theirs)])


def test_a_users_function():
    assert find_activation("numpy:abs")(np.array([-2.0])) == 2


@pytest.mark.parametrize("name", ["Relu", "adalin", "nowhere:f", "math:nothing", "math:pi"])
def test_an_unknown_activation_is_refused(name):
    with pytest.raises(SlipperyError, match=name):
        find_activation(name)


def test_an_odd_width_is_refused_where_outputs_come_in_pairs():
    with pytest.raises(SlipperyError, match="5 wide"):
        ACTIVATIONS["crelu"].units(5)
