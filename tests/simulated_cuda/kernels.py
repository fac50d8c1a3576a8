"""Running Triton kernels in Triton's interpreter, as one launch each.

Triton chooses between compiling and interpreting when it is imported. Here each launch is handed to the interpreter
instead, so TRITON_INTERPRET needn't be set, and the same process can compile kernels before and afterwards.
"""

import functools
import importlib.util
import os
import threading
from contextlib import ExitStack, contextmanager
from unittest import mock

from simulated_cuda.memory import on_device, tensors_in, unobserved

# The interpreter keeps the running program's place in a global variable.
_one_at_a_time = threading.Lock()


@contextmanager
def interpreted(device):
    """Send every kernel's launch to the interpreter until the block ends. Do nothing if Triton is absent."""
    if importlib.util.find_spec("triton") is None:
        yield
        return
    from triton.runtime.interpreter import InterpretedFunction
    from triton.runtime.jit import JITFunction

    interpret = InterpretedFunction.run
    twin_of = functools.cache(InterpretedFunction)

    def launch(kernel, *args, grid, warmup, **kwargs):
        tensors = tensors_in((args, kwargs))
        if not all(on_device(tensor) for tensor in tensors):
            raise ValueError(f"Pointer argument of {kernel.fn.__name__} cannot be accessed from Triton (cpu tensor?)")
        if warmup:
            return
        with _one_at_a_time, unobserved(), _interpreter_settings(), mock.patch.object(JITFunction, "__call__", call):
            device.launch(read=tensors)
            device.kernels[kernel.fn.__name__] += 1
            interpret(twin_of(kernel.fn), *args, grid=grid, warmup=False, **kwargs)

    def call(function, *args, **kwargs):
        """Run a function that a kernel calls, such as tl.sum."""
        return twin_of(function.fn)(*args, **kwargs)

    with mock.patch.object(JITFunction, "run", launch), mock.patch.object(InterpretedFunction, "run", launch):
        yield


@contextmanager
def _interpreter_settings():
    """Tell Triton that it interprets, and afterwards restore the parts of its language that it replaces for that."""
    import triton.language as tl

    with ExitStack() as undo:
        undo.enter_context(mock.patch.dict(os.environ, TRITON_INTERPRET="1"))
        for owner in (tl, tl.core, tl.math, tl.tensor, tl.dtype, tl.core.tensor_descriptor_base):
            undo.callback(_restore, owner, dict(vars(owner)))
        yield


def _restore(owner, attributes):
    for name in vars(owner).keys() - attributes.keys():
        delattr(owner, name)
    for name, value in attributes.items():
        if vars(owner).get(name) is not value:
            setattr(owner, name, value)
