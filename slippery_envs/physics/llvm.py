"""A program as LLVM IR: the function `@block`, which runs it on one vector of environments."""

import struct
from collections.abc import Sequence

import numpy as np

from slippery_envs.physics.lanes import Lane, Loop, Program, Scalar

_INSTRUCTIONS = {
    "add": "fadd contract {real} {0}, {1}",
    "subtract": "fsub contract {real} {0}, {1}",
    "multiply": "fmul contract {real} {0}, {1}",
    "divide": "fdiv {real} {0}, {1}",
    "negative": "fneg contract {real} {0}",
    "sqrt": "call {real} @llvm.sqrt({real} {0})",
    "less": "fcmp olt {real} {0}, {1}",
    "logical_and": "and {mask} {0}, {1}",
    "logical_or": "or {mask} {0}, {1}",
    "where": "select {mask} {0}, {real} {1}, {real} {2}",
}


def block_function(program: Program, width: int) -> str:
    """`@block` takes a pointer to each row, inputs first. An element of a row is `width` float32 values."""
    return _Writer(program, width).text()


class _Writer:
    def __init__(self, program: Program, width: int) -> None:
        self.program, self.width = program, width
        self.scalar = "double" if program.double else "float"
        self.stored, self.real, self.mask = (f"<{width} x {kind}>" for kind in ("float", self.scalar, "i1"))
        self.names: dict[Lane, str] = {}
        self.lines: list[str] = []
        self.label = "entry"

    def text(self) -> str:
        widen, narrow = ("fpext", "fptrunc") if self.program.double else ("bitcast", "bitcast")
        for row, lanes in enumerate(self.program.inputs.values()):
            for index, lane in enumerate(lanes):
                loaded = self.emit(f"load {self.stored}, ptr {self.address(row, index)}, align 4")
                self.names[lane] = self.emit(f"{widen} {self.stored} {loaded} to {self.real}")
        self.write(self.program.steps)
        for row, values in enumerate(self.program.outputs.values(), len(self.program.inputs)):
            for index, value in enumerate(values):
                result = self.emit(f"{narrow} {self.real} {self.name(value)} to {self.stored}")
                self.lines.append(f"store {self.stored} {result}, ptr {self.address(row, index)}, align 4")
        rows = ", ".join(f"ptr %row{row}" for row in range(len(self.program.sizes)))
        return "\n".join([f"define internal void @block({rows}) #0 {{", "entry:", *self.lines, "ret void", "}"])

    def emit(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def address(self, row: int, index: int) -> str:
        return self.emit(f"getelementptr float, ptr %row{row}, i64 {index * self.width}")

    def name(self, value: Scalar) -> str:
        if isinstance(value, Lane):
            return self.names[value]
        exact = float(value if self.program.double else np.float32(value))
        return f"splat ({self.scalar} 0x{struct.pack('>d', exact).hex()})"

    def write(self, steps: Sequence[Lane | Loop]) -> None:
        for step in steps:
            if isinstance(step, Loop):
                self.write_loop(step)
            else:
                operands = map(self.name, step.operands)
                self.names[step] = self.emit(
                    _INSTRUCTIONS[step.operation].format(*operands, real=self.real, mask=self.mask)
                )

    def write_loop(self, loop: Loop) -> None:
        before, top = self.label, f"loop{len(self.lines)}"
        self.label = top
        self.lines += [f"br label %{top}", f"{top}:"]
        first_phi = len(self.lines)
        for lane, initial in zip(loop.carried, loop.initial, strict=True):
            self.names[lane] = self.emit(f"phi {self.real} [{self.name(initial)}, %{before}]")
        self.write(loop.body)
        for line, updated in enumerate(loop.updated, first_phi):
            self.lines[line] += f", [{self.name(updated)}, %{self.label}]"
        self.names.update(zip(loop.results, map(self.name, loop.updated), strict=True))
        again = self.emit(f"call i1 @llvm.vector.reduce.or({self.mask} {self.name(loop.again)})")
        self.label = f"after_{top}"
        self.lines += [f"br i1 {again}, label %{top}, label %{self.label}", f"{self.label}:"]
