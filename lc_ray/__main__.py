"""The program `lc-ray`, which is also `python -m lc_ray`."""

import os
import sys

INTERRUPTED = 130


def program() -> None:
    """Run the command line, and make Ctrl-C end it at once and quietly, even while it is still being imported."""
    try:
        from lc_ray.cli import main

        main()
    except KeyboardInterrupt:
        _leave_now()
    except SystemExit as ending:
        if ending.code == INTERRUPTED:
            _leave_now()
        raise


def _leave_now() -> None:
    """Exit without waiting for threads that are still at their shards. The command has released its folder by now."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(INTERRUPTED)


if __name__ == "__main__":
    program()
