"""Put NLTK's tagger and WordNet into build/nltk_data for the tests, from conda-forge's package `nltk_data`.

This is for machines that reach conda-forge and not NLTK's own server. It needs micromamba and the standard library.
NLTK doesn't look in that folder by itself, so only the tests that ask for the data get it.
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

TARGET = Path(__file__).parents[1] / "build/nltk_data"
PACKAGE = "nltk_data=2022.05.27"
TAGGER = "averaged_perceptron_tagger"
# The package holds all of NLTK's data, and takes 4 GB while it is unpacked. The rest is room for other work.
FREE_BYTES_NEEDED = 15 * 10**9
LONGEST_SECONDS = 480


def install(scratch: Path) -> Path:
    """Install the package under `scratch`, and return the folder of its data."""
    prefix = scratch / "prefix"
    command = ["micromamba", "create", "--quiet", "--yes", "--no-deps", "-c", "conda-forge", "-p", str(prefix), PACKAGE]
    environment = os.environ | {"CONDA_PKGS_DIRS": str(scratch / "packages")}
    subprocess.run(command, env=environment, check=True, timeout=LONGEST_SECONDS)
    return prefix / "lib/nltk_data"


def copy_what_is_needed(source: Path, target: Path) -> None:
    """Copy WordNet and the English tagger. The package has the tagger as a pickle, and NLTK now reads only JSON."""
    wordnet = target / "corpora/wordnet"
    wordnet.mkdir(parents=True)
    for file in (source / "corpora/wordnet").iterdir():
        shutil.copyfile(file, wordnet / file.name)
    weights, tagdict, classes = pickle.loads((source / f"taggers/{TAGGER}/{TAGGER}.pickle").read_bytes())
    folder = target / f"taggers/{TAGGER}_eng"
    folder.mkdir(parents=True)
    for name, content in {"weights": weights, "tagdict": tagdict, "classes": sorted(classes)}.items():
        (folder / f"{TAGGER}_eng.{name}.json").write_text(json.dumps(content))


def main() -> None:
    """Make the folder, whole or not at all, unless it is there."""
    if TARGET.exists():
        return
    if not shutil.which("micromamba"):
        sys.exit("Fetching NLTK's data needs micromamba.")
    os.umask(0o022)  # NLTK refuses data that another user could change.
    TARGET.parent.mkdir(exist_ok=True)
    if shutil.disk_usage(TARGET.parent).free < FREE_BYTES_NEEDED:
        sys.exit("The disk has too little room to unpack NLTK's data.")
    with tempfile.TemporaryDirectory(dir=TARGET.parent) as scratch:
        ready = Path(scratch, "ready")
        copy_what_is_needed(install(Path(scratch)), ready)
        ready.rename(TARGET)


if __name__ == "__main__":
    main()
