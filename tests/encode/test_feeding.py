"""That the host keeps a GPU fed: few waits and copies, and no idling between shards."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
import tiny
import torch

import lc_ray
from lc_ray.bench.gpu import extraction, labelling
from lc_ray.bench.gpu.inputs import Inputs
from lc_ray.encode.encoder import Encoder, InTurn
from lc_ray.encode.model import adopt
from lc_ray.encode.pieces import Splitter
from lc_ray.encode.reading import Reading
from lc_ray.encode.transfers import CudaTransfers
from lc_ray.encode.words import Words

# At 128 pieces a batch, these make batches with padding, and one without.
SENTENCES = [line.split()[:9] for line in tiny.SAMPLE[:8]] + [["a"], ["a"]]


def ignore(_):
    """Take a report of progress, and do nothing."""
    pass


def encoder_on_gpu(model, tokenizer, budget=128):
    """Make an encoder on the GPU, with batches of `budget` pieces."""
    encoder = Encoder(adopt(model, tokenizer), "float32", "cuda", Reading())
    encoder.budget = budget
    return encoder


def prepare(encoder, sentences):
    """Tokenise and batch every word of these sentences."""
    words = Words.every(sentences)
    return encoder.prepare(words)


def plain(model, tokenizer, sentences, layer):
    """Compute each word's vector at a layer, one sentence at a time."""
    return [vector[layer] for words in sentences for vector in tiny.plain_vectors(model, tokenizer, words).values()]


@pytest.mark.parametrize("kind", ["bert", "roberta", "gpt2", "modernbert", "llama", "albert", "t5"])
def test_no_batch_waits_and_a_shard_waits_once(simulated, kind):
    model, tokenizer = tiny.build(kind)
    encoder = encoder_on_gpu(model, tokenizer)
    prepared = prepare(encoder, SENTENCES)
    assert {bool(batch.inputs["attention_mask"].all()) for batch in prepared.batches} == {True, False}

    simulated.reset()
    launched = encoder.launch(prepared, [3], "float32", ignore)
    assert simulated.waits.total() == 0
    assert simulated.copies.total() == len(prepared.batches)
    vectors, finite = encoder.transfers.download(launched.results)
    assert simulated.waits.total() == 1
    assert finite.all()
    np.testing.assert_allclose(vectors[0], plain(model, tokenizer, SENTENCES, 3), atol=2e-4)


def test_other_callers_find_transformers_and_torch_as_they_were(simulated, bert):
    encoder = encoder_on_gpu(*bert)
    encoder.encode(prepare(encoder, SENTENCES), [3], "float32", ignore)
    assert torch.backends.cuda.cudnn_sdp_enabled()

    model = adopt(*bert).model(torch.float32, "cuda")
    inputs = bert[1](["the bank"], return_tensors="pt").to("cuda")
    simulated.reset()
    model(**inputs)
    assert simulated.waits.total() == 1  # Transformers asks whether the mask is all ones


def test_attention_runs_without_cudnn(simulated, bert):
    encoder = encoder_on_gpu(*bert)
    seen = set()
    encoder.stream(
        prepare(encoder, SENTENCES), [1], lambda *_: seen.add(torch.backends.cuda.cudnn_sdp_enabled()), ignore
    )
    assert seen == {False}


def test_a_shard_is_launched_while_the_last_ones_results_come_down(simulated, bert, monkeypatch):
    both_launched = threading.Barrier(2, timeout=60)
    download = CudaTransfers.download

    def download_together(self, queued):
        both_launched.wait()
        return download(self, queued)

    monkeypatch.setattr(CudaTransfers, "download", download_together)
    shards = [SENTENCES[:3], SENTENCES[3:]]
    with closing(InTurn(encoder_on_gpu(*bert))) as worker, ThreadPoolExecutor(2) as jobs:
        found = list(jobs.map(lambda shard: worker.encode(Words.every(shard), [2], "float32", ignore), shards))
    for shard, encoded in zip(shards, found, strict=True):
        np.testing.assert_allclose(encoded.vectors[2], plain(*bert, shard, 2), atol=2e-4)


def test_labelling_waits_once_a_shard(simulated, trained_run, tmp_path, monkeypatch):
    monkeypatch.setattr("lc_ray.encode.encoder.GPU_BATCH", (128, 0.5))

    def waits(sentences):
        simulated.reset()
        options = {"device": "cuda", "dtype": "float32", "shard_size": 8, "progress": False}
        lc_ray.build_bcn(trained_run[0], sentences, tmp_path / str(len(sentences)), **options)
        return simulated.waits.total()

    assert waits(tiny.SAMPLE[500:524]) - waits(tiny.SAMPLE[500:508]) == 2


def test_batches_shrink_on_a_full_card(simulated, bert):
    encoder = encoder_on_gpu(*bert, budget=4096)
    sentences = [line.split()[:9] for line in tiny.SAMPLE[:40]]
    prepared = prepare(encoder, sentences)
    simulated.reset()
    before = simulated.memory.allocated
    encoder.encode(prepared, [1], "float32", ignore)
    simulated.memory.size = before + (simulated.memory.peak - before) // 2

    encoded = encoder.encode(prepared, [1], "float32", ignore)
    assert encoded.counts["out_of_memory"] > 0
    np.testing.assert_allclose(encoded.vectors[1], plain(*bert, sentences, 1), atol=2e-4)


def test_the_first_row_that_is_not_finite_is_found_on_a_gpu(cuda):
    model, tokenizer = tiny.build("bert")
    model.embeddings.word_embeddings.weight.data[tokenizer.convert_tokens_to_ids("of")] = torch.inf
    encoder = encoder_on_gpu(model, tokenizer)
    encoded = encoder.encode(prepare(encoder, [["the", "a"], ["a", "of", "of"]]), [0], "float16", ignore)
    assert encoded.not_finite == 3


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlnet"])
def test_pieces_are_the_tokenizers_own_whatever_is_remembered(kind, monkeypatch):
    monkeypatch.setattr("lc_ray.encode.pieces._CACHED_TYPES", 150)
    monkeypatch.setattr("lc_ray.encode.pieces._TYPES_AT_ONCE", 7)
    _, tokenizer = tiny.build(kind)
    splitter = Splitter(tokenizer)
    lists = [[], *([*line.split(), "\u200b", "naïve", ""] for line in tiny.SAMPLE[:30])]
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(splitter.split, lists))
    lead = " " if kind == "roberta" else ""
    for words, (pieces, lengths) in zip(lists, found, strict=True):
        expected = [tokenizer.encode(lead + word, add_special_tokens=False) for word in words]
        assert lengths.tolist() == [len(ids) for ids in expected]
        assert pieces.tolist() == [piece for ids in expected for piece in ids]


def test_a_word_is_tokenised_once(bert, monkeypatch):
    splitter = Splitter(bert[1])
    learn = splitter._with_words
    asked = []

    def recording(known, words):
        asked.extend(words.to_pylist())
        return learn(known, words)

    monkeypatch.setattr(splitter, "_with_words", recording)
    splitter.split(["the", "bank", "the"])
    splitter.split(["river", "bank"])
    assert asked == ["the", "bank", "river"]


@pytest.mark.parametrize("part", [extraction, labelling])
def test_the_gpu_check_notices_rows_in_the_wrong_place(cuda, part, monkeypatch):
    upload = CudaTransfers.upload

    def reversing_rows(self, packed):
        arrays = upload(self, packed)
        return arrays | {"rows": arrays["rows"].flip(0)} if "rows" in arrays else arrays

    monkeypatch.setattr(CudaTransfers, "upload", reversing_rows)
    with pytest.raises(AssertionError, match=r"float32.*the worst error is"):
        part.check(Inputs(quick=True))
