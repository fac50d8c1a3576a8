"""The command line. Commands parse and print, and import their work only when they run."""

import errno
import io
import sys
from importlib import import_module
from typing import Annotated

import typer

from lc_ray import __version__
from lc_ray.cli.flags import add_commands
from lc_ray.errors import FaultError, InputError, MissingPartError
from lc_ray.progress import printable

# The modules that have COMMANDS, in the order of the help.
FEATURES = (
    "lc_ray.discovery.command",
    "lc_ray.cli.status",
    "lc_ray.explorer.command",
    "lc_ray.hypotheses.command",
    "lc_ray.labels.command",
    "lc_ray.bcn.command",
    "lc_ray.explanation.command",
    "lc_ray.point_of_view.command",
    "lc_ray.comparison.command",
    "lc_ray.scoring.command",
    "lc_ray.tagger.command",
    "lc_ray.discovery.own_vectors_command",
    "lc_ray.peers.command",
    "lc_ray.reproduction.command",
    "lc_ray.cli.submit",
    "lc_ray.doctor.command",
    "lc_ray.bench.command",
)

# The system's refusals that a user can mend: a full disk, a limit, a permission, or something in the way.
_MENDABLE = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE, errno.ENAMETOOLONG),
    *(errno.EACCES, errno.EPERM, errno.EROFS),
    *(errno.EEXIST, errno.ENOTDIR, errno.EISDIR),
}

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def _version(asked: bool) -> None:
    if asked:
        print(f"lc-ray {__version__}")
        raise typer.Exit


@app.callback(epilog="Example: lc-ray run news.txt -o runs/bert --layers 0,6,12")
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """See which concepts a transformer has learned."""


for _feature in FEATURES:
    add_commands(app, import_module(_feature).COMMANDS)


def main(commands: typer.Typer = app, arguments: list[str] | None = None) -> None:
    """Run a command line, by default the process's own. An error that the user can mend exits with 2 and a message."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a word that the terminal can't encode must not end a run
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        commands(arguments, prog_name="lc-ray")
    except (InputError, MissingPartError, FaultError) as error:
        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(2)
    except MemoryError as error:
        cause = f": {error}" if str(error) else ""
        print(f"Error: Memory ran out{cause}. Give it more, or less to work on. What is done is kept.", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        if error.errno not in _MENDABLE:
            raise
        print(f"Error: {printable(str(error))}. Mend that, then run the same command again.", file=sys.stderr)
        sys.exit(2)
