"""Corpora, models and runs on an S3 server on loopback. test_faults.py has the same on a cluster."""

import pickle
import time

import numpy as np
import pytest
import requests
import s3 as s3_server

import lc_ray
from lc_ray.labels.store import LabelStore
from lc_ray.run import lock
from lc_ray.store.folder import Folder
from lc_ray.urls import redacted


@pytest.fixture
def data(s3, corpus, model_dir, tmp_path, monkeypatch):
    """Put the corpus and the model in a new bucket, and give its URL."""
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "assets")
    bucket = s3.bucket()
    s3.fs.put_file(corpus, f"{bucket}/corpus/news.txt")
    s3.fs.put(model_dir, f"{bucket}/model", recursive=True)
    return bucket


@pytest.mark.slow
def test_every_stage_works_on_the_store_and_resumes_after_an_outage(s3, data, cli, news_run, serve):
    command = ["run", f"{data}/corpus", "-o", f"{data}/run", "--model", f"{data}/model", "--layers", 3, "-k", 12]
    s3.on_put("/vectors/", 5, lambda: setattr(s3, "failing", 10**6))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(lock, "LEASE_SECONDS", 1)
        down = cli(*command, "--shard-size", 40, "--tagset", "casing")
    s3.failing = 0
    assert down.code == 2 and f"Can't reach {data}/run" in down.err
    assert cli(*command, "--json").json["stages"]["vectors"]["rate"]["count"] < 200
    run = lc_ray.open_run(f"{data}/run")
    assert run.tokens().equals(news_run.tokens())
    np.testing.assert_allclose(run.vectors(3), news_run.vectors(3), rtol=2e-3, atol=1e-4)

    with requests.Session() as client:
        client.trust_env = False
        url = serve(run.path)
        about = {"layer": 3, "clustering": client.get(f"{url}api/run").json()["layers"][0]["clustering"], "concept": 1}
        answer = {"question": "q1", "annotator": "consolidated", "answer": "yes", "labels": ["SEM:x"]}
        assert client.post(f"{url}api/answer", json=about | answer | {"annotator": "a"}).ok
    assert [answer.labels for answer in LabelStore(Folder(run.path)).answers()] == [("SEM:x",)]
    assert cli("bcn", "train", run.path).code == 0
    built = cli("bcn", "build", run.path, f"{data}/corpus/*.txt", "-o", f"{data}/bcn", "--include-training", "--json")
    assert cli("bcn", "export", f"{data}/bcn", "--json").json["instances"] == built.json["instances"] > 0
    assert cli("export", run.path, "-o", f"{data}/atlas", "--format", "atlas").code == 0
    assert not any(s3_server.SECRET.encode() in s3.fs.cat_file(path) for path in s3.fs.glob(f"{data}/**/*.json"))


def test_each_node_fetches_the_model_for_itself(data, tmp_path, monkeypatch):
    from lc_ray.encode.model import ModelSource, find

    source = ModelSource(find(f"{data}/model"))
    assert source.place.startswith(str(tmp_path / "assets"))
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "other node")
    assert pickle.loads(pickle.dumps(source)).place.startswith(str(tmp_path / "other node"))


def test_a_mistyped_bucket_is_named_and_not_created(s3, cli, corpus, model_dir):
    done = cli("run", corpus, "-o", "s3://mistyped/run", "--model", model_dir)
    assert done.code == 2 and "bucket of s3://mistyped/run doesn't exist" in done.err and not s3.fs.exists("mistyped")


def test_a_killed_writers_lease_is_waited_out_and_a_living_ones_is_not(s3, monkeypatch):
    monkeypatch.setattr(lock, "LEASE_SECONDS", 4)
    folder = Folder(s3.bucket() + "/run")
    folder.put_json(lock.LOCK, {"owner": "killed, with a fast clock", "expires": time.time() + 3600})
    with lock.exclusive(folder), pytest.raises(lc_ray.InputError, match="Another lc-ray"), lock.exclusive(folder):
        pass


def test_the_doctor_tries_the_store(s3, data, cli):
    found = cli("doctor", f"{data}/corpus/news.txt", "-o", f"{data}/out", "--json").json
    assert set(found["nodes"][0]["storage"].values()) == {"ok"} and not s3.fs.exists(f"{data}/out")
    done = cli("doctor", f"{data}/absent.txt")
    assert done.code == 1 and "absent.txt doesn't exist" in done.out


def test_a_urls_secret_reaches_no_file_or_message(cli, corpus, model_dir, tmp_path, monkeypatch):
    from fsspec.implementations.memory import MemoryFileSystem

    url = "memory://me:hunter2@host/news.txt"
    MemoryFileSystem().put_file(corpus, url)
    done = cli("run", url, "-o", tmp_path, "--model", model_dir, "--layers", 1, "--tagset", "casing", "--json")
    assert done.code == 0 and lc_ray.open_run(tmp_path).sentences()["source"][0].as_py() == "memory://***@host/news.txt"
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*.*") if path.is_file())
    assert "hunter2" not in cli("run", f"{url}.gz", "-o", tmp_path).err + done.err + done.out
    assert (
        redacted("https://h/a?X-Amz-Signature=f00&b=1 and s3://b:8/a@b")
        == "https://h/a?X-Amz-Signature=***&b=1 and s3://b:8/a@b"
    )
