"""Writing a small LLVM function with Python's operators, and compiling it for this processor.

Python runs once, to emit the code: a Python loop is unrolled, and `Function.loop` is a loop at run time.
Floating-point operations are emitted one for one, never fused or reordered.
"""

import ctypes
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import SimpleNamespace
from typing import Any

import numpy as np
from llvmlite import binding, ir

I1, I8, I16, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 16, 32, 64))
F16 = ir.HalfType()
F32 = ir.FloatType()
F64 = ir.DoubleType()
_ELEMENTS = {"i1": I8, "i2": I16, "i4": I32, "i8": I64, "f2": F16, "f4": F32, "f8": F64}
_SCALARS = {"int": I64, "float": F64}
_C_SCALARS = {"int": ctypes.c_int64, "float": ctypes.c_double}
_COMPILING = threading.Lock()  # LLVM's global context serves one thread at a time


def _operator(on_integers: str, on_floats: str = "", *leading: str) -> Callable[["Value", Any], "Value"]:
    def emit(self: "Value", other: Any) -> "Value":
        integer = isinstance(getattr(self.raw.type, "element", self.raw.type), ir.IntType)
        instruction = getattr(self.builder, on_integers if integer else on_floats)
        return Value(self.builder, instruction(*leading, self.raw, _raw(other, self.raw.type)))

    return emit


def _raw(value: Any, kind: Any) -> Any:
    return value.raw if isinstance(value, Value) else ir.Constant(kind, value)


class Value:
    """A number or a vector of numbers. A Python number on the right takes the type of the left."""

    def __init__(self, builder: Any, raw: Any) -> None:
        self.builder = builder
        self.raw = raw

    __add__ = _operator("add", "fadd")
    __radd__ = __add__
    __sub__ = _operator("sub", "fsub")
    __mul__ = _operator("mul", "fmul")
    __truediv__ = _operator("", "fdiv")
    __floordiv__ = _operator("sdiv")
    __mod__ = _operator("srem")
    __and__ = _operator("and_")
    __or__ = _operator("or_")
    __xor__ = _operator("xor")
    __le__ = _operator("icmp_signed", "fcmp_ordered", "<=")
    __lt__ = _operator("icmp_signed", "fcmp_ordered", "<")
    __gt__ = _operator("icmp_signed", "fcmp_ordered", ">")
    equals = _operator("icmp_signed", "fcmp_ordered", "==")
    differs = _operator("icmp_signed", "", "!=")

    def cast(self, instruction: str, kind: Any, lanes: int = 0) -> "Value":
        """Convert to `kind`, or to a vector of `lanes` of them, by the LLVM instruction of that name."""
        target = ir.VectorType(kind, lanes) if lanes else kind
        return Value(self.builder, getattr(self.builder, instruction)(self.raw, target))

    def splat(self, lanes: int) -> "Value":
        """Repeat a number in every lane of a vector."""
        vector = ir.VectorType(self.raw.type, lanes)(ir.Undefined)
        return Value(self.builder, self.builder.insert_element(vector, self.raw, I32(0))).pick([0] * lanes)

    def pick(self, lanes: list[int]) -> "Value":
        """Make a vector of the given lanes of this one."""
        order = ir.VectorType(I32, len(lanes))(lanes)
        return Value(self.builder, self.builder.shuffle_vector(self.raw, self.raw, order))

    def at_most(self, other: Any) -> "Value":
        """Return the smaller of the two values."""
        return (self < other).choose(self, other)

    def at_least(self, other: Any) -> "Value":
        """Return the larger of the two values."""
        return (self > other).choose(self, other)

    def choose(self, if_true: "Value", otherwise: Any) -> "Value":
        """Take one of two values by this condition, lane by lane and without a branch."""
        return Value(self.builder, self.builder.select(self.raw, if_true.raw, _raw(otherwise, if_true.raw.type)))

    def fold(self, combine: Callable[["Value", "Value"], "Value"]) -> "Value":
        """Reduce a vector to a number, by combining its lower half with its upper half until one lane is left."""
        rest = self
        half = self.raw.type.count // 2
        while half:
            rest = combine(rest.pick(list(range(half))), rest.pick(list(range(half, 2 * half))))
            half //= 2
        return Value(self.builder, self.builder.extract_element(rest.raw, I32(0)))

    def sum(self) -> "Value":
        """Add up a vector's lanes, by halves."""
        return self.fold(Value.__add__)


class Array:
    """A flat array with no bounds checks. Storing a vector fills as many places as it has lanes."""

    def __init__(self, builder: Any, pointer: Any, kind: Any) -> None:
        self._builder = builder
        self.pointer = pointer
        self._kind = kind

    def __add__(self, start: Value | int) -> "Array":
        pointer = self._builder.gep(self.pointer, [_raw(start, I64)], source_etype=self._kind)
        return Array(self._builder, pointer, self._kind)

    def __getitem__(self, index: Value | int) -> Value:
        return Value(self._builder, self._builder.load((self + index).pointer, align=1, typ=self._kind))

    def __setitem__(self, index: Value | int, value: Any) -> None:
        self._builder.store(_raw(value, self._kind), (self + index).pointer, align=1)

    def vector(self, start: Value | int, lanes: int) -> Value:
        """Load `lanes` consecutive elements."""
        kind = ir.VectorType(self._kind, lanes)
        return Value(self._builder, self._builder.load((self + start).pointer, align=1, typ=kind))


class Variable:
    """A number or a vector that may change at run time. Read it and assign to it as `value`."""

    def __init__(self, slot: Array) -> None:
        self._slot = slot

    @property
    def value(self) -> Value:
        """What the variable holds at this point of the emitted code."""
        return self._slot[0]

    @value.setter
    def value(self, new: Any) -> None:
        """Emit a store to the variable."""
        self._slot[0] = new


class Pinned:
    """A contiguous array with its address. Passing a kernel this in place of the array saves looking that up again."""

    __slots__ = ("address", "array", "dtype")

    def __init__(self, array: np.ndarray) -> None:
        flags = array.flags
        if not flags.c_contiguous:
            raise TypeError("A kernel takes only contiguous arrays.")
        self.array = array
        self.dtype = array.dtype
        if flags.writeable and array.size:  # only these have a buffer, which is three times as quick to ask
            self.address = ctypes.addressof(ctypes.c_char.from_buffer(array.data))
        else:
            self.address = array.ctypes.data


class Kernel:
    """Machine code that releases the GIL when it is called. It takes its arguments in order or by name.

    Attributes:
        arguments: As they were declared to `Function`.
        symbol: The name by which another kernel calls this one.
    """

    def __init__(self, engine: Any, arguments: dict[str, str], callees: list["Kernel"]) -> None:
        self.arguments = arguments
        # These own the code.
        self._engine = engine
        self._callees = callees
        self._names = list(arguments)
        codes = list(arguments.values())
        self._arrays = [(place, np.dtype(code)) for place, code in enumerate(codes) if code not in _SCALARS]
        address = engine.get_function_address("kernel")
        kinds: list[Any] = [_C_SCALARS.get(code, ctypes.c_void_p) for code in codes]
        self._function = ctypes.CFUNCTYPE(None, *kinds)(address)
        self.symbol = f"lc_ray_kernel_{address:x}"
        binding.add_symbol(self.symbol, address)

    def __call__(self, *in_order: Any, **by_name: Any) -> None:
        """Check the arrays and run. NumPy's `ndpointer` would take longer to check than a small call works."""
        values = [*in_order, *map(by_name.__getitem__, self._names[len(in_order) :])]
        for place, dtype in self._arrays:
            value = values[place]
            pinned = value if type(value) is Pinned else Pinned(value)
            if pinned.dtype is not dtype and pinned.dtype != dtype:
                raise TypeError(f"{self._names[place]} must hold {dtype}, not {pinned.dtype}.")
            values[place] = pinned.address
        self._function(*values)


class Function:
    """A function that returns nothing. Each argument is "int", "float", or the NumPy type code of an array.

    Attributes:
        arguments: The arguments in order, for the body to use.
        named: The same arguments, as attributes.
    """

    def __init__(self, **arguments: str) -> None:
        self._arguments = arguments
        self._callees: list[Kernel] = []
        self._module = ir.Module()
        kinds = [_SCALARS.get(code, ir.PointerType()) for code in arguments.values()]
        function = ir.Function(self._module, ir.FunctionType(ir.VoidType(), kinds), "kernel")
        self._entry = function.append_basic_block()
        self._body = function.append_basic_block()
        self._builder = ir.IRBuilder(self._body)
        self.arguments: list[Any] = [
            Value(self._builder, raw) if code in _SCALARS else Array(self._builder, raw, _ELEMENTS[code])
            for raw, code in zip(function.args, arguments.values(), strict=True)
        ]
        self.named = SimpleNamespace(**dict(zip(arguments, self.arguments, strict=True)))

    def variable(self, kind: Any, initial: Any, lanes: int = 0) -> Variable:
        """Declare a number of type `kind`, or a vector of `lanes` of them, and give it a first value."""
        variable = Variable(self.local(ir.VectorType(kind, lanes) if lanes else kind))
        variable.value = initial
        return variable

    def local(self, kind: Any, size: int = 1) -> Array:
        """Declare an array on the stack. It stays in registers if it is only indexed by constants."""
        entry = ir.IRBuilder(self._entry)
        slot = entry.alloca(ir.ArrayType(kind, size))
        slot.type = ir.PointerType()  # untyped, so that it takes vectors too
        return Array(self._builder, slot, kind)

    def call(self, intrinsic: str, result: Any, *values: Any) -> Value:
        """Call an LLVM intrinsic that returns the type `result`."""
        raws = [value.raw if isinstance(value, Value) else value for value in values]
        signature = ir.FunctionType(result, [raw.type for raw in raws])
        callee = self._module.globals.get(intrinsic) or ir.Function(self._module, signature, intrinsic)
        return Value(self._builder, self._builder.call(callee, raws))

    def invoke(self, kernel: Kernel, **given: Any) -> None:
        """Call a kernel. For an argument that isn't given, pass on this function's of the same name."""
        self._callees.append(kernel)
        values = vars(self.named) | given
        raws = [
            _raw(values[name], _SCALARS[code]) if code in _SCALARS else values[name].pointer
            for name, code in kernel.arguments.items()
        ]
        self.call(kernel.symbol, ir.VoidType(), *raws)

    def when(self, condition: Value) -> AbstractContextManager[Any]:
        """Emit the body of an `if`."""
        return self._builder.if_then(condition.raw)

    @contextmanager
    def repeat(self, condition: Callable[[], Value]) -> Iterator[None]:
        """Emit the body of a `while` loop."""
        test, body, done = (self._builder.append_basic_block() for _ in range(3))
        self._builder.branch(test)
        self._builder.position_at_end(test)
        self._builder.cbranch(condition().raw, body, done)
        self._builder.position_at_end(body)
        yield
        self._builder.branch(test)
        self._builder.position_at_end(done)

    @contextmanager
    def loop(self, start: Value | int, stop: Value | int, step: Value | int = 1) -> Iterator[Value]:
        """Emit the body of a loop over range(start, stop, step)."""
        counter = self.local(I64)
        counter[0] = start
        with self.repeat(lambda: counter[0] < stop):
            index = counter[0]
            yield index
            counter[0] = index + step

    def spans(self, count: Value, lanes: int) -> Iterator[tuple[Value, int]]:
        """Emit a loop's body twice, for whole vectors and then for single elements. Yield (start, lanes)."""
        whole = count - count % lanes
        with self.loop(0, whole, lanes) as start:
            yield start, lanes
        with self.loop(whole, count) as start:
            yield start, 1

    def compile(self) -> Kernel:
        """Finish the function, and turn it into machine code."""
        self._builder.ret_void()
        ir.IRBuilder(self._entry).branch(self._body)
        with _COMPILING:
            return Kernel(self._machine_code(), self._arguments, self._callees)

    def _machine_code(self) -> Any:
        binding.initialize_native_target()
        binding.initialize_native_asmprinter()
        machine = binding.Target.from_triple(binding.get_process_triple()).create_target_machine(
            binding.get_host_cpu_name(), binding.get_host_cpu_features().flatten(), jit=True
        )
        module = binding.parse_assembly(str(self._module))
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=1))
        passes.getModulePassManager().run(module, passes)
        engine = binding.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        return engine
