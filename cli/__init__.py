"""The `kgebert` command: a thin layer on the Python API. Nothing heavy is imported before a command runs."""

import sys

from ..base.errors import KgebertError, format_os_error
from ..base.process_setup import reduce_full_gc_frequency
from . import serve as serve  # registers its command
from .commands import app


def main() -> None:
    reduce_full_gc_frequency()
    try:
        app(prog_name="kgebert")
    except KgebertError as error:
        _exit_with_error(str(error))
    except OSError as error:
        _exit_with_error(format_os_error(error, "cannot read or write"))


def _exit_with_error(message: str) -> None:
    # A message may quote a user's file, whose control characters must not reach the terminal.
    sys.exit("kgebert: " + "".join(character if character.isprintable() else " " for character in message))
