"""The model on its device, turning laid-out shards into word vectors."""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from lc_ray.devices import BUSY, raise_if_gpu_failed
from lc_ray.encode.attention import without_stalls
from lc_ray.encode.batches import Batch, Layout
from lc_ray.encode.cpu import limit_kernel_caches, side_by_side, speed_up, use_integers
from lc_ray.encode.embedders import SentenceModules
from lc_ray.encode.layers import Layers, odd_layers, pooled
from lc_ray.encode.model import ModelSource
from lc_ray.encode.reader import Reader
from lc_ray.encode.reading import Reading
from lc_ray.encode.sites import SiteLayers
from lc_ray.encode.spec import BY_MODULES
from lc_ray.encode.transfers import Packed, Queued, transfers_for
from lc_ray.encode.words import Words
from lc_ray.errors import InputError

# Each pair is the pieces in a batch, and the share of a row that may be padding. A CPU is fastest while a batch stays
# in its cache, and pays for every padded piece. A GPU needs large batches to hide the cost of launching them.
_CPU_BATCH = (512, 0.1)
GPU_BATCH = (32_768, 0.5)
# The CPU's batch suits a model of this width. More pieces of a narrower model fit in the cache.
_CPU_WIDTH = 768
# Above so many parameters, the user is told if blocks were loaded for nothing.
_LARGE_MODEL = 10**9
# One shard's results come down while the next is computed and a third is launched. More would only take memory.
_SHARDS_ON_DEVICE = 3

# The arguments are a layer, some rows, and those rows' float32 vectors. Both tensors are on the device.
Receive = Callable[[int, torch.Tensor, torch.Tensor], None]


def is_out_of_memory(error: Exception) -> bool:
    """Tell whether an error means that a device ran out of memory.

    Only CUDA has a class for that. The CPU and Apple's GPUs raise a plain RuntimeError, so its text must decide.
    """
    if isinstance(error, torch.OutOfMemoryError | MemoryError):
        return True
    return any(words in str(error) for words in ("out of memory", "can't allocate memory"))


@dataclass(frozen=True)
class Prepared:
    """A shard that is tokenised and batched. `packed` holds each batch's arrays, ready to go to the device."""

    layout: Layout
    batches: list[Batch]
    packed: list[Packed]


@dataclass(frozen=True)
class Launched:
    """A shard whose work has all been given to the device, with the counts that `spec.NOTES` explains."""

    results: Queued
    counts: dict[str, int]


@dataclass(frozen=True)
class Encoded:
    """A shard's vectors, on the host.

    Attributes:
        vectors: An array of (rows, width) for each layer.
        not_finite: The first row that holds a NaN or an infinity, if any does.
        counts: The counts that `spec.NOTES` explains.
    """

    vectors: dict[int, np.ndarray]
    not_finite: int | None
    counts: dict[str, int]

    @classmethod
    def of(cls, layers: Sequence[int], results: Sequence[np.ndarray], counts: dict[str, int]) -> "Encoded":
        """Read the downloaded results of `Encoder.launch`."""
        vectors, finite = results
        not_finite = None if finite.all() else int(finite.argmin())
        return cls(dict(zip(layers, vectors, strict=True)), not_finite, counts)


class Encoder:
    """A model on a device, which computes a vector for each chosen word by pooling those of its pieces.

    Any thread may call `prepare`. Only one thread at a time may call `launch`, `stream` or `encode`. Given the
    `highest` layer that will be asked for, it leaves the blocks above that unloaded.
    """

    def __init__(
        self, source: ModelSource, dtype: str, device: str, reading: Reading, highest: int | None = None
    ) -> None:
        self.device = torch.device(device)
        self.width = reading.width(source.spec)
        site = reading.site
        depth = source.loaded_depth(highest)
        on_cpu = self.device.type == "cpu"
        limit_kernel_caches()
        tokenizer = source.tokenizer()
        model: Any = source.model(torch.float32 if dtype == "int16" else getattr(torch, dtype), device, highest)
        with _needing_text_alone(source.spec.name):
            self.reader = Reader(reading, tokenizer, model)
        self._sentence_modules = _sentence_modules(source, device, self.reader)
        self.budget, self.padding = _CPU_BATCH if on_cpu else GPU_BATCH
        if on_cpu:
            self.budget *= min(max(1, _CPU_WIDTH // source.spec.width), 8)
        self.cancelled = threading.Event()
        self.transfers = transfers_for(self.device)

        # Each shortcut is tried on two small batches: a long sentence beside a short one, and the short one alone.
        probe = self.reader.probe_layout([["the", "a"] * 3, ["the", "a"]])
        padded = next(probe.batches(10**6, 1.0))
        short = next(probe.batches(1, 0.0, first=1))
        self._name = source.spec.name
        with _needing_text_alone(source.spec.name), self._attention(padded):
            self._odd_layers = {} if site else odd_layers(model, depth, source.spec.width, self._inputs(padded))
        self._fallbacks: dict[str, int] = {}
        if highest is not None and highest + 1 < depth and source.spec.parameters > _LARGE_MODEL:
            self._fallbacks["loaded_whole"] = 1
        if dtype == "int16":
            self._fallbacks |= use_integers(model, self._inputs(padded))
        if on_cpu:
            self._fallbacks |= speed_up(model, self._inputs(padded))
        with self._attention(padded):
            self.layers = SiteLayers(model, depth, site) if site else Layers(model, depth, self._inputs(padded))
        highest_usable = max(set(range(depth + 1)) - self._odd_layers.keys(), default=0)
        if site:
            # Not every block need have the module.
            highest_usable = max(layer for layer in range((highest or depth) + 1) if site.place_in(layer))
        if self._padding_leaks(padded, short, highest_usable, 1e-2 if dtype == "int16" else 1e-4):
            self.padding = 0.0
        self.map_batches = side_by_side(model) if on_cpu and self.layers.stops_early else map

    def prepare(self, words: Words) -> Prepared:
        """Tokenise and batch, for a vector of each chosen word."""
        layout = self.reader.layout(words)
        batches = list(layout.batches(self.budget, self.padding))
        return Prepared(layout, batches, [self._pack(batch) for batch in batches])

    def encode(self, prepared: Prepared, layers: Sequence[int], dtype: str, advance: Callable[[int], None]) -> Encoded:
        """Pool these layers into vectors of `dtype`, and wait for them. `advance` is told of sentences launched."""
        launched = self.launch(prepared, layers, dtype, advance)
        return Encoded.of(layers, self.transfers.download(launched.results), launched.counts)

    def launch(self, prepared: Prepared, layers: Sequence[int], dtype: str, advance: Callable[[int], None]) -> Launched:
        """Give the device the work of `encode`, without waiting for it.

        The results are the vectors, (layers, rows, width), and whether each row is finite in all the layers.
        """
        shape = (len(layers), prepared.layout.rows, self.width)
        out = torch.empty(shape, dtype=getattr(torch, dtype), device=self.device)

        def keep(layer: int, rows: torch.Tensor, vectors: torch.Tensor) -> None:
            out[layers.index(layer)].index_copy_(0, rows, vectors.to(out.dtype))

        counts = self.stream(prepared, layers, keep, advance)
        finite = (out.amax(2).isfinite() & out.amin(2).isfinite()).all(0)
        return Launched(self.transfers.queue(out, finite), counts)

    def stream(
        self, prepared: Prepared, layers: Sequence[int], receive: Receive, advance: Callable[[int], None]
    ) -> dict[str, int]:
        """Hand each batch's vectors to `receive`, and return the counts that `spec.NOTES` explains.

        `receive` may be called from several threads, and again for the same rows after memory has run out.
        It must read no value from the device, or a GPU will idle after every batch.
        """
        for layer in layers:
            if layer in self._odd_layers:
                raise InputError(f"Layer {layer} of {self._name} {self._odd_layers[layer]}. Leave it out of --layers.")
        layout = prepared.layout

        def run(batch: Batch, packed: Packed) -> int:
            """Encode a batch, in smaller ones if need be, and return how often memory ran out."""
            if self.cancelled.is_set():
                raise InterruptedError
            windows, length = batch.inputs["input_ids"].shape
            failures = 0
            if windows == 1 or windows * length <= self.budget:
                if self._fits(batch, packed, layers, receive):
                    advance(batch.sentences)
                    return 0
                self._shrink(batch)
                failures = 1
            for smaller in layout.batches(self.budget, self.padding, batch.first, batch.first + windows):
                failures += run(smaller, self._pack(smaller))
            return failures

        return {
            **layout.counts,
            "out_of_memory": sum(self.map_batches(run, prepared.batches, prepared.packed)),
            "full_pass": int(not self.layers.stops_early and max(layers) < self.layers.depth),
            **self._fallbacks,
        }

    def _pack(self, batch: Batch) -> Packed:
        return self.transfers.pack(batch.inputs | {"pooled": batch.pooled, "starts": batch.starts, "rows": batch.rows})

    def _fits(self, batch: Batch, packed: Packed, layers: Sequence[int], receive: Receive) -> bool:
        """Encode a batch, and return False if memory ran out."""

        def pool(layer: int, state: torch.Tensor) -> None:
            if self._sentence_modules:
                vectors = self._sentence_modules(state, {name: arrays[name] for name in batch.inputs})
            else:
                vectors = pooled(state, arrays["pooled"], arrays["starts"])
            receive(layer, arrays["rows"], vectors)

        try:
            arrays = self.transfers.upload(packed)
            with self._attention(batch):
                self.layers.run({name: arrays[name] for name in batch.inputs}, layers, pool)
        except (RuntimeError, MemoryError) as error:
            if is_out_of_memory(error):
                return False
            raise
        return True

    def _attention(self, batch: Batch) -> AbstractContextManager[None]:
        """Return the context in which the model runs on a batch."""
        return without_stalls(batch.inputs["attention_mask"]) if self.device.type == "cuda" else nullcontext()

    def _shrink(self, failed: Batch) -> None:
        """Halve the batch size after a batch didn't fit in memory, or raise InputError if it was one sentence."""
        windows, length = failed.inputs["input_ids"].shape
        if windows == 1:
            raise InputError(
                f"One sentence of {length} pieces doesn't fit in the memory of {self.device}. "
                "Use a 16-bit --dtype, a smaller model or a larger device."
            )
        self.budget = min(self.budget, windows * length // 2)
        if self.device.type == "cuda":
            torch.cuda.empty_cache()

    def _padding_leaks(self, padded: Batch, short: Batch, depth: int, tolerance: float) -> bool:
        """Tell whether padding changes real pieces, as it does in models with convolutions or Fourier mixing."""
        with self._attention(short):
            alone = self.layers.collect(self._inputs(short), [depth])[depth][0]
        with self._attention(padded):
            beside = self.layers.collect(self._inputs(padded), [depth])[depth][1, : len(alone)]
        tolerance = max(tolerance, 8 * torch.finfo(alone.dtype).eps)
        difference = (alone.float() - beside.float()).norm()
        # Written this way round, a NaN counts as a leak.
        return not difference <= tolerance * alone.float().norm()

    def _inputs(self, batch: Batch) -> dict[str, torch.Tensor]:
        return self.transfers.upload(self.transfers.pack(batch.inputs))


class InTurn:
    """A pool's worker. Its jobs come on several threads, which read, tokenise and write side by side.

    One more thread launches the model, for one job after another. That thread never waits for a GPU: each job's own
    thread fetches the results, so the next job's work is queued before this job's is done.
    """

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self._model = ThreadPoolExecutor(1, initializer=torch.set_num_threads, initargs=(torch.get_num_threads(),))
        self._room = threading.Semaphore(_SHARDS_ON_DEVICE)

    def encode(self, words: Words, layers: Sequence[int], dtype: str, advance: Callable[[int], None]) -> Encoded:
        """Compute the words' vectors of `dtype` at these layers. Several threads may call this at once."""
        prepared = self.encoder.prepare(words)
        results, counts = self.in_turn(self.encoder.launch, prepared, layers, dtype, advance)
        return Encoded.of(layers, results, counts)

    def in_turn(self, launch: Callable[..., Launched], *args: Any) -> tuple[list[np.ndarray], dict[str, int]]:
        """Call `launch(*args)` on the model's thread, and return its results on the host, and its counts."""
        with self._room, BUSY.working():
            launched = self._model.submit(launch, *args).result()
            return self.encoder.transfers.download(launched.results), launched.counts

    def close(self) -> None:
        """Abandon the jobs in flight, which stop before their next batch."""
        self.encoder.cancelled.set()
        self._model.shutdown(wait=False)


def _sentence_modules(source: ModelSource, device: str, reader: Reader) -> SentenceModules | None:
    """Load the modules that make a sentence's vector, if the reading has it made by those."""
    embedder = reader.reading.embedder
    if embedder is None or reader.reading.pooling != BY_MODULES:
        return None
    modules = SentenceModules(source, device, reader.splitter.prompt_length)
    if embedder.digest and modules.digest and modules.digest != embedder.digest:
        raise InputError(
            f"The Sentence Transformers modules of {source.spec.name} have changed since the run was made. "
            "Name the model with --model to redo the run with it."
        )
    return modules


@contextmanager
def _needing_text_alone(name: str) -> Iterator[None]:
    """Turn a model's failure on its first batch into a message. Each architecture raises errors of its own kinds."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise
        raise_if_gpu_failed(error)
        cause = (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
        raise InputError(
            f"{name} doesn't give a vector for each piece of a text in each of its layers ({cause:.200}). "
            "Give --model a transformer that reads text alone."
        ) from error
