"""Looking at a run, and exchanging it with other tools."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from lc_ray.counterparts.any_command import Location, RunLike, Summary, run_command
from lc_ray.explorer.settings import ServeSettings
from lc_ray.run.reading import Run, open_run
from lc_ray.settings import checked


def status(folder: RunLike, **settings: Any) -> Summary:
    """Say how far a run or any other output folder has come, and give its figures.

    Args:
        folder: A `Run`, or the path or URL of a folder that lc-ray wrote.
        **settings: The flags of `lc-ray status` with underscores.

    Returns:
        The summary of `lc-ray status --json`. For a run, `layers` has each tag set's aligned concepts and chance level.

    Raises:
        InputError: lc-ray didn't write the folder.

    Examples:
        >>> figures = lc_ray.status("runs/bert")["layers"][-1]["tagsets"]["casing"]
        >>> {"aligned", "chance"} <= set(figures)
        True
    """
    return run_command("status", folder, **settings)


class Server(ExitStack):
    """An explorer that is serving in the background. `close()` stops it, as does the end of a `with` block.

    Attributes:
        url: The address to open in a browser.
    """

    url: str

    def __repr__(self) -> str:
        return f"<lc-ray explorer at {self.url}>"


def serve(run: RunLike, **settings: Any) -> Server:
    """Start the explorer in the background.

    Args:
        run: A `Run`, or the path or URL of its folder.
        **settings: The flags of `lc-ray serve` with underscores. `port=0` takes any free port.

    Returns:
        The server, with its `url`.

    Raises:
        InputError: The run is unfinished, the port is taken, or a setting can't be used.

    Examples:
        >>> with lc_ray.serve("runs/bert", port=0) as server:
        ...     server.url.startswith("http://127.0.0.1:")
        True
    """
    from lc_ray.explorer.serve import open_explorer

    explorer = open_explorer(run.path if isinstance(run, Run) else str(run), checked(settings, ServeSettings))
    server = Server()
    server.url = server.enter_context(explorer.in_thread())
    return server


def export_run(run: RunLike, output: Location, **settings: Any) -> Summary:
    """Write a run for ConceptX, Transformers Concept Net, NeuroX or embedding-atlas.

    Args:
        run: A `Run`, or the path or URL of its folder.
        output: The folder to write to. It is new, empty, or an earlier export.
        **settings: The flags of `lc-ray export` with underscores, such as `format="conceptx"`, and `progress`.

    Returns:
        The summary of `lc-ray export --json`, which lists the `files`.

    Raises:
        InputError: The run lacks what the format needs, or a setting or the folder can't be used.

    Examples:
        >>> summary = lc_ray.export_run("runs/bert", "for-conceptx", format="conceptx", progress=False)
    """
    return run_command("export", run, output, **settings)


def import_run(files: Location | Sequence[Location], output: Location, **settings: Any) -> Run:
    """Make a run from the clusters and labels of ConceptX or Transformers Concept Net, or from NeuroX activations.

    Args:
        files: The other tool's files, or a folder of them.
        output: The new run's folder.
        **settings: The flags of `lc-ray import` with underscores, and `progress`.

    Returns:
        The finished run.

    Raises:
        InputError: The files can't be read or don't agree, or a setting or the folder can't be used.

    Examples:
        >>> summary = lc_ray.export_run("runs/bert", "for-conceptx", format="conceptx", progress=False)
        >>> run = lc_ray.import_run("for-conceptx", "runs/imported", progress=False)
        >>> run.layers == lc_ray.open_run("runs/bert").layers
        True
    """
    run_command("import", files, output, **settings)
    return open_run(output)
