"""Finding and reading the file that a pack's name, path or URL stands for."""

from importlib import resources
from pathlib import Path

from lc_ray.bcn.packs.archive import LARGEST_PACK
from lc_ray.errors import FaultError, InputError
from lc_ray.run.manifest import MANIFEST
from lc_ray.urls import in_bucket, is_url, locate, reaching, redacted

SUFFIX = ".lcpack"
_SHIPPED = resources.files("lc_ray") / "data"
_TIMEOUT_SECONDS = 60


def shipped_packs() -> list[str]:
    """List the names of the packs that come with lc-ray."""
    return sorted(file.name.removesuffix(SUFFIX) for file in _SHIPPED.iterdir() if file.name.endswith(SUFFIX))


def is_pack(place: str) -> bool:
    """Tell whether a place that may name a run or a pack names a pack. A run is a folder, and a pack is a file."""
    if _is_shipped(place):
        # A user's run may have the same name, and then goes first.
        return not Path(place, MANIFEST).is_file()
    if _is_on_the_web(place):
        return True
    file_system, path = locate(place)
    with reaching(place):
        # In a bucket, a console's marker can make a folder look like a file too.
        if in_bucket(place) and file_system.isdir(path):
            return False
        return file_system.isfile(path) or (place.endswith(SUFFIX) and not file_system.exists(path))


def lasting_location(place: str) -> str:
    """Say where a pack is, in a way that holds from any working directory."""
    return place if _is_shipped(place) or is_url(place) else locate(place)[1]


def read_pack_file(place: str) -> bytes:
    """Read the bytes of a pack.

    Raises:
        InputError: There is no such file, or it is larger than any pack.
        FaultError: A server or an object store can't be reached.
    """
    if _is_shipped(place):
        return (_SHIPPED / f"{place}{SUFFIX}").read_bytes()
    content = _download(place) if _is_on_the_web(place) else _read_file(place)
    if len(content) > LARGEST_PACK:
        raise InputError(f"{place} is over {LARGEST_PACK:,} bytes, so it is not a concept pack. Check the path.")
    return content


def _is_shipped(place: str) -> bool:
    """Tell whether a place names a pack that comes with lc-ray. A file of that name goes first."""
    return place in shipped_packs() and not Path(place).is_file()


def _is_on_the_web(place: str) -> bool:
    return place.lower().startswith(("http://", "https://"))


def _read_file(place: str) -> bytes:
    file_system, path = locate(place)
    with reaching(place):
        if not file_system.isfile(path):
            state = "is not a file" if file_system.exists(path) else "doesn't exist"
            shipped = "".join(f", or the name {name}" for name in shipped_packs())
            raise InputError(f"{place} {state}. Give a file that `lc-ray bcn pack` made{shipped}.")
        with file_system.open(path, "rb") as file:
            return file.read(min(file_system.size(path), LARGEST_PACK + 1))


def _download(url: str) -> bytes:
    """Fetch a file from a web server, and stop once it is larger than any pack."""
    import requests

    content = bytearray()
    try:
        with requests.get(url, stream=True, timeout=_TIMEOUT_SECONDS) as reply:
            if not reply.ok:
                raise InputError(f"{url} answers {reply.status_code} {reply.reason}. Check the address.")
            for chunk in reply.iter_content(2**20):
                content += chunk
                if len(content) > LARGEST_PACK:
                    break
    except requests.RequestException as error:
        raise FaultError(redacted(f"Can't fetch {url} ({type(error).__name__}). Check it and the network.")) from None
    return bytes(content)
