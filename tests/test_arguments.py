"""An argument of the wrong kind raises InputError, in every public function."""

import inspect
import pickle
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

import lc_ray
from lc_ray.arguments import checking_kinds
from lc_ray.cluster.pca import pca
from lc_ray.cluster.ward import check_fits, memory_needed
from lc_ray.point_of_view.study import Study

FUNCTIONS = [getattr(lc_ray, name) for name in lc_ray.__all__ if inspect.isfunction(getattr(lc_ray, name))]
METHODS = [
    member
    for kind in (lc_ray.Run, Study)
    for name, member in vars(kind).items()
    if inspect.isfunction(member) and not name.startswith("_")
]


@pytest.mark.parametrize(
    "function", [*FUNCTIONS, *METHODS, pca, check_fits, memory_needed], ids=lambda f: f.__qualname__
)
def test_no_argument_takes_a_thing_of_an_unknown_kind(function):
    def plausible(parameter):
        for value in ("text", 1, ["text"]):
            probe = checking_kinds(with_signature(parameter))
            try:
                probe(**{parameter.name: value})
                return value
            except lc_ray.InputError:
                continue
        return None

    def with_signature(parameter):
        def accept(**_):
            pass

        accept.__signature__ = inspect.Signature([parameter])
        return accept

    named = [
        p for p in inspect.signature(function).parameters.values() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    needed = {parameter.name: plausible(parameter) for parameter in named if parameter.default is parameter.empty}
    for parameter in named:
        if parameter.annotation not in (Any, parameter.empty) and parameter.name != "tree":
            with pytest.raises(lc_ray.InputError, match=f"^{parameter.name} must be .*, not the object"):
                function(**needed | {parameter.name: object()})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda run: run.concepts_of(["bank"]), r"word must be a string, not the list \['bank'\]"),
        (lambda run: run.concepts_of("bank", [3]), "layer must be a whole number or None"),
        (lambda run: run.concepts_of("bank", ignore_case="no"), "ignore_case must be True or False"),
        (lambda run: run.summary(3, k=True), "not the bool True"),
        (lambda run: run.vectors(None), "layer must be a whole number, not None"),
        (lambda run: run.tags(["casing"]), "tagset must be a string"),
        (lambda run: run.label(3, 0, [1]), "labels must be a string, a list of strings or None"),
        (lambda run: run.assign(5), "sentences must be"),
        (lambda run: lc_ray.open_run(b"runs"), "path must be a string or a path"),
        (lambda run: lc_ray.compare([run, 3], "out"), "runs must be a Run"),
        (lambda run: lc_ray.compare(np.array([3]), "out"), "runs must be a Run"),
        (lambda run: lc_ray.run_command("compare", 3, output="out"), "Give runs, as text; got 3"),
        (lambda run: lc_ray.find(run, {"a": 3}), "words must be"),
        (lambda run: lc_ray.find(run, [["a", "b"], ["c"]]), "words must be"),
        (lambda run: lc_ray.discover(["a b"], "out", model=3), "model"),
    ],
)
def test_the_message_names_the_argument_and_what_it_takes(trained_run, tmp_path, monkeypatch, call, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(lc_ray.InputError, match=message):
        call(trained_run[0])


def test_what_numpy_pandas_and_arrow_give_is_taken(trained_run):
    run = lc_ray.open_run(Path(trained_run[0].path))
    word = np.array(run.tokens()["word"].to_pylist())[0]
    assert run.concepts_of(word, np.int32(3), ignore_case=np.True_).num_rows
    words = run.tokens()["word"].to_pylist()[:5]
    fits = [
        lc_ray.find(run, kind(words), progress=False, shuffles=19).fits for kind in (list, pd.Series, iter, pa.array)
    ]
    assert all(fit == fits[0] for fit in fits)


def test_a_public_function_can_be_sent_to_another_process():
    assert pickle.loads(pickle.dumps(lc_ray.ward)) is lc_ray.ward


def test_a_device_may_be_torchs():
    assert lc_ray.ward([[0], [1]], device=torch.device("cpu"))[0, 2] == 1
