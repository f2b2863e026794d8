import functools

import jax
import pytest

QUICK = {"xla_backend_optimization_level": 0, "xla_cpu_use_fusion_emitters": False}


@functools.cache
def quick_options():
    def is_known(name):
        try:
            jax.jit(abs, compiler_options={name: QUICK[name]})(1.0)
        except jax.errors.JaxRuntimeError:
            return False
        return True

    return {name: QUICK[name] for name in filter(is_known, QUICK)}


@pytest.fixture(scope="module", autouse=True)
def compile_quickly(request):
    """The short tests take a few tiny steps, so nearly all of their time would go to optimising the programs."""
    with pytest.MonkeyPatch.context() as patch:
        if not request.node.get_closest_marker("slow"):
            jit, options = jax.jit, {"compiler_options": quick_options()}

            def quick_jit(function, **given):
                is_ours = function.__module__.startswith(("slippery_envs", "tests"))
                return jit(function, **given | (options if is_ours else {}))

            patch.setattr(jax, "jit", quick_jit)
        yield
