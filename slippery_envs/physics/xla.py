"""Running a program inside JAX, on one copy: `vmap` turns any number of copies into one call."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp

from slippery_envs.physics import cpu, cuda
from slippery_envs.physics.lanes import Lane, Loop, Program, Scalar

Arrays = dict[str, jax.Array]


def evaluate(program: Program, **rows: jax.Array) -> Arrays:
    """As one JAX operation for each of the program's. That works on any device, but suits only short programs."""
    values = {lane: rows[name][index] for name, row in program.inputs.items() for index, lane in enumerate(row)}
    _interpret(program.steps, values)
    return {name: jnp.stack(_read(row, values)) for name, row in program.outputs.items()}


def _read(scalars: Sequence[Scalar], values: dict[Lane, jax.Array]) -> list[jax.Array]:
    return [values[scalar] if isinstance(scalar, Lane) else jnp.float32(scalar) for scalar in scalars]


def _interpret(steps: Sequence[Lane | Loop], values: dict[Lane, jax.Array]) -> None:
    def iterate(loop: Loop, state: list[jax.Array]) -> list[jax.Array]:
        inner = values | dict(zip(loop.carried, state[1:], strict=True))
        _interpret(loop.body, inner)
        return _read([loop.again, *loop.updated], inner)

    for step in steps:
        if isinstance(step, Loop):
            initial = [jnp.bool_(True), *_read(step.initial, values)]
            final = jax.lax.while_loop(lambda state: state[0], functools.partial(iterate, step), initial)
            values.update(zip(step.results, final[1:], strict=True))
        else:
            values[step] = getattr(jnp, step.operation)(*_read(step.operands, values))


def call(program: Program, **rows: jax.Array) -> Arrays:
    """As a compiled kernel, on a CPU or an NVIDIA GPU."""
    outputs = _batched(program)(*(jnp.asarray(rows[name], jnp.float32)[None] for name in program.inputs))
    return {name: output[0] for name, output in zip(program.outputs, outputs, strict=True)}


def has_kernels() -> bool:
    """Whether `call` works on JAX's default device."""
    return jax.default_backend() == "cpu" or jax.devices()[0].client.platform_version.lower().count("cuda") > 0


@functools.cache
def _batched(program: Program) -> Callable[..., list[jax.Array]]:
    @jax.custom_batching.custom_vmap
    def run(*arrays: jax.Array) -> list[jax.Array]:
        if jax.default_backend() == "cpu":
            return _on_cpu(program, *arrays)
        return jax.lax.platform_dependent(
            *arrays, cpu=functools.partial(_on_cpu, program), cuda=functools.partial(_on_gpu, program)
        )

    @run.def_vmap
    def run_merged(size: int, batched: list[bool], *arrays: jax.Array) -> tuple[list[jax.Array], list[bool]]:
        whole = [
            x if has_axis else jnp.broadcast_to(x, (size, *x.shape))
            for x, has_axis in zip(arrays, batched, strict=True)
        ]
        outputs = run(*(array.reshape(-1, array.shape[-1]) for array in whole))
        return [output.reshape(size, -1, output.shape[-1]) for output in outputs], [True] * len(outputs)

    return run


def _output_shapes(program: Program, copies: int) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct((copies, len(row)), jnp.float32) for row in program.outputs.values()]


@functools.cache
def _cpu_target(program: Program) -> str:
    kernel = cpu.compiled(program)
    jax.ffi.register_ffi_target(kernel.name, jax.ffi.pycapsule(kernel.xla_handler), platform="cpu")
    return kernel.name


def _on_cpu(program: Program, *arrays: jax.Array) -> list[jax.Array]:
    return list(jax.ffi.ffi_call(_cpu_target(program), _output_shapes(program, len(arrays[0])))(*arrays))


def _on_gpu(program: Program, *arrays: jax.Array) -> list[jax.Array]:
    copies = len(arrays[0])
    launch = jax.ffi.ffi_call(
        "__gpu$xla.gpu.ptx",
        _output_shapes(program, copies),
        custom_call_api_version=2,
        legacy_backend_config=cuda.launch_config(program, copies),
    )
    return list(launch(*arrays))
