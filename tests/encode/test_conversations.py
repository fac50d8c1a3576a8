"""Conversations, against `apply_chat_template` and the whole model."""

import json
import re
import shutil
from datetime import datetime

import fsspec
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny
from transformers.utils import chat_template_utils

import lc_ray
from lc_ray.corpus.chat import MESSAGES, as_text_rows
from lc_ray.corpus.chat_forms import form_of
from lc_ray.encode.chat_templates import DATE, ChatTemplate

EXACT = {"keep_all": True, "drop_first_word": False, "store_dtype": "float32", "layers": [2], "k": 2, "tagset": "role"}
# It writes tools, calls and a date, quotes a tool's answer, and keeps the reasoning of the last turn alone.
AGENT = """\
{% if tools %}<s>{{ tools | map(attribute="name") | join }}</s>{% endif %}{{ mood }}
{%- for message in messages %}<s>{{ message.name }}
{%- set content = message.content or "" %}
{%- if message.role == "tool" %}{{ content | tojson }}
{%- elif '</think>' in content and not loop.last %}{{ content.split('</think>')[-1] | trim }}
{%- else %}{{ message.reasoning_content }}{{ content | trim }}{% endif %}
{%- if "tool_calls" in message %}{{ message.tool_calls[0].arguments | tojson }}{% endif %}</s>{% endfor %}"""
SYSTEM_LAST = "{% for message in messages[1:] + messages[:1] %}{{ message.content }} </s>{% endfor %}"


def said(role, content, **others):
    return {"role": role, "content": content, **others}


CALL = {
    "tools": [{"name": "map"}],
    "messages": [
        said("user", "Go", name="Al"),
        said("assistant", None, tool_calls=[{"arguments": {"a": 1}}]),
        said("tool", "No\nway"),
    ],
}
OTHER_CALL = {"messages": [said("user", "Stop"), said("assistant", "So", tool_calls=[{"arguments": {"b": 2}}])]}
THOUGHT = {"messages": [said("assistant", "<think>early</think> It is"), said("assistant", "<think>late</think>so")]}
FIELD = {"messages": [said("assistant", "yes", reasoning_content="hm ")], "chat_template_kwargs": {"mood": "!"}}


@pytest.fixture(scope="module")
def decoder():
    return tiny.build("gpt2")


def saved(decoder, template, folder):
    model, tokenizer = decoder
    tokenizer.chat_template = template
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def by_library(tokenizer, row):
    arguments = row.get("chat_template_kwargs", {})
    return tokenizer.apply_chat_template(row["messages"], tools=row.get("tools"), tokenize=False, **arguments)


def expected(run, rows, decoder):
    """Each word is in its conversation once."""
    vectors = []
    for token in run.tokens().to_pylist():
        text = by_library(decoder[1], rows[token["sentence_id"]])
        start = text.index(token["word"])
        vectors.append(tiny.vector_by_offsets(*decoder, text, start, start + len(token["word"]), 2))
    return np.stack(vectors)


def written_out(decoder, template, row):
    ((_, stored),) = as_text_rows([(1, row)], "a.jsonl", form_of([row]), False)
    words = re.findall(r"\w+|\S", stored["text"])
    conversation, places = ChatTemplate(decoder[1], template).with_words(stored[MESSAGES], words)
    return conversation, [conversation.text[start:stop] for start, stop in places if start >= 0]


@pytest.mark.parametrize("form", ["jsonl", "parquet", "tools as text"])
def test_the_model_reads_every_field_as_the_library_writes_it(form, decoder, discover, tmp_path):
    rows = [CALL, OTHER_CALL, THOUGHT, FIELD]
    corpus = write_rows(tmp_path / "a.jsonl", rows)
    if form == "parquet":
        corpus = tmp_path / "a.parquet"
        pq.write_table(pa.Table.from_struct_array(pa.array(rows)), corpus)
    elif form == "tools as text":
        write_rows(corpus, [CALL | {"tools": json.dumps(CALL["tools"], indent=1)}, *rows[1:]])
    run = discover(corpus, model=saved(decoder, AGENT, tmp_path / "model"), **EXACT)
    assert run.tokens()["word"].to_pylist() == ["Go", "No", "way", "Stop", "So", "It", "is", "late", "so", "yes"]
    np.testing.assert_allclose(run.vectors(2), expected(run, rows, decoder), atol=1e-4)
    assert any(note.startswith("15 word(s) of the messages are left out") for note in run.notes)


def test_a_bcn_leaves_out_the_same_words(decoder, discover, tmp_path):
    rows = [{"messages": [said("user", text[:20]), *THOUGHT["messages"]]} for text in tiny.SAMPLE[:100]]
    corpus = write_rows(tmp_path / "a.jsonl", rows)
    run = discover(corpus, model=saved(decoder, AGENT, tmp_path / "model"), **EXACT)
    lc_ray.train_classifier(run, progress=False)
    options = {"threshold": 0, "include_training": True, "words": "all", "progress": False}
    summary = lc_ray.build_bcn(run, corpus, tmp_path / "bcn", **options)
    instances = pd.read_parquet(tmp_path / "bcn/instances")
    assert set(instances["word"]) == set(run.tokens()["word"].to_pylist())
    assert any("word(s) of the messages are left out" in note for note in summary["notes"])


def test_a_templates_date_is_the_same_every_day(decoder, monkeypatch):
    template = "\n  {% if strftime_now is defined %}{{ strftime_now('%d %b %Y, %A %H:%M') }}{% endif %}" + SYSTEM_LAST
    ours, _ = written_out(decoder, template, OTHER_CALL)

    class ThatDay(datetime):
        now = staticmethod(lambda: DATE)

    monkeypatch.setattr(chat_template_utils, "datetime", ThatDay)
    assert ours.text == decoder[1].apply_chat_template(OTHER_CALL["messages"], chat_template=template, tokenize=False)
    assert "26 Jul 2024" in ours.text


@pytest.mark.parametrize(
    ("template", "content", "text", "words", "is_adapted"),
    [
        ("{{ '>' + messages[0].content }}", [{"type": "text", "value": "a b"}], ">a b", "a b", True),
        ("{{ messages[0].content }}", [{"type": "text", "text": "a b"}], "a b", "a b", True),
        ("{% for part in messages[0].content %}{{ part.text }}{% endfor %}", "a b", "a b", "a b", True),
        ("{{ '>' + messages[0].content }}", None, ">", "", True),
        ("{{ messages[0].content }}", None, "", "", False),
        ("{{ messages[0].content.replace('\\n\\n', '\\n') }}", "a\n\nb c", "a\nb c", "a b c", False),
        ("{{ messages[0].content.replace('/quiet', '') | trim }}!", "a b /quiet", "a b!", "a b", False),
        (
            "{{ 'on: ' if messages[0].content == 'a b' else 'b ' }}{{ messages[0].content }}",
            "a b",
            "on: a b",
            "a b",
            False,
        ),
        ("{{ messages[0].content }}|{{ messages[0].content }}", "a", "a|a", "a", False),
    ],
)
def test_words_are_found_whatever_the_template_does(template, content, text, words, is_adapted, decoder):
    conversation, found = written_out(decoder, template, {"messages": [said("user", content)]})
    assert conversation.text == text
    assert found == words.split()
    assert conversation.is_adapted == is_adapted


@pytest.mark.parametrize("template", ["{{ messages[0].content | tojson }}", "{{ '' + messages[0].content }}"])
def test_a_tool_may_answer_with_data(template, decoder):
    row = {"messages": [said("tool", {"degrees": 22}), said("assistant", "Warm")]}
    conversation, found = written_out(decoder, template + "{{ messages[1].content }}", row)
    assert conversation.text == '{"degrees": 22}Warm'
    assert found == ["Warm"]


def test_messages_in_another_order_keep_their_own_vectors_in_a_long_conversation(decoder, discover, tmp_path):
    row = {"messages": [said("system", "Zed"), said("user", "Who " + "a " * 90)]}
    folder = saved(decoder, SYSTEM_LAST, tmp_path / "model")
    run = discover(write_rows(tmp_path / "a.jsonl", [row]), model=folder, **EXACT)
    assert any("overlapping windows" in note for note in run.notes)
    assert run.tokens()["word"].to_pylist()[:2] == ["Zed", "Who"]
    np.testing.assert_allclose(run.vectors(2)[1], tiny.vector_by_offsets(*decoder, "Who a", 0, 3, 2), atol=1e-4)


def test_a_model_may_have_another_template_for_tools_and_lie_in_a_bucket(decoder, discover, tmp_path):
    templates = {"default": "{{ messages[0].content }}", "tool_use": "{{ tools[0].name }} {{ messages[0].content }}"}
    bucket = f"memory://{tmp_path.name}/model"
    fsspec.filesystem("memory").put(saved(decoder, templates, tmp_path / "model"), bucket, recursive=True)
    rows = [CALL, OTHER_CALL]
    run = discover(write_rows(tmp_path / "a.jsonl", rows), model=bucket, **EXACT)
    np.testing.assert_allclose(run.vectors(2), expected(run, rows, decoder), atol=1e-4)


def test_an_edited_template_gives_new_vectors_only_once_the_model_is_named_again(decoder, discover, tmp_path):
    rows = [OTHER_CALL, FIELD]
    folder = saved(decoder, AGENT, tmp_path / "model")
    before = discover(write_rows(tmp_path / "a.jsonl", rows), model=folder, **EXACT).vectors(2)
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    saved(decoder, SYSTEM_LAST, tmp_path / "model")
    resumed = lc_ray.discover(None, tmp_path / "copy", layers=[1, 2], progress=False)
    assert np.array_equal(resumed.vectors(2), before)
    run = discover(None, model=folder)
    np.testing.assert_allclose(run.vectors(2), expected(run, rows, decoder), atol=1e-4)


def test_conversations_come_before_other_text_only_for_a_model_with_a_template(decoder, discover, tmp_path):
    corpus = write_rows(tmp_path / "a.jsonl", [OTHER_CALL | {"prompt": "One two three"}])
    settings = EXACT | {"tagset": "casing"}
    chat = discover(corpus, tmp_path / "chat", model=saved(decoder, AGENT, tmp_path / "one"), **settings)
    assert chat.tokens()["word"].to_pylist() == ["Stop", "So"]
    base = discover(corpus, tmp_path / "base", model=saved(decoder, None, tmp_path / "other"), **settings)
    assert base.tokens()["word"].to_pylist() == ["One", "two", "three"]
