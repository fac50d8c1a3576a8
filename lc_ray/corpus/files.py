"""Finding the files that a path, folder, pattern or URL stands for."""

import glob
import posixpath
import re

from lc_ray.corpus.parallel import label_file
from lc_ray.errors import InputError
from lc_ray.urls import locate, reaching

# Each file system reports a file's size and its last change under some of these names.
_STAMPS = ("size", "mtime", "ETag", "etag", "LastModified", "updated", "created")
_LITTER = ("_SUCCESS", "Thumbs.db", "desktop.ini")
# Sense-tagged XML comes with key files, schemas and notices, which are not corpora.
_BESIDE_XML = re.compile(r"(?i)(\.key\.\w+|/(README|LICEN[CS]E|INSTALL)(\.\w+)?|\.(xsd|dtd))$")


def files_at(url: str) -> list[str]:
    """List the file that a URL names, the visible files under a folder, or the files that match a pattern.

    Raises:
        InputError: If there are none.
    """
    fs, path = locate(url)
    with reaching(url):
        # Unlike `isfile`, `exists` doesn't take a failing store for an empty one.
        exists = fs.exists(path)
        if exists and fs.isfile(path):
            return [url]
        if exists and fs.isdir(path):
            found = [name for name in fs.find(path) if "/." not in name.removeprefix(path)]
        else:
            matches = fs.glob(path, detail=True) if glob.has_magic(path) else {}
            found = [name for name, entry in matches.items() if entry["type"] == "file" or fs.isfile(name)]
    found = [name for name in found if posixpath.basename(name) not in ("", *_LITTER)]
    if not found:
        state = "holds no regular file" if exists else "doesn't exist"
        raise InputError(f"{url} {state}. Check the path.")
    if "://" in url:
        return sorted(fs.unstrip_protocol(name) for name in found)
    return sorted(posixpath.relpath(name) for name in found)


def without_companions(urls: list[str]) -> list[str]:
    """Leave out the label files and key files, which are read with the text that they belong to."""
    label_files = {label_file(url) for url in urls}
    kept = [url for url in urls if url not in label_files]
    has_xml = any(".xml" in posixpath.basename(url).lower() for url in urls)
    if has_xml:
        return [url for url in kept if not _BESIDE_XML.search(f"/{url}")]
    return kept


def existing(url: str | None) -> str | None:
    """Return the URL if it names a file that exists, or else None."""
    if not url:
        return None
    fs, path = locate(url)
    return url if fs.isfile(path) else None


def stamp(url: str) -> dict[str, str]:
    """Read the facts about a file that change when its content does, such as its size and time."""
    fs, path = locate(url)
    with reaching(url):
        return {name: str(value) for name, value in fs.info(path).items() if name in _STAMPS}
