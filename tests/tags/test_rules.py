"""A tag rule is one file in a folder, and the list of built-in tag sets follows from that folder."""

import json
import subprocess
import sys

import pytest

from lc_ray.tags.catalogue import AFFIX_SETS, BUILT_IN

DIGITS = """
from lc_ray.tags.rules import Rule


def _tag(batch, tagset):
    return batch.tag_by_type(lambda word: ["number"] if word.isdigit() else [])


RULE = Rule("digits", "Written in digits", _tag)
"""
# The tag sets are listed once in a process, so the folder must be added in a new one.
RUN = """
import json
import sys

import lc_ray
import lc_ray.tags.rules

folder, model, output = sys.argv[1:]
lc_ray.tags.rules.__path__.append(folder)
run = lc_ray.discover(["We saw 12 geese ."], output, model=model, keep_all=True, layers=[0], k=2, engine="local")
print(json.dumps(run.tags("digits").to_pydict()))
"""


@pytest.mark.slow
def test_a_new_rule_is_one_file(tmp_path, model_dir):
    folder = tmp_path / "rules"
    folder.mkdir()
    (folder / "digits.py").write_text(DIGITS)
    command = [sys.executable, "-c", RUN, str(folder), str(model_dir), str(tmp_path / "run")]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert json.loads(output) == {"token_id": [2], "tag": ["number"]}


def test_the_built_in_tag_sets_keep_their_order():
    released = ["ngram", "prefix", "suffix", "casing", "first_word", "last_word", "pos", "pos_coarse", "wordnet"]
    assert [name for name in BUILT_IN if name in released] == released
    assert AFFIX_SETS == ("prefix", "suffix")
