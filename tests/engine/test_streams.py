"""A pool whose jobs come as a stream of unknown length, on both engines."""

import os
import threading
import time

import pytest

from lc_ray import InputError, engine


@pytest.fixture(params=["local", "ray"])
def started(request):
    if request.param == "ray":
        request.getfixturevalue("shared_ray")
    with engine.start(request.param, None, 2, "cpu") as chosen:
        yield chosen


def workers_in(folder, dies_at=None):
    """Make a pool's `build`. Each worker leaves a file in the folder, and so does each job that ends."""

    class Worker:
        def __init__(self, device):
            (folder / f"worker-{os.getpid()}").touch()

        def __call__(self, job, advance):
            if job == dies_at and not (folder / "died").exists():
                (folder / "died").touch()
                os._exit(1)
            advance(1)
            (folder / f"job-{job}").touch()
            return job

        def close(self):
            pass

    return Worker


def wait_until(condition):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_an_empty_stream_starts_no_worker(started, tmp_path):
    assert list(started.pool(workers_in(tmp_path), iter([]), print)) == []
    assert not list(tmp_path.iterdir())


def test_drawn_jobs_go_on_while_a_draw_blocks_and_need_no_second_worker(started, tmp_path):
    steps = []

    def jobs():
        yield 0
        wait_until(lambda: sum(steps) == 1)

    assert list(started.pool(workers_in(tmp_path), jobs(), steps.append)) == [0]
    assert len(list(tmp_path.glob("worker-*"))) == 1


@pytest.mark.slow
def test_a_stream_from_feeders_is_drawn_only_a_little_ahead(started, tmp_path):
    drawn = []

    def jobs():
        for job in started.feed(abs, range(60)):
            drawn.append(job)
            yield job

    results = []
    for result in started.pool(workers_in(tmp_path), jobs(), lambda _: None):
        assert len(drawn) - len(results) <= 8
        results.append(result)
    assert sorted(results) == list(range(60))


def test_a_streams_error_comes_out_as_itself(started, tmp_path):
    def jobs():
        yield 0
        raise InputError("Line 2 is broken.")

    with pytest.raises(InputError, match="Line 2"):
        list(started.pool(workers_in(tmp_path), jobs(), lambda _: None))


@pytest.mark.slow
def test_a_lost_job_is_redone_while_a_draw_blocks(shared_ray, tmp_path):
    def jobs():
        yield 0
        wait_until((tmp_path / "job-0").exists)
        yield 1

    steps = []
    with engine.start("ray", None, 1, "cpu") as started:
        assert sorted(started.pool(workers_in(tmp_path, dies_at=0), jobs(), steps.append)) == [0, 1]
    assert sum(steps) == 2


@pytest.mark.slow
def test_an_abandoned_pool_ends_with_its_engine(shared_ray, tmp_path):
    with engine.start("ray", None, 1, "cpu") as started:
        results = started.pool(workers_in(tmp_path), iter(range(100)), lambda _: None)
        next(results)
    assert not [thread for thread in threading.enumerate() if "_manage" in thread.name]
