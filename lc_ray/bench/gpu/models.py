"""What the parts that run a model share: the model, the CPU's answer, the shards and the peers."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import torch
import transformers
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.bench.plain import Plain
from lc_ray.encode.attention import without_stalls
from lc_ray.encode.encoder import Encoder, InTurn
from lc_ray.encode.model import ModelSource
from lc_ray.encode.spec import ModelSpec
from lc_ray.encode.words import Words
from lc_ray.engine.base import Advance
from lc_ray.engine.local import LocalEngine
from lc_ray.stages.shards import shard_size

Row = dict[str, Any]
_SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
_VOCABULARY_SIZE = 28_996  # of bert-base-cased
_LONGEST_PIECE = 8  # characters; on news, a word then has about as many pieces as bert-base-cased gives it
_LONGEST_CHECKED = 400  # characters; the peer can't read a sentence that is longer than the model
_TINY = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}


@dataclass(frozen=True)
class Sizes:
    """Numbers of sentences."""

    known: int  # that the CPU encodes
    checked: int  # drawn from those, for the GPU
    timed: int
    bare: int  # for the forward pass alone
    one_at_a_time: int

    @classmethod
    def of(cls, inputs: Inputs) -> "Sizes":
        """Choose tiny sizes for a quick check, and otherwise sizes that keep a GPU busy for seconds."""
        return cls(4, 12, 24, 12, 2) if inputs.quick else cls(40, 4000, 200_000, 32_768, 150)


@dataclass(frozen=True)
class Reference:
    """Sentences, and the CPU's vectors for their words, from one sentence at a time in float32."""

    known: list[list[str]]  # a few different sentences
    sentences: pa.ListArray  # drawn at random from those, so that no two batches are alike
    vectors: np.ndarray  # (words of those few, width), at the last layer
    rows: np.ndarray  # for each word of `sentences` that has pieces, its row of `vectors`

    def errors(self, found: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Measure how far each found vector is from its row of `vectors`, as a share of that row's length."""
        rows = self.rows if rows is None else rows
        gaps = self.vectors[rows]
        gaps -= found
        return np.sqrt(np.einsum("ij,ij->i", gaps, gaps)) / np.linalg.norm(self.vectors, axis=1)[rows]


@cache
def model_source(inputs: Inputs) -> ModelSource:
    """Load the user's model, or else make a BERT-base with random weights."""
    if inputs.model:
        tokenizer = transformers.AutoTokenizer.from_pretrained(inputs.model, add_prefix_space=True)
        model = transformers.AutoModel.from_pretrained(inputs.model, dtype=torch.float32)
    else:
        tokenizer = _wordpiece(inputs.sentences(50 if inputs.quick else 20_000))
        config = transformers.BertConfig.from_dict({"vocab_size": len(tokenizer)} | (_TINY if inputs.quick else {}))
        torch.manual_seed(0)
        model = transformers.AutoModel.from_config(config)
    return source_of(inputs.model or "BERT with random weights", model, tokenizer)


def source_of(name: str, model: Any, tokenizer: Any) -> ModelSource:
    """Describe a loaded model without hashing its weights, for which the machine may lack the library."""
    text = model.config.get_text_config()
    spec = ModelSpec(name, "memory", "", text.num_hidden_layers, text.hidden_size, model.num_parameters())
    return ModelSource(spec, loaded=(model, tokenizer))


def _wordpiece(sentences: pa.ListArray) -> Any:
    """Make a tokenizer of the text's characters, and of the commonest beginnings and endings of its words."""
    words = Counter(sentences.flatten().to_pylist())
    characters = sorted(set("".join(words)))
    pieces = [*_SPECIAL, *characters, *(f"##{character}" for character in characters)]
    for word, _ in words.most_common():
        pieces.append(word[:_LONGEST_PIECE])
        if len(word) > _LONGEST_PIECE:
            pieces.append(f"##{word[_LONGEST_PIECE:]}")
    distinct = list(dict.fromkeys(pieces))[:_VOCABULARY_SIZE]
    ids = {piece: number for number, piece in enumerate(distinct)}
    backend = Tokenizer(models.WordPiece(ids, unk_token="[UNK]"))
    backend.normalizer = normalizers.BertNormalizer(lowercase=False)
    backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    backend.post_processor = processors.BertProcessing(("[SEP]", ids["[SEP]"]), ("[CLS]", ids["[CLS]"]))
    names = {f"{piece[1:-1].lower()}_token": piece for piece in _SPECIAL}
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, model_max_length=512, **names)


@cache
def reference(inputs: Inputs, source: ModelSource) -> Reference:
    """Compute the CPU's answer, with none of lc-ray's batching or pooling."""
    sizes = Sizes.of(inputs)
    read = inputs.sentences(10 * sizes.known).to_pylist()
    known = [words for words in read if len(" ".join(words)) <= _LONGEST_CHECKED][: sizes.known]
    vectors = plain_vectors(source, known, "float32", "cpu")
    edges = np.cumsum([0, *map(len, vectors)])
    drawn = np.random.default_rng(0).integers(len(known), size=sizes.checked)
    rows = np.concatenate([np.arange(edges[number], edges[number + 1]) for number in drawn])
    return Reference(known, pa.array(known).take(drawn), np.concatenate(vectors), rows)


def plain_vectors(source: ModelSource, sentences: list[list[str]], dtype: str, device: str) -> list[np.ndarray]:
    """Give each sentence's last-layer vectors from Transformers alone, but for words that the tokenizer erases."""
    plain = Plain(source.model(getattr(torch, dtype), device), source.tokenizer(), device)
    encode = plain.one_text if source.spec.is_decoder else plain.one_sentence
    with_erased = [encode(words, source.spec.depth) for words in sentences]
    return [own[own.any(1)] for own in with_erased]


class _Worker:
    """Gives the engine a function of a shard's words as a worker. The model outlives the pool."""

    def __init__(self, work: Callable[[Words], Any]) -> None:
        self._work = work

    def __call__(self, job: pa.ListArray, advance: Advance) -> Any:
        return self._work(Words.every(job))

    def close(self) -> None:
        """Leave the model running, for the next pass."""


def in_shards(inputs: Inputs, sentences: pa.ListArray, size: int, work: Callable[[Words], Any]) -> list[Any]:
    """Call `work` on each shard of `size` sentences, on the threads of the in-process engine."""
    shards = [sentences.slice(start, size) for start in range(0, len(sentences), size)]
    return list(LocalEngine(None, inputs.device).pool(lambda _: _Worker(work), shards, ignore_progress))


def ignore_progress(steps: int) -> None:
    """Stand in for a progress bar."""


def compared(check: str, errors: np.ndarray, allowed: float) -> Row:
    """Return a check's row, or raise AssertionError if an error is over what is allowed."""
    worst = float(errors.max())
    if not worst <= allowed:  # NaN fails too
        raise AssertionError(f"{check}: the worst error is {worst:.3g}, and {allowed:g} is allowed.")
    return {"check": check, "worst error": worst, "allowed": allowed}


def timed(what: str, sentences: int, work: Callable[[], object]) -> Row:
    """Time `work`, which must leave nothing unfinished on the device."""
    began = time.perf_counter()
    work()
    seconds = time.perf_counter() - began
    return {"what": what, "sentences": sentences, "seconds": seconds, "sentences a second": round(sentences / seconds)}


def measure_beside_peers(
    inputs: Inputs, what: str, source: ModelSource, dtype: str, worker: InTurn, work: Callable[[Words], Any]
) -> list[Row]:
    """Time two passes of `work` over the shards, then the bare forward pass, and one sentence at a time.

    The first pass also tokenises every word type, and page-locks the memory that later shards use again.
    """
    sizes = Sizes.of(inputs)
    sentences = inputs.sentences(sizes.timed)
    size = shard_size(inputs.device, 1, len(sentences), len(sentences.values) * source.spec.width * 2)
    rows = [
        timed(f"{what}, {which} pass", len(sentences), lambda: in_shards(inputs, sentences, size, work))
        for which in ("first", "second")
    ]
    plain = Plain(source.model(getattr(torch, dtype), inputs.device), source.tokenizer(), inputs.device)
    rows.append(_bare_forward(plain, worker.encoder, sentences.slice(0, sizes.bare), size))
    few = sentences.slice(0, sizes.one_at_a_time).to_pylist()
    rows.append(_one_at_a_time(source, few, inputs.device))
    # Rates from two corpora compare only if their sentences are equally long.
    pieces = _pieces_a_sentence(worker.encoder, sentences.slice(0, sizes.bare))
    return [row | {"pieces a sentence": pieces} for row in rows]


def _pieces_a_sentence(encoder: Encoder, sentences: pa.ListArray) -> float:
    """Count the mean sentence's pieces, with those that frame it, such as [CLS]."""
    splitter = encoder.reader.splitter
    pieces, _ = splitter.split(sentences.flatten())
    return round(len(pieces) / len(sentences) + len(splitter.before) + len(splitter.after), 1)


def _bare_forward(plain: Plain, encoder: Encoder, sentences: pa.ListArray, size: int) -> Row:
    """Time the model alone on lc-ray's batches, which are on the device already. Nothing is pooled or copied."""
    batches = []
    for start in range(0, len(sentences), size):
        words, _ = Words.every(sentences.slice(start, size)).readable(encoder.reader.splitter)
        batches += encoder.prepare(words).batches
    uploaded = [encoder.transfers.upload(encoder.transfers.pack(batch.inputs)) for batch in batches]
    torch.cuda.synchronize(plain.device)

    def forward() -> None:
        for batch, tensors in zip(batches, uploaded, strict=True):
            with torch.inference_mode(), without_stalls(batch.inputs["attention_mask"]):
                plain.model(**tensors)
        torch.cuda.synchronize(plain.device)

    return timed("the bare forward pass on the same batches", len(sentences), forward)


def _one_at_a_time(source: ModelSource, sentences: list[list[str]], device: str) -> Row:
    """Time Transformers as people call it: in float32, with a call for each sentence."""
    plain = Plain(source.model(torch.float32, device), source.tokenizer(), device)
    plain.one_sentence(sentences[0], source.spec.depth)

    def encode() -> None:
        for words in sentences:
            plain.one_sentence(words, source.spec.depth)

    return timed("one sentence at a time, in float32", len(sentences), encode)
