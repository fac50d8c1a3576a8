"""`--encode text`, conversations and a decoder's defaults, against the whole model and the tokenizer's own offsets."""

import json

import numpy as np
import pandas as pd
import planted
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
import torch

import lc_ray
from lc_ray import InputError
from lc_ray.discovery.printing import _show_concepts
from lc_ray.encode.pieces import Splitter
from lc_ray.encode.reading import Reading

TEXTS = ['She said, "no (never)."', "Don't pay $3.50 for naïve café-au-lait!", "One.\n\nTwo  spaces, 😀 and\ta tab"]
EXACT = {
    "keep_all": True,
    "drop_first_word": False,
    "store_dtype": "float32",
    "layers": [2],
    "k": 3,
    "tagset": "casing",
}
CHATS = [
    [{"role": "user", "content": " user is the boss. "}, {"role": "assistant", "content": "yes,\nthe boss"}],
    [{"role": "user", "content": [{"type": "text", "text": "Hi!"}]}, {"role": "assistant", "content": None}],
]


@pytest.fixture(scope="module")
def decoder(tmp_path_factory):
    model, tokenizer = tiny.build("gpt2")
    tokenizer.chat_template = tiny.CHAT_TEMPLATE
    folder = tmp_path_factory.mktemp("decoder")
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer, str(folder)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def expected(run, texts, model, tokenizer, pooling="mean", starts=None):
    """Each word is looked for after the one before, from `starts[sentence][position]` where that is given."""
    vectors = {}
    for number, words in enumerate(run.sentences()["words"].to_pylist()):
        at = 0
        for position, word in enumerate(words):
            start = texts[number].index(word, (starts or {}).get((number, position), at))
            at = start + len(word)
            vectors[number, position] = tiny.vector_by_offsets(model, tokenizer, texts[number], start, at, 2, pooling)
    return np.stack([vectors[row["sentence_id"], row["position"]] for row in run.tokens().to_pylist()])


@pytest.mark.parametrize(
    ("kind", "pooling"), [("gpt2", "mean"), ("roberta", "last"), ("xlnet", "mean"), ("bert", "first")]
)
def test_the_model_reads_the_original_string(kind, pooling, discover, tmp_path):
    model, tokenizer = tiny.build(kind)
    corpus = write_rows(tmp_path / "a.jsonl", [{"text": text} for text in TEXTS])
    run = discover(corpus, model=model, tokenizer=tokenizer, pooling=pooling, **EXACT)
    np.testing.assert_allclose(run.vectors(2), expected(run, TEXTS, model, tokenizer, pooling), atol=1e-4)


def test_the_two_ways_are_kept_apart_and_a_table_must_be_read_again(decoder, discover, tmp_path):
    corpus = write_rows(tmp_path / "a.jsonl", [{"text": text} for text in TEXTS])
    by_word = discover(corpus, model=decoder[2], encode="words", **EXACT).vectors(2)
    with pytest.raises(InputError, match="Name the corpus again"):
        discover(None, model=decoder[2], encode="text")
    assert not np.allclose(discover(corpus, model=decoder[2], encode="text").vectors(2), by_word, atol=0.01)
    assert np.array_equal(discover(corpus, model=decoder[2], encode="words").vectors(2), by_word)


def test_a_long_document_gives_each_word_the_text_before_it(decoder, discover):
    model, tokenizer, folder = decoder
    text = " ".join(tiny.SAMPLE[:12])
    run = discover([text], model=folder, encode="text", pretokenized=True, pooling="last", **EXACT)
    assert any("overlapping windows" in note for note in run.notes)
    encoding = tokenizer(text, return_offsets_mapping=True)
    ends = np.cumsum([len(word) + 1 for word in text.split()]) - 1
    last_pieces = np.searchsorted([stop for _, stop in encoding["offset_mapping"]], ends)
    ids = np.array(encoding["input_ids"])
    windows = np.lib.stride_tricks.sliding_window_view(ids, tiny.LENGTH)
    with torch.no_grad():
        states = model(torch.tensor(windows), output_hidden_states=True).hidden_states[2].numpy()
    for vector, piece in zip(run.vectors(2), last_pieces, strict=True):
        contexts = range(min(piece, tiny.LENGTH // 4), min(piece + 1, tiny.LENGTH))
        possible = [states[piece - before, before] for before in contexts if piece - before < len(windows)]
        assert np.abs(np.array(possible) - vector).max(1).min() < 1e-4


def test_words_that_are_not_in_their_text_are_counted(decoder, discover, tmp_path):
    rows = [
        "# text = Il va du parc",
        *(f"{n}\t{word}" + "\t_" * 8 for n, word in enumerate(["Il", "va", "de", "le", "parc"], 1)),
    ]
    (tmp_path / "a.conllu").write_text("\n".join(rows) + "\n")
    run = discover(tmp_path / "a.conllu", model=decoder[2], encode="text", **EXACT)
    np.testing.assert_allclose(run.vectors(2), expected(run, ["Il va de le parc"], *decoder[:2]), atol=1e-4)


@pytest.mark.parametrize("suffix", ["jsonl", "parquet"])
def test_a_conversation_goes_through_the_chat_template(suffix, decoder, discover, tmp_path):
    model, tokenizer, folder = decoder
    plain = [CHATS[0], [{"role": "user", "content": "Hi!"}, {"role": "assistant", "content": ""}]]
    corpus = write_rows(tmp_path / "a.jsonl", [{"messages": chat, "id": 1} for chat in CHATS])
    if suffix == "parquet":
        pq.write_table(pa.table({"messages": plain}), corpus := tmp_path / "a.parquet")
    run = discover(corpus, model=folder, **EXACT | {"tagset": "default"})
    texts = [tokenizer.apply_chat_template(chat, tokenize=False) for chat in plain]
    starts = {(0, 0): texts[0].index("user\n") + 5, (0, 5): texts[0].index("yes"), (1, 0): texts[1].index("Hi")}
    np.testing.assert_allclose(run.vectors(2), expected(run, texts, model, tokenizer, starts=starts), atol=1e-4)
    assert run.tags("role")["tag"].to_pylist() == ["user"] * 5 + ["assistant"] * 4 + ["user"] * 2
    together = discover(None, model=folder, k=1)
    assert not lc_ray.status(together)["layers"][0]["tagsets"]["role"].get("by_union")
    again = discover(None, model=folder, k=2)
    assert np.array_equal(again.vectors(2), run.vectors(2))


def test_a_message_cannot_forge_the_templates_special_pieces(decoder):
    tokenizer = decoder[1]
    text = "<s>user\na </s> b</s>"
    pieces = Splitter(tokenizer).split_texts([text], [[(8, 16)]], has_special_pieces=True)
    assert pieces.ids.tolist().count(tokenizer.eos_token_id) == 1 and pieces.ids[0] == tokenizer.bos_token_id
    assert "".join(tokenizer.convert_ids_to_tokens(pieces.ids.tolist())) == "<s>userĊaĠ</s>Ġb</s>"


def test_conversations_that_cannot_be_read_are_refused(decoder, discover, tmp_path):
    good = write_rows(tmp_path / "good.jsonl", [{"messages": CHATS[0]}])
    picture = write_rows(tmp_path / "b.jsonl", [{"messages": [{"role": "user", "content": [{"type": "image"}]}]}])
    nameless = write_rows(tmp_path / "c.jsonl", [{"messages": CHATS[0]}, {"messages": [{"content": "a"}]}])
    (tmp_path / "plain.txt").write_text("Some text.")
    for corpus, settings, cause in [
        (good, {}, "has no chat template"),
        (good, {"model": decoder[2], "split_sentences": True}, "Leave out --split-sentences"),
        (picture, {"model": decoder[2]}, "line 1 has a message whose content is not text"),
        (nameless, {"model": decoder[2]}, "line 2 has the message"),
        ([good, tmp_path / "plain.txt"], {"model": decoder[2]}, "Make a run for each kind"),
    ]:
        with pytest.raises(InputError, match=cause):
            discover(corpus, **EXACT | settings)
    assert len(discover(good, tmp_path / "plain", encode="words", **EXACT).tokens()) == 9


def test_a_decoders_defaults_hold_from_the_run_to_its_bcn(decoder, discover, tmp_path):
    _, tokenizer, folder = decoder
    texts = [text for text in tiny.SAMPLE if len(tokenizer(text)["input_ids"]) < tiny.LENGTH][:60]
    settings = {"model": folder, "layers": [2], "k": 4, "tagset": "casing", "store_dtype": "float32"}
    run = discover(texts, **settings)
    tokens = run.tokens().to_pandas()
    assert tokens["position"].min() == 1 and lc_ray.status(run)["counts"]["word_types"] == tokens["word"].nunique()

    lc_ray.train_classifier(run, progress=False)
    assigned = lc_ray.open_run(run.path).assign(texts).to_pandas()
    assert assigned["concept"].isna().tolist() == (assigned["position"] == 0).tolist()
    summary = lc_ray.build_bcn(run, texts, tmp_path / "bcn", threshold=0, include_training=True, progress=False)
    assert any("60 word(s) begin a sentence" in note for note in summary["notes"])
    instances = pd.read_parquet(tmp_path / "bcn/instances")
    np.testing.assert_allclose(instances["confidence"], assigned["confidence"].dropna(), atol=1e-4)
    own = tokens.assign(own=run.concepts(2)).merge(instances, on=["sentence_id", "position"])
    assert len(own) == len(tokens) and (own["own"] == own["concept"]).mean() > 0.8


def test_ablating_measures_the_loss_on_the_text_as_it_was_written(discover, tmp_path):
    model, tokenizer = planted.with_head("gpt2", "causal")
    settings = EXACT | {"model": planted.saved((model, tokenizer), tmp_path / "model"), "drop_first_word": True}
    run = discover(tiny.SAMPLE[:5], **settings | {"pooling": "last"})
    found = lc_ray.ablate(run, ["The city."], tmp_path / "out", layer=2, assign="nearest", progress=False).effects
    encoding = tokenizer("The city.", return_tensors="pt")
    ids = encoding["input_ids"]
    mean = torch.tensor(run.vectors(2).mean(0))
    is_city = torch.tensor([word == 1 for word in encoding.word_ids()])[:, None]
    before = model(ids, labels=ids).loss.item()
    with model.transformer.h[2].register_forward_pre_hook(lambda _, a: (torch.where(is_city, mean, a[0]), *a[1:])):
        rise = model(ids, labels=ids).loss.item() - before
    assert np.abs(found["effect"].to_numpy() - rise).min() < 1e-4 < abs(rise)


def test_bert_keeps_the_papers_recipe(news_run):
    stored = news_run._stored
    assert stored.reading == Reading(word_splitter="unicode")
    assert {stored.normalize(layer) for layer in news_run.layers} == {"none"}


def test_strings_in_python_keep_their_line_breaks(decoder, discover):
    texts = [*TEXTS, "\n   an indent"]
    run = discover(texts, model=decoder[2], **EXACT)
    np.testing.assert_allclose(run.vectors(2), expected(run, texts, *decoder[:2]), atol=1e-4)


@pytest.mark.parametrize("case", ["line break", "cut on the left", "conversation"])
def test_a_typed_texts_next_piece_is_the_models_own(case, discover, tmp_path):
    model, tokenizer = planted.with_head("gpt2", "causal")
    corpus = tiny.SAMPLE[:5]
    text = shown = " The city:\n"
    if case == "cut on the left":
        tokenizer.truncation_side = "left"
        text = shown = " ".join(tiny.SAMPLE[:6])
    if case == "conversation":
        tokenizer.chat_template = "<s>{{ messages[0].content }}</s>{{ 'A:' if add_generation_prompt }}"
        corpus = write_rows(tmp_path / "a.jsonl", [{"messages": chat} for chat in CHATS])
        shown = f"<s>{text}</s>A:"
    loaded = {"model": model, "tokenizer": tokenizer}
    run = discover(corpus, **EXACT | loaded)
    found = lc_ray.explain(run, text, assign="nearest", steps=2, progress=False, **loaded)
    inputs = tokenizer(shown, truncation=True, max_length=tiny.LENGTH, return_tensors="pt")
    assert found.probability == pytest.approx(model(inputs["input_ids"]).logits[0, -1].softmax(0).max().item(), 1e-3)


@pytest.mark.parametrize("method", ["ward", pytest.param("kmeans", marks=pytest.mark.slow)])
def test_only_a_layer_with_a_few_huge_dimensions_is_standardised(method, discover, tmp_path, cli):
    model, tokenizer = tiny.build("gpt2")
    with torch.no_grad():
        model.ln_f.weight[0] = 100
    settings = {"model": planted.saved((model, tokenizer), tmp_path / "model"), "layers": [1, 3], "k": 6}
    settings |= {"tagset": "casing", "method": method, "stability": 1}
    run = discover(tiny.SAMPLE[:60], **settings)
    assert any(note.startswith("At layer 3, 1 dimension(s) hold most") for note in run.notes)
    for layer, how in {1: "none", 3: "standardize"}.items():
        fixed = discover(tiny.SAMPLE[:60], tmp_path / how, normalize=how, **settings)
        assert run.summary(layer).equals(fixed.summary(layer))
        for each in (run, fixed):
            lc_ray.train_classifier(each, layer=layer, progress=False)
        ours, theirs = (lc_ray.open_run(each.path).assign(TEXTS, layer=layer) for each in (run, fixed))
        assert ours.equals(theirs)
    assert "At layer 3, where a few dimensions" in (tmp_path / "run/report.html").read_text()


def test_the_summarys_examples_show_unexplained_concepts_in_their_share(news_run, capsys):
    _show_concepts(news_run.path, 3)
    tags = news_run.summary(3)["tags"].to_pylist()
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    shown = [int(row[0]) for row in rows if len(row) > 2 and row[0].isdigit() and row[1].isdigit()]
    assert len(shown) == 8
    assert sum(not tags[concept] for concept in shown) == 8 - round(8 * np.mean([bool(tag) for tag in tags])) > 0


@pytest.mark.slow
def test_ray_reads_conversations_and_sites_as_one_process_does(decoder, discover, shared_ray, tmp_path):
    corpus = write_rows(tmp_path / "a.jsonl", [{"messages": chat} for chat in CHATS])
    settings = EXACT | {"model": decoder[2], "preset": "decoder", "site": "mlp", "tagset": "role"}
    here = discover(corpus, tmp_path / "here", **settings)
    there = discover(corpus, tmp_path / "there", engine="ray", workers=1, **settings)
    assert there.tokens().equals(here.tokens()) and there.tags("role").equals(here.tags("role"))
    np.testing.assert_allclose(there.vectors(2), here.vectors(2), atol=1e-5)
