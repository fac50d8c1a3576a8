"""The keywords that editors see on the public functions are the settings of their commands."""

import inspect
from typing import Literal, get_args, get_origin, get_type_hints

import pytest

import lc_ray
from lc_ray.cli.calling import all_commands
from lc_ray.explanation.settings import PromoteSettings
from lc_ray.settings import checked

COMMAND_OF = {
    "ablate": "ablate",
    "build_bcn": "bcn build",
    "compare": "compare",
    "compare_sae": "sae",
    "diff_bcn": "bcn diff",
    "discover": "run",
    "estimate": "run",
    "estimate_bcn": "bcn build",
    "evaluate_tagger": "tagger eval",
    "explain": "explain",
    "export_bcn": "bcn export",
    "export_run": "export",
    "find": "find",
    "find_neurons": "bcn neurons",
    "import_labels": "labels import",
    "import_run": "import",
    "label_agreement": "labels agreement",
    "pack_concepts": "bcn pack",
    "pov": "pov",
    "reproduce": "reproduce",
    "score": "score",
    "search_bcn": "bcn search",
    "serve": "serve",
    "steer": "steer",
    "suggest_labels": "labels suggest",
    "train_classifier": "bcn train",
    "train_tagger": "tagger train",
}
SETTINGS_OF = {name: all_commands()[command].settings for name, command in COMMAND_OF.items()}
SETTINGS_OF["promoted_words"] = PromoteSettings


def options_of(name):
    [options] = get_args(inspect.signature(getattr(lc_ray, name)).parameters["settings"].annotation)
    return get_type_hints(options)


def choices_in(annotation):
    if get_origin(annotation) is Literal:
        return set(get_args(annotation))
    return {choice for part in get_args(annotation) for choice in choices_in(part)}


def test_every_function_with_settings_is_held_to_its_command():
    functions = [name for name in lc_ray.__all__ if inspect.isfunction(getattr(lc_ray, name))]
    with_settings = {name for name in functions if "settings" in inspect.signature(getattr(lc_ray, name)).parameters}
    assert with_settings - {"run_command"} == set(SETTINGS_OF)


@pytest.mark.parametrize("name", SETTINGS_OF)
def test_the_keywords_are_the_fields(name):
    own_arguments = set(inspect.signature(getattr(lc_ray, name)).parameters)
    assert set(options_of(name)) == set(SETTINGS_OF[name].model_fields) - own_arguments


@pytest.mark.parametrize("name", SETTINGS_OF)
def test_a_keyword_has_the_choices_of_its_field(name):
    kind = SETTINGS_OF[name]
    for keyword, annotation in options_of(name).items():
        assert choices_in(kind.model_fields[keyword].annotation) <= choices_in(annotation), keyword
        for choice in choices_in(annotation):
            checked({keyword: choice}, kind)
