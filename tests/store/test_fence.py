"""A writer that was given up for lost changes nothing."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from lc_ray import engine
from lc_ray.errors import FaultError
from lc_ray.run import lock
from lc_ray.store import fence
from lc_ray.store.folder import Folder

CHANGES = {
    "put": lambda folder: folder.put("shard", b"late"),
    "put a new file": lambda folder: folder.put("other", b"late"),
    "put_as": lambda folder: folder.put_as("shard", memoryview(b"late"), 1),
    "put_immutable": lambda folder: folder.put_immutable("part", "arrow", memoryview(b"late"), 1),
    "remove": lambda folder: folder.remove("shard"),
    "move": lambda folder: folder.move("shard", "other"),
    "upload": lambda folder: folder.upload("shard", __file__),
}


@pytest.fixture
def folder(s3, monkeypatch):
    """Give a folder on S3 whose writers look at the lease before each change."""
    monkeypatch.setattr(lock, "_TRUST_SECONDS", 0)
    return Folder(s3.bucket() + "/run")


def as_a_worker_gets_it(folder):
    return pickle.loads(pickle.dumps(folder))


def contents(folder):
    return {name: folder.fs.cat_file(folder.full(name)) for name in folder.sizes_below() if name != lock.LOCK}


def give_up():
    raise FaultError("given up")


@pytest.mark.parametrize("change", CHANGES)
def test_a_worker_changes_nothing_once_its_job_has_ended_or_another_has_begun(folder, change):
    with lock.exclusive(folder):
        workers = as_a_worker_gets_it(folder)
        workers.put("shard", b"right")
    with pytest.raises(FaultError, match="no longer holds"):
        CHANGES[change](workers)
    with lock.exclusive(folder), pytest.raises(FaultError, match="no longer holds"):
        CHANGES[change](workers)
    assert contents(folder) == {"shard": b"right"}


@pytest.mark.parametrize("change", CHANGES)
def test_a_process_that_is_given_up_changes_nothing_on_a_disk(tmp_path, change, monkeypatch):
    folder = Folder(tmp_path)
    folder.put("shard", b"right")
    monkeypatch.setattr(fence, "CHECKS_OF_PROCESS", {give_up})
    with pytest.raises(FaultError, match=r"^given up$"):
        CHANGES[change](folder)
    assert contents(folder) == {"shard": b"right"}


@pytest.mark.parametrize(("before", "after"), [(None, b"right"), (b"old", b"right"), (b"old", None)])
def test_a_write_that_arrives_late_is_refused_by_the_store(s3, folder, before, after):
    with ThreadPoolExecutor(1) as thread:
        with lock.exclusive(folder):
            if before:
                folder.put("shard", before)
            held = s3.hold("/shard")
            late = thread.submit(as_a_worker_gets_it(folder).put, "shard", b"late")
            assert held.arrived.wait(60)
            folder.put("shard", after) if after else folder.remove("shard")
        held.release.set()
        assert "no longer holds" in str(late.exception())
    assert contents(folder).get("shard") == after


def test_a_wanted_writer_replaces_a_late_write_that_came_first(s3, folder):
    with ThreadPoolExecutor(1) as thread, lock.exclusive(folder):
        held = s3.hold("/shard")
        wanted = thread.submit(folder.put, "shard", b"right")
        assert held.arrived.wait(60)
        s3.fs.pipe_file(folder.full("shard"), b"late")
        held.release.set()
        wanted.result()
    assert contents(folder) == {"shard": b"right"}


def test_a_driver_that_lost_its_lease_stops_and_leaves_the_new_lease_alone(folder, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.4)
    others = {"owner": "another", "expires": time.time() + 40}
    with lock.exclusive(folder):
        Folder(folder.url).put_json(lock.LOCK, others)
        time.sleep(0.3)
        with pytest.raises(FaultError, match="another lc-ray took it"):
            folder.put("manifest.json", b"late")
    assert folder.get_json(lock.LOCK) == others


def test_a_lease_that_ended_and_that_nobody_took_still_serves(folder):
    with lock.exclusive(folder):
        Folder(folder.url).put_json(lock.LOCK, folder.get_json(lock.LOCK) | {"expires": 0})
        folder.put("shard", b"right")
    assert contents(folder) == {"shard": b"right"}


@pytest.mark.parametrize(
    ("status", "code"), [("501 Not Implemented", "NotImplemented"), ("412 No", "PreconditionFailed")]
)
def test_a_store_without_conditional_writes_is_used_and_named(s3, folder, status, code, monkeypatch, capsys):
    moto = s3._moto

    def refusing(environ, respond):
        if environ["REQUEST_METHOD"] != "PUT" or not {"HTTP_IF_MATCH", "HTTP_IF_NONE_MATCH"} & environ.keys():
            return moto(environ, respond)
        environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
        respond(status, [("Content-Type", "application/xml")])
        return [f"<Error><Code>{code}</Code><Message>No.</Message></Error>".encode()]

    monkeypatch.setattr(s3, "_moto", refusing)
    with lock.exclusive(folder):
        folder.put("shard", b"old")
        folder.put("shard", b"right")
    assert contents(folder) == {"shard": b"right"}
    assert capsys.readouterr().err.count("refuses conditional writes") == 1


def test_rays_workers_ask_whether_they_are_wanted(shared_ray, tmp_path):
    def write(name, *_):
        from lc_ray.store import fence

        Folder(tmp_path).put(name, b"right")
        return [check.__name__ for check in fence.CHECKS_OF_PROCESS]

    with engine.start("ray", None, 1, "cpu") as started:
        assert list(started.map(write, ["task"])) == [["check_not_given_up"]]
        assert list(started.feed(write, ["actor"])) == [["check_not_given_up"]]
    assert contents(Folder(tmp_path)) == {"task": b"right", "actor": b"right"}
    assert not fence.CHECKS_OF_PROCESS
