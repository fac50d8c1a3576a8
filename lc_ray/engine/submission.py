"""Sending a job to a cluster's dashboard, and following it."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lc_ray.errors import FaultError, InputError

_MARK = "lc-ray"
_RECONNECTS = 5


class Dashboard:
    def __init__(self, address: str) -> None:
        if not address.startswith(("http://", "https://")):
            raise InputError(f"--address is {address}. Give the dashboard's URL, such as http://127.0.0.1:8265.")
        self.address, token = address, _token()
        from ray.job_submission import JobSubmissionClient

        for talker in (
            "dashboard.modules.dashboard_sdk",
            "dashboard.modules.job.sdk",
            "_private.runtime_env.packaging",
        ):
            logging.getLogger(f"ray.{talker}").setLevel(logging.ERROR)
        # Ray would let this variable win over the address that was given.
        os.environ["RAY_API_SERVER_ADDRESS"] = address
        with self._talking():
            self._client = JobSubmissionClient(address, headers={"Authorization": f"Bearer {token}"} if token else {})

    def running(self, identity: str) -> str | None:
        """The id of the same job, if it was submitted before and hasn't ended."""
        with self._talking():
            same = (job for job in self._client.list_jobs() if (job.metadata or {}).get(_MARK) == identity)
            return next((job.submission_id for job in same if not job.status.is_terminal()), None)

    def submit(self, command: str, folder: Path, identity: str) -> str:
        with self._talking():
            environment = {"working_dir": str(folder), "env_vars": {"PYTHONUNBUFFERED": "1"}}
            return self._client.submit_job(entrypoint=command, runtime_env=environment, metadata={_MARK: identity})

    def follow(self, job: str, write: Callable[[str], None]) -> dict[str, Any]:
        """Pass on the job's log until it ends, and give its `status`, `exit_status` and `message`."""
        shown = 0

        async def tail() -> None:
            nonlocal shown
            seen = 0  # each connection starts at the log's beginning
            async for text in self._client.tail_job_logs(job):
                write(text[max(0, shown - seen) :])
                shown = max(shown, seen := seen + len(text))

        failures = 0
        while True:
            before = shown
            try:
                asyncio.run(tail())
                if (info := self._client.get_job_info(job)).status.is_terminal():
                    break
            except Exception as error:  # aiohttp, requests and Ray each raise their own kinds
                if (failures := 1 if shown > before else failures + 1) > _RECONNECTS:
                    raise FaultError(
                        f"Lost {self.address} ({error}). The job may go on: the same command follows or resumes it."
                    ) from error
            time.sleep(2)
        code = 0 if info.status == "SUCCEEDED" else info.driver_exit_code or 1
        message = (info.message or "").partition("\n")[0].partition(", last available logs")[0]
        return {"status": info.status.value, "exit_status": code if code >= 0 else 128 - code, "message": message}

    @contextmanager
    def _talking(self) -> Iterator[None]:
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


def _token() -> str:
    """From where Ray looks for it, but without the need for RAY_AUTH_MODE."""
    file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token").expanduser()
    return (os.environ.get("RAY_AUTH_TOKEN") or (file.read_text(encoding="utf-8") if file.is_file() else "")).strip()
