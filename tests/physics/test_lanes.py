import jax
import numpy as np
import pytest

from slippery_envs.physics import xla
from slippery_envs.physics.cpu import Batch
from slippery_envs.physics.lanes import less, repeat, trace, where
from slippery_envs.physics.spatial import Vector, rotation_about
from slippery_envs.physics.tree_matrix import TreeMatrix


def halvings(number):
    def halve(state):
        count, value = state
        large = less(1.0, value)
        return [where(large, count + 1, count), where(large, value / 2, value)], large

    return {"count": repeat(halve, [0.0, number[0]])[:1]}


NUMBERS = np.float32([[0.5], [2], [3], [1000], [1], [64], [65], [7], [9]])
COUNTS = np.maximum(np.ceil(np.log2(NUMBERS)), 0)


@pytest.mark.parametrize("double", [False, True])
def test_each_lane_loops_as_long_as_it_needs(double):
    batch = Batch(trace(halvings, (1,), double), len(NUMBERS), {"number": NUMBERS})
    batch.run()
    np.testing.assert_array_equal(batch.arrays["count"], COUNTS)


def test_programs_run_under_nested_vmaps():
    program = trace(halvings, (1,), False)
    found = jax.jit(jax.vmap(jax.vmap(lambda number: xla.call(program, number=number))))(NUMBERS.reshape(3, 3, 1))
    np.testing.assert_array_equal(found["count"], COUNTS.reshape(3, 3, 1))


def test_zeros_ones_and_repeats_fold_away():
    program = trace(lambda x: {"y": [x[0] * 1 + x[1] * 0, x[0] * x[1], x[0] * x[1]]}, (2,), False)
    assert [step.operation for step in program.steps] == ["multiply"]


def test_a_branch_on_a_lane_is_an_error():
    with pytest.raises(TypeError, match="where"):
        trace(lambda x: {"y": [1.0 if less(x[0], 0.0) else 0.0]}, (1,), False)


@pytest.mark.parametrize("seed", range(20))
def test_tree_matrices_agree_with_dense_ones(seed):
    generator, lineages = np.random.default_rng(seed), [[0]]
    for dof in range(1, 12):
        lineages.append([dof, *lineages[generator.integers(dof)]])
    factor = np.eye(12)
    for dof, lineage in enumerate(lineages):
        factor[dof, lineage[1:]] = generator.normal(size=len(lineage) - 1)
    dense, vector = factor.T @ factor, generator.normal(size=12)
    matrix = TreeMatrix([{j: dense[i, j] for j in lineage} for i, lineage in enumerate(lineages)])
    np.testing.assert_allclose(matrix.apply(vector), dense @ vector)
    np.testing.assert_allclose(matrix.quadratic_form(vector), vector @ dense @ vector)
    np.testing.assert_allclose(matrix.solve(vector), np.linalg.solve(dense, vector), atol=1e-8)


@pytest.mark.parametrize("angle", np.linspace(-4, 4, 9))
def test_rotations_are_scipys(angle):
    from scipy.spatial.transform import Rotation

    axis = np.array([2, 1, -2]) / 3
    found = [list(row) for row in rotation_about(Vector(*axis), angle)]
    np.testing.assert_allclose(found, Rotation.from_rotvec(angle * axis).as_matrix(), atol=1e-6)
