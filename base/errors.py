"""User-facing errors."""

import functools
import inspect
import shutil
from collections.abc import Callable


class KgebertError(Exception):
    """An error that the user can fix. Its one-line message names the file or setting, the location and the cause."""


def format_os_error(error: OSError, location: object) -> str:
    """Return a one-line message for `error`, which names `location` if the error names no file."""
    if isinstance(error, shutil.Error) and isinstance(error.args[0], list):  # from copytree, with an entry per file
        _, _, message = error.args[0][0]
        return f"{location}: {message}"
    # NumPy and the Rust libraries report a short write without an errno.
    cause = error.strerror or f"{error}; is the disk full?"
    return f"{error.filename or location}: {cause}"


def convert_os_errors[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Make a function of the public API raise KgebertError for an OSError, such as that of a full disk.

    If the error names no file, the message names the function's `out` or `html` argument.
    """

    @functools.wraps(function)
    def wrapper(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            return function(*args, **kwargs)
        except OSError as error:
            arguments = inspect.signature(function).bind(*args, **kwargs).arguments
            location = arguments.get("out") or arguments.get("html") or "cannot read or write"
            raise KgebertError(format_os_error(error, location)) from error

    return wrapper
