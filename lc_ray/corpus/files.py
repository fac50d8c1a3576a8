"""Which files a path, folder, pattern or URL stands for."""

import glob
import posixpath

from lc_ray.corpus.parallel import label_file
from lc_ray.corpus.senses import is_companion
from lc_ray.errors import InputError
from lc_ray.urls import locate, reaching

_STAMPS = ("size", "mtime", "ETag", "etag", "LastModified", "updated", "created")
_LITTER = ("_SUCCESS", "Thumbs.db", "desktop.ini")


def files_at(url: str) -> list[str]:
    """A file, the files in a folder, or those that match a pattern."""
    fs, path = locate(url)
    with reaching(url):
        exists = fs.exists(path)  # unlike `isfile`, it doesn't take a failing store for an empty one
        if exists and fs.isfile(path):
            return [url]
        if exists and fs.isdir(path):
            found = [name for name in fs.find(path) if "/." not in name.removeprefix(path)]
        else:
            matches = fs.glob(path, detail=True) if glob.has_magic(path) else {}
            found = [name for name, entry in matches.items() if entry["type"] == "file" or fs.isfile(name)]
    if not (found := [name for name in found if posixpath.basename(name) not in ("", *_LITTER)]):
        state = "holds no regular file" if exists else "doesn't exist"
        raise InputError(f"{url} {state}. Check the path.")
    return sorted(fs.unstrip_protocol(name) if "://" in url else posixpath.relpath(name) for name in found)


def without_companions(urls: list[str]) -> list[str]:
    """Label and key files are read with the text that they belong to."""
    labels, has_xml = set(map(label_file, urls)), any(".xml" in posixpath.basename(url).lower() for url in urls)
    return [url for url in urls if url not in labels and not (has_xml and is_companion(url))]


def stamp(url: str) -> dict[str, str]:
    """What changes when the file does."""
    fs, path = locate(url)
    with reaching(url):
        return {name: str(value) for name, value in fs.info(path).items() if name in _STAMPS}
