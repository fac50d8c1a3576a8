"""Sending a job to a cluster's dashboard, and following it."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lc_ray.engine.sealing import seal
from lc_ray.errors import FaultError, InputError

_MARK = "lc-ray"
_RECONNECTS = 5
_NOISY_LOGGERS = ("dashboard.modules.dashboard_sdk", "dashboard.modules.job.sdk", "_private.runtime_env.packaging")


class Dashboard:
    """A connection to the dashboard of a Ray cluster, which takes jobs and serves their logs."""

    def __init__(self, address: str) -> None:
        if not address.startswith(("http://", "https://")):
            raise InputError(f"--address is {address}. Give the dashboard's URL, such as http://127.0.0.1:8265.")
        self.address = address
        token = _token()
        from ray.job_submission import JobSubmissionClient

        for name in _NOISY_LOGGERS:
            logging.getLogger(f"ray.{name}").setLevel(logging.ERROR)
        # Ray would let this variable win over the address that was given.
        os.environ["RAY_API_SERVER_ADDRESS"] = address
        with self._talking():
            self._client = JobSubmissionClient(address, headers={"Authorization": f"Bearer {token}"} if token else {})

    def running(self, identity: str) -> str | None:
        """Find the id of a job that was submitted with this identity and hasn't ended, if there is one."""
        with self._talking():
            for job in self._client.list_jobs():
                metadata = job.metadata or {}
                if metadata.get(_MARK) == identity and not job.status.is_terminal():
                    return job.submission_id
        return None

    def submit(self, command: str, folder: Path, identity: str, private: dict[str, Any]) -> str:
        """Upload a folder, start a command in it, and return the job's id. `running` finds it by `identity`.

        The command gets the JSON values of `private` from `sealing.unseal`.
        """
        metadata = {_MARK: identity} | seal(private, folder)
        with self._talking():
            environment = {"working_dir": str(folder), "env_vars": {"PYTHONUNBUFFERED": "1"}}
            return self._client.submit_job(entrypoint=command, runtime_env=environment, metadata=metadata)

    def follow(self, job: str, write: Callable[[str], None]) -> dict[str, Any]:
        """Pass a job's log to `write` until the job ends, and return its `status`, `exit_status` and `message`.

        Raises:
            FaultError: If the connection fails several times in a row.
        """
        shown = 0

        async def tail() -> None:
            nonlocal shown
            # Each connection starts at the log's beginning, so what was shown before is skipped.
            received = 0
            async for text in self._client.tail_job_logs(job):
                write(text[max(0, shown - received) :])
                received += len(text)
                shown = max(shown, received)

        failures = 0
        while True:
            shown_before = shown
            try:
                asyncio.run(tail())
                info = self._client.get_job_info(job)
                if info.status.is_terminal():
                    return _outcome(info)
            except Exception as error:  # aiohttp, requests and Ray each raise different classes.
                made_progress = shown > shown_before
                failures = 1 if made_progress else failures + 1
                if failures > _RECONNECTS:
                    raise FaultError(
                        f"Lost {self.address} ({error}). The job may go on: the same command follows or resumes it."
                    ) from error
            time.sleep(2)

    @contextmanager
    def _talking(self) -> Iterator[None]:
        """Turn the failure of a request into an InputError with a remedy.

        Ray raises a plain RuntimeError for a refused request and for its missing extra, so only the text tells which.
        """
        from ray.exceptions import AuthenticationError

        try:
            yield
        except AuthenticationError:
            raise InputError(
                f"{self.address} refuses the request. Set RAY_AUTH_TOKEN to the cluster's token."
            ) from None
        except OSError as error:
            raise InputError(
                f"No Ray dashboard answers at {self.address}. Check --address, and that `ray dashboard` or "
                "`kubectl port-forward` is running."
            ) from error
        except (RuntimeError, ValueError) as error:
            remedy = " Install lc-ray with its `cluster` extra." if "ray[default]" in str(error) else ""
            raise InputError(f"Can't submit to {self.address}: {error!s:.600}{remedy}") from error


def _outcome(info: Any) -> dict[str, Any]:
    """Summarise Ray's record of a job that has ended."""
    code = 0 if info.status == "SUCCEEDED" else info.driver_exit_code or 1
    # Ray reports death by signal N as -N, where a shell reports 128 + N.
    exit_status = code if code >= 0 else 128 - code
    first_line = (info.message or "").partition("\n")[0]
    message = first_line.partition(", last available logs")[0]
    return {"status": info.status.value, "exit_status": exit_status, "message": message}


def _token() -> str:
    """Read the cluster's token from where Ray looks for it, without needing RAY_AUTH_MODE to be set."""
    file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser()
    token = os.environ.get("RAY_AUTH_TOKEN", "")
    if not token and file.is_file():
        token = file.read_text(encoding="utf-8")
    return token.strip()
