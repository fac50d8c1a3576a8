"""What `lc-ray submit` hands to Ray, and what the job makes of it. tests/engine/test_faults.py searches real nodes."""

import json
import os
import shutil
from pathlib import Path

import pytest

from lc_ray.cli import jobs

TOKEN = "hf_token0123456789"
URL = "sftp://me:hunter2@host/a.txt"


@pytest.fixture
def submitted(cli, monkeypatch, tmp_path):
    """Submit a job to a stand-in for Ray's client, which keeps the request and a copy of the folder."""
    request = {}

    class Client:
        def __init__(self, address, headers):
            self.list_jobs = list

        def submit_job(self, **given):
            request.update(given)
            shutil.copytree(given["runtime_env"]["working_dir"], tmp_path / "job")
            return "job-1"

    monkeypatch.setattr("ray.job_submission.JobSubmissionClient", Client)
    monkeypatch.setenv("RAY_API_SERVER_ADDRESS", "")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    monkeypatch.setenv("STORE_KEY", "store-0123456789")
    (tmp_path / "job.yaml").write_text(f"corpus: {URL}\n")
    (tmp_path / "key.json").write_text("{}")
    flags = ["--config", tmp_path / "job.yaml", "--env", "STORE_KEY", "--ship", tmp_path / "key.json", "--no-wait"]
    assert cli("submit", "doctor", *flags).code == 0
    return request


def test_neither_the_request_nor_the_folder_shows_a_secret(submitted, tmp_path):
    files = [path.read_bytes() for path in (tmp_path / "job").rglob("*") if path.is_file()]
    for secret in (TOKEN, "store-0123456789", "hunter2"):
        assert not any(secret.encode() in content for content in [json.dumps(submitted).encode(), *files])
    assert [(tmp_path / "job" / name).stat().st_mode & 0o777 for name in (".sealed", "key.json")] == [0o600, 0o600]


def test_the_job_gets_its_variables_and_its_config(submitted, monkeypatch, tmp_path):
    configs = []
    monkeypatch.setenv("HF_TOKEN", "")
    monkeypatch.setenv("STORE_KEY", "")
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps({"metadata": submitted["metadata"]}))
    monkeypatch.setattr("sys.argv", submitted["entrypoint"].split()[2:])
    monkeypatch.setattr(jobs.cli, "main", lambda _, arguments: configs.append(Path(arguments[2]).read_text()))
    monkeypatch.chdir(tmp_path / "job")
    jobs.run_submitted()
    assert (os.environ["HF_TOKEN"], os.environ["STORE_KEY"]) == (TOKEN, "store-0123456789")
    assert configs == [f"corpus: {URL}\n"]
    assert submitted["metadata"]["lc-ray key"] not in os.environ["RAY_JOB_CONFIG_JSON_ENV_VAR"]
