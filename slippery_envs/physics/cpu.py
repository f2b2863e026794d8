"""Compiling a program for the host's CPU, and running it on NumPy arrays."""

import concurrent.futures
import contextlib
import ctypes
import functools
import hashlib
import os
import sys
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import numpy as np
import platformdirs

from slippery_envs.physics.lanes import Program
from slippery_envs.physics.llvm import block_function
from slippery_envs.physics.llvm_entries import batch_function, xla_handler

CACHE = platformdirs.user_cache_path("slippery-envs")
COPIES_PER_THREAD = 64  # with fewer, waking a thread costs more than it saves


def instruction_set() -> str:
    features = llvm.get_host_cpu_features()
    return next((name for name in ("avx512f", "avx2", "avx", "neon") if features.get(name)), "baseline")


def lane_width() -> int:
    return {"avx512f": 16, "avx2": 8, "avx": 8}.get(instruction_set(), 4)


def cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def describe_host() -> str:
    return f"{llvm.get_host_cpu_name()} CPU with {instruction_set()}, {cores()} cores"


def module_text(program: Program, width: int) -> str:
    parts = [block_function(program, width), batch_function(program, width), xla_handler(program)]
    return "\n".join([*parts, f'attributes #0 = {{ nounwind "min-legal-vector-width"="{32 * width}" }}'])


class Compiled:
    """A program as machine code. Compiling takes seconds, so the result is kept in the user's cache folder."""

    def __init__(self, program: Program) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        host = {"cpu": llvm.get_host_cpu_name(), "features": llvm.get_host_cpu_features().flatten()}
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(**host, opt=3, jit=True)
        text = module_text(program, lane_width())
        self.name = "slippery_" + hashlib.sha256(f"{llvm.llvm_version_info}{host}{text}".encode()).hexdigest()[:32]

        self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
        cached = CACHE / "kernels" / f"{self.name}.o"
        self._engine.set_object_cache(lambda _, code: _store(cached, code), lambda _: _fetch(cached))
        self._engine.finalize_object()
        signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
        self._batch = signature(self._engine.get_function_address("batch"))
        self.xla_handler = ctypes.CFUNCTYPE(ctypes.c_void_p)(self._engine.get_function_address("xla_handler"))

        self._threads = int(os.environ.get("SLIPPERY_THREADS") or cores())
        self._run_for_xla = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64)(self.run)
        address = self._engine.get_global_value_address
        ctypes.c_void_p.from_address(address("threaded")).value = ctypes.cast(self._run_for_xla, ctypes.c_void_p).value
        least = 2 * COPIES_PER_THREAD if self._threads > 1 else sys.maxsize
        ctypes.c_int64.from_address(address("threaded_from")).value = least

    def run(self, arrays: Any, copies: int) -> None:
        """`arrays` points to the arrays' addresses, inputs first."""
        arguments = (arrays, ctypes.byref(ctypes.c_int64(0)), copies)
        helpers = []
        with contextlib.suppress(RuntimeError):  # Python is exiting, and this thread does it all
            for _ in range(min(self._threads, copies // COPIES_PER_THREAD) - 1):
                helpers.append(_pool(os.getpid()).submit(self._batch, *arguments))
        try:
            self._batch(*arguments)
        finally:
            for helper in helpers:
                helper.result()


compiled = functools.cache(Compiled)


def _fetch(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if hashlib.sha256(stored[32:]).digest() == stored[:32]:  # LLVM aborts the process on a damaged file
            return stored[32:]
    return None


def _store(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError):  # a read-only home only costs time
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(hashlib.sha256(code).digest() + code)


class Batch:
    """A program bound to float32 arrays with a row for each copy. An output overwrites the input of the same name."""

    def __init__(self, program: Program, copies: int, contents: dict[str, np.ndarray] | None = None) -> None:
        self.program, rows = program, {**program.inputs, **program.outputs}
        self.arrays = {name: np.zeros((copies, len(row)), np.float32) for name, row in rows.items()}
        for name, values in (contents or {}).items():
            self.arrays[name][:] = values
        addresses = [self.arrays[name].ctypes.data for name in (*program.inputs, *program.outputs)]
        self._addresses = (ctypes.c_void_p * len(addresses))(*addresses)
        self._compiled, self._copies = compiled(program), copies

    def run(self, copies: int | None = None) -> None:
        """Run the first `copies` rows, or all."""
        self._compiled.run(self._addresses, self._copies if copies is None else copies)

    def __reduce__(self) -> tuple[type, tuple[Program, int, dict[str, np.ndarray]]]:
        return Batch, (self.program, self._copies, self.arrays)


@functools.cache
def _pool(process: int) -> concurrent.futures.ThreadPoolExecutor:
    """One for each process, since threads do not survive a fork."""
    return concurrent.futures.ThreadPoolExecutor(cores())
