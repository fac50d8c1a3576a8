"""A program written against a released version goes on working. Never record a description again: add another."""

import json
from pathlib import Path

import pytest
import released_interface
import requests

RELEASED = json.loads((Path(__file__).parents[1] / "stored/interface-1.json").read_text())
ROUTES = {
    "GET": ["", "favicon.ico", "api/run", "api/questions", "api/consolidation", "api/labels"]
    + [f"api/{name}" for name in ("concepts", "concept", "sentences", "word", "map", "shown")],
    "POST": ["api/read", "api/answer", "api/unanimous"],
}


@pytest.fixture(scope="module")
def today():
    return released_interface.describe()


@pytest.mark.parametrize("name", RELEASED["functions"])
def test_a_released_function_takes_the_same_arguments(today, name):
    released, current = RELEASED["functions"][name], today["functions"][name]
    positional = [parameter for parameter in released if parameter[1] == "POSITIONAL_OR_KEYWORD"]
    assert current[: len(positional)] == positional
    assert all(parameter in current for parameter in released)
    assert all(parameter[2] != "required" for parameter in current if parameter not in released)


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_a_released_command_keeps_its_flags_config_keys_and_defaults(today, command):
    current = today["commands"][command]
    assert {key: current.get(key) for key in RELEASED["commands"][command]} == RELEASED["commands"][command]


def test_the_explorer_keeps_its_routes(serve, news_run):
    url = serve(news_run.path)
    with requests.Session() as client:
        client.trust_env = False
        assert client.get(f"{url}api/no-such-route", timeout=60).status_code == 404
        for method, routes in ROUTES.items():
            for route in routes:
                reply = client.request(method, url + route, json={} if method == "POST" else None, timeout=60)
                assert reply.status_code in (200, 204, 400), route
