"""Sentence Transformers models, against that library's own `encode`."""

import json

import fsspec
import numpy as np
import pytest
import tiny
import torch

import lc_ray
from lc_ray import InputError

# Importing the library takes many seconds.
pytestmark = pytest.mark.slow
TEXTS = [*tiny.SAMPLE[:8], "Yes.\n", 'She said, "No".\nThen  she left.']
EXACT = {"unit": "sentence", "store_dtype": "float32", "layers": [3], "k": 2}


def embedder(folder, kind="bert", pooling="mean", after=(), include_prompt=True, transformer=None, **options):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    model, tokenizer = tiny.build(kind)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model.save_pretrained(folder / "plain")
    tokenizer.save_pretrained(folder / "plain")
    first = modules.Transformer(str(folder / "plain"), **transformer or {"max_seq_length": 40})
    pool = modules.Pooling(32, pooling_mode=pooling, include_prompt=include_prompt)
    later = [getattr(modules, name)(*arguments) for name, *arguments in after]
    SentenceTransformer(modules=[first, pool, *later], device="cpu", **options).save(
        str(folder / "model"), create_model_card=False
    )
    return SentenceTransformer(str(folder / "model"), device="cpu"), str(folder / "model")


PROMPT = {"prompts": {"query": "Find this: "}, "default_prompt_name": "query"}
CASES = {
    "normalised": {"after": [("Normalize",)]},
    "max": {"pooling": "max"},
    "weighted": {"kind": "gpt2", "pooling": "weightedmean"},
    "last": {"kind": "llama", "pooling": "lasttoken", **PROMPT},
    "several": {"pooling": ("cls", "mean_sqrt_len_tokens")},
    "dense": {"after": [("Dense", 32, 12), ("LayerNorm", 12), ("Dropout", 0.5), ("Normalize",)]},
    "prompt": {"kind": "roberta", **PROMPT},
    "prompt not pooled": {"include_prompt": False, **PROMPT},
    "lower case": {"kind": "roberta", "transformer": {"do_lower_case": True, "max_seq_length": 30}},
    "cut dimensions": {"truncate_dim": 8},
    "encoder of a pair": {"kind": "t5"},
}


@pytest.mark.parametrize("case", CASES)
def test_a_sentences_vector_is_what_encode_gives(case, discover, tmp_path):
    model, folder = embedder(tmp_path, **CASES[case])
    run = discover(TEXTS, model=folder, **EXACT)
    np.testing.assert_allclose(run.vectors(3), model.encode(TEXTS), atol=1e-4)


def test_the_length_limit_and_lower_case_of_an_older_model_hold(discover, tmp_path):
    from sentence_transformers import SentenceTransformer

    _, folder = embedder(tmp_path, kind="roberta")
    (tmp_path / "model/sentence_bert_config.json").write_text('{"max_seq_length": 9, "do_lower_case": true}')
    run = discover(TEXTS, model=folder, **EXACT)
    np.testing.assert_allclose(run.vectors(3), SentenceTransformer(folder).encode(TEXTS), atol=1e-4)
    assert any("only their beginnings" in note for note in run.notes)


def test_a_tokenizer_may_cut_on_the_left(discover, tmp_path):
    model, _ = embedder(tmp_path, transformer={"max_seq_length": 9})
    model.tokenizer.truncation_side = "left"
    np.testing.assert_allclose(discover(TEXTS, model=model, **EXACT).vectors(3), model.encode(TEXTS), atol=1e-4)


def test_a_loaded_model_and_one_in_a_bucket_give_the_same(discover, tmp_path):
    model, folder = embedder(tmp_path, **CASES["dense"], **PROMPT)
    bucket = f"memory://{tmp_path.name}/model"
    fsspec.filesystem("memory").put(folder, bucket, recursive=True)
    for name, given in {"loaded": model, "bucket": bucket}.items():
        run = discover(TEXTS, tmp_path / name, model=given, **EXACT)
        np.testing.assert_allclose(run.vectors(3), model.encode(TEXTS), atol=1e-4)


def test_new_text_and_a_pack_are_read_as_the_run_was(discover, tmp_path):
    _, folder = embedder(tmp_path, **CASES["dense"], **PROMPT)
    texts = tiny.SAMPLE[:60]
    run = discover(texts, model=folder, **EXACT)
    lc_ray.train_classifier(run, progress=False)
    assigned = lc_ray.open_run(run.path).assign(texts)
    assert not assigned["concept"].null_count
    found = lc_ray.build_bcn(run, texts, tmp_path / "bcn", threshold=0, include_training=True, progress=False)
    assert found["instances"] == len(texts)
    lc_ray.pack_concepts(run, tmp_path / "a.lcpack")
    packed = lc_ray.open_pack(tmp_path / "a.lcpack").assign(texts, model=folder)
    np.testing.assert_allclose(packed["confidence"], assigned["confidence"], atol=1e-2)


def test_words_are_read_after_the_prompt(discover, tmp_path):
    model, folder = embedder(tmp_path, **PROMPT)
    run = discover(["the a the"], model=folder, **EXACT | {"unit": "word", "keep_all": True, "tagset": "casing"})
    pieces = model.encode(["the a the"], output_value="token_embeddings")[0]
    np.testing.assert_allclose(run.vectors(3), pieces[-4:-1], atol=1e-4)


def test_changed_modules_are_noticed(discover, tmp_path):
    torch.manual_seed(0)
    _, folder = embedder(tmp_path)
    discover(TEXTS, model=folder, **EXACT)
    config = tmp_path / "model/1_Pooling/config.json"
    config.write_text(json.dumps(json.loads(config.read_text()) | {"pooling_mode": "max"}))
    with pytest.raises(InputError, match=r"modules of .* have changed"):
        lc_ray.discover(None, tmp_path / "run", layers=[2, 3], progress=False)
    model, _ = embedder(tmp_path / "other", pooling="max")
    np.testing.assert_allclose(discover(None, model=folder).vectors(3), model.encode(TEXTS), atol=1e-4)


def test_modules_that_we_cannot_follow_are_refused_and_words_keep_the_plain_mean(discover, tmp_path):
    _, folder = embedder(tmp_path, after=[("Normalize",)])
    listed = tmp_path / "model/modules.json"
    entries = json.loads(listed.read_text())
    listed.write_text(json.dumps([*entries[:2], entries[2] | {"type": "os.system"}]))
    with pytest.raises(InputError, match=r"has a module of its own, os\.system"):
        discover(TEXTS, model=folder, **EXACT)
    run = discover(["Yes."], model=folder, encode="words", **EXACT | {"k": 1})
    model, tokenizer = tiny.build("bert")
    mean = model(**tokenizer("Yes.", return_tensors="pt"))[0].mean(1).detach()
    np.testing.assert_allclose(run.vectors(3), mean, atol=1e-4)
