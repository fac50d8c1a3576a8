"""Stand-ins for the functions and classes of torch.cuda."""

import sys
import time
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace
from unittest import mock

import torch

from simulated_cuda.calls import kind_of
from simulated_cuda.device import NAME
from simulated_cuda.generators import Generator
from simulated_cuda.memory import on_device, tensors_in, unobserved


@contextmanager
def replaced(device):
    """Make torch.cuda answer for the simulated device until the block ends."""
    stand_ins = _card(device) | _memory(device.memory) | _random(device.generator) | _streams(device)
    with ExitStack() as undo:
        undo.callback(_forget_cached_answers)
        undo.enter_context(mock.patch.multiple(torch.cuda, **stand_ins))
        undo.enter_context(mock.patch.object(torch, "Generator", Generator))
        undo.enter_context(mock.patch.object(torch.Tensor, "record_stream", _record_stream))
        undo.enter_context(_grouping_by_device())
        # An optimiser asks the accelerator whether a graph is being captured, and would reach the real driver.
        undo.enter_context(mock.patch.object(torch.accelerator, "current_accelerator", _always(None)))
        _forget_cached_answers()
        yield


def _always(answer):
    return lambda *args, **kwargs: answer


def _card(device):
    def properties(which=None):
        return SimpleNamespace(
            name=NAME,
            total_memory=device.memory.size,
            major=device.capability[0],
            minor=device.capability[1],
            multi_processor_count=132,
            memory_clock_rate=2_619_000,
            memory_bus_width=5120,
            shared_memory_per_block_optin=227 * 1024,
        )

    class DeviceContext(nullcontext):
        def __init__(self, which):
            super().__init__()
            if which not in (None, -1) and kind_of(which) != "cuda":
                raise ValueError(f"Expected a cuda device, but got: {which}")

    return {
        "is_available": _always(True),
        "is_initialized": _always(True),
        "init": _always(None),
        "device_count": lambda: device.cards,
        "current_device": _always(0),
        "set_device": DeviceContext,
        "device": DeviceContext,
        "device_of": _always(nullcontext()),
        "get_device_name": _always(NAME),
        "get_device_capability": lambda which=None: device.capability,
        "get_device_properties": properties,
        "is_bf16_supported": _always(True),
        "is_current_stream_capturing": _always(False),
    }


def _memory(memory):
    """Answer as an allocator that caches nothing, so that reserved bytes equal allocated ones."""
    return {
        "memory_allocated": lambda device=None: memory.allocated,
        "memory_reserved": lambda device=None: memory.allocated,
        "max_memory_allocated": lambda device=None: memory.peak,
        "max_memory_reserved": lambda device=None: memory.peak,
        "reset_peak_memory_stats": lambda device=None: memory.reset_peak(),
        "mem_get_info": lambda device=None: (memory.size - memory.allocated, memory.size),
        "empty_cache": _always(None),
    }


def _random(generator):
    def get_state(device="cuda"):
        with unobserved():
            return generator.get_state()

    return {
        "manual_seed": generator.manual_seed,
        "manual_seed_all": generator.manual_seed,
        "get_rng_state": get_state,
        "set_rng_state": lambda state, device="cuda": generator.set_state(state),
    }


def _streams(simulated):
    timeline = simulated.timeline

    class Stream:
        def __init__(self, device=None, priority=0, *, queue=None):
            self.device = torch.device("cuda", 0)
            self.queue = queue or timeline.new_queue()
            self._outer = []

        def __eq__(self, other):
            return isinstance(other, Stream) and self.queue is other.queue

        def __hash__(self):
            return id(self.queue)

        def __enter__(self):
            self._outer.append(timeline.current)
            timeline.choose(self.queue)
            return self

        def __exit__(self, *error):
            timeline.choose(self._outer.pop())

        def synchronize(self):
            simulated.wait(self.queue.progress)

        def query(self):
            timeline.finish(self.queue.progress)
            return True

        def wait_stream(self, stream):
            timeline.order_after(self.queue, stream.queue.progress)

        def wait_event(self, event):
            timeline.order_after(self.queue, event.progress)

        def record_event(self, event=None):
            event = event or Event()
            event.record(self)
            return event

    class Event:
        def __init__(self, enable_timing=False, blocking=False, interprocess=False):
            self.progress = {}
            self._recorded_at = None

        def record(self, stream=None):
            self.progress = (stream or current_stream()).queue.progress
            self._recorded_at = time.perf_counter()

        def wait(self, stream=None):
            (stream or current_stream()).wait_event(self)

        def synchronize(self):
            simulated.wait(self.progress)

        def query(self):
            timeline.finish(self.progress)
            return True

        def elapsed_time(self, end):
            """Return the CPU's milliseconds, which say nothing of a GPU's."""
            return 1000 * (end._recorded_at - self._recorded_at)

    def current_stream(device=None):
        return Stream(queue=timeline.current)

    return {
        "Stream": Stream,
        "Event": Event,
        "current_stream": current_stream,
        "default_stream": lambda device=None: Stream(queue=timeline.default),
        "set_stream": lambda stream: timeline.choose(stream.queue),
        "stream": lambda stream: nullcontext() if stream is None else Stream(queue=stream.queue),
        "synchronize": lambda device=None: simulated.wait(timeline.everything()),
    }


def _record_stream(tensor, stream):
    """Only check the tensor: the simulated allocator never hands out memory that a stream still uses."""
    if not on_device(tensor):
        raise NotImplementedError("Could not run 'aten::record_stream' with arguments from the 'CPU' backend.")


def _grouping_by_device():
    """Correct the device that optimisers and gradient clipping learn from C++, which sees only the CPU."""
    group = torch._C._group_tensors_by_device_and_dtype

    def group_simulated(*args, **kwargs):
        groups = {}
        for (place, dtype), members in group(*args, **kwargs).items():
            if on_device(tensors_in(members)[0]):
                place = torch.device("cuda", 0)
            groups[place, dtype] = members
        return groups

    return mock.patch.object(torch._C, "_group_tensors_by_device_and_dtype", group_simulated)


def _forget_cached_answers():
    """Make Transformers ask again whether there is a GPU."""
    module = sys.modules.get("transformers.utils.import_utils")
    for name, function in vars(module).items() if module else ():
        if name.startswith("is_torch_") and hasattr(function, "cache_clear"):
            function.cache_clear()
