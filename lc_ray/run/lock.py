"""One pipeline at a time on a run. This only saves duplicate work: results are right without it."""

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
_TAKEN = "Another lc-ray is working on {}. Wait for it to end, or give -o another folder."
_PROBE_SECONDS = 0.5  # `is_busy` holds the lock for an instant, which must not turn a pipeline away


@contextmanager
def exclusive(folder: Folder) -> Iterator[None]:
    """Hold the run, or raise InputError if another pipeline does."""
    with _os_lock(folder) if folder.on_disk else _lease(folder):
        yield


def is_busy(folder: Folder) -> bool:
    if not folder.on_disk:
        return _seconds_left(folder) > 0
    try:
        with FileLock(folder.full(LOCK), timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # a read-only folder
        return False


@contextmanager
def _os_lock(folder: Folder) -> Iterator[None]:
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
            if name.startswith(TEMPORARY):  # left by a writer that was killed
                folder.remove(name)
        yield
    finally:
        lock.release()


def _seconds_left(folder: Folder) -> float:
    lease = folder.get_json(LOCK)
    return lease["expires"] - time.time() if lease else 0.0


def _outwait(folder: Folder) -> None:
    """A killed writer's lease stays as it is until it ends, and a living one's is renewed."""
    first = folder.get_json(LOCK)
    end = time.monotonic() + min(_seconds_left(folder), LEASE_SECONDS)
    if time.monotonic() < end:
        print(redacted(f"Waiting to see whether another lc-ray still holds {folder.url}"), file=sys.stderr)
    while time.monotonic() < end and (lease := folder.get_json(LOCK)):
        if lease != first:
            raise InputError(_TAKEN.format(folder.url))
        time.sleep(LEASE_SECONDS / 40)


@contextmanager
def _lease(folder: Folder) -> Iterator[None]:
    _outwait(folder)
    owner, ended = uuid.uuid4().hex, threading.Event()

    def renew() -> None:
        folder.put_json(LOCK, {"owner": owner, "expires": time.time() + LEASE_SECONDS})

    def keep() -> None:
        while not ended.wait(LEASE_SECONDS / 4):
            with suppress(OSError):  # the next renewal comes well before the lease ends
                renew()

    renew()
    keeper = threading.Thread(target=keep, daemon=True)
    keeper.start()
    try:
        yield
    finally:
        ended.set()
        keeper.join()
        with suppress(OSError):  # it ends by itself, and must not hide what went wrong
            if (folder.get_json(LOCK) or {}).get("owner") == owner:
                folder.remove(LOCK)
