"""Corpora as they are published: each form gives the sentences of a clean file, and packaging gives none."""

import gzip
import io
import json

import hub
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
import tiny
from backports import zstd

import lc_ray
from lc_ray import InputError
from lc_ray.corpus.chat import MESSAGES
from lc_ray.encode.reading import Reading
from lc_ray.settings import ReadSettings
from lc_ray.stages import ingest
from lc_ray.stages.sources import named_sources
from lc_ray.store.folder import Folder

TEXTS = ["The kiln was cold.", "Nobody lit it, sadly.", "NA", "Rain fell on the café."]
TABLE = pa.table({"id": ["a", "b", "c", "d"], "text": TEXTS})
LINES = "".join(json.dumps({"text": text}) + "\n" for text in TEXTS)
TURNS = [{"role": "user", "content": "Hot?\n\nThe kiln"}, {"role": "assistant", "content": "No."}]


@pytest.fixture
def read(tmp_path):
    """Read a corpus as every command does. Return its sentences, and the notes."""

    def call(corpus, **settings):
        folder = Folder(tmp_path / "out")
        results = list(map(ingest.read_source, named_sources(folder, corpus, ReadSettings(**settings), Reading())))
        rows = [row for result in results for part in result.parts for row in folder.get_table(part.file).to_pylist()]
        return pd.DataFrame(rows), " ".join(ingest.reading_notes(results))

    return call


def wet(pages):
    records = [("warcinfo", "", "software: none\n"), *(("conversion", *page) for page in pages)]
    head = "WARC/1.0\r\nWARC-Type: {}\r\nWARC-Target-URI: {}\r\nContent-Length: {}\r\n\r\n"
    return [(head.format(kind, url, len(text.encode())) + text + "\r\n\r\n").encode() for kind, url, text in records]


def parquet_bytes(table):
    pq.write_table(table, sink := io.BytesIO())
    return sink.getvalue()


def write_workbook(path):
    book = openpyxl.Workbook()
    for row in [["A title"], [], ["Id", "Text"], *enumerate(TEXTS)]:
        book.active.append(row)
    book.create_sheet("Later").append(["text"])
    book.save(path)


WRITERS = {
    "a.jsonl.zst": lambda path: path.write_bytes(zstd.compress(LINES[:9].encode()) + zstd.compress(LINES[9:].encode())),
    "a.txt.zst": lambda path: path.write_bytes(zstd.compress("\n".join(TEXTS).encode())),
    "a.feather": lambda path: pyarrow.feather.write_feather(TABLE, path),
    "a.xlsx": write_workbook,
    "a.warc.wet.gz": lambda path: path.write_bytes(b"".join(map(gzip.compress, wet([("u", "\n".join(TEXTS))])))),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_form_gives_the_same_sentences_and_a_cut_one_is_refused(name, read, tmp_path):
    path = tmp_path / name
    WRITERS[name](path)
    sentences, notes = read(path)
    assert sentences["text"].tolist() == TEXTS
    assert ("Save Later as" in notes) == (name == "a.xlsx")
    for damaged in (path.read_bytes()[:-30], b"Plain words, under another name.\n" * 3):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=name):
            read(path)


def test_a_pages_sentences_have_its_address(read, tmp_path):
    path = tmp_path / "a.wet"
    path.write_bytes(b"".join(wet([("http://a.test/", "A heading\nOne. Two."), ("http://b.test/", "Three.")])))
    sentences, _ = read(path, split_sentences=True)
    assert sentences["text"].tolist() == ["A heading", "One.", "Two.", "Three."]
    assert sentences["url"].tolist() == ["http://a.test/"] * 3 + ["http://b.test/"]


@pytest.mark.parametrize("table", [TABLE, TABLE.to_pandas(), TABLE.to_pydict(), TABLE.to_pandas().astype("category")])
def test_a_table_in_python_is_read_by_its_rows(table, read):
    sentences, _ = read(table)
    assert sentences[["id", "text"]].values.tolist() == TABLE.to_pandas().values.tolist()


def test_a_data_frame_makes_a_run_and_a_bcn_and_an_edited_one_is_read_again(discover, tmp_path):
    frame = pd.DataFrame({"text": tiny.SAMPLE[:80], "label": ["yes", "YES", "no", "no"] * 20})
    run = discover(frame, layers=[1], k=4, tagset="label")
    assert any("only in letter case" in note for note in run.notes)
    assert lc_ray.status(discover(frame))["computed"] == []
    assert lc_ray.status(discover(None))["computed"] == []
    lc_ray.train_classifier(run, progress=False)
    assert lc_ray.build_bcn(run, TABLE.to_pandas(), tmp_path / "bcn", progress=False)["sentences"] == len(TEXTS)
    assert discover(frame.iloc[1:]).sentences().num_rows == 79


@pytest.mark.slow
def test_data_sets_of_hugging_face_keep_their_classes_names(read, tmp_path):
    import datasets

    features = datasets.Features({"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["no", "yes"])})
    data = datasets.Dataset.from_dict({"text": TEXTS, "label": [0, 1, 1, 0]}, features)
    splits = datasets.DatasetDict({"test": data.select([0]), "train": data.select([1, 2, 3])})
    splits.save_to_disk(tmp_path / "saved")
    for corpus in (data, data.to_iterable_dataset(), splits, tmp_path / "saved"):
        sentences, notes = read(corpus)
        assert sentences["text"].tolist() == TEXTS
        assert sentences["label"].tolist() == ["no", "yes", "yes", "no"]
    assert "the splits test, train" in notes


def test_a_folders_packaging_is_left_out_and_counted(read, tmp_path):
    folder = tmp_path / "set"
    (folder / "data").mkdir(parents=True)
    for name in ("README.md", "LICENSE", "dataset_infos.json", "load.py"):
        (folder / name).write_text("Not a sentence.")
    with pytest.raises(InputError, match="holds no data"):
        read(folder)
    pq.write_table(TABLE, folder / "data/train-0.parquet")
    sentences, notes = read(folder)
    assert sentences["text"].tolist() == TEXTS
    assert "4 file(s)" in notes
    assert read(folder / "README.md")[0]["text"].tolist() == ["Not a sentence."]


PACKAGING = {
    "JSON": LINES,
    "JSON, ": json.dumps(TABLE.to_pylist(), indent=1),
    "JSON, such": json.dumps(TABLE.to_pylist()),
    "printed lists": "".join(f"{text.split()}\n" for text in TEXTS),
    "HTML": "<html>\n<body>\n" + "".join(f'<p class="a">{text}</p>\n' for text in TEXTS),
    "headers": b"".join(wet([("u", text) for text in TEXTS])).decode(),
    "subtitles": "".join(f"1\n00:00:01,000 --> 00:00:02,000\n{text}\n\n" for text in TEXTS),
    "--read-as csv": TABLE.to_pandas().to_csv(index=False),
    "ids": ("0123456789abcdef" * 2 + "\n") * 4,
    "addresses": "https://a.test/page\n" * 4,
    "numbers": "0.1 0.2 -0.3 4e-5\n" * 4,
}


@pytest.mark.parametrize("kind", PACKAGING)
def test_packaging_is_refused_unless_it_is_asked_for(kind, read, tmp_path):
    path = tmp_path / "part-0"
    path.write_text(PACKAGING[kind], newline="")
    with pytest.raises(InputError, match=f"{kind}.*--read-as text"):
        read(path)
    assert len(read(path, read_as="text")[0]) == sum(bool(line.strip()) for line in PACKAGING[kind].splitlines())


def test_packaging_inside_a_column_or_a_list_is_refused_too(read):
    with pytest.raises(InputError, match="holds JSON"):
        read({"text": LINES.splitlines()})
    with pytest.raises(InputError, match="holds JSON"):
        read(LINES.splitlines())


@pytest.mark.parametrize(
    "lines",
    [
        tiny.SAMPLE[:200],
        ['"Stop": that was all.', '"Go": so we went.', "[Laughs] No.", "<s> a b </s>"],
        ["Q: Why, then?", "A: Because, well.", "Q: Oh, really?"],
        ["Good film.<br /><br />See it.", "Bad film.<br />Skip it.", "It cost <b>far</b> too much."],
        ["1,000 came.", "2,000 left.", "Then 3,500 more."],
    ],
)
def test_text_with_a_little_punctuation_is_text(lines, read):
    assert len(read(lines)[0]) == len(lines)


@pytest.mark.parametrize("kind", [list, np.array])
def test_printed_lists_in_csv_are_words_with_their_tags(kind, read, tmp_path):
    words = [["It", "'s", '"', "a", "\\", ","], ["word"] * 30]
    tags = [[0, 1, 0, 0, 0, -1], [2] * 30]
    columns = {"tokens": [str(kind(row)) for row in words], "ner_tags": [str(kind(row)) for row in tags]}
    pd.DataFrame(columns).to_csv(tmp_path / "a.csv", index=False)
    sentences, _ = read(tmp_path / "a.csv")
    assert sentences["words"].tolist() == words
    assert sentences["ner_tags"].tolist() == [list(map(str, row)) for row in tags]


def test_a_comment_as_wide_as_the_columns_is_no_word_and_the_word_hash_is_one(read, tmp_path):
    (tmp_path / "a.conll").write_text("# id 7\tlang=en\nkiln _ _ O\n\n# sent is here\n# _ _ B-SYM\n1 _ _ O\n")
    assert read(tmp_path / "a.conll")[0]["words"].tolist() == [["kiln"], ["#", "1"]]


@pytest.mark.parametrize(
    "row",
    [
        {"conversations": [{"from": "human", "value": "Hot?\n\nThe kiln"}, {"from": "gpt", "value": "No."}]},
        {"conversation": TURNS},
        {"messages": json.dumps(TURNS)},
        {"messages": str(TURNS)},
        {"messages": list(map(json.dumps, TURNS))},
        {"prompt": TURNS[:1], "completion": TURNS[1:]},
        {"prompt": "Hot?\n\nThe kiln", "completion": "No."},
        {"instruction": "Hot?", "input": "The kiln", "output": "No."},
    ],
)
def test_each_form_of_conversation_gives_the_same_messages(row, read, tmp_path):
    (tmp_path / "a.jsonl").write_text(json.dumps(row) + "\n" + json.dumps(row | {"system": "Be brief and be kind."}))
    found = list(map(json.loads, read(tmp_path / "a.jsonl")[0][MESSAGES]))
    assert found == [TURNS, [{"role": "system", "content": "Be brief and be kind."}, *TURNS]]


@pytest.mark.parametrize("message", [{"role": "user", "text": "Hi"}, {"role": "user", "content": [{"type": "text"}]}])
def test_a_message_that_cannot_be_read_is_refused(message, read):
    with pytest.raises(InputError, match="line 1 has"):
        read({"messages": [[message]]})


@pytest.fixture
def stand_in(served_hub):
    shards = {f"data/train-{row}.parquet": parquet_bytes(TABLE.slice(row, 1)) for row in range(len(TEXTS))}
    served_hub.sets["town/kiln"] = shards | {"README.md": b"# Kiln"}
    return served_hub


@pytest.mark.parametrize("files", ["/data/*.parquet", ""])
def test_a_data_set_on_the_hub_is_read_whole_through_pages_and_rate_limits(files, stand_in, read):
    stand_in.limited = {"revision", "tree", "later page", "resolve"}
    assert read(f"hf://datasets/town/kiln{files}")[0]["text"].tolist() == TEXTS
    assert not stand_in.limited


def test_the_hubs_refusals_name_their_causes(stand_in, read, monkeypatch):
    with pytest.raises(InputError, match="has no data set at"):
        read("hf://datasets/town/other/*.parquet")
    stand_in.gated = {"town/kiln"}
    with pytest.raises(InputError, match=r"gated data set.*HF_TOKEN"):
        read("hf://datasets/town/kiln/data")
    monkeypatch.setenv("HF_TOKEN", hub.TOKEN)
    assert read("hf://datasets/town/kiln/data")[0]["text"].tolist() == TEXTS


def test_a_file_on_the_hub_that_changes_is_read_again_although_its_size_is_the_same(stand_in, tmp_path):
    slots = set()
    for text in (b"One day.", b"One way."):
        stand_in.sets["town/kiln"]["a.txt"] = text
        (source,) = named_sources(Folder(tmp_path), "hf://datasets/town/kiln/a.txt", ReadSettings(), Reading())
        slots.add(source.slot.path)
    assert len(slots) == 2
