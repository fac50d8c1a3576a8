"""Letting one command at a time write a folder.

A disk has the operating system's lock. An object store has none, so there the writer keeps renewing a lease: a small
file that says who holds the folder, and until when. The lease also has the figures of the work under way, for `status`.
A disk's lock can't hold those, so there a lease is kept beside it.

A writer that is cut off or paused for longer than its lease may lose the folder to another. So the writer and its
workers check the lease before they change anything.
"""

import re
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from filelock import FileLock, Timeout

from lc_ray.errors import FaultError, InputError
from lc_ray.store.folder import TEMPORARY, Folder
from lc_ray.urls import redacted
from lc_ray.watching import Task, every, open_tasks

LOCK = ".lock"
LEASE_ON_DISK = ".progress.json"
LEASE_SECONDS = 40.0
_ON_DISK_SECONDS = 3.0
_TEMPORARY_NAME = re.compile(re.escape(TEMPORARY) + "(output-)?[0-9a-f]{32}")
_TAKEN = "Another lc-ray is working on {}. Wait for it to end, or give -o another folder."
# `is_busy` holds the lock for an instant, so a writer waits this long before it gives up.
_PROBE_SECONDS = 0.5
# A look at the lease serves for so long, unless the lease ends sooner.
_TRUST_SECONDS = 5.0
# Until when this process may write without another look, by the lease's owner.
_trusted_until: dict[str, float] = {}


@contextmanager
def exclusive(folder: Folder) -> Iterator[None]:
    """Hold a folder for writing. Raises InputError if another command holds it."""
    hold = _os_lock if folder.on_disk else _lease
    with hold(folder):
        yield


def is_busy(folder: Folder) -> bool:
    """Tell whether some command holds a folder now."""
    if not folder.on_disk:
        return _seconds_left(folder) > 0
    try:
        with FileLock(folder.full(LOCK), timeout=0):
            return False
    except Timeout:
        return True
    except OSError:
        # The folder can only be read.
        return _seconds_left(folder) > 0


def work_under_way(folder: Folder) -> list[dict[str, Any]]:
    """Read the `Figures` of each stage that a command is working on in a folder, each with its `age` in seconds.

    A killed command leaves its figures behind. They don't count once its lock is free, or its lease has ended.
    """
    lease = _read_lease(folder)
    if not lease.get("progress"):
        return []
    age = time.time() - (lease["expires"] - LEASE_SECONDS)
    # The writer's clock may be ahead of this one.
    if abs(age) >= LEASE_SECONDS or (folder.on_disk and not is_busy(folder)):
        return []
    return [figures | {"age": round(max(age, 0.0), 1)} for figures in lease["progress"]]


@contextmanager
def _os_lock(folder: Folder) -> Iterator[None]:
    """Hold a folder on a disk, and remove the temporary files that a killed writer left in it."""
    lock = FileLock(folder.full(LOCK), timeout=_PROBE_SECONDS)
    try:
        folder.fs.makedirs(folder.root, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise InputError(_TAKEN.format(folder.url)) from None
    except OSError as error:
        raise InputError(f"Can't write to {folder.url}: {error.strerror}. Give -o another folder.") from None
    try:
        for name in folder.sizes():
            if _TEMPORARY_NAME.fullmatch(name) or name == LEASE_ON_DISK:
                folder.remove(name)
        with _lease_beside_lock(folder):
            yield
    finally:
        lock.release()


@contextmanager
def _lease_beside_lock(folder: Folder) -> Iterator[None]:
    """Keep the figures of this thread's tasks in a file on the disk, for as long as there are any."""
    tasks = open_tasks()

    def renew() -> None:
        # The work doesn't depend on being watched.
        with suppress(OSError):
            if tasks:
                folder.put_json(LEASE_ON_DISK, _new_lease(tasks))
            else:
                folder.remove(LEASE_ON_DISK)

    try:
        with every(_ON_DISK_SECONDS, renew):
            yield
    finally:
        with suppress(OSError):
            folder.remove(LEASE_ON_DISK)


def _new_lease(tasks: list[Task]) -> dict[str, Any]:
    return {"expires": time.time() + LEASE_SECONDS, "progress": [task.figures for task in list(tasks)]}


def _read_lease(folder: Folder) -> dict[str, Any]:
    lease = folder.get_json(LEASE_ON_DISK if folder.on_disk else LOCK)
    return lease if isinstance(lease, dict) and "expires" in lease else {}


def _seconds_left(folder: Folder) -> float:
    lease = _read_lease(folder)
    return lease["expires"] - time.time() if lease else 0.0


def _wait_for_lease_to_end(folder: Folder) -> None:
    """Wait out a killed writer's lease. Raises InputError if the lease is renewed, since its writer is then alive."""
    first_seen = folder.get_json(LOCK)
    end = time.monotonic() + min(_seconds_left(folder), LEASE_SECONDS)
    if time.monotonic() < end:
        print(redacted(f"Waiting to see whether another lc-ray still holds {folder.url}"), file=sys.stderr)
    while time.monotonic() < end:
        lease = folder.get_json(LOCK)
        if not lease:
            return
        if lease != first_seen:
            raise InputError(_TAKEN.format(folder.url))
        time.sleep(LEASE_SECONDS / 40)


def _check_lease(owner: str, folder: Folder) -> None:
    """Raise FaultError unless a folder's lease is still this owner's. One that has ended is, until another takes it."""
    # Unlike the monotonic clock, this one goes on while a laptop sleeps.
    now = time.time()
    if now < _trusted_until.get(owner, 0.0):
        return
    lease = _read_lease(folder)
    if lease.get("owner") != owner:
        raise FaultError(
            f"This command no longer holds {folder.url}: another lc-ray took it while this one was out of reach, or "
            f"its {LOCK} was deleted. Once no other is working on it, run the same command again."
        )
    _trusted_until[owner] = min(now + _TRUST_SECONDS, lease["expires"])


@contextmanager
def _lease(folder: Folder) -> Iterator[None]:
    """Hold a folder in an object store, with a thread that renews the lease."""
    _wait_for_lease_to_end(folder)
    owner = uuid.uuid4().hex
    tasks = open_tasks()

    def renew() -> None:
        folder.put_json(LOCK, {"owner": owner} | _new_lease(tasks))

    def try_to_renew() -> None:
        # One failure does no harm, since the next renewal comes well before the lease ends.
        with suppress(OSError):
            renew()

    renew()
    folder.check_lease = partial(_check_lease, owner)
    try:
        with every(LEASE_SECONDS / 4, try_to_renew):
            yield
    finally:
        folder.check_lease = None
        _trusted_until.pop(owner, None)
        # The lease ends by itself, and a failure to remove it must not hide what went wrong before.
        with suppress(OSError):
            lease = folder.get_json(LOCK) or {}
            if lease.get("owner") == owner:
                folder.remove(LOCK)
