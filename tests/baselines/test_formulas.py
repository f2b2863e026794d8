"""Each rule's formula, on numbers small enough to work by hand."""

import dataclasses
import math

import array_api_compat.numpy as xp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from slippery_envs.baselines import (
    CBP,
    CCBP,
    EWC,
    L2,
    SNR,
    Edit,
    L2Init,
    Layer,
    Parseval,
    PeriodicReset,
    Project,
    ReDo,
    ReGraMa,
    Rule,
    ShrinkPerturb,
)
from slippery_envs.baselines.rule import checked
from slippery_envs.errors import SlipperyError


def layer(weights=((0,), (0,)), depth=1, **signals):
    arrays = {name: value if name == "fisher" else np.array(value, float) for name, value in signals.items()}
    return Layer(xp, {"weights": np.array(weights, float)}, depth, 1, arrays.get)


def test_ccbp_utility_is_a_running_mean_of_relative_gradient_size():
    # Mean sizes 1 and 3 are 0.5 and 1.5 of the layer's mean, at any scale.
    for scale in 1, 1e-20:
        seen = layer(gradient=scale * np.array([[1, -1], [-2, 4]]))
        assert_allclose(CCBP().observe(np.ones(2), seen), [0.995, 1.005])


@pytest.mark.parametrize(
    ("transform", "at_minus_ln_3", "at_minus_half"),
    [
        ("sigmoid", 0.5, 0.755081),
        ("exponential", 1 / 3, 0.606531),
        ("softplus", 0.415037, 0.683949),
        ("linear", 0, 0.5),
    ],
)
def test_ccbp_transforms(transform, at_minus_ln_3, at_minus_half):
    utility = np.array([0, 1, 1 + math.log(3) / 16, 1 + 0.5 / 16, 1e4])
    state, edit = CCBP(rho=0.1, transform=transform).decide(utility, layer(np.zeros((5, 1))))
    share = 0.1 * np.array([1, 1, at_minus_ln_3, at_minus_half, 0])
    assert_allclose([edit.fresh, edit.keep, edit.keep_outgoing], [share, 1 - share, 1 - share], atol=1e-7)
    assert state.tolist() == [1] * 5
    assert edit.keep_bias is None and not edit.clears_moments


def test_cbp_replaces_the_least_useful_mature_unit_and_carries_the_fraction():
    rule = CBP(rate=0.25, maturity=1, decay=0.5)
    # mean|h| is 2, 1, 4 and mean|o| is 1, 3, 0.25, so the contributions are 2, 3, 1.
    seen = layer(np.zeros((3, 1)), activations=[[1, 3], [-1, 1], [2, 6]], outgoing=[[1, -1], [3, 3], [0.5, 0]])
    state = rule.init(seen)
    for owed in 0, 0.75, 1.5:
        state = rule.observe(state, seen)
        assert (state["owed"], rule.has_work(state)) == (owed, owed > 1)
    assert_allclose(state["utility"], np.array([2, 3, 1]) * 7 / 8)
    state, edit = rule.decide(state, seen)
    assert edit.fresh.tolist() == [False, False, True]
    assert_allclose(edit.fold[:, 0], [2, 0, 4])
    assert (state["owed"], state["age"].tolist(), state["utility"][2]) == (0.5, [3, 3, 0], 0)

    state, edit = rule.decide(rule.observe(state, seen), seen)  # two mature units owe another 0.5
    assert edit.fresh.tolist() == [True, False, False]


def test_cbp_corrects_a_young_units_utility():
    # 0.3 after one step at decay 0.5 stands for 0.6, which beats an old unit's 0.4.
    state = {"age": np.array([1.0, 50]), "utility": np.array([0.3, 0.4]), "owed": np.ones(())}
    assert CBP(maturity=0, decay=0.5).decide(state, layer(activations=[[1], [1]]))[1].fresh.tolist() == [False, True]


@pytest.mark.parametrize(("kind", "signal"), [(ReDo, "activations"), (ReGraMa, "gradient")])
def test_threshold_resets(kind, signal):
    def chosen(values, **settings):
        return kind(**settings).decide({}, layer(np.zeros((4, 1)), **{signal: values}))[1].fresh.nonzero()[0].tolist()

    values = [[1, -1], [0, 0], [-5, 5], [4, 0]]  # scores 0.5, 0, 2.5, 1
    assert chosen(values, threshold=0.49) == [1]
    assert chosen(values, threshold=0.5) == [0, 1]
    assert chosen(values, threshold=1, max_fraction=0.3) == [1]
    assert chosen(np.zeros((4, 2))) == [0, 1, 2, 3]


def test_snr_waits_longer_for_a_unit_that_fires_seldom():
    rule = SNR(tail=0.01)
    # After 5 and 1 firings in 10 samples the shares are 6/12 and 2/12. Their tails pass 0.01 at 7 and 26 samples.
    busy, silent = layer(activations=[[1] * 5 + [0] * 5, [1] + [-1] * 9]), layer(activations=[[0], [0]])
    state, first = rule.observe(rule.init(busy), busy), {}
    for samples in range(1, 27):
        state = rule.observe(state, silent)
        if rule.has_work(state):
            state, edit = rule.decide(state, silent)
            first = dict.fromkeys(edit.fresh.nonzero()[0].tolist(), samples) | first
    assert first == {0: 7, 1: 26}


def test_shrink_and_perturb():
    assert ShrinkPerturb(shrink=0.25, perturb=0.1).decide({}, layer())[1] == Edit(keep=0.75, fresh=0.1)


@pytest.mark.parametrize(("layers", "redrawn"), [(1, [0]), (2, [0, 1]), ("all", [0, 1, 2, 3])])
def test_periodic_reset_counts_from_the_output(layers, redrawn):
    edits = [PeriodicReset(layers).decide({}, layer(depth=depth))[1] for depth in range(4)]
    assert [depth for depth, edit in enumerate(edits) if edit.fresh is not None] == redrawn
    assert all(edit.keep_outgoing is None for edit in edits)


def test_quadratic_pulls():
    before, now = layer([[1], [2]], fisher={"weights": np.array([[4.0], [0.5]])}), layer([[3], [-2]])
    assert_allclose(L2(0.1).pull({}, now)["weights"], [[0.3], [-0.2]])
    assert_allclose(L2Init(0.1).pull(L2Init().init(before), now)["weights"], [[0.2], [-0.4]])
    rule = EWC(0.1, retain=0.5)
    state = rule.init(now)
    assert not rule.pull(state, before)["weights"].any()
    for fisher in 1, 1.5:
        state, _ = rule.decide(state, before)
        assert_allclose(rule.pull(state, now)["weights"], fisher * np.array([[0.8], [-0.2]]))


@pytest.mark.parametrize("shape", [(2, 5), (5, 2)])
def test_parseval_is_the_gradient_of_its_penalty(shape):
    def penalty(w):
        return 0.3 * np.sum((w @ w.T - 2 * np.eye(len(w))) ** 2)

    w, nudges = np.random.default_rng(0).normal(size=shape), 1e-6 * np.eye(10).reshape(10, *shape)
    slopes = [(penalty(w + nudge) - penalty(w - nudge)) / 2e-6 for nudge in nudges]
    assert_allclose(Parseval(0.3, scale=2).pull({}, layer(w)).ravel(), slopes, atol=1e-6)


def test_projection_restores_the_frobenius_norm():
    start = Project().init(layer([[3, 0], [0, 4]]))
    assert Project().decide(start, layer([[6, 8], [0, 0]]))[1].keep == 0.5


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        (CCBP, "rho", 1.5), (CCBP, "rho", math.nan), (CCBP, "period", 0), (CCBP, "period", 2.5),
        (CCBP, "transform", "step"), (CBP, "decay", 1), (CBP, "keep_second_moment", "no"), (L2, "strength", math.inf),
        (ReDo, "threshold", "0.1"), (ReGraMa, "initialiser", "xavier"), (PeriodicReset, "layers", 0),
    ],
)  # fmt: skip
def test_a_bad_setting_is_refused_by_name(kind, field, value):
    with pytest.raises(SlipperyError, match=f"{kind.__name__}: {field} = "):
        kind(**{field: value})


def test_numpy_numbers_become_plain_settings():
    assert repr(dataclasses.astuple(ReDo(np.float64(0.5), np.int64(7)))[:2]) == "(0.5, 7)"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (CCBP, "instance"),
        ("ccbp", "instance"),
        (type("Idle", (Rule,), {"observe": lambda *_: {}})(), "would do nothing"),
        (type("Typo", (L2,), {"reads": "activations"})(), "reads"),
        (type("Still", (L2,), {"period": 0})(), "period"),
    ],
)
def test_what_cannot_run_is_refused(rule, message):
    with pytest.raises(SlipperyError, match=message):
        checked(rule)
