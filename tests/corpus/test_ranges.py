"""A large file that is read in ranges must give the blocks, the digest and the errors of one reader."""

import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import tiny

from lc_ray import InputError, engine
from lc_ray.corpus import ranges, readers
from lc_ray.encode.reading import Reading
from lc_ray.engine.local import LocalEngine
from lc_ray.progress import Reporter
from lc_ray.run.tables import read_table
from lc_ray.settings import ReadSettings
from lc_ray.stages import ingest
from lc_ray.stages.sources import Files, named_sources
from lc_ray.store.folder import Folder

LINES = [*tiny.SAMPLE[:40], "", "  ", "\ufeffcafe\u0301 au lait", "x" * 10_001, *tiny.SAMPLE[40:60]]
ROWS = [{"text": line, "topic": str(number % 3)} for number, line in enumerate(LINES)]
TEXT = "\n".join(LINES).encode()
FILES = {
    "plain.txt": TEXT + b"\n",
    "windows.txt": b"\xef\xbb\xbf" + TEXT.replace(b"\n", b"\r\n"),
    "mixed.txt": TEXT.replace(b".\n", b".\r"),
    "packed.txt.gz": gzip.compress(TEXT),
    "rows.jsonl": "\n\n".join(map(json.dumps, ROWS)).encode(),
}


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(ranges, "RANGE_BYTES", 700)
    monkeypatch.setattr(ranges, "_STEP_BYTES", 90)
    monkeypatch.setattr(readers, "BLOCK_SENTENCES", 9)
    monkeypatch.setattr(readers, "BLOCK_CHARACTERS", 650)
    monkeypatch.setattr(LocalEngine, "map_in_processes", LocalEngine.map)


def read(url, folder, monkeypatch, by_ranges, on=None, **settings):
    monkeypatch.setattr(ingest, "LARGE_BYTES", 0 if by_ranges else 2**40)
    folder = Folder(folder / str(by_ranges))
    sources = named_sources(folder, Files([str(url)]), ReadSettings(**settings), Reading())
    (result,) = ingest.read_sources(sources, on or LocalEngine(2, "cpu"), Reporter())
    edges = [(part.start, part.stop) for part in result.parts]
    return result.digest, result.info, edges, read_table(folder, result.parts).to_pylist()


@pytest.mark.parametrize(
    ("name", "in_bucket"),
    [*((name, False) for name in [*FILES, "rows.parquet"]), ("windows.txt", True), ("rows.parquet", True)],
)
def test_ranges_give_what_one_reader_gives(name, in_bucket, request, tmp_path, monkeypatch, capsys):
    url = tmp_path / name
    if name in FILES:
        url.write_bytes(FILES[name])
    else:
        pq.write_table(pa.Table.from_pylist(ROWS), url, row_group_size=25)
    if in_bucket:
        s3 = request.getfixturevalue("s3")
        monkeypatch.setattr(ranges, "RANGE_BYTES", 3000)
        monkeypatch.setattr(ranges, "_STEP_BYTES", 2500)
        s3.fs.put_file(str(url), url := f"{s3.bucket()}/{name}")
    expected = read(url, tmp_path, monkeypatch, False, skip_long_lines=True)
    assert read(url, tmp_path, monkeypatch, True, skip_long_lines=True) == expected
    assert expected[1]["left_out"]["too_long"] == 1 and len({stop - start for start, stop in expected[2][:-1]}) > 1
    assert "one process" not in capsys.readouterr().err


def test_a_line_that_ends_exactly_at_a_ranges_end_is_read_once(s3, tmp_path, monkeypatch):
    url = f"{s3.bucket()}/a.txt"
    s3.fs.pipe_file(url, b"one two\nsix ten\nred\n")
    for size in (7, 8, 9):
        monkeypatch.setattr(ranges, "RANGE_BYTES", size)
        assert b"".join(lines.read() for lines in ranges.line_ranges(url, "utf-8")) == b"one two\nsix ten\nred\n"


@pytest.mark.parametrize(("name", "fault"), [("a.txt", b"\0"), ("a.txt", b"\xff"), ("a.jsonl", b"{")])
def test_an_error_names_the_line_of_the_whole_file(name, fault, tmp_path, monkeypatch):
    line = b'{"text": "%s"}\r\n' % tiny.SAMPLE[0].encode()
    (tmp_path / name).write_bytes(line * 1500 + fault + b"\n" + line)
    monkeypatch.setattr(ranges, "RANGE_BYTES", 30_000)
    monkeypatch.setattr(readers, "BLOCK_CHARACTERS", 10**6)
    monkeypatch.setattr(readers, "BLOCK_SENTENCES", 500)
    messages = set()
    for by_ranges in (False, True):
        with pytest.raises(InputError, match=r"1501|not utf-8") as error:
            read(tmp_path / name, tmp_path, monkeypatch, by_ranges, read_as="text" if name == "a.txt" else None)
        messages.add(str(error.value))
    assert len(messages) == 1


@pytest.mark.parametrize(
    ("name", "content", "settings", "reason"),
    [
        ("a.txt", TEXT[:900].decode().encode("utf-16"), {"encoding": "utf-16"}, "it is in utf-16"),
        ("a.txt", TEXT[:900], {"split_sentences": True}, "--split-sentences"),
        ("a.txt", TEXT[:1500] + TEXT[:3000].replace(b"\n", b"\r"), {}, "no line feed"),
        ("a.json", json.dumps(ROWS[:20]).encode(), {}, "one JSON value"),
    ],
)
def test_a_file_without_ranges_is_read_whole_and_says_so(
    name, content, settings, reason, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(ranges, "_LONGEST_LINE_BYTES", 1000)
    (tmp_path / name).write_bytes(content)
    expected = read(tmp_path / name, tmp_path, monkeypatch, False, **settings)
    assert read(tmp_path / name, tmp_path, monkeypatch, True, **settings) == expected
    said = capsys.readouterr().err
    assert reason in said and said.count(f"Reading: {len(expected[3])} sentences") == 2


def test_rays_workers_read_the_ranges(shared_ray, tmp_path, monkeypatch):
    (tmp_path / "a.jsonl").write_bytes(FILES["rows.jsonl"])
    expected = read(tmp_path / "a.jsonl", tmp_path, monkeypatch, False, skip_long_lines=True)
    with engine.start("ray", None, 2, "cpu") as on_ray:
        assert read(tmp_path / "a.jsonl", tmp_path, monkeypatch, True, on_ray, skip_long_lines=True) == expected
