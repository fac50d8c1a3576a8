"""A model in an object store. Each node copies it once, beside the Hugging Face cache."""

import posixpath
import shutil
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock
from huggingface_hub import cached_assets_path

from lc_ray.errors import InputError
from lc_ray.urls import locate, reaching


def fetched(url: str, patterns: Iterable[str]) -> Path:
    """A local folder with the files of `url` that match, as they are now."""
    import xxhash  # here, so that a machine that only checks its GPU needs none

    fs, path = locate(url)
    with reaching(url):
        listed = fs.ls(path, detail=True) if fs.exists(path) else []
        named = {posixpath.basename(entry["name"]): entry["name"] for entry in listed if entry["type"] == "file"}
        files = {name: named[name] for name in sorted(named) if any(fnmatch(name, p) for p in patterns)}
        if not files:
            raise InputError(f"{url} holds no model. Give --model a folder made by save_pretrained.")
        version = xxhash.xxh3_128_hexdigest(repr([url, *map(fs.ukey, files.values())]).encode())
        folder = cached_assets_path("lc-ray", "models", "fetched") / version
        with FileLock(folder.with_suffix(".lock")):
            if not folder.is_dir():
                shutil.rmtree(partial := folder.with_suffix(".partial"), ignore_errors=True)
                partial.mkdir()
                for name, remote in files.items():
                    fs.get_file(remote, str(partial / name))
                partial.rename(folder)
    return folder
