"""Letting one command at a time write a folder. This only saves duplicate work: results are right without it.

A disk has the operating system's lock. An object store has none, so there the writer keeps renewing a lease: a small
file that says who holds the folder, and until when.
"""

import re
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from lc_ray.errors import InputError
from lc_ray.store.folder import TEMPORARY, Folder
from lc_ray.urls import redacted

LOCK = ".lock"
LEASE_SECONDS = 40.0
_TEMPORARY_NAME = re.compile(re.escape(TEMPORARY) + "(output-)?[0-9a-f]{32}")
_TAKEN = "Another lc-ray is working on {}. Wait for it to end, or give -o another folder."
# `is_busy` holds the lock for an instant, so a writer waits this long before it gives up.
_PROBE_SECONDS = 0.5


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
        return False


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
            if _TEMPORARY_NAME.fullmatch(name):
                folder.remove(name)
        yield
    finally:
        lock.release()


def _seconds_left(folder: Folder) -> float:
    lease = folder.get_json(LOCK)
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


@contextmanager
def _lease(folder: Folder) -> Iterator[None]:
    """Hold a folder in an object store, with a thread that renews the lease."""
    _wait_for_lease_to_end(folder)
    owner = uuid.uuid4().hex
    ended = threading.Event()

    def renew() -> None:
        folder.put_json(LOCK, {"owner": owner, "expires": time.time() + LEASE_SECONDS})

    def keep_renewing() -> None:
        while not ended.wait(LEASE_SECONDS / 4):
            # One failure does no harm, since the next renewal comes well before the lease ends.
            with suppress(OSError):
                renew()

    renew()
    renewer = threading.Thread(target=keep_renewing, daemon=True)
    renewer.start()
    try:
        yield
    finally:
        ended.set()
        renewer.join()
        # The lease ends by itself, and a failure to remove it must not hide what went wrong before.
        with suppress(OSError):
            lease = folder.get_json(LOCK) or {}
            if lease.get("owner") == owner:
                folder.remove(LOCK)
