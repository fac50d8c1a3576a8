"""Finding what a block's attention and its MLP add to the residual stream, by watching the block read a small batch.

Names can't be trusted with this. Gemma 2 normalises what its `mlp` gives, Granite scales it, and BLOOM's `mlp` has
added the stream already. So two tensors are taken only if they add up to what the block does.
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_map_only

from lc_ray.encode.architectures import cast
from lc_ray.encode.hooks import HookPoint
from lc_ray.encode.layers import Inputs, without_caches
from lc_ray.encode.places import ATTENTION, HEADS, MIDDLE, MLP, MLP_INPUT, Place
from lc_ray.encode.quantised import is_quantised

# A sum may be off by this share of its smallest term, and by this share of the stream, which float32 has rounded.
_OF_TERM = 1e-3
_OF_STREAM = 1e-6
_SCALE_DIGITS = 5


class Found(NamedTuple):
    """A place, and the length of its vectors."""

    place: Place
    width: int


@dataclass(eq=False)
class _Call:
    """One call of a module in a block. `began` and `ended` count the beginnings and ends of calls before those.

    `input` and `output` are (pieces, width), or None if there is no vector for each piece.
    """

    path: str
    module: torch.nn.Module
    began: int
    input: torch.Tensor | None = None
    ended: int = 0
    output: torch.Tensor | None = None

    @property
    def has_matrix(self) -> bool:
        """Whether the module or one of its parts has a matrix of weights, as a norm or a dropout hasn't."""
        return is_quantised(self.module) or any(parameter.ndim > 1 for parameter in self.module.parameters())

    @property
    def is_attention(self) -> bool:
        """Whether the module is attention, or lies within it, to judge by its path and its class."""
        return self.has_matrix and "att" in (self.path + type(self.module).__name__).lower()


class _Term(NamedTuple):
    """A call whose output, times `scale`, is added to the stream."""

    call: _Call
    scale: float


class _Sum(NamedTuple):
    """What a block adds, in order, and the norm that the stream passes through between the two, as in BERT."""

    attention: _Term
    mlp: _Term
    norm: _Call | None = None


def roles_in_blocks(model: Any, blocks: torch.nn.ModuleList, probe: Inputs) -> list[dict[str, Found]]:
    """Find the place of each of `places.ROLES` in each block. A block whose sum can't be made up has none."""
    watchers = [_Watcher(block, tuple(probe["input_ids"].shape)) for block in blocks]
    with ExitStack() as hooks, torch.no_grad():
        for watcher in watchers:
            watcher.attach(hooks)
        model(**probe, **without_caches(model))
    return [watcher.roles() for watcher in watchers]


class _Watcher:
    """Notes what goes into and out of a block and its modules.

    The block runs in float32, since 16 bits would hide a small term beside a large stream. It gets its own precision
    back afterwards, so a large model is never held in float32 whole. Quantised modules keep theirs throughout.
    """

    def __init__(self, block: torch.nn.Module, shape: tuple[int, ...]) -> None:
        self._block = block
        self._shape = shape
        self._calls: list[_Call] = []
        self._open: list[_Call] = []
        self._clock = 0
        self._dtype = torch.float32
        self._parts = list(_parts_by_precision(block))

    def attach(self, hooks: ExitStack) -> None:
        """Watch the block until `hooks` is closed."""
        hooks.enter_context(self._block.register_forward_pre_hook(self._enter, with_kwargs=True))
        for part in filter(is_quantised, self._parts):
            hooks.enter_context(part.register_forward_pre_hook(self._narrow_inputs, with_kwargs=True))
            hooks.enter_context(part.register_forward_hook(self._widen_output))
        for path, module in self._block.named_modules():
            hooks.enter_context(module.register_forward_pre_hook(partial(self._begin, path)))
            hooks.enter_context(HookPoint(module, is_input=True).attach(partial(self._note, "input")))
            hooks.enter_context(HookPoint(module, is_input=False).attach(partial(self._note, "output")))
            hooks.enter_context(module.register_forward_hook(self._end))
        hooks.enter_context(self._block.register_forward_hook(self._leave))

    def roles(self) -> dict[str, Found]:
        """Find the roles in the calls that were seen."""
        if not self._calls:
            return {}
        block, *inner = self._calls
        # A module that is called twice, such as a shared dropout, is no single place.
        times = Counter(call.path for call in inner)
        calls = sorted((call for call in inner if times[call.path] == 1), key=lambda call: call.ended)
        found = _sum_of(block, calls)
        return _roles(block, calls, found) if found else {}

    def _enter(self, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._dtype = (args[0] if args else kwargs["hidden_states"]).dtype
        for part in self._parts:
            cast(part, torch.float32)
        return _recast((args, kwargs), self._dtype, torch.float32)

    def _leave(self, _: Any, __: Any, output: Any) -> Any:
        for part in self._parts:
            cast(part, self._dtype)
        return _recast(output, torch.float32, self._dtype)

    def _narrow_inputs(self, _: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return _recast((args, kwargs), torch.float32, self._dtype)

    def _widen_output(self, _: Any, __: Any, output: Any) -> Any:
        return _recast(output, self._dtype, torch.float32)

    def _begin(self, path: str, module: torch.nn.Module, _: Any) -> None:
        # Several blocks may share a module, such as an activation function.
        if self._open or module is self._block:
            self._clock += 1
            self._open.append(_Call(path, module, self._clock))
            self._calls.append(self._open[-1])

    def _note(self, side: str, state: torch.Tensor) -> torch.Tensor:
        windows, length = self._shape
        if self._open and state.is_floating_point() and state.shape[:-1] in ((windows, length), (windows * length,)):
            # This is a copy, so a sum that is made in place, as in Falcon, doesn't change it.
            setattr(self._open[-1], side, state.reshape(windows * length, -1).to("cpu", copy=True))
        return state

    def _end(self, *_: Any) -> None:
        if self._open:
            self._clock += 1
            self._open.pop().ended = self._clock


def _parts_by_precision(module: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """Cut a module into parts that each have no quantised weights, or are a single quantised layer."""
    if not any(map(is_quantised, module.children())):
        yield module
        return
    for child in module.children():
        yield from _parts_by_precision(child)


def _recast(values: Any, old: torch.dtype, new: torch.dtype) -> Any:
    """Cast the tensors of one precision to another, in nested tuples, lists and dictionaries."""
    return tree_map_only(torch.Tensor, lambda tensor: tensor.to(new) if tensor.dtype == old else tensor, values)


def _sum_of(block: _Call, calls: list[_Call]) -> _Sum | None:
    """Find the two terms that lead from a block's input to its output. `calls` are in the order that they ended."""
    terms = _terms(block.input, block.output, calls, 2)
    if terms:
        return _Sum(terms[0], terms[1])
    # BERT and its kin normalise the stream after each addition.
    norms = [call for call in calls if not call.has_matrix and not _same(call.input, call.output)]
    for first, second in combinations(norms, 2):
        if _same(second.output, block.output):
            attention = _terms(block.input, first.input, calls, 1)
            mlp = _terms(first.output, second.input, calls, 1)
            if attention and mlp:
                return _Sum(attention[0], mlp[0], first)
    return None


def _terms(start: torch.Tensor | None, end: torch.Tensor | None, calls: list[_Call], count: int) -> list[_Term]:
    """Find `count` calls whose outputs, each times a positive number, lead from `start` to `end`, or else no calls.

    Several modules give the same tensor, such as an MLP and its last layer. The outermost is taken.
    """
    if start is None or end is None or start.shape != end.shape:
        return []
    update = (end.double() - start.double()).reshape(-1, 1)
    rounding = _OF_STREAM * max(start.norm(), end.norm())
    outputs = {call: call.output for call in calls if call.output is not None and call.output.shape == end.shape}
    fitting = []
    for chosen in combinations(outputs, count):
        columns = torch.stack([outputs[call].flatten() for call in chosen], 1).double()
        if not columns.isfinite().all() or not update.isfinite().all():
            continue
        fit = torch.linalg.lstsq(columns, update, rcond=_OF_STREAM, driver="gelsd")
        scales = fit.solution[:, 0]
        smallest = (scales * columns.norm(dim=0)).min()
        error = (columns @ fit.solution - update).norm()
        # The rank is lower if both are the same tensor, which would count as two halves.
        if fit.rank == count and smallest > 10 * rounding and error <= _OF_TERM * smallest + rounding:
            fitting.append([_Term(call, _rounded(scale)) for call, scale in zip(chosen, scales.tolist(), strict=True)])
    return min(fitting, key=_awkwardness, default=[])


def _rounded(scale: float) -> float:
    return 1.0 if abs(scale - 1) < _OF_TERM else float(f"{scale:.{_SCALE_DIGITS}g}")


def _awkwardness(terms: list[_Term]) -> tuple[int, int]:
    """Count the terms that need a scale, and how deep their modules lie."""
    return sum(term.scale != 1 for term in terms), sum(term.call.path.count(".") for term in terms)


def _roles(block: _Call, calls: list[_Call], found: _Sum) -> dict[str, Found]:
    """Give each role its place, given the block's two terms."""
    attention, mlp, norm = found
    assert block.input is not None and attention.call.output is not None
    width = block.input.shape[1]
    first_part = [call for call in calls if call.began < attention.call.ended]
    second_part = [call for call in calls if attention.call.ended < call.began < mlp.call.ended]
    if any(call.is_attention for call in second_part):
        return {}
    roles = {MLP: Found(Place(mlp.call.path, scale=mlp.scale), width)}
    # A module that adds the stream itself, as BLOOM's MLP does, may take the stream as its input.
    readers = [call for call in second_part if call.has_matrix and not _same(call.output, block.output)]
    roles |= _input_as(MLP_INPUT, min(readers, key=lambda call: call.began, default=None))

    added = Place(attention.call.path, scale=attention.scale)
    middle = block.input + attention.scale * attention.call.output
    if norm:
        roles[MIDDLE] = Found(Place(norm.path), width)
    elif any(_same(call.input, middle) for call in second_part):
        roles[MIDDLE] = Found(replace(added, with_stream=True), width)

    # In a hybrid model, the first term of some blocks is a convolution or a state-space layer.
    if any(call.is_attention for call in first_part):
        roles[ATTENTION] = Found(added, width)
        projections = [call for call in first_part if call.has_matrix and not list(call.module.children())]
        roles |= _input_as(HEADS, projections[-1] if projections else None)
    # With neither of these, the two terms are only the parts of one module, such as its routed and its shared experts.
    return roles if ATTENTION in roles or MIDDLE in roles else {}


def _input_as(role: str, call: _Call | None) -> dict[str, Found]:
    """Give a call's input as the place of a role, if that has a vector for each piece."""
    if call is None or call.input is None:
        return {}
    return {role: Found(Place(call.path, is_input=True), call.input.shape[1])}


def _same(a: torch.Tensor | None, b: torch.Tensor | None) -> bool:
    if a is None or b is None or a.shape != b.shape:
        return False
    return bool((a - b).norm() <= 10 * _OF_STREAM * b.norm())
