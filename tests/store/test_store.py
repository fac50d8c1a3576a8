import time
import uuid

import fsspec
import numpy as np
import pyarrow as pa
import pytest
from fsspec.implementations.memory import MemoryFileSystem
from hypothesis import given, settings
from hypothesis import strategies as st

import lc_ray
from lc_ray.run import lock
from lc_ray.run.facts import Facts
from lc_ray.run.records import Part, gaps
from lc_ray.run.stage import Kept, Stage
from lc_ray.run.status import status
from lc_ray.store.folder import Folder


class ObjectStore(MemoryFileSystem):
    """Whole objects in and out: no rename, copy or append, and no local path to map or lock."""

    protocol = "objects"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("objects://"))

    def mv(self, *args, **kwargs):
        """Refuse to rename, as an object store can't."""
        raise NotImplementedError

    cp_file = mv

    def _open(self, path, mode="rb", **kwargs):
        assert mode in ("rb", "wb")
        return super()._open(path, mode, **kwargs)


@pytest.fixture
def bucket():
    """Give the URL of a new folder in the mock object store."""
    fsspec.register_implementation("objects", ObjectStore, clobber=True)
    return f"objects://{uuid.uuid4().hex}"


def test_a_run_and_its_corpus_on_an_object_store(discover, corpus, news_run, bucket):
    ObjectStore().put_file(corpus, f"{bucket}/news.txt")
    discover(f"{bucket}/news.txt", f"{bucket}/run", k=20)
    discover(f"{bucket}/news.txt", f"{bucket}/run", k=150)
    run = lc_ray.open_run(f"{bucket}/run")
    assert {name.split("/")[0] for name in status(run.path)["computed"]} == {"concepts", "alignment"}
    assert run.tokens().equals(news_run.tokens()) and run.alignment().equals(news_run.alignment())
    np.testing.assert_array_equal(run.vectors(2), news_run.vectors(2))
    assert ObjectStore().exists(f"{bucket}/run/report.html") and not lock.is_busy(Folder(run.path))


def test_a_second_writer_is_refused_until_the_first_ends(tmp_path, bucket, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 2)
    for folder in (Folder(tmp_path), Folder(bucket)):
        with lock.exclusive(folder):
            assert lock.is_busy(folder)
            with pytest.raises(lc_ray.InputError, match="Another lc-ray"), lock.exclusive(folder):
                pass
        assert not lock.is_busy(folder)


def test_a_lease_is_renewed_and_a_dead_writers_lease_expires(bucket, monkeypatch):
    folder = Folder(bucket)
    folder.put_json(lock.LOCK, {"owner": "killed", "expires": time.time() - 1})
    monkeypatch.setattr(lock, "LEASE_SECONDS", 0.2)
    with lock.exclusive(folder):
        first = folder.get_json(lock.LOCK)["expires"]
        while (folder.get_json(lock.LOCK) or {"expires": first})["expires"] == first:
            time.sleep(0.02)
    assert folder.get_json(lock.LOCK) is None


def test_overlapping_and_unrecorded_files_are_not_parts(tmp_path):
    slot = Stage("tags", 1, Facts, Kept.IF_LISTED).slot(Folder(tmp_path), None)
    for start, stop in ((0, 4), (2, 6), (6, 9)):
        slot.add_part(start, stop, pa.table({"n": range(start, stop)}))
    slot.folder.put_table(f"{slot.path}/0000000004-0000000006", pa.table({"n": [4, 5]}))
    assert [(part.start, part.stop) for part in slot.parts()] == [(0, 4), (6, 9)]


def test_a_setting_added_later_leaves_old_keys_alone(tmp_path):
    def key(**inputs):
        return Stage("tags", 1, Facts, Kept.IF_LISTED).slot(Folder(tmp_path), None, **inputs).path

    assert key(a=1, b=2) == key(b=2, a=1, added=None) != key(a=1, b=2, added=0)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.sets(st.integers(0, 20)), min_size=1, max_size=3))
def test_gaps_are_exactly_what_is_not_covered(edges):
    spans = [zip(sorted(e)[::2], sorted(e)[1::2], strict=False) for e in edges]
    done = {name: [Part(a, b, None) for a, b in pairs] for name, pairs in enumerate(spans)}
    lacking = [(name, i) for start, stop, names in gaps(done, 20) for name in names for i in range(start, stop)]
    expected = [(n, i) for n, parts in done.items() for i in range(20) if not any(p.start <= i < p.stop for p in parts)]
    assert sorted(lacking) == expected


@pytest.mark.parametrize(("ending", "kind"), [("/", "file"), ("", "directory")], ids=["s3fs", "gcsfs"])
def test_a_folder_made_in_a_clouds_console_is_empty(monkeypatch, ending, kind):
    folder = Folder("memory://bucket/run")
    monkeypatch.setattr(folder.fs, "ls", lambda path, detail: [{"name": path + ending, "type": kind, "size": 0}])
    assert folder.sizes() == {}
