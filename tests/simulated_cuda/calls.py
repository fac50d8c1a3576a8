"""The upper half of the simulation: it sees each call of torch from Python, and hides that tensors are in RAM."""

import torch
from torch.overrides import TorchFunctionMode

from simulated_cuda.memory import is_pinned, on_device, pin, tensors_in
from simulated_cuda.operations import Intent

_PROPERTIES = {"device": torch.device("cuda", 0), "is_cuda": True, "is_cpu": False}
_FROM_DATA = {"tensor", "as_tensor", "asarray", "new_tensor"}
_AS_ARRAY = {"numpy", "__array__"}
_READ_WHOLE = {"tolist", "__repr__", "__reduce_ex__"}


def kind_of(device):
    """Return "cuda", "cpu" or "meta" for anything that names a device. Raise for a GPU that isn't there."""
    device = torch.device("cuda", device) if isinstance(device, int) else torch.device(device)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        raise RuntimeError(f"CUDA error: invalid device ordinal. There is no {device}.")
    return device.type


class Calls(TorchFunctionMode):
    """Turns one thread's requests for "cuda" into requests for the CPU, and tells `operations` what was meant."""

    def __init__(self, device, operations):
        super().__init__()
        self._device = device
        self._operations = operations

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = dict(kwargs or {})
        name = getattr(function, "__name__", "")
        if not self._device.is_on or name == "_parse_to":
            return function(*args, **kwargs)
        if function is torch.device and len(args) == 1 and isinstance(args[0], int):
            # A bare number stands for a GPU, and torch would ask the real driver which kind.
            return torch.device("cuda", args[0])
        if name == "__get__":
            return self._property(function, args)
        if name in _FROM_DATA:
            return self._from_data(function, name, args, kwargs)
        if name in _AS_ARRAY:
            return self._as_array(function, args, kwargs)
        if name in _READ_WHOLE:
            return self._read_whole(function, args, kwargs)
        method = getattr(self, f"_tensor_{name.strip('_')}", None)
        if method is not None and args and isinstance(args[0], torch.Tensor):
            return method(*args, **kwargs)
        return self._ordinary(function, args, kwargs)

    def _ordinary(self, function, args, kwargs):
        target = None if kwargs.get("device") is None else kind_of(kwargs["device"])
        if target == "cuda":
            kwargs["device"] = "cpu"
        uses_device = any(on_device(tensor) for tensor in tensors_in((args, kwargs)))
        place = target or ("cuda" if uses_device else "cpu")

        generator = kwargs.get("generator")
        if generator is not None and place != "meta" and generator.device.type != place:
            raise RuntimeError(f"Expected a '{place}' device type for generator but found '{generator.device.type}'")
        wants_pinning = kwargs.pop("pin_memory", False)
        if wants_pinning and place != "cpu":
            raise RuntimeError("Only dense CPU tensors can be pinned")

        result = self._with_intent(Intent(target, uses_device), function, *args, **kwargs)
        return pin(result) if wants_pinning else result

    def _with_intent(self, intent, function, /, *args, **kwargs):
        before = self._operations.intent
        self._operations.intent = intent
        try:
            return function(*args, **kwargs)
        finally:
            self._operations.intent = before

    def _property(self, getter, args):
        name = getattr(getter.__self__, "__name__", "")
        if name in _PROPERTIES and on_device(args[0]):
            return _PROPERTIES[name]
        return getter(*args)

    def _from_data(self, function, name, args, kwargs):
        """Build a tensor where its data is, then move it."""
        device = kwargs.pop("device", None)
        wants_pinning = kwargs.pop("pin_memory", False)
        if device is None and name == "new_tensor" and on_device(args[0]):
            device = "cuda"
        if device is not None and kind_of(device) == "meta":
            return function(*args, device=device, **kwargs)
        needs_gradient = kwargs.pop("requires_grad", False)
        result = function(*args, **kwargs)
        if device is not None:
            result = self._tensor_to(result, device)
        if needs_gradient:
            result.requires_grad_()
        return self._tensor_pin_memory(result) if wants_pinning else result

    def _as_array(self, function, args, kwargs):
        tensor = args[0]
        if on_device(tensor):
            if not kwargs.get("force"):
                raise TypeError("can't convert cuda:0 device type tensor to numpy. Use Tensor.cpu() first.")
            tensor = self._tensor_cpu(tensor)
        self._device.timeline.check_arrived(tensor)
        return function(tensor, *args[1:], **kwargs)

    def _read_whole(self, function, args, kwargs):
        tensor = self._tensor_cpu(args[0])
        self._device.timeline.check_arrived(tensor)
        return function(tensor, *args[1:], **kwargs)

    # Each method from here on stands in for the method of Tensor that its name ends with.

    def _tensor_to(self, tensor, *args, copy=False, **kwargs):
        if args and isinstance(args[0], int):
            args = (f"cuda:{args[0]}", *args[1:])
        if isinstance(kwargs.get("device"), int):
            kwargs["device"] = f"cuda:{kwargs['device']}"
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        here = "cuda" if on_device(tensor) else "cpu"
        if args and isinstance(args[0], torch.Tensor) and on_device(args[0]):
            device = "cuda"
        target = here if device is None else kind_of(device)
        options = {"dtype": dtype or tensor.dtype, "memory_format": layout or torch.preserve_format}
        if target == "meta" or tensor.is_meta:
            return self._with_intent(Intent("meta"), tensor.to, device=device, copy=copy, **options)
        if target == here:
            return tensor.to(copy=copy, **options)
        return self._with_intent(Intent(target), tensor.to, non_blocking=non_blocking, copy=True, **options)

    def _tensor_cuda(self, tensor, device=None, non_blocking=False, **kwargs):
        return self._tensor_to(tensor, "cuda" if device is None else device, non_blocking=non_blocking, **kwargs)

    def _tensor_cpu(self, tensor, **kwargs):
        return self._tensor_to(tensor, "cpu", **kwargs)

    def _tensor_type_as(self, tensor, other):
        return self._tensor_to(tensor, other)

    def _tensor_get_device(self, tensor):
        return 0 if on_device(tensor) else -1

    def _tensor_is_pinned(self, tensor):
        return is_pinned(tensor)

    def _tensor_pin_memory(self, tensor):
        if on_device(tensor):
            raise RuntimeError("cannot pin a CUDA tensor: only dense CPU tensors can be pinned")
        return tensor if is_pinned(tensor) else pin(tensor.clone())

    def _tensor_deepcopy(self, tensor, memo):
        if not on_device(tensor):
            return tensor.__deepcopy__(memo)
        return tensor.detach().clone().requires_grad_(tensor.requires_grad)
