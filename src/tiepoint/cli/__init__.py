"""The `tiepoint` command: one file a subcommand, which returns its exit status.

A subcommand imports the library only when it runs, so that help appears at once.
"""

import atexit
import contextlib
import gc
from collections.abc import Sequence

from tiepoint.cli.interrupts import ending_on_interrupt


def main(arguments: Sequence[str] | None = None) -> int:
    """Runs the command and returns its exit status. Without `arguments`, the process is the command's own."""
    if arguments is None:  # sweeping up Numba's objects at the end would take 0.2 s
        atexit.register(gc.freeze)
    with ending_on_interrupt() if arguments is None else contextlib.nullcontext():
        from tiepoint.cli.group import run  # only now, since Ctrl-C may come during any import

        return run(arguments)
