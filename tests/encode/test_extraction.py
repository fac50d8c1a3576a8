import copy
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tiny
import torch
import transformers as hf
from hypothesis import given, settings
from hypothesis import strategies as st

from lc_ray import InputError
from lc_ray.encode.batches import _windows
from lc_ray.encode.layers import Layers
from lc_ray.encode.pieces import Splitter

ALL = {
    "keep_all": True,
    "pretokenized": True,
    "tagset": ["casing"],
    "k": 2,
    "encode": "words",
    "drop_first_word": False,
}
EXACT = ALL | {"store_dtype": "float32"}
LINES = ["her 42nd e-bike", "unbuttoning coats", "Go .", "coats the Go", "The bank is by the river , she said ."]
KINDS = ["bert", "roberta", "gpt2", "modernbert", "llama", "xlnet", "deberta", "deberta-v2", "albert", "convbert", "t5"]


def assert_plain(run, model, tokenizer, pooling="mean", tolerance=2e-4):
    """Check a run's vectors against those of the model reading one sentence at a time."""
    expected = tiny.expected_vectors(run, model, tokenizer, pooling)
    for layer in run.layers:
        np.testing.assert_allclose(run.vectors(layer), expected[layer], rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("kind", KINDS)
def test_vectors_are_the_full_models_hidden_states_whatever_else_is_asked(discover, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("lc_ray.encode.encoder._CPU_BATCH", (1024, 1.0))  # one batch, with much padding
    model, tokenizer = tiny.build(kind)
    for name, layers in (("all", None), ("early", [0, 2])):
        run = discover(LINES, tmp_path / name, model=model, tokenizer=tokenizer, layers=layers, **EXACT)
        assert run.tokens()["word"].to_pylist() == " ".join(LINES).split()
        assert_plain(run, model, tokenizer)
    assert any("can't be read out early" in note for note in run.notes) == (kind == "albert")


@pytest.mark.parametrize("pooling", ["mean", "first", "last"])
def test_a_selection_in_float16_over_several_shards(discover, bert, pooling):
    run = discover(tiny.SAMPLE[:60], pooling=pooling, shard_size=9, layers=[1, 3], tagset=["casing"])
    assert run.vectors(1).dtype == np.float32
    assert_plain(run, *bert, pooling, tolerance=1e-3)


def test_layers_above_the_highest_asked_for_are_not_run(discover, bert):
    model = copy.deepcopy(bert[0])
    calls = []
    model.encoder.layer[1].register_forward_hook(lambda _, inputs, __: calls.append(len(inputs[0])))
    discover(["a b c"] * 7, model=model, tokenizer=bert[1], layers=[1], **ALL)
    assert calls and 7 not in calls  # only the small batches that check the model


def test_a_checkpoint_with_a_task_head(discover, bert, tmp_path):
    tuned = hf.BertForTokenClassification(bert[0].config).eval()
    tuned.save_pretrained(tmp_path / "tuned")
    bert[1].save_pretrained(tmp_path / "tuned")
    assert_plain(discover(LINES, model=tmp_path / "tuned", **EXACT), tuned, bert[1])


def test_a_loaded_model_is_left_as_it_was(discover, bert):
    tuned = hf.BertForSequenceClassification(bert[0].config).train()
    before = copy.deepcopy(tuned.state_dict())
    run = discover(LINES, model=tuned, tokenizer=bert[1], **EXACT)
    assert tuned.training and type(tuned.bert.encoder.layer[0].output.dense) is torch.nn.Linear
    assert all(torch.equal(tensor, before[name]) for name, tensor in tuned.state_dict().items())
    assert_plain(run, tuned.eval(), bert[1])


def test_an_erased_word_is_counted_and_moves_no_other(discover, bert):
    run = discover(["tea \u200b cup", "茶 cup"], **EXACT)
    assert [(t["position"], t["word"]) for t in run.tokens().to_pylist()][:2] == [(0, "tea"), (2, "cup")]
    assert_plain(run, *bert)
    assert "1 occurrence(s) of words such as '\\u200b': the tokenizer erases" in run.notes[0]
    assert "1 occurrence(s) of words such as '茶'" in run.notes[1]


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlnet"])
def test_control_tokens_in_the_text_are_text(kind):
    _, tokenizer = tiny.build(kind)
    pieces, lengths = Splitter(tokenizer).split(tokenizer.all_special_tokens)
    assert lengths.min() > 1 and not set(pieces) & (set(tokenizer.all_special_ids) - {tokenizer.unk_token_id})


def test_the_last_word_of_a_long_sentence_gets_a_full_window(discover, bert):
    run = discover([" ".join(["the"] * 600 + ["bank"])], layers=[3], **EXACT)
    window = ["the"] * (tiny.LENGTH - 3) + ["bank"]
    np.testing.assert_allclose(run.vectors(3)[600], tiny.plain_vectors(*bert, window)[len(window) - 1][3], atol=2e-4)
    assert any("1 sentence(s) exceed the model's length" in note for note in run.notes)


def test_roberta_windows_leave_room_for_its_position_offset_and_huge_words_are_counted(discover):
    model, tokenizer = tiny.build("roberta")
    run = discover(["the " * 200 + "qz" * 200 + " end"], model=model, tokenizer=tokenizer, layers=[3], **ALL)
    assert np.linalg.norm(run.vectors(3), axis=1).min() > 1
    assert any("1 word(s) exceed" in note for note in run.notes)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 16), st.booleans()), min_size=1, max_size=60), st.sampled_from([1, 4, 16]))
def test_windows_hold_each_chosen_word_once_with_context(words, longest):
    room = 16
    lengths = np.minimum([length for length, _ in words], longest)
    edge = np.r_[0, np.cumsum(lengths)]
    positions = np.flatnonzero([chosen and length for length, chosen in words])
    rows = []
    for begin, end, first, stop in _windows(edge, edge[positions], edge[positions + 1], 0, room):
        assert end - begin <= room and begin in edge and end in edge
        for word in positions[first:stop]:
            margin = room // 4 * (longest == 1)
            assert begin <= max(0, edge[word] - margin) and min(edge[-1], edge[word + 1] + margin) <= end
        rows += range(first, stop)
    assert rows == list(range(len(positions)))


def test_a_short_sentence_beside_a_long_one_in_half_precision(discover, bert, monkeypatch):
    monkeypatch.setattr("lc_ray.encode.encoder._CPU_BATCH", (1024, 1.0))
    run = discover(["Go .", "the " * 200], dtype="float16", layers=[3], **ALL)
    alone = tiny.plain_vectors(*bert, ["Go", "."])
    np.testing.assert_allclose(run.vectors(3)[:2], [alone[0][3], alone[1][3]], rtol=0.05, atol=0.05)


def test_batches_shrink_when_memory_runs_out(discover, bert, monkeypatch):
    real = Layers.run

    def cramped(self, inputs, *rest):
        if inputs["input_ids"].numel() > 70:
            raise torch.OutOfMemoryError("CUDA out of memory")
        real(self, inputs, *rest)

    monkeypatch.setattr(Layers, "run", cramped)
    run = discover([f"the {n} of a bank" for n in range(10, 90)], layers=[2], shard_size=30, **EXACT)
    assert_plain(run, *bert)
    assert any("ran out of memory" in note for note in run.notes)


def test_extraction_leaves_torch_its_threads(discover):
    before = torch.get_num_threads()
    discover(LINES, layers=[1], **ALL)
    with ThreadPoolExecutor(1) as new_thread:
        assert torch.get_num_threads() == new_thread.submit(torch.get_num_threads).result() == before


def test_a_value_that_is_not_finite_stops_the_run_and_names_the_sentence(discover, bert):
    model = copy.deepcopy(bert[0])
    model.embeddings.LayerNorm.weight.data *= 1e6
    with pytest.raises(InputError, match=r"not finite.*line 1: 'her 42nd e-bike'.*--dtype bfloat16"):
        discover(LINES, model=model, tokenizer=bert[1], layers=[0], dtype="float16", **ALL)


def test_outlier_dimensions_and_first_positions_are_warned_of(discover, tmp_path):
    model, tokenizer = tiny.build("gpt2")
    model.wpe.weight.data[0, 5] = 500
    options = {"model": model, "tokenizer": tokenizer, "layers": [0], **ALL}
    notes = " ".join(discover(tiny.SAMPLE[:20], normalize="none", **options).notes)
    assert "1 dimension(s) at layer 0" in notes and "first words" in notes and "--drop-first-word" in notes
    assert not any("variance" in note for note in discover(None, normalize="standardize", **options).notes)


def test_incomplete_model_folders_are_refused(discover, bert, tmp_path):
    folder = tmp_path / "model"
    bert[0].save_pretrained(folder)
    with pytest.raises(InputError, match="tokenizer"):
        discover(LINES, model=folder, **ALL)
    bert[1].save_pretrained(folder)
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 4}))
    with pytest.raises(InputError, match=r"lacks \d+ of its model's weights"):
        discover(LINES, model=folder, **ALL)


def test_a_models_own_code_runs_only_when_asked(discover, bert, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    folder = tmp_path / "custom"
    for part in bert:
        part.save_pretrained(folder)
    (folder / "own.py").write_text(
        f"import pathlib, transformers\npathlib.Path({str(tmp_path / 'ran')!r}).touch()\n"
        "class Config(transformers.BertConfig):\n    model_type = 'own'\n"
        "class Model(transformers.BertModel):\n    config_class = Config\n"
    )
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | own))
    with pytest.raises(InputError, match="--trust-remote-code"):
        discover(LINES, model=folder, **ALL)
    assert not (tmp_path / "ran").exists()
    assert_plain(discover(LINES, model=folder, trust_remote_code=True, **EXACT), *bert)


def test_extraction_and_ward_need_neither_ray_dask_nor_pydantic():
    block = "import sys; sys.modules.update(ray=None, dask=None, pydantic=None)"
    code = f"{block}; import lc_ray.stages.vector_worker, lc_ray; print(lc_ray.ward([[0.0], [2.0]])[0, 2])"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "2.0\n"


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-4), ("auto", 0.05)])
def test_on_a_gpu(cuda, discover, bert, dtype, tolerance):
    options = {"dtype": dtype, "layers": [3], "shard_size": 4, "keep_all": False}
    run = discover(tiny.SAMPLE[:12], device=cuda, **EXACT | options)
    assert_plain(run, *bert, tolerance=tolerance)


@pytest.mark.models
@pytest.mark.parametrize(
    "name",
    [
        "google-bert/bert-base-cased",
        "FacebookAI/roberta-base",
        "openai-community/gpt2",
        "answerdotai/ModernBERT-base",
        "dslim/bert-base-NER",
        "sentence-transformers/all-MiniLM-L6-v2",
    ],
)
def test_real_models(discover, tmp_path, monkeypatch, name):
    try:
        model = hf.AutoModel.from_pretrained(name).eval()
        tokenizer = hf.AutoTokenizer.from_pretrained(name)
    except Exception as error:  # The libraries raise many kinds for a failed download. No code of ours has run yet.
        pytest.skip(f"couldn't download {name}: {error}")
    # From here on, a hub that stops answering can't fail the test.
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    depth = model.config.num_hidden_layers
    lines = [*LINES, "say [SEP] or <s> or <|endoftext|>", *tiny.SAMPLE[:8]]
    runs = [
        discover(lines, tmp_path / str(n), model=name, layers=[0, depth // 2, n], device="cpu", **ALL)
        for n in (depth // 2 + 1, depth)
    ]
    expected = tiny.expected_vectors(runs[0], model, tokenizer)
    for run in runs:
        assert not any("early" in note for note in run.notes)
        for layer in run.layers:
            error = np.linalg.norm(run.vectors(layer) - expected[layer], axis=1)
            assert (error <= 2**-11 * np.linalg.norm(expected[layer], axis=1)).all()


@pytest.mark.models
def test_the_concepts_of_MiniLM_are_those_of_its_own_sentence_vectors(discover):
    from scipy.cluster.hierarchy import fcluster, linkage
    from sentence_transformers import SentenceTransformer
    from sklearn.metrics import adjusted_rand_score

    name = "sentence-transformers/all-MiniLM-L6-v2"
    texts = [*tiny.SAMPLE[:150], " ".join(tiny.SAMPLE[:40])]
    run = discover(texts, model=name, unit="sentence", layers=[6], k=15)
    own = SentenceTransformer(name, device="cpu").encode(texts)
    np.testing.assert_allclose(run.vectors(6), own, atol=1e-3)
    assert adjusted_rand_score(run.concepts(6), fcluster(linkage(own, "ward"), 15, "maxclust")) > 0.99
