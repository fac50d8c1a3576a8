"""The tutorial's commands and Python run as they are printed, with a tiny model of BERT's depth in BERT's place."""

import re
import shlex
import shutil
from pathlib import Path

import tiny
import torch
import transformers

import lc_ray

ROOT = Path(__file__).parents[2]


def blocks():
    """Give the language and text of each `sh` and `python` block. A `console` block installs, and needs a network."""
    return re.findall(r"^```(sh|python)\n(.*?)^```", (ROOT / "docs/tutorial.md").read_text("utf-8"), re.S | re.M)


def save_model(folder):
    tokenizer = tiny.wordpiece()
    sizes = tiny.SIZES | {"num_hidden_layers": 12}
    torch.manual_seed(0)
    transformers.BertModel(transformers.BertConfig(**sizes, vocab_size=len(tokenizer))).save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def test_the_tutorial_runs(cli, tmp_path, monkeypatch, capsys):
    save_model(tmp_path / "model")
    monkeypatch.chdir(tmp_path)
    variables = {}
    printed = ""
    for language, text in blocks():
        if language == "python":
            exec(text, variables)
            printed += capsys.readouterr().out
            continue
        for program, *arguments in map(shlex.split, text.splitlines()):
            if program == "cp":
                shutil.copy(ROOT / arguments[0], arguments[1])
                continue
            assert program == "lc-ray"
            outcome = cli(*arguments, *(["--model", "model"] if "news.txt" in arguments else []))
            assert outcome.code == 0, outcome.err
            printed += outcome.out

    assert "4,601 occurrences of 1,283 words, from 800 sentences" in printed
    assert sum(map(int, re.findall(r"layer 12, concept \d+: (\d+) times", printed))) == 9
    assert Path("runs/first/report.html").is_file()
    assert Path("figures/alignment.png").is_file()
    assert lc_ray.open_run("runs/first").summary(12).num_rows == 300
