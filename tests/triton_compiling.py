"""Compiling a recorded launch for a GPU that this machine need not have."""

import re
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget
from triton.runtime.jit import JITFunction

POINTERS = {
    torch.float16: "*fp16",
    torch.float32: "*fp32",
    torch.float64: "*fp64",
    torch.int32: "*i32",
    torch.int64: "*i64",
    torch.bool: "*u1",
}


@dataclass
class Launch:
    kernel: JITFunction
    arguments: tuple
    keywords: dict


@dataclass
class Compiled:
    ptx: str
    shared_bytes: int
    registers: int
    spilled_bytes: int


@contextmanager
def recorded_launches():
    """Collect the launches made in the block, and run none of them."""
    launches = []

    def record(kernel, *arguments, grid, warmup, **keywords):
        launches.append(Launch(kernel, arguments, keywords))

    with mock.patch.object(JITFunction, "run", record):
        yield launches


def compile_for(launch, capability, folder):
    """Compile for a compute capability such as 90, and read the resources from the machine code."""
    names = launch.kernel.arg_names
    constants = {name: value for name, value in launch.keywords.items() if name in names}
    options = {name: value for name, value in launch.keywords.items() if name not in names}
    signature = dict(zip(names, map(_type_of, launch.arguments), strict=False)) | dict.fromkeys(constants, "constexpr")
    aligned = {path: [["tt.divisibility", 16]] for path in _aligned_pointers(launch.arguments)}
    source = triton.compiler.ASTSource(launch.kernel, signature, constants, aligned)
    binary = triton.compile(source, GPUTarget("cuda", capability, 32), options)

    cubin = folder / "kernel.cubin"
    cubin.write_bytes(binary.asm["cubin"])
    usage = subprocess.check_output([triton.knobs.nvidia.cuobjdump.path, "--dump-resource-usage", cubin], text=True)
    registers, stack = map(int, re.search(r"REG:(\d+) STACK:(\d+)", usage).groups())
    return Compiled(binary.asm["ptx"], binary.metadata.shared, registers, stack)


def _type_of(argument):
    if isinstance(argument, tuple):
        return tuple(map(_type_of, argument))
    return POINTERS[argument.dtype] if isinstance(argument, torch.Tensor) else "i32"


def _aligned_pointers(arguments, path=()):
    for index, argument in enumerate(arguments):
        if isinstance(argument, tuple):
            yield from _aligned_pointers(argument, (*path, index))
        elif isinstance(argument, torch.Tensor) and argument.data_ptr() % 16 == 0:
            yield (*path, index)
