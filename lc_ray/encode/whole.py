"""A model with its head, reading the same pieces that extraction gives it."""

import threading
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import torch

from lc_ray.encode.batches import Batch, Layout
from lc_ray.encode.cpu import limit_kernel_caches, speed_up
from lc_ray.encode.encoder import is_out_of_memory
from lc_ray.encode.layers import Inputs, pooled, without_caches
from lc_ray.encode.model import ModelSource
from lc_ray.encode.reader import Reader
from lc_ray.encode.reading import Reading
from lc_ray.encode.tasks import CLASSIFIERS, Task, class_names, is_multi_label, load_with_head
from lc_ray.errors import InputError

# These are the pieces in a batch. A language model gives a logit for each piece of its vocabulary at each of them.
_CPU_PIECES = 512
_GPU_PIECES = 8192
_GPU_PIECES_OF_LANGUAGE_MODEL = 2048
# No piece has this id, so a decoder's classifying head reads the last piece of each row.
_NO_PADDING = -1


class WholeModel:
    """A model and its head on one device. Only one thread at a time may use it.

    Its batches hold windows of one length. They need no padding, which some heads would take for text.

    Attributes:
        task: What the head does.
        reader: Lays out the model's pieces.
        classes: A classifier's name for each of its classes. A language model has none.
        is_multi_label: Whether a classifier decides on each class apart, and not on one of them all.
        budget: The most pieces in a batch.
        probe: A small batch, on which shortcuts are checked.
        cancelled: Once this is set, the next batch raises InterruptedError.
        counts: The counts that `spec.NOTES` explains, for the shortcuts that the model doesn't allow.
    """

    def __init__(
        self, source: ModelSource, task: Task, dtype: str, device: str, reading: Reading, for_gradients: bool = False
    ) -> None:
        limit_kernel_caches()
        self.spec = source.spec
        self.task = task
        self.device = torch.device(device)
        self.tokenizer = source.tokenizer()
        self.module = load_with_head(source, task, getattr(torch, "float32" if dtype == "int16" else dtype), device)
        config = self.module.config
        if task is Task.SEQUENCE and getattr(config, "pad_token_id", None) is None:
            config.pad_token_id = _NO_PADDING
        self.classes = class_names(source) if task in CLASSIFIERS else []
        self.is_multi_label = is_multi_label(config)
        self.reader = Reader(reading, self.tokenizer, self.module.base_model)
        self.budget = _CPU_PIECES
        if self.device.type != "cpu":
            self.budget = _GPU_PIECES if task in CLASSIFIERS else _GPU_PIECES_OF_LANGUAGE_MODEL
        self._options = without_caches(self.module)
        probe = self.reader.probe_layout([["the", "a", "of", "the", "in", "a"], ["a", "the", "in", "of", "the", "a"]])
        self.probe = self.upload(next(probe.batches(self.reader.max_length * 2, 0.0)).inputs)
        self.cancelled = threading.Event()
        self.counts: dict[str, int] = {}
        if self.device.type == "cpu":
            self.counts |= speed_up(self.module, self.probe, for_gradients)

    @cached_property
    def embeds_length_first(self) -> bool:
        """Whether the model holds its embeddings as (length, windows, width), as XLNet does."""
        shapes = []
        embed = self.module.get_input_embeddings()
        with torch.no_grad(), embed.register_forward_hook(lambda _, __, output: shapes.append(output.shape[:2])):
            self.run(self.probe)
        return shapes[0] != self.probe["input_ids"].shape

    def batches(self, layout: Layout) -> Iterator[Batch]:
        """Group a layout's windows into batches without padding."""
        return layout.batches(self.budget, 0.0)

    def upload(self, arrays: Mapping[str, np.ndarray]) -> Inputs:
        """Copy arrays to the model's device."""
        return {name: torch.tensor(array, device=self.device) for name, array in arrays.items()}

    def pool(self, state: torch.Tensor, batch: Batch) -> torch.Tensor:
        """Compute the vector of each of a batch's words from a layer's states."""
        arrays = self.upload({"pieces": batch.pooled, "starts": batch.starts})
        return pooled(state, arrays["pieces"], arrays["starts"])

    def run(self, inputs: Inputs, **options: Any) -> Any:
        """Run the model, and return all its outputs. Raises InputError if the device's memory doesn't suffice."""
        if self.cancelled.is_set():
            raise InterruptedError
        try:
            return self.module(**inputs, **self._options, **options, return_dict=True)
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise InputError(
                f"{self.spec.name} doesn't fit in the memory of {self.device} with a batch of "
                f"{inputs['input_ids'].numel():,} pieces. Use a 16-bit --dtype, or a larger device."
            ) from None

    def logits(self, inputs: Inputs) -> torch.Tensor:
        """Compute float32 logits: (windows, classes) for a text classifier, or else (windows, length, classes)."""
        return self.run(inputs).logits.to(self.device).float()

    def check_finite(self, values: np.ndarray) -> np.ndarray:
        """Return some of the model's results, or raise InputError if they hold a NaN or an infinity."""
        if not np.isfinite(values).all():
            raise InputError(f"{self.spec.name} gives values that are not finite. Use --dtype float32.")
        return values
