import copy
import dataclasses
import io

import pytest

from slippery_envs.baselines import CBP, CCBP, EWC, L2, Edit, L2Init, Project, ReDo, Rule, hard_reset
from slippery_envs.errors import SlipperyError

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402

from slippery_envs.baselines.torch_adapter import TorchNetwork, TorchRules  # noqa: E402
from slippery_envs.baselines.torch_arrays import map_arrays  # noqa: E402
from slippery_envs.baselines.torch_diagnostics import TorchDiagnostics  # noqa: E402
from slippery_envs.baselines.torch_modules import AdaLin, NamedActivation  # noqa: E402

pytestmark = pytest.mark.usefixtures("torch_arrays")


@dataclasses.dataclass(frozen=True)
class ResetUnitOne(Rule):
    depth: int

    def decide(self, state, layer):
        return state, hard_reset((layer.xp.arange(layer.units) == 1) & (layer.depth == self.depth))


class Vision(nn.Module):
    """Declared out of order, with functional activations, a pooled image, an extra input and two heads."""

    def __init__(self):
        super().__init__()
        self.policy, self.value, self.log_std = nn.Linear(5, 2), nn.Linear(5, 1), nn.Parameter(torch.zeros(1, 2))
        self.trunk, self.norm, self.adalin = nn.Linear(2 + 3 * 4, 5), nn.LayerNorm(5), AdaLin("tanh")
        self.second, self.crelu, self.first = nn.Conv2d(4, 3, 2), NamedActivation("crelu"), nn.Conv2d(1, 2, 2)

    def forward(self, image):
        x = nn.functional.max_pool2d(self.crelu(self.first(image)), 2)
        x = torch.cat([image[:, 0, 0, :2], self.second(x).tanh_().flatten(1)], dim=1)
        x = self.adalin(self.norm(self.trunk(x)))
        return self.policy(x) + self.value(x) + self.log_std


IMAGES = torch.randn(6, 1, 7, 7, generator=torch.Generator().manual_seed(0))
X = IMAGES[:, 0, 0, :3]


def vision():
    torch.manual_seed(0)
    model = Vision()
    return model, TorchNetwork(model, IMAGES[:1])


def mlp(*middle):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(3, 4), *(middle or [nn.ReLU()]), nn.Linear(4, 1))


def step(model, optimizer, x=IMAGES):
    optimizer.zero_grad()
    model(x).square().mean().backward()
    optimizer.step()


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.RMSprop])
@pytest.mark.parametrize(
    ("depth", "owners", "columns"),
    [
        (3, ("first",), {"second": [1, 3]}),
        (2, ("second",), {"trunk": [6, 7, 8, 9]}),
        (1, ("trunk", "norm", "adalin"), {"policy": [1], "value": [1]}),
    ],
)
def test_only_the_chosen_units_weights_and_moments_change(kind, depth, owners, columns):
    (model, network), (plain, _) = vision(), vision()
    target = copy.deepcopy(model)
    before, optimizer, plain_optimizer = copy.deepcopy(model), kind(model.parameters()), kind(plain.parameters())
    TorchRules(network, optimizer, ResetUnitOne(depth), targets={model: target})
    step(model, optimizer)
    step(plain, plain_optimizer)
    for name, found in model.named_parameters():
        module, _, attribute = name.partition(".")
        expected, is_reset = plain.get_parameter(name), torch.zeros_like(found, dtype=bool)
        if module in owners:
            is_reset[1] = True
        if attribute == "weight" and module in columns:
            is_reset[:, columns[module]] = True
        assert torch.equal(found != expected, is_reset), name
        if attribute == "bias" or module in columns:
            assert not found[is_reset].any()
        assert torch.equal(target.get_parameter(name), torch.where(is_reset, found, before.get_parameter(name)))
        for moment, values in plain_optimizer.state[expected].items():
            assert torch.equal(optimizer.state[found][moment], values * ~is_reset if values.ndim else values)
    assert (model.norm.weight[1] == 1) == (depth == 1)


def test_rules_follow_parameters_that_move_in_memory():
    def run(move):
        model, network = vision()
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        TorchRules(network, optimizer, [L2Init(0.5), CCBP(0.5, period=1)])
        for _ in range(3):
            step(model, optimizer)
            move(model)
        return model.state_dict()

    def rebind(model):
        nn.utils.vector_to_parameters(nn.utils.parameters_to_vector(model.parameters()), model.parameters())

    for move in rebind, lambda model: model.to(memory_format=torch.channels_last):
        torch.testing.assert_close(run(move), run(id))


def test_a_projection_leaves_the_target_alone():
    model, target = mlp(), mlp()
    optimizer = torch.optim.SGD(model.parameters(), 0.5)
    TorchRules(TorchNetwork(model, X), optimizer, Project(), targets={model: target})
    step(model, optimizer, X)
    assert torch.equal(target[0].weight, mlp()[0].weight) and not torch.equal(model[0].weight, target[0].weight)
    torch.testing.assert_close(model[0].weight.norm(), target[0].weight.norm())


def test_signals_are_those_of_the_training_pass():
    (model, network), seen = vision(), []

    class Spy(Rule):
        reads = ("fisher", "activations")

        def decide(self, state, layer):
            seen.append(map_arrays(torch.as_tensor, (layer.fisher, layer.activations)))
            return state, Edit()

    parameters = dict(model.named_parameters())
    each = [torch.autograd.grad(model(image[None]).square().mean(), list(parameters.values())) for image in IMAGES]
    fisher = {name: torch.stack(grads).square().mean(0) for name, *grads in zip(parameters, *each, strict=True)}
    optimizer = torch.optim.SGD(model.parameters(), 0.0)
    TorchRules(network, optimizer, Spy())
    model(IMAGES).square().mean().backward()
    with torch.no_grad():
        model(IMAGES * 0)
    optimizer.step()
    torch.testing.assert_close(
        seen[1][0], {"weights": fisher["second.weight"].flatten(1), "bias": fisher["second.bias"]}
    )
    names = {"weights": "trunk.weight", "bias": "trunk.bias", "gain": "norm.weight", "offset": "norm.bias"}
    torch.testing.assert_close(seen[2][0], {role: fisher[n] for role, n in (names | {"alpha": "adalin.alpha"}).items()})
    second = model.second(nn.functional.max_pool2d(model.crelu(model.first(IMAGES)), 2)).tanh()
    torch.testing.assert_close(seen[1][1], second.transpose(0, 1).flatten(1))


def test_a_saved_state_continues_bit_for_bit():
    def run(steps, saved=None):
        model, network = vision()
        optimizer = torch.optim.Adam(model.parameters())
        parts = [model, optimizer, TorchRules(network, optimizer, [CBP(0.2, 1), EWC(9.0, 2), CCBP(period=4)])]
        for part, state in zip(parts, torch.load(saved, weights_only=True) if saved else [], strict=False):
            part.load_state_dict(state)
        generator = torch.get_rng_state()
        for _ in range(steps):
            step(model, optimizer)
        assert torch.equal(generator, torch.get_rng_state())
        torch.save([part.state_dict() for part in parts], file := io.BytesIO())
        return model.state_dict(), io.BytesIO(file.getvalue())

    torch.testing.assert_close(run(4, run(3)[1])[0], run(7)[0], rtol=0, atol=0)


def test_diagnostics_of_a_network_with_known_answers():
    model = mlp(nn.ReLU(inplace=True))
    model.load_state_dict(
        {"0.weight": torch.zeros(4, 3), "0.bias": torch.tensor([3.0, -1, -1, 4])}
        | {"2.weight": torch.zeros(1, 4), "2.bias": torch.ones(1)}
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.0)
    diagnostics = TorchDiagnostics(TorchRules(TorchNetwork(model, X), optimizer, []))
    diagnostics.watch_gradients()
    model(X).mean().backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    expected = {"1/dormant": 0.5, "1/linearised": 0.5, "1/stable_rank": 1, "1/effective_rank": 1, "1/mass_reset": 0}
    expected |= {"1/parameter_norm": 27**0.5, "parameter_norm": 28**0.5, "1/gradient_norm": 0, "gradient_norm": 26**0.5}
    assert diagnostics.measure(X) == pytest.approx({f"network/{name}": x for name, x in expected.items()}, abs=1e-4)
    model[2].bias.data += 2
    assert diagnostics.measure(X * 2)["network/value_change"] == 2


class Wrapped(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function, self.inner = function, nn.Linear(4, 4)

    def forward(self, x):
        return self.function(self.inner, x)


@pytest.mark.parametrize(
    ("middle", "message"),
    [
        (lambda: nn.BatchNorm1d(4), "1.weight: it belongs to a BatchNorm1d"),
        (lambda: nn.GRUCell(4, 4), "1.weight_ih: it belongs to a GRUCell"),
        (lambda: nn.Softmax(1), "layer 2: one of its inputs mixes"),
        (lambda: Wrapped(lambda inner, x: x + inner(x)), "layer 2: one of its inputs mixes"),
        (lambda: Wrapped(lambda inner, x: inner(x.flip(1))), "layer 1.inner: it reads the units of 0 in part"),
        (lambda: Wrapped(lambda inner, x: x), "layer 1.inner: the forward pass on the example never calls it"),
        (lambda: nn.utils.parametrizations.weight_norm(nn.Linear(4, 4)), "layer 1: its weights are computed"),
    ],
)
def test_an_unreadable_network_is_refused_by_layer(middle, message):
    with pytest.raises(SlipperyError, match=message):
        TorchNetwork(mlp(middle()), X)


def test_dropout_is_read_through_and_training_mode_is_kept():
    model = mlp(nn.ReLU(), nn.Dropout(0.5))
    assert TorchNetwork(model, X).wiring.hidden == ["0"]
    assert model[2].training


def test_misuse_gets_a_clear_error():
    model = mlp()
    network, optimizer = TorchNetwork(model, X), torch.optim.Adam(model.parameters())
    with pytest.raises(SlipperyError, match="trains none of the layers"):
        TorchRules(network, torch.optim.Adam(mlp().parameters()), CCBP())
    with pytest.raises(SlipperyError, match="layer 2: no optimiser trains it"):
        TorchRules(network, torch.optim.Adam(model[0].parameters()), CCBP())
    with TorchRules(network, optimizer, L2()) as rules, pytest.raises(SlipperyError, match="no closure"):
        optimizer.step(lambda: 0)
    with TorchRules(network, optimizer, ReDo(period=1)) as other:
        with pytest.raises(SlipperyError, match="before any forward pass"):
            optimizer.step()
        with pytest.raises(SlipperyError, match=r"of the rules \['L2'\]"):
            other.load_state_dict(rules.state_dict())
