"""The lower half of the simulation: it sees each of torch's operations, the backward pass's too, and counts them."""

import functools
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch
from torch.utils._python_dispatch import TorchDispatchMode, _pop_mode, _push_mode

from simulated_cuda import rules
from simulated_cuda.device import source_line
from simulated_cuda.generators import drawing_from
from simulated_cuda.memory import is_pinned, on_device, pin, storage_of, tensors_in

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


@dataclass(frozen=True)
class Intent:
    """What the running call from Python asked for. Operations can't tell, since they are told "cpu" for both places.

    Attributes:
        target: "cuda" or "cpu" if the call named a device.
        uses_device: Whether the call was given a device tensor. The temporaries that it makes belong there too.
    """

    target: str | None = None
    uses_device: bool = False


class Operations(TorchDispatchMode):
    """Checks, runs and counts the operations of one thread."""

    def __init__(self, device):
        super().__init__()
        self.device = device
        self.intent = Intent()

    @classmethod
    def _should_skip_dynamo(cls):
        return False  # nothing is compiled here, and the guard against it slows every operation

    @contextmanager
    def watching(self):
        """Enter the mode. A plain `with` also sets flags that all threads share, and may leave them set."""
        _push_mode(self)
        try:
            yield
        finally:
            _pop_mode()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if not self.device.is_on:
            return operation(*args, **kwargs)
        with torch._C.DisableTorchFunction():
            return self._run(operation, args, kwargs)

    def _run(self, operation, args, kwargs):
        name = operation.overloadpacket.__name__
        tensors = tensors_in((args, kwargs))
        from_device = any(on_device(tensor) for tensor in tensors)
        to_device = self._result_is_on_device(tensors, from_device)
        if not from_device and not to_device:
            return self._on_host(operation, name, args, kwargs, tensors)
        if _is_composite(operation):
            # In inference mode these arrive whole. Their parts are what launches and waits.
            with self.watching():
                return operation._op_dk(_COMPOSITE, *args, **kwargs)
        if name == "copy_" and on_device(args[0]) != on_device(args[1]):
            return self._copy_into(operation, args, kwargs)
        if name == "_to_copy" and from_device != to_device:
            return self._copy_anew(operation, args[0], kwargs, to_device)
        if not to_device:  # such as zeros_like(x, device="cpu")
            return operation(*args, **kwargs)
        return self._on_device(operation, name, args, kwargs, tensors if from_device else [])

    def _result_is_on_device(self, tensors, from_device):
        if self.intent.target is not None:
            return self.intent.target == "cuda"
        return from_device if tensors else self.intent.uses_device

    def _on_host(self, operation, name, args, kwargs, tensors):
        if _is_composite(operation) and any(is_pinned(tensor) for tensor in tensors):
            with self.watching():
                return operation._op_dk(_COMPOSITE, *args, **kwargs)
        if not rules.is_free(operation, name):
            for tensor in tensors:
                self.device.timeline.check_arrived(tensor)
        return operation(*args, **kwargs)

    def _on_device(self, operation, name, args, kwargs, tensors):
        written = _written_by(operation, args, kwargs)
        is_free = rules.is_free(operation, name)
        if not is_free:
            rules.check_same_device(name, args, tensors, written if tensors else [])
            rules.check_supported(operation, name, tensors)

        is_random = torch.Tag.nondeterministic_seeded in operation.tags
        with drawing_from(self.device.generator) if is_random else nullcontext():
            result = _compute(operation, args, kwargs)
        outputs = [tensor for tensor in tensors_in(result) + written if storage_of(tensor) is not None]
        if not operation.is_view:
            for tensor in outputs:
                self.device.memory.claim(tensor)

        if not is_free:
            self.device.launch([tensor for tensor in tensors if on_device(tensor)], outputs)
            if rules.waits(name, args, kwargs):
                self.device.wait()
        return result

    def _copy_into(self, operation, args, kwargs):
        target, source = args[:2]
        non_blocking = args[2] if len(args) > 2 else kwargs.get("non_blocking", False)
        operation(target, source)
        self._transfer(source, target, non_blocking)
        return target

    def _copy_anew(self, operation, source, kwargs, to_device):
        non_blocking = kwargs.get("non_blocking", False)
        target = operation(source, **kwargs | {"non_blocking": False})
        if to_device:
            self.device.memory.claim(target)
        elif non_blocking:
            pin(target)  # as torch does
        self._transfer(source, target, non_blocking)
        return target

    def _transfer(self, source, target, non_blocking):
        """Count a copy between the host and the device, whose values have already been written."""
        if not target.numel():
            return
        device = self.device
        device.count_copy()
        is_upload = on_device(target)
        if is_upload:
            device.timeline.check_arrived(source)
            device.launch(written=[target])
        else:
            device.launch(read=[source])

        host = source if is_upload else target
        # A host tensor with gaps goes through a pageable temporary, even if it is pinned itself.
        if not (non_blocking and is_pinned(host) and host.is_contiguous()):
            device.wait()
        elif is_upload:
            device.timeline.upload(source, source_line())
        else:
            device.timeline.download(target, source_line())


def _compute(operation, args, kwargs):
    """Run an operation on the CPU, which lacks CUDA's products with an `out_dtype`."""
    if str(operation) not in ("aten.mm.dtype", "aten.bmm.dtype", "aten.addmm.dtype", "aten.baddbmm.dtype"):
        return operation(*args, **kwargs)
    *factors, dtype = args
    return operation.overloadpacket.default(*(factor.to(dtype) for factor in factors), **kwargs)


@functools.cache
def _is_composite(operation):
    """Tell whether torch has no kernel for an operation, and makes it from others."""
    if not torch._C._dispatch_has_kernel(operation.name()):
        return False
    has_kernel = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, operation.name())
    return has_kernel(_COMPOSITE) and not has_kernel(torch._C.DispatchKey.CPU)


def _written_by(operation, args, kwargs):
    """List the tensors that an operation changes in place."""
    return tensors_in([args[place] if place < len(args) else kwargs.get(name) for place, name in _outputs(operation)])


@functools.cache
def _outputs(operation):
    arguments = enumerate(operation._schema.arguments)
    return [(place, each.name) for place, each in arguments if each.alias_info and each.alias_info.is_write]
