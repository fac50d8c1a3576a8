"""Finding the files that a path, folder, pattern or URL stands for."""

import glob
import posixpath
import re

from lc_ray.corpus.hub import check_data_set, is_on_hub
from lc_ray.corpus.parallel import label_file
from lc_ray.errors import InputError
from lc_ray.urls import locate, reaching, redacted

# Each file system reports a file's size and its last change under some of these names.
_STAMPS = ("size", "mtime", "ETag", "etag", "LastModified", "updated", "created", "blob_id")
_LITTER = ("_SUCCESS", "Thumbs.db", "desktop.ini")
# Sense-tagged XML comes with key files and schemas, which are not corpora.
_BESIDE_XML = re.compile(r"(?i)(\.key\.\w+|/(README|LICEN[CS]E|INSTALL)(\.\w+)?|\.(xsd|dtd))$")
# A data set's folder has these beside its data: notices, descriptions, scripts, pictures and `datasets`' own files.
_PACKAGING = re.compile(
    r"(?i:(README|LICEN[CS]E|COPYING|NOTICE|CITATION|CHANGELOG|SHA\d*SUMS|MD5SUMS)(\.(md|txt|rst|cff|bib))?)"
    r"|(dataset_infos?|dataset_dict|state|croissant)\.json|cache-\w+\.arrow|_(common_)?metadata"
    r"|.*\.(py|ipynb|sh|ya?ml|png|jpe?g|gif|svg|lock|crc|md5|sha256)"
)
_SPLIT = re.compile(r"(?:^|[/._-])(train|validation|valid|dev|test)(?=[/._-]|$)")


def files_at(url: str) -> list[str]:
    """List the file that a URL names, the visible files under a folder, or the files that match a pattern.

    Raises:
        InputError: If there are none.
    """
    fs, path = locate(url)
    with reaching(url):
        if is_on_hub(url):
            check_data_set(fs, path, url)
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


def data_files_at(url: str) -> tuple[list[str], list[str]]:
    """Do as `files_at` does, without a data set's packaging. Also word notes on what a folder or a pattern held."""
    found = files_at(url)
    packaging = [name for name in found if _PACKAGING.fullmatch(posixpath.basename(name))]
    if found == [url] or (len(packaging) == len(found) and glob.has_magic(url)):
        return found, []
    names = ", ".join(map(posixpath.basename, packaging[:3]))
    if len(packaging) == len(found):
        raise InputError(f"{url} holds no data, but only files such as {names}. To study those, name them.")
    notes = [f"{len(packaging):,} file(s) of {url} are no data, and were left out: {names}."] if packaging else []
    data = sorted(set(found) - set(packaging))
    shared = len(posixpath.dirname(posixpath.commonprefix(data)))
    splits = sorted({split for name in data for split in _SPLIT.findall(name[shared:])[:1]})
    if len(splits) > 1:
        notes.append(
            f"{url} holds the splits {', '.join(splits)}, and all are read. A pattern such as '*train*' names one."
        )
    return data, [redacted(note) for note in notes]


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
