import functools
import re

import llvmlite.binding as llvm
import mujoco
import numpy as np
import pytest

from benchmarks.accuracy import Steps, errors, run_batched, visited_steps
from slippery_envs import SlipperyError
from slippery_envs.envs.robots import load_robot
from slippery_envs.physics import cpu
from slippery_envs.physics.model import read_model

ROBOTS = ["ant", "humanoid"]


@functools.cache
def steps_of(name):
    return visited_steps(load_robot(name), episodes=50)


def take(steps, rows):
    return Steps(*(array[rows] for array in steps))


def assert_accurate(found):
    assert np.median(found) < 1e-4
    assert np.quantile(found, 0.99) < 1e-3


@pytest.mark.parametrize("name", ROBOTS)
def test_the_step_is_mujocos(name):
    steps = steps_of(name)
    found = errors(steps, run_batched(load_robot(name), steps))
    assert_accurate(found)
    assert_accurate(found[steps.friction[:, 0] < 0.04])


@pytest.mark.parametrize("name", ROBOTS)
def test_the_visited_states_touch_the_floor_and_the_limits(name):
    model, kinds = load_robot(name).mujoco_model(), []
    data = mujoco.MjData(model)
    for qpos in steps_of(name).qpos[::10]:
        data.qpos = qpos
        mujoco.mj_forward(model, data)
        kinds.append((data.ncon > 0, data.nl > 0))
    assert np.all(np.mean(kinds, axis=0) > 0.2)


@pytest.mark.parametrize("name", ROBOTS)
@pytest.mark.parametrize("frictions", [(1e-3, 0.015), (0.015, 0.016), (2.0, 4.0), (4.0, 100.0)])
def test_frictions_beyond_the_benchmarks_stay_accurate(name, frictions):
    steps = visited_steps(load_robot(name), 10, (frictions[0] * 1.001, frictions[1]))
    assert_accurate(errors(steps, run_batched(load_robot(name), steps)))


@pytest.mark.parametrize("copies", [1, 7, 17, 300])
def test_a_copy_depends_on_neither_its_neighbours_nor_their_number(copies):
    robot, steps = load_robot("ant"), steps_of("ant")
    rows = np.random.default_rng(copies).choice(len(steps.qpos), copies)
    together, apart = run_batched(robot, steps), run_batched(robot, take(steps, rows))
    for name in ("qpos", "qvel", "observation", "reward"):
        np.testing.assert_array_equal(apart[name], together[name][rows])


def test_a_broken_copy_harms_no_other():
    robot, steps = load_robot("ant"), take(steps_of("ant"), np.arange(100, 108))
    whole = run_batched(robot, steps)["qvel"]
    steps.action[3, 0] = np.nan
    broken = run_batched(robot, steps)["qvel"]
    assert np.isnan(broken[3]).all()
    np.testing.assert_array_equal(np.delete(broken, 3, 0), np.delete(whole, 3, 0))


@pytest.mark.parametrize("width", [4, 16])
def test_other_cpus_widths_are_as_accurate(width, monkeypatch):
    monkeypatch.setattr(cpu, "lane_width", lambda: width)
    monkeypatch.setattr(cpu, "compiled", functools.cache(cpu.Compiled))
    steps = take(steps_of("ant"), np.arange(0, 3000, 7))
    assert_accurate(errors(steps, run_batched(load_robot("ant"), steps)))


@pytest.mark.parametrize(
    ("triple", "processor", "width", "instruction"),
    [
        ("aarch64-linux-gnu", "generic", 4, "fmla"),
        ("x86_64-linux-gnu", "x86-64", 4, "mulps"),
        ("x86_64-linux-gnu", "skylake-avx512", 16, "%zmm"),
    ],
)
def test_it_compiles_to_vector_code_that_needs_no_library(triple, processor, width, instruction):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu=processor)
    text = cpu.module_text(load_robot("ant").step_program([1.0]), width)
    assembly = machine.emit_assembly(llvm.parse_assembly(text))
    assert instruction in assembly
    assert not re.search(r"memcpy|memset|sqrtf|fmaf|__\w+", assembly)


def test_a_damaged_cache_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setattr(cpu, "CACHE", tmp_path)
    program = load_robot("ant").start_program
    cpu.Compiled(program)
    (stored,) = (tmp_path / "kernels").iterdir()
    whole = stored.read_bytes()
    stored.write_bytes(whole[:200])
    cpu.Compiled(program)
    assert stored.read_bytes() == whole


@pytest.mark.parametrize(
    ("old", "new", "feature"),
    [
        ('iterations="4"', 'integrator="RK4"', "integrator"),
        ('iterations="4"', 'cone="elliptic"', "elliptic"),
        ('name="hip_1"', 'name="hip_1" frictionloss="1"', "joint friction"),
        ('name="left_leg_geom"', 'name="left_leg_geom" contype="1"', "other than spheres"),
        ('<motor ctrllimited="true"', '<position ctrllimited="true"', "joint motors"),
    ],
)
def test_a_feature_that_is_not_covered_is_refused_by_name(old, new, feature):
    spec = mujoco.MjSpec.from_string(load_robot("ant").spec_xml.replace(old, new))
    spec.compiler.fusestatic = True
    with pytest.raises(SlipperyError, match=feature):
        read_model(spec.compile())
