"""A corpus format is one file in a folder, and every list of suffixes follows from that folder."""

import sys

import fsspec
import pytest

from lc_ray import InputError
from lc_ray.corpus import formats

SMALL = {"keep_all": True, "layers": [0], "k": 2}
SUBTITLES = """
from lc_ray.corpus.formats import Format
from lc_ray.corpus.readers import CorpusFile
from lc_ray.corpus.text import read_lines


def open_subtitles(url, encoding, reading):
    def sentences(tally):
        for number, line in read_lines(url, encoding):
            if line[:1].isalpha():
                yield {"line": number, "text": line}

    return CorpusFile(url, reading, sentences)


FORMAT = Format("subtitles", "SubRip subtitles", open_subtitles, suffixes=(".srt",))
"""


@pytest.fixture
def subtitle_format(tmp_path, monkeypatch):
    """Add one file to the folder of formats."""
    folder = tmp_path / "formats"
    folder.mkdir()
    (folder / "subtitles.py").write_text(SUBTITLES)
    monkeypatch.setattr(formats, "__path__", [*formats.__path__, str(folder)])
    formats.all_formats.cache_clear()
    yield
    formats.all_formats.cache_clear()
    sys.modules.pop("lc_ray.corpus.formats.subtitles", None)


def test_a_new_format_is_one_file(subtitle_format, discover, tmp_path):
    path = tmp_path / "film.srt"
    path.write_text("1\n00:01 --> 00:02\nGo home .\n\n2\n00:03 --> 00:04\nStay here .\n")
    assert discover(path, **SMALL).sentences()["text"].to_pylist() == ["Go home .", "Stay here ."]
    with pytest.raises(InputError, match=r"absent\.srt doesn't exist"):
        discover(["absent.srt"], **SMALL)


@pytest.mark.parametrize("suffix", [".json", ".ndjson", ".txt.bz2", ".txt.xz", ".jsonl", ".TXT"])
def test_a_list_of_urls_is_not_taken_for_sentences(discover, tmp_path, suffix):
    url = f"file://{tmp_path}/corpus{suffix}"
    with fsspec.open(url, "wt", compression="infer") as file:
        file.write('"Go home ."' if "json" in suffix else "Go home .")
    assert discover([url], **SMALL).sentences()["text"].to_pylist() == ["Go home ."]


def test_no_two_formats_claim_one_suffix():
    suffixes = [suffix for declared in formats.all_formats().values() for suffix in declared.suffixes]
    assert len(suffixes) == len(set(suffixes))
