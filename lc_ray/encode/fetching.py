"""Fetching a model from an object store. Each node copies it once, to a folder beside the Hugging Face cache."""

import posixpath
import shutil
from collections.abc import Iterable
from fnmatch import fnmatch
from pathlib import Path

from filelock import FileLock
from huggingface_hub import cached_assets_path

from lc_ray.errors import UnusableModelError
from lc_ray.urls import locate, reaching


def fetched(url: str, patterns: Iterable[str]) -> Path:
    """Copy the files at `url` that match a pattern, unless they are here and unchanged, and return their folder."""
    # The import is here so that a machine that only checks its GPU needs no xxhash.
    import xxhash

    fs, path = locate(url)
    with reaching(url):
        named = {posixpath.relpath(remote, path): remote for remote in fs.find(path, maxdepth=2)}
        files = {name: named[name] for name in sorted(named) if any(_matches(name, pattern) for pattern in patterns)}
        if not files:
            raise UnusableModelError(f"{url} holds no model.", "Give --model a folder made by save_pretrained.")
        version = xxhash.xxh3_128_hexdigest(repr([url, *map(fs.ukey, files.values())]).encode())
        folder = cached_assets_path("lc-ray", "models", "fetched") / version
        with FileLock(folder.with_suffix(".lock")):
            if not folder.is_dir():
                partial = folder.with_suffix(".partial")
                shutil.rmtree(partial, ignore_errors=True)
                partial.mkdir()
                for name, remote in files.items():
                    (partial / name).parent.mkdir(exist_ok=True)
                    fs.get_file(remote, str(partial / name))
                partial.rename(folder)
    return folder


def _matches(name: str, pattern: str) -> bool:
    """Tell whether a file's path within a model's folder matches a pattern, whose `*` stands for no slash."""
    return name.count("/") == pattern.count("/") and fnmatch(name, pattern)
