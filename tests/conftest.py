import gc
import importlib.util
import json
import shutil
import signal
import sys
from contextlib import ExitStack

import pytest


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process takes all the tests that need Ray, so that only one Ray starts, and likewise a browser."""
    for item in items:
        if "shared_ray" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("ray"))
        elif "browser" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("browser"))


def pytest_sessionfinish():
    """Undo the explorer's `gc.freeze`, or else Triton reports its frozen objects as leaks when Python exits."""
    gc.unfreeze()


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_is_heard():
    """A shell starts a background job with Ctrl-C ignored, and the programs that tests interrupt would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def offline(request, monkeypatch):
    if not request.node.get_closest_marker("models"):
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


@pytest.fixture(scope="session", autouse=True)
def no_nltk_data():
    """Results must not depend on what this machine happens to have."""
    if importlib.util.find_spec("nltk") is None:  # the GPU tests also run on a bare machine
        yield []
        return
    import nltk

    saved, nltk.data.path[:] = list(nltk.data.path), []
    yield saved
    nltk.data.path[:] = saved


@pytest.fixture
def simulated(monkeypatch):
    """A simulated GPU, even beside a real one, for tests that hold its counts. Gives the `simulated_cuda.Device`."""
    import simulated_cuda

    if importlib.util.find_spec("triton"):  # the interpreter is far quicker with many clusters to a program
        monkeypatch.setattr("lc_ray.cluster.ward.gpu.launching.ROWS", 256)
    with simulated_cuda.simulate() as device:
        yield device


@pytest.fixture
def cuda(request):
    """Make the device "cuda" work: the real GPU if there is one, or else a simulated one. Gives the name "cuda"."""
    import torch

    if not torch.cuda.is_available():
        request.getfixturevalue("simulated")
    return "cuda"


@pytest.fixture(scope="session")
def bert():
    import tiny

    return tiny.build("bert")


@pytest.fixture(scope="session")
def model_dir(bert, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    for part in bert:
        part.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    import tiny

    path = tmp_path_factory.mktemp("corpus") / "news.txt"
    path.write_text("\n".join(tiny.SAMPLE[::4]) + "\n", encoding="utf-8")
    return str(path)


@pytest.fixture
def discover(model_dir, tmp_path):
    """`lc_ray.discover` with the tiny model, into this test's own folder."""
    import lc_ray

    def call(corpus, output=tmp_path / "run", **settings):
        return lc_ray.discover(corpus, output, **{"model": model_dir, "progress": False} | settings)

    return call


@pytest.fixture(scope="session")
def news_run(corpus, model_dir, tmp_path_factory):
    """A finished run that tests only read."""
    import lc_ray

    return lc_ray.discover(corpus, tmp_path_factory.mktemp("news"), model=model_dir, k=150, progress=False)


@pytest.fixture(scope="session")
def shared_ray():
    """One embedded Ray, started as the product starts it."""
    from lc_ray.engine.connect import connected

    with connected(None):
        yield


class Outcome:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process."""
    from lc_ray.cli import main

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["lc-ray", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def trained_run(model_dir, tmp_path_factory):
    """A run on the sample's first 500 sentences, and the figures of its classifier. Tests only read it."""
    import tiny

    import lc_ray

    settings = {"layers": [3], "k": 12, "tagset": "casing", "shard_size": 150, "drop_above": 150, "progress": False}
    run = lc_ray.discover(tiny.SAMPLE[:500], tmp_path_factory.mktemp("trained"), model=model_dir, **settings)
    return run, lc_ray.train_classifier(run, progress=False)


@pytest.fixture
def own_run(trained_run, tmp_path):
    """A copy of that run, to change."""
    return shutil.copytree(trained_run[0].path, tmp_path / "own")


@pytest.fixture
def served_hub(monkeypatch):
    """A stand-in for the hub, to which hf:// URLs lead."""
    import fsspec
    import hub

    with hub.serving() as served:
        monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": served.url})
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", lambda _: None)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        yield served


@pytest.fixture
def serve():
    """Start an explorer on a free port of the loopback address, and return its URL."""
    from lc_ray.explorer.serve import open_explorer
    from lc_ray.explorer.settings import ServeSettings

    with ExitStack() as servers:
        yield lambda run, **settings: servers.enter_context(
            open_explorer(str(run), ServeSettings(port=0, **settings)).in_thread()
        )


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium, which can reach only the loopback address."""
    from playwright.sync_api import expect, sync_playwright

    chromium = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if chromium is None:
        pytest.skip("needs Chromium on PATH")
    expect.set_options(timeout=30_000)
    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def visit(browser):
    """Open a page in a profile of its own. A script error, or anything that the policy blocks, fails the test."""
    problems, pages = [], []

    def call(url, **options):
        pages.append(page := browser.new_page(**options))
        page.on("pageerror", problems.append)
        page.on("console", lambda said: "Failed to load resource" in said.text or problems.append(said.text))
        page.goto(url)
        return page

    yield call
    for page in pages:
        page.close()
    assert not problems


@pytest.fixture(scope="session")
def s3():
    import s3

    with s3.serving() as store:
        yield store
