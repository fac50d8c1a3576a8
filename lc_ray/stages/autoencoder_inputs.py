"""Giving a sparse autoencoder the vectors that it was trained on. Usually those are the run's stored ones.

SAELens begins each text with the tokenizer's opening piece, which GPT-2's and Pythia's tokenizers don't add by
themselves. A decoder's vectors all change with that piece, so the run's sentences are then read again with it.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from lc_ray.encode.architectures import text_config
from lc_ray.encode.autoencoder import Autoencoder
from lc_ray.encode.autoencoder_hooks import hook_of, was_centred
from lc_ray.encode.model import ModelSource
from lc_ray.encode.pieces import Splitter
from lc_ray.encode.reading import Reading
from lc_ray.encode.spec import IMPORTED, ModelSpec
from lc_ray.errors import InputError
from lc_ray.run.records import Result
from lc_ray.run.stored import Stored
from lc_ray.run.tables import read_vectors
from lc_ray.stages.shards import ShardJob
from lc_ray.stages.vector_worker import Extractor
from lc_ray.store.folder import Folder


@dataclass(frozen=True)
class Rereading:
    """How a run's model reads its sentences again, in `dtype`, with the piece of id `opening` before each."""

    source: ModelSource
    dtype: str
    reading: Reading
    opening: int


@dataclass(frozen=True)
class AutoencoderInputs:
    """An autoencoder, and where its vectors for a run's occurrences come from. This can be sent to a worker.

    Attributes:
        autoencoder: The autoencoder, which centres the vectors if it should.
        layer: The layer that it reads.
        rereading: How the vectors are made, if the stored ones can't serve.
        notes: What the user should know of all this.
    """

    autoencoder: Autoencoder
    layer: int
    rereading: Rereading | None
    notes: tuple[str, ...]

    @classmethod
    def of(
        cls,
        autoencoder: Autoencoder,
        layer: int,
        spec: ModelSpec,
        reading: Reading,
        dtype: str,
        get_source: Callable[[], ModelSource],
    ) -> "AutoencoderInputs":
        """Settle the vectors. `get_source` finds the run's model, and is called only if that must be looked at."""
        is_known = spec.origin != IMPORTED
        if was_centred(autoencoder) and not (is_known and _has_rms_norms(get_source())):
            autoencoder = replace(autoencoder, is_centred=True)
        notes = autoencoder.notes
        rereading = None
        if autoencoder.has_opening_piece and not is_known:
            notes += ("The autoencoder's texts began with an opening piece. Check that the imported vectors' did.",)
        # A chat template puts in its own special pieces.
        elif autoencoder.has_opening_piece and spec.is_decoder and reading.chat_template is None:
            source = get_source()
            tokenizer = source.tokenizer()
            if tokenizer.bos_token_id is not None and not Splitter(tokenizer).before:
                rereading = Rereading(source, dtype, reading, tokenizer.bos_token_id)
                notes += (f"The autoencoder's texts began with {tokenizer.bos_token}, so the run's were read with it.",)
        return cls(autoencoder, layer, rereading, notes)


def layer_read(autoencoder: Autoencoder, name: str, stored: Stored, asked: int | None) -> int:
    """Settle the layer: the one that the checkpoint names, or else the one of --layer."""
    hook = hook_of(autoencoder)
    if hook is None:
        if asked is None and len(stored.layers) > 1:
            raise InputError(f"{name} doesn't say which layer it reads. Give --layer.")
        return stored.chosen_layer(asked)
    if asked not in (None, hook.layer):
        raise InputError(f"--layer is {asked}, and {name} reads {autoencoder.hook}, which is layer {hook.layer}.")
    if hook.layer not in stored.layers:
        raise InputError(f"{name} reads {autoencoder.hook}, which the run lacks. Make it with --layers {hook.layer}.")
    return hook.layer


def _has_rms_norms(source: ModelSource) -> bool:
    """Tell whether a model's norms leave the mean in. TransformerLens then ignores a request to centre its weights."""
    config = source.loaded[0].config if source.loaded else source.config()
    return hasattr(text_config(config), "rms_norm_eps")


class InputReader:
    """A worker's means of getting the vectors of `AutoencoderInputs`. `stored` are the run's, for that layer."""

    def __init__(self, folder: Folder, inputs: AutoencoderInputs, stored: Result, device: str) -> None:
        self._folder = folder
        self._stored = stored
        self._layer = inputs.layer
        self._extractor = None
        again = inputs.rereading
        if again:
            self._extractor = Extractor(
                folder, again.source, again.dtype, "float32", again.reading, device, highest=inputs.layer
            )
            self._extractor.encoder.reader.splitter.before = [again.opening]

    def vectors(self, start: int, stop: int, shard: ShardJob | None) -> np.ndarray:
        """Get the vectors of the occurrences start..stop-1. Reading them again takes their `shard`."""
        if self._extractor:
            assert shard is not None
            return self._extractor.vectors_of(shard, [self._layer], lambda _: None).vectors[self._layer]
        parts = self._stored.covering(start, stop)
        first_id = parts[0].start
        return read_vectors(self._folder, parts)[start - first_id : stop - first_id]

    def close(self) -> None:
        """Abandon any shard that is being read again."""
        if self._extractor:
            self._extractor.close()
