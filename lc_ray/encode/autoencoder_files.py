"""Finding the sparse autoencoder that a user names: in a folder, in SAELens's registry, or on the hub."""

import difflib
import posixpath
import tempfile
from pathlib import Path

from lc_ray.encode.autoencoder import Autoencoder
from lc_ray.encode.autoencoder_libraries import (
    SCALER,
    Published,
    load_published,
    load_saelens,
    load_sparsify,
    registry,
)
from lc_ray.errors import InputError
from lc_ray.urls import is_url, locate, reaching, redacted

_CONFIG = "cfg.json"
_SAELENS = "sae_weights.safetensors"
_SPARSIFY = "sae.safetensors"
_FILES = (_CONFIG, _SAELENS, _SPARSIFY, SCALER)
_WANTED = (
    f"Give RELEASE/ID from SAELens's registry, or the folder in which SAELens or sparsify saved {_CONFIG}, "
    f"beside {_SAELENS} or {_SPARSIFY}."
)


def read_autoencoder(place: str) -> Autoencoder:
    """Load from a folder, its URL, RELEASE/ID in SAELens's registry, or OWNER/REPOSITORY/FOLDER on the hub.

    Raises:
        InputError: There is no checkpoint, it is damaged, or it is of a kind that isn't read.
    """
    name = redacted(place)
    place = place.rstrip("/").removesuffix(f"/{_CONFIG}")
    if is_url(place) or Path(place.partition("/")[0] or "/").expanduser().exists():
        return _from_folder(name, place)
    published = _named_in_registry(place)
    return load_published(name, published) if published else _from_folder(name, _downloaded(place))


def _from_folder(name: str, folder: str) -> Autoencoder:
    file_system, path = locate(folder)
    with tempfile.TemporaryDirectory() as scratch:
        with reaching(folder):
            present = [file for file in _FILES if file_system.isfile(f"{path}/{file}")]
            if _CONFIG not in present or not {_SAELENS, _SPARSIFY} & set(present):
                configs = sorted(file_system.glob(f"{path}/*/{_CONFIG}"))
                inside = [posixpath.dirname(file).removeprefix(f"{path}/") for file in configs]
                hint = f" Its folders {', '.join(inside):.300} may." if inside else ""
                raise InputError(f"{name} holds no sparse autoencoder.{hint} {_WANTED}")
            # The libraries read only this machine's files.
            for file in present if is_url(folder) else ():
                file_system.get_file(f"{path}/{file}", f"{scratch}/{file}")
        local = Path(scratch if is_url(folder) else path)
        if _SAELENS in present:
            return load_saelens(name, local, _original_of(path))
        return load_sparsify(name, local, hook=posixpath.basename(path))


def _named_in_registry(place: str) -> Published | None:
    """Find RELEASE/ID, or OWNER/REPOSITORY/FOLDER, in the registry. Raises InputError if a release lacks the ID."""
    releases = registry()
    release, _, wanted = place.partition("/")
    if release in releases:
        ids = list(releases[release].saes_map)
        if wanted not in ids:
            likely = ", ".join(difflib.get_close_matches(wanted, ids, n=6, cutoff=0))
            raise InputError(
                f"{place} is no autoencoder. Give {release}/ID with one of {len(ids):,}, such as {likely}."
            )
        return Published(release, wanted)
    for release, lookup in releases.items():
        for sae_id, folder in lookup.saes_map.items():
            if place.lower() == f"{lookup.repo_id}/{folder}".lower():
                return Published(release, sae_id)
    return None


def _original_of(path: str) -> Published | None:
    """Find the published autoencoder of which a folder is a copy, by the names of the folders that it lies in.

    Those are the repository's, as a clone or the hub's cache has it, or the release's.
    """
    parents = set(path.split("/"))
    for release, lookup in registry().items():
        names = {release, posixpath.basename(lookup.repo_id), "models--" + lookup.repo_id.replace("/", "--")}
        for sae_id, folder in lookup.saes_map.items() if names & parents else ():
            if path.endswith((f"/{folder}", f"/{release}/{sae_id}")):
                return Published(release, sae_id)
    return None


def _downloaded(place: str) -> str:
    """Download OWNER/REPOSITORY/FOLDER from the hub, and return its path."""
    from huggingface_hub import snapshot_download

    parts = place.split("/")
    similar = difflib.get_close_matches(parts[0], registry(), n=3, cutoff=0.8)
    hint = f" The registry has {', '.join(similar)}." if similar else ""
    if len(parts) < 2:
        raise InputError(f"{place} is no folder here.{hint} {_WANTED}")
    inside = "/".join(parts[2:])
    patterns = [posixpath.join(inside, file) for file in _FILES]
    try:
        return posixpath.join(snapshot_download("/".join(parts[:2]), allow_patterns=patterns), inside).rstrip("/")
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"{place} is no folder here, and the hub doesn't give it ({cause:.200}).{hint} {_WANTED}"
        ) from None
