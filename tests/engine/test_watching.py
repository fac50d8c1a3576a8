"""Watching a long job: its figures, in the log, in `status` and in Ray's metrics."""

import errno
import io
import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from urllib.request import ProxyHandler, Request, build_opener

import pytest

import lc_ray
from lc_ray import InputError, engine, progress, watching
from lc_ray.devices import BUSY, BusyClock
from lc_ray.progress import Reporter
from lc_ray.run import lock
from lc_ray.store.folder import Folder
from lc_ray.watching import DeviceUse, Task, in_words, open_tasks


class Timeline:
    """A task whose clock and devices the test moves."""

    def __init__(self, total, device="cuda", per_gpu=1):
        self.now = 0.0
        self.busy = 0.0
        self.task = Task("Labelling", total, "sentences", lambda: self.now)
        self.task.device_use = lambda: DeviceUse(device, 2, 2 * self.now, 2 * self.busy, per_gpu)

    def run(self, seconds, rate, busy=1.0):
        for _ in range(seconds):
            self.now += 1
            self.busy += busy
            self.task.advance(rate)
            self.task.measure()
        return self.task.figures


def eventually(find):
    deadline = time.monotonic() + 90
    while time.monotonic() < deadline:
        found = find()
        if found:
            return found
        time.sleep(0.05)
    raise TimeoutError


def test_the_figures_are_those_of_the_last_minute():
    timeline = Timeline(1_000_000)
    assert in_words(timeline.run(100, rate=0, busy=0)) == "0 of 1,000,000 sentences"
    timeline.run(100, rate=1000)
    line = in_words(timeline.run(100, rate=200, busy=0.75))
    assert line == "120,000 of 1,000,000 sentences, 200 a second, 1 h 13 min left, 2 GPU worker(s) 75% busy"


def test_the_rate_falls_while_the_work_stands_and_rare_steps_have_one():
    timeline = Timeline(10)
    for _ in range(3):
        timeline.run(599, rate=0)
        figures = timeline.run(1, rate=1)
    assert figures["seconds_left"] == pytest.approx(7 * 600)
    assert timeline.run(600, rate=0)["per_second"] == pytest.approx(1 / 1200)


def test_a_total_may_become_known_and_be_overtaken():
    estimates = [None]
    timeline = Timeline(lambda: estimates[-1])
    assert timeline.run(10, rate=10)["seconds_left"] is None
    estimates.append(500)
    assert timeline.run(10, rate=10)["seconds_left"] == 30
    assert timeline.run(40, rate=10)["total"] == 600


@pytest.mark.parametrize(
    ("case", "seconds", "busy", "starved"),
    [
        ({"total": 10**6}, 70, 0.4, True),
        ({"total": None}, 70, 0.4, True),
        ({"total": 10**6}, 70, 0.9, False),
        ({"total": 10**6}, 30, 0.4, False),
        ({"total": 800}, 70, 0.4, False),
        ({"total": 10**6, "device": "cpu"}, 70, 0.4, False),
        ({"total": 10**6, "per_gpu": 2}, 70, 0.4, False),
    ],
)
def test_only_gpus_that_wait_midway_are_starved(case, seconds, busy, starved):
    assert Timeline(**case).run(seconds, 10, busy)["starved"] is starved


def test_work_that_overlaps_counts_once(monkeypatch):
    times = iter([1, 2, 4, 5, 8, 10, 11, 20])
    clock = BusyClock()
    with monkeypatch.context() as patch:
        patch.setattr("lc_ray.devices.time", type("Time", (), {"monotonic": lambda: next(times)}))
        with clock.working(), clock.working():
            pass
        with clock.working():
            assert clock.seconds() == 4 + 2
        assert clock.seconds() == 4 + 3


def test_the_log_goes_on_while_the_work_stands_and_tells_of_starved_gpus_once(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_LOG_SECONDS", 0.02)
    monkeypatch.setattr(progress, "_MEASURE_SECONDS", 0.01)
    monkeypatch.setattr(watching, "WINDOW_SECONDS", 0.05)
    with Reporter().task("Labelling", 10**6, "sentences") as advance:
        watching.report_devices(advance, lambda: DeviceUse("cuda", 8, time.monotonic(), time.monotonic() / 4))
        advance(5)
        (task,) = open_tasks()
        eventually(lambda: task.figures["starved"] and task.figures["seconds"] > 0.3)
    log = capsys.readouterr().err
    assert log.count("left, 8 GPU worker(s) 25% busy") > 1
    assert log.count(watching.STARVED) == 1
    assert open_tasks() == []


@contextmanager
def working_on(path):
    with lock.exclusive(Folder(path)), Reporter(quiet=True).task("Labelling", 100, "sentences") as advance:
        advance(40)
        yield eventually(lambda: [one for one in lock.work_under_way(Folder(path)) if one["done"]])


@pytest.fixture
def quick_leases(monkeypatch):
    monkeypatch.setattr(lock, "_ON_DISK_SECONDS", 0.05)
    monkeypatch.setattr(lock, "LEASE_SECONDS", 3.0)


def test_status_shows_the_work_in_a_new_folder_and_nothing_is_left(quick_leases, cli, tmp_path):
    with working_on(tmp_path):
        assert "is running.\nLabelling: 40 of 100 sentences, " in cli("status", tmp_path).out
        assert cli("status", tmp_path, "--json").json["progress"][0]["seconds_left"] > 0
    assert {path.name for path in tmp_path.iterdir()} <= {lock.LOCK}


def test_status_shows_the_work_in_a_bucket_until_the_lease_ends(quick_leases, s3):
    folder = Folder(s3.bucket())
    with working_on(folder.url):
        assert lc_ray.status(folder.url)["progress"][0]["done"] == 40
        lease = folder.get_json(lock.LOCK)
    for expires in (time.time() - 1, time.time() + 3600):
        folder.put_json(lock.LOCK, lease | {"expires": expires})
        assert lock.work_under_way(folder) == []


def test_a_killed_commands_figures_are_not_shown_and_the_next_one_clears_them(tmp_path):
    code = (
        "import sys; from lc_ray.progress import Reporter; from lc_ray.run import lock\n"
        "lock._ON_DISK_SECONDS = 0.05\n"
        "with lock.exclusive(lock.Folder(sys.argv[1])), Reporter().task('Reading', None, 'sentences'): input()"
    )
    with subprocess.Popen([sys.executable, "-c", code, tmp_path], stdin=subprocess.PIPE) as job:
        eventually(lambda: lock.work_under_way(Folder(tmp_path)))
        job.kill()
    assert json.loads((tmp_path / lock.LEASE_ON_DISK).read_text())["expires"] > time.time()
    with pytest.raises(InputError, match="not an lc-ray run"):
        lc_ray.status(tmp_path)
    with lock.exclusive(Folder(tmp_path)):
        assert lock.work_under_way(Folder(tmp_path)) == []


def half_busy_worker():
    """Make a pool's `build`, whose device has work for half of the time however many jobs are in flight."""

    class Worker:
        def __init__(self, device):
            import threading

            self.turn = threading.Lock()

        def __call__(self, job, advance):
            from lc_ray.devices import BUSY as of_this_process

            with self.turn:
                time.sleep(0.05)
                with of_this_process.working():
                    time.sleep(0.05)
            advance(1)

        def close(self):
            pass

    return Worker


@pytest.mark.parametrize("name", ["local", pytest.param("ray", marks=pytest.mark.slow)])
def test_a_pool_measures_how_busy_its_device_is(request, name):
    if name == "ray":
        request.getfixturevalue("shared_ray")
    with engine.start(name, None, 1, "cpu") as started, Reporter().task("Labelling", None, "shards") as advance:
        (task,) = open_tasks()
        list(started.pool(half_busy_worker(), range(40 if name == "ray" else 15), advance))
    assert task.figures["workers"] == 1
    assert task.figures["busy"] == pytest.approx(0.5, abs=0.15)


def test_extraction_on_a_gpu_counts_as_work_for_the_device(discover, corpus, cuda):
    before = BUSY.seconds()
    run = discover(corpus, layers=[1], tagset=["casing"], k=3, sample=60, device="cuda", engine="local")
    status = lc_ray.status(run)
    assert 0 < BUSY.seconds() - before < status["stages"]["vectors"]["seconds"]
    assert status["progress"] == []


@pytest.mark.slow
def test_prometheus_can_scrape_the_figures_and_an_ended_stage_has_no_rate(shared_ray, tmp_path):
    import ray
    from prometheus_client.parser import text_string_to_metric_families

    (node,) = ray.nodes()

    token = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
    request = Request(f"http://127.0.0.1:{node['MetricsExportPort']}", headers=token)

    def scrape():
        with build_opener(ProxyHandler({})).open(request) as page:
            text = page.read().decode()
        samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
        ours = [sample for sample in samples if sample.labels.get("folder") == str(tmp_path)]
        return {sample.name.removeprefix("ray_lc_ray_"): sample.value for sample in ours}

    with engine.start("ray", None, 1, "cpu", folders=[str(tmp_path)]) as started:
        with Reporter().task("Labelling", 10_000, "shards") as advance:
            results = started.pool(half_busy_worker(), range(600), advance)
            next(number for number, _ in enumerate(results) if number % 10 == 0 and scrape().get("busy", 0) > 0)
            figures = scrape()
        assert figures["total"] == 10_000
        assert figures["seconds_left"] == pytest.approx((10_000 - figures["done"]) / figures["per_second"], rel=0.5)
        eventually(lambda: "per_second" not in scrape())


@pytest.mark.parametrize("failure", [BrokenPipeError(), OSError(errno.ENOSPC, "No space left on device")])
def test_the_work_goes_on_when_its_log_cannot_be_written(failure, monkeypatch):
    class Log(io.StringIO):
        def write(self, text):
            raise failure

    monkeypatch.setattr(sys, "stderr", Log())
    reporter = Reporter()
    reporter.say("Starting")
    with reporter.task("Labelling", 3, "sentences") as advance:
        advance(3)
    assert reporter.counted == (3, "sentences")
