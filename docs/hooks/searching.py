"""An MkDocs hook that stores the search's code and index as scripts, for `assets/search.js` and the theme.

A page that is opened from disk may load a script, but may neither fetch a file nor start a worker from one. The theme's
own `offline` plugin gets round that with a script from another host, so the manual doesn't use it.
"""

import json
from pathlib import Path
from typing import Any

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files


def on_files(files: Files, config: MkDocsConfig) -> Files:
    """Add a script that holds the source of the theme's search worker as text."""
    [worker] = [file for file in files if Path(file.src_uri).match("workers/search.*.js")]
    script = f"const searchWorkerSource = {json.dumps(worker.content_string)};"
    files.append(File.generated(config, "assets/search-worker.js", content=script))
    return files


def on_post_build(config: MkDocsConfig, **_: Any) -> None:
    """Copy the search index into the script that the theme loads when a page is opened from disk."""
    folder = Path(config.site_dir, "search")
    index = (folder / "search_index.json").read_text("utf-8")
    (folder / "search_index.js").write_text(f"var __index = {index};", "utf-8")
