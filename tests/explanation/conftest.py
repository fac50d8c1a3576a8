from functools import partial

import planted
import pytest


@pytest.fixture
def sentiment_run(tmp_path_factory):
    return planted.sentiment_run(tmp_path_factory.getbasetemp())


@pytest.fixture
def random_run(tmp_path_factory):
    return partial(planted.random_run, tmp_path_factory.getbasetemp())
