"""Every setting of a command that stores results changes the keys that it declares, or says why it changes none.

A new setting needs `affects=` on its field. Unless it is a switch, it also needs another value in `changes` below.
"""

import json
import re
import shutil
from contextlib import chdir
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import planted
import pytest
import released_folders
import tiny

import lc_ray
from lc_ray import InputError, cli
from lc_ray.commands import Group
from lc_ray.labels.answers import CONSOLIDATED, Answer
from lc_ray.labels.store import LabelStore
from lc_ray.run.facts import Facts
from lc_ray.run.settings import RunSettings
from lc_ray.run.stage import Kept, Stage
from lc_ray.run.stored import open_finished
from lc_ray.settings import flag
from lc_ray.settings.base import effects_of, setting
from lc_ray.settings.effects import PINNED, Unkeyed
from lc_ray.store.folder import Folder

# No later pass reuses what these commands write. `demo` is `run`.
# `reproduce` keeps its results in the folders of the commands that it runs.
WITHOUT_KEYS = {
    "reproduce",
    "serve",
    "labels",
    "doctor",
    "bench",
    "submit",
    "demo",
    "tagger eval",
    "explain",
    "sae",
    "score",
    "find",
}
READING = {"encoding": "cp1252", "text_column": "body", "read_as": "csv", "quoting": "csv"}
MODEL = {"model": "other-model", "revision": "v2"}
SHARED = READING | MODEL | {"language": "de", "word_splitter": "icu", "sample": 140, "seed": 1, "layers": 2}
SHARED |= {"dtype": "bfloat16", "store_dtype": "float32"}


@dataclass(frozen=True)
class Case:
    """A command line, and another value for each setting.

    A dictionary in `changes` gives all the flags that must change together. `before` has flags that a setting needs
    on both sides of its change. With `resumes`, a change is tried on a copy of the usual output and not on a new one.
    """

    arguments: str
    usual: dict
    changes: dict
    before: dict = field(default_factory=dict)
    resumes: bool = True
    starts_from: str | None = None


CASES = {
    "run": Case(
        "news.csv -o {}",
        {"model": "model", "layers": 1, "sample": 150, "k": 4, "method": "kmeans", "stability": 1, "tagset": "casing"},
        SHARED
        | {"preset": "dalvi2022", "min_count": 3, "max_occurrences": 3, "drop_above": 20, "words": "words.txt"}
        | {"pooling": "last", "k": 5, "normalize": "l2", "method": "ward", "backend": "sharded", "stability": 2}
        | {"tagset": "suffix", "threshold": 0.5, "min_types": 2, "union": 3, "rules": "conceptx", "shuffles": 19}
        | {
            "unit": "sentence",
            "phrases": "phrases.txt",
            "sentence_pooling": "mean",
            "encode": "text",
            "site": "mlp",
            "languages": "fr",
            "pair_column": "id",
            "max_words": 2000,
        },
        before={
            "approximate": {"method": "ward"},
            "phrases": {"unit": "phrase"},
            "sentence_pooling": {"unit": "sentence"},
            "pair_column": {"model": "classifier", "tagset": "prediction"},
        },
    ),
    "ablate": Case(
        "with-head news.csv -o {}",
        {"layer": 1, "assign": "nearest", "sample": 3},
        READING
        | {"layer": 2, "concepts": 1, "assign": "classifier", "measure": "log-odds", "target": 0}
        | {"sample": 4, "seed": 1, "dtype": "bfloat16", "pair_column": "id", "words": "all"}
        | {"label": "A", "outcome": "a", "against": "of"},
        before={"together": {"concepts": "0,1"}}
        | {name: {"run": "decoding", "outcome": "the", "against": "in"} for name in ("outcome", "against")},
    ),
    "steer": Case(
        "decoding prompts.txt -o {}",
        {"concepts": 0, "strengths": "1,2", "samples": 2, "length": 2},
        {"layer": 1, "layers": 1, "concepts": 1, "strengths": "1,3", "max_perplexity": 2, "direction": "centroid"}
        | {"concept": {"concepts": None, "concept": 1}, "strength": {"strengths": None, "strength": 1}}
        | {"judge": "model", "samples": 3, "length": 3, "seed": 1, "dtype": "bfloat16", "encoding": "cp1252"},
    ),
    "cluster": Case(
        "vectors.parquet -o {}",
        {"column": "a", "k": 3, "method": "kmeans", "backend": "torch"},
        {"column": "b", "k": 4, "normalize": "l2", "method": {"method": "ward", "backend": "auto"}}
        | {"backend": "sklearn", "seed": 1},
        before={"approximate": {"method": "ward"}},
    ),
    "pov": Case(
        "news.csv -o {}",
        {"model": "model", "layers": 1, "sample": 150, "mask": "random", "max_k": 2, "probes": "bow"},
        SHARED
        | {"mask": "word:the", "clean": "tweets", "preset": "schuster2022", "max_k": 3, "probes": "position"}
        | {"budget": "full", "trials": 2, "encode": "text"},
        before={name: {"search": True, "trials": 1} for name in ("seed", "trials")} | {"search": {"trials": 1}},
    ),
    "tagger train": Case(
        "tagged.conll -o {}",
        {"model": "model", "layers": 1, "epochs": 1},
        MODEL
        | {"column": 3, "labels": "other.label", "encoding": "cp1252", "dev": "tagged.conll"}
        | {"dev_labels": "other.label", "layers": 2, "epochs": 2, "learning_rate": 0.01, "seed": 1},
        before={
            "labels": {"file": "text.txt", "labels": "text.label"},
            "dev_labels": {"dev": "text.txt", "dev_labels": "text.label"},
            "encoding": {"file": "accents.conll"},
            "column": {"file": "wide.conll", "column": 2},
        },
        resumes=False,
    ),
    "compare": Case("trained other-run -o {}", {"stability": 1}, {"stability": 2, "seed": 1}),
    "import": Case(
        "activations.hdf5 -o {}",
        {"layers": 0, "k": 3},
        {"layers": 1, "model": "model", "labelled_by": "someone", "k": 2, "language": "de", "encoding": "cp1252"},
        resumes=False,
    ),
    "bcn train": Case(
        "{}",
        {},
        {"layer": 1, "layers": "all", "threshold": 0.5, "precision": 0.6, "penalty": 2, "seed": 1},
        starts_from="trained",
    ),
    "bcn build": Case(
        "trained news.csv -o {}",
        {"threshold": 0, "include_training": True},
        READING | {"layer": 1, "layers": 1, "threshold": 0.5, "words": "selected", "dtype": "bfloat16"},
        resumes=False,
    ),
    "bcn neurons": Case(
        "{}",
        {"tag": "casing:title", "layers": 0, "size": 100},
        {"tag": "first_word:first_word", "layers": 1, "size": 90, "max_per_word": 10, "margin": 0.02, "l1": 0.02}
        | {"l2": 0.02, "seed": 1, "layer": 2, "concept": 1, "label": "B"},
        before={"concept": {"tag": None, "concept": 0}, "label": {"tag": None, "label": "A"}},
        starts_from="built",
    ),
}


def settings_by_command():
    found = {}
    for module in cli.FEATURES:
        for item in import_module(module).COMMANDS:
            for command in item.commands if isinstance(item, Group) else [item]:
                name = command.name if command is item else f"{item.name} {command.name}"
                if command.settings and not {name, item.name} & WITHOUT_KEYS:
                    found[name] = command.settings
    return found


SETTINGS = settings_by_command()
DECLARED = {
    (command, name): effects_of(described)
    for command, kind in SETTINGS.items()
    for name, described in kind.model_fields.items()
}
KEYED = [pair for pair, effects in DECLARED.items() if not all(isinstance(effect, Unkeyed) for effect in effects)]


def lc_ray_command(words, /, **settings):
    arguments = words.split()
    for name, value in settings.items():
        if isinstance(value, bool):
            arguments.append(flag(name if value else f"no_{name}"))
        elif value is not None:
            arguments += [flag(name), str(value)]
    cli.app([*arguments, "--json"], standalone_mode=False)


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder with small inputs of every kind, two runs, and a BCN."""
    folder = tmp_path_factory.mktemp("keys")
    released_folders.write_inputs(folder)
    pd.DataFrame({"id": range(200), "body": tiny.SAMPLE[:200]}).to_csv(folder / "news.csv", index=False)
    first, second = np.random.default_rng(0).normal(size=(2, 40, 4)).tolist()
    pd.DataFrame({"a": first, "b": second}).to_parquet(folder / "vectors.parquet")
    (folder / "other.label").write_text((folder / "text.label").read_text().replace("long", "big"))
    (folder / "accents.conll").write_text((folder / "tagged.conll").read_text().replace("the ", "thé "), "utf-8")
    wide = (folder / "tagged.conll").read_text().replace(" long\n", " long big\n").replace(" short\n", " short small\n")
    (folder / "wide.conll").write_text(wide)
    model, tokenizer = tiny.build("bert")
    next(model.parameters()).data *= 2
    model.save_pretrained(folder / "other-model")
    tokenizer.save_pretrained(folder / "other-model")
    (folder / "phrases.txt").write_text("of the\n")
    planted.saved(planted.with_head("bert", "sequence"), folder / "classifier")
    planted.saved(planted.with_head("gpt2", "causal"), folder / "decoder")
    (folder / "prompts.txt").write_text("The café\nHe said\n", "utf-8")
    with chdir(folder):
        lc_ray_command("run news.csv -o decoding --tagset casing", model="decoder", layers="1,2", k=2, sample=30)
        lc_ray_command("run news.csv -o with-head --tagset casing", model="classifier", layers="1,2", k=2, sample=100)
        lc_ray_command("bcn train with-head --layer 1")
        lc_ray.open_run("with-head").label(1, 0, "A")
        lc_ray_command("run news.csv -o trained --tagset casing --tagset first_word", model="model", layers="1,2", k=3)
        lc_ray_command("run news.csv -o other-run --tagset casing", model="other-model", layers="1,2", k=3)
        clustering = open_finished("trained")["concepts/2"].digest
        answers = [
            Answer(2, clustering, number, CONSOLIDATED, "q1", "yes", (name,)) for number, name in enumerate("AB")
        ]
        LabelStore(Folder("trained")).add(answers)
        lc_ray_command("bcn train trained")
        lc_ray_command("bcn build trained news.csv -o built", threshold=0, include_training=True)
    return folder


@pytest.fixture(autouse=True)
def stand_ins(monkeypatch):
    """Stand in for a hub that has a second revision of the model, and for slow figures and probes."""
    from lc_ray.encode import model

    real = model.find

    def find(name, revision=None, *others):
        return real("other-model" if revision else name, None, *others)

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)
    monkeypatch.setattr(model, "find", find)
    monkeypatch.setattr("lc_ray.tagger.stages.find", find)
    monkeypatch.setattr("lc_ray.point_of_view.fitting.fit", lambda *_: dict.fromkeys(("train", "eval", "test"), 0.5))


def keys_after(command, settings, output, copy_of=None):
    """Run a command into `output`, which may begin as a copy, and give every STAGE/KEY that it then has."""
    case = CASES[command]
    if copy_of or case.starts_from:
        shutil.copytree(copy_of or case.starts_from, output)
    settings = case.usual | settings
    arguments = case.arguments.format(output).replace("tagged.conll", settings.pop("file", "tagged.conll"))
    arguments = re.sub("^with-head", settings.pop("run", "with-head"), arguments)
    lc_ray_command(f"{command} {arguments}", **settings)
    listed = json.loads(Path(output, "manifest.json").read_text())["current"]["results"].values()
    return {*listed, *(path.relative_to(output).as_posix() for path in Path(output).glob("*/*/"))}


@pytest.fixture(scope="module")
def usual_output(inputs):
    """Give a command's output with its usual settings and that output's keys. Each is made once."""
    made = {}

    def get(command, before):
        key = command, str(before)
        if key not in made:
            output = f"usual-{len(made)}"
            made[key] = output, keys_after(command, before, output)
        return made[key]

    return get


def changed_flags(command, name):
    case = CASES[command]
    described = SETTINGS[command].model_fields[name]
    if described.annotation in (bool, bool | None):
        return {name: not case.usual.get(name, described.default)}
    assert name in case.changes, f"Give another value of {name} in the `changes` of {command}."
    change = case.changes[name]
    return change if isinstance(change, dict) else {name: change}


def test_every_setting_declares_what_it_affects():
    assert [pair for pair, effects in DECLARED.items() if not effects] == []


@pytest.mark.parametrize(("command", "name"), KEYED)
@pytest.mark.slow
def test_changing_a_setting_changes_the_key_of_each_stage_that_it_declares(inputs, usual_output, command, name):
    case = CASES[command]
    before = case.before.get(name, {})
    with chdir(inputs):
        usual, usual_keys = usual_output(command, before)
        output = f"{command}-{name}".replace(" ", "-")
        keys = keys_after(command, before | changed_flags(command, name), output, usual if case.resumes else None)
    changed_stages = {key.split("/")[0] for key in keys ^ usual_keys}
    assert changed_stages >= {effect.stage for effect in DECLARED[command, name]}


@pytest.mark.parametrize("command", CASES)
def test_the_settings_that_change_no_result_change_no_key(inputs, usual_output, command):
    elsewhere = {"engine": "local", "workers": 1, "shard_size": 37, "device": "cpu", "trust_remote_code": True}
    settings = {name: value for name, value in elsewhere.items() if name in SETTINGS[command].model_fields}
    with chdir(inputs):
        usual, usual_keys = usual_output(command, {})
        output = f"{command}-again".replace(" ", "-")
        assert keys_after(command, settings, output, usual if CASES[command].resumes else None) == usual_keys


@pytest.mark.parametrize(("command", "name"), [pair for pair, effects in DECLARED.items() if PINNED in effects])
def test_a_pinned_setting_is_refused_another_value(inputs, usual_output, command, name):
    with chdir(inputs):
        usual, _ = usual_output(command, {})
        with pytest.raises(InputError, match="give -o a new folder"):
            keys_after(command, changed_flags(command, name), f"pinned-{name}", usual)


def test_a_setting_added_later_changes_no_old_key_at_its_default(tmp_path):
    class Later(RunSettings):
        site: str = setting("residual", "NAME", "Where the vectors are read.", affects="vectors")

    def key(stage, settings):
        return Stage(stage, 1, Facts, Kept.IF_LISTED).slot(Folder(tmp_path), settings, layer=0).path

    assert key("vectors", Later()) == key("vectors", RunSettings())
    assert key("vectors", Later(site="mlp")) != key("vectors", RunSettings())
    assert key("tags", Later(site="mlp")) == key("tags", RunSettings())
