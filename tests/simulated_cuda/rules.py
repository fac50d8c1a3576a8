"""What CUDA does with each of torch's operations: which it refuses, which launch nothing, and which wait."""

import torch

from simulated_cuda.memory import on_device, tensors_in

_INDEXING = {"index", "index_put", "index_put_", "_index_put_impl_", "_unsafe_index", "_unsafe_index_put"}
_MASKS = (torch.bool, torch.uint8)

# The host needs a value, or the size of the result, before it can go on.
_NEED_A_VALUE = {"_local_scalar_dense", "equal", "allclose", "nonzero", "masked_select", "bincount"}
_UNIQUE = {"_unique", "_unique2", "unique_dim", "unique_consecutive", "unique_dim_consecutive"}
# These read cuSOLVER's status on the host.
_SOLVERS = {"_linalg_check_errors", "_linalg_eigh", "_linalg_svd", "linalg_eig", "linalg_lstsq", "linalg_pinv"}
_ALWAYS_WAITING = _NEED_A_VALUE | _UNIQUE | _SOLVERS
# These read their last argument on the host, if it is a tensor.
_FILLING = {"masked_fill", "masked_fill_", "index_fill", "index_fill_"}

_ALLOCATING = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided", "resize_"}
_DESCRIBING = {"_unsafe_view", "set_", "is_same_size", "is_set_to", "_has_compatible_shallow_copy_type"}

# cuBLAS and cuDNN have no integer types.
_FLOATS_ONLY = {"mm", "bmm", "addmm", "addbmm", "baddbmm", "mv", "addmv", "dot", "vdot", "convolution"}
_CPU_ONLY = {"histogram", "_histogramdd_bin_edges", "to_mkldnn"}


def is_free(operation, name):
    """Tell whether an operation only makes a view or reserves memory, and so touches no values."""
    if operation.is_view or torch.Tag.inplace_view in operation.tags:
        return True
    return name in _ALLOCATING or name in _DESCRIBING


def check_supported(operation, name, tensors):
    """Raise where CUDA has no kernel for an operation, or none for this dtype."""
    if name in _CPU_ONLY or operation.namespace in ("mkldnn", "onednn", "mkl"):
        raise NotImplementedError(f"Could not run '{operation}' with arguments from the 'CUDA' backend.")
    if name.rstrip("_") in _FLOATS_ONLY and not (tensors[0].is_floating_point() or tensors[0].is_complex()):
        raise NotImplementedError(f"\"{name}_cuda\" not implemented for '{tensors[0].dtype}'")


def check_same_device(name, args, tensors, written):
    """Raise if an operation on the device is given a host tensor, other than an index or a single number to read."""
    if name in _INDEXING and not on_device(args[0]):
        raise RuntimeError("indices should be either on cpu or on the same device as the indexed tensor (cpu)")
    indices = tensors_in(args[1]) if name in _INDEXING else []
    for tensor in tensors:
        if on_device(tensor) or _is_among(tensor, indices):
            continue
        if tensor.dim() > 0 or _is_among(tensor, written) or name in ("stack", "cat"):
            raise RuntimeError(
                f"Expected all tensors to be on the same device, but {name} found at least two devices, cuda:0 and cpu!"
            )


def waits(name, args, kwargs):
    """Tell whether an operation on the device makes the host wait."""
    if name in _INDEXING:
        return _indexing_waits(args)
    if name == "repeat_interleave":
        return kwargs.get("output_size") is None
    if name in _FILLING:
        return isinstance(args[-1], torch.Tensor) and on_device(args[-1])
    if name == "histc":  # without a range it looks for the smallest and the largest value
        return not any(args[2:])
    return name in _ALWAYS_WAITING


def _indexing_waits(args):
    indices = tensors_in(args[1])
    has_mask = any(index.dtype in _MASKS for index in indices)
    has_host_index = not all(on_device(index) for index in indices)
    has_host_value = len(args) > 2 and not on_device(args[2])
    accumulates = len(args) > 3 and args[3]
    if has_mask and len(indices) == 1 and has_host_value and not accumulates:
        return has_host_index  # torch turns `x[mask] = number` into masked_fill_
    # A mask is turned into positions by nonzero, and whatever is on the host is copied from pageable memory.
    return has_mask or has_host_index or has_host_value


def _is_among(tensor, others):
    return any(tensor is other for other in others)
