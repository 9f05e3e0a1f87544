"""Reading text and JSON inputs, and writing files atomically."""

import gzip
import json
import os
import shutil
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from .errors import KgebertError
from .temporary_directories import create_temporary_directory

_STANDARD_STREAMS = (Path("/dev/stdout"), Path("/dev/stderr"))
_EXCERPT_MARGIN_BYTES = 20  # on each side of an undecodable byte


def get_cache_directory() -> Path:
    """Return the directory of the downloads and other cached files that all work directories share."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kgebert"
    return Path(os.environ.get("KGEBERT_CACHE") or default)


@contextmanager
def convert_read_errors(path: Path) -> Iterator[None]:
    """Convert gzip, decoding and access errors in the block to a KgebertError that names `path`."""
    try:
        yield
    except EOFError:
        raise KgebertError(f"{path}: the gzip data ends early, so the file is truncated") from None
    except gzip.BadGzipFile as error:
        raise KgebertError(f"{path}: not valid gzip data; is it an error page or a plain file? ({error})") from None
    except zlib.error as error:
        raise KgebertError(f"{path}: the gzip data is damaged ({error})") from None
    except UnicodeDecodeError as error:
        excerpt = error.object[max(0, error.start - _EXCERPT_MARGIN_BYTES) : error.end + _EXCERPT_MARGIN_BYTES]
        raise KgebertError(f"{path}: not UTF-8 text near {excerpt!r}; save it as UTF-8") from None
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise KgebertError(f"{error.filename or path}: {error.strerror or error}") from None


@contextmanager
def open_text(path: Path, newline: str | None = None) -> Iterator[TextIO]:
    """Open a UTF-8 file, gzipped if its name ends in .gz."""
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    with convert_read_errors(path), opener(path, "rt", encoding="utf-8-sig", newline=newline) as file:
        yield file


def parse_json(text: str, path: Path | None = None, first_line: int = 1) -> Any:
    """Parse `text`, which starts at line `first_line` of `path`. Without `path`, an error names no file or line."""
    line_number, column = first_line, ""
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line_number, column = first_line + error.lineno - 1, f"column {error.colno}"
        message = f"malformed JSON: {error.msg}"
    except ValueError as error:  # a number of thousands of digits
        message = f"malformed JSON: {str(error).partition(';')[0]}"
    except RecursionError:
        message = "the JSON is nested too deeply"
    location = ", ".join(filter(None, [f"{path}, line {line_number}" if path else "", column]))
    raise KgebertError(f"{location}: {message}" if location else message)


def read_json(path: Path) -> Any:
    with open_text(path) as file:
        return parse_json(file.read(), path)


def is_stream(path: Path) -> bool:
    """Whether `path` is a pipe, a device or an open descriptor such as /dev/stdout. None of them can be replaced."""
    is_descriptor = os.path.realpath(path.parent) == os.path.realpath("/dev/fd") or path in _STANDARD_STREAMS
    return path.exists() and not path.is_dir() and (is_descriptor or not path.is_file())


@contextmanager
def atomic_write_many(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield a temporary path for each of `paths`, and rename all of them to their targets if the block succeeds.

    A symbolic link is followed, and a stream receives a copy. If the process is killed at any point, `paths` never
    hold a mixture of old and new files.
    """
    targets = [path if is_stream(path) else Path(os.path.realpath(path)) for path in paths]
    with ExitStack() as stack:
        temporary_paths = []
        for path, target in zip(paths, targets, strict=True):
            target.parent.mkdir(parents=True, exist_ok=True)
            parent = None if is_stream(target) else target.parent
            temporary_directory = stack.enter_context(create_temporary_directory(parent))
            temporary_paths.append(temporary_directory / path.name)
        yield temporary_paths
        renames = []
        for temporary_path, target in zip(temporary_paths, targets, strict=True):
            if is_stream(target):
                with temporary_path.open("rb") as source, target.open("ab") as stream:
                    shutil.copyfileobj(source, stream)
            else:
                with suppress(OSError):  # keep the permissions of an existing file
                    shutil.copymode(target, temporary_path)
                renames.append((temporary_path, target))
        for _, target in renames[1:]:
            target.unlink(missing_ok=True)
        for temporary_path, target in renames:
            temporary_path.replace(target)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` if the block succeeds. See `atomic_write_many`."""
    with atomic_write_many([path]) as (temporary_path,):
        yield temporary_path


def write_json(path: Path, value: Any) -> None:
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(json.dumps(value, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")


def check_format_version(path: Path, file_version: object, max_version: int) -> None:
    """Raise KgebertError unless `file_version`, read from `path`, is from 1 to `max_version`."""
    if file_version not in range(1, max_version + 1):
        raise KgebertError(
            f"{path}: has format version {file_version}, but this release of kgebert reads up to version {max_version}"
        )
