"""A program that follows a released version's manual goes on working.

Take an entry out of the record only together with an upgrade step in the changelog.
"""

import json
from pathlib import Path

import pytest
import released_interface

RELEASED = json.loads((Path(__file__).parents[1] / "stored/interface-1.json").read_text())


@pytest.fixture(scope="module")
def commands():
    return released_interface.commands()


@pytest.mark.parametrize("name", RELEASED["functions"])
def test_a_released_function_takes_the_same_arguments(name):
    released = RELEASED["functions"][name]
    current = released_interface.arguments_of(released_interface.resolve(name))
    assert current["positional"][: len(released["positional"])] == released["positional"]
    assert set(released["named"]) <= set(current["named"])
    assert set(current["required"]) <= set(released["required"])


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_released_command_keeps_its_flags_and_config_keys(commands, command):
    for key, spellings in RELEASED["commands"][command].items():
        assert set(spellings) <= set(commands[command][key]), key
