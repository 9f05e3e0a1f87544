"""In-memory tables that are passed instead of a file: a list of dicts, or an Arrow-compatible table."""

import atexit
import functools
import hashlib
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...base.errors import KgebertError
from ...base.file_io import atomic_write, get_cache_directory
from ...base.temporary_directories import create_temporary_directory

if TYPE_CHECKING:
    import pyarrow as pa

IN_MEMORY_TABLE_NAME = "the table given"  # replaces the file name in messages


def is_rows(value: Any) -> bool:
    """Return whether `value` is an in-memory table, as opposed to a path or a list of paths or tables."""
    if isinstance(value, list | tuple):
        return bool(value) and isinstance(value[0], Mapping)
    return hasattr(value, "__arrow_c_stream__") or hasattr(value, "with_format") or hasattr(value, "to_records")


def normalize_source(value: Any) -> Any:
    """Return a `Path` for a path-like `value`, and an in-memory table unchanged. Raises for any other type."""
    if isinstance(value, str | PathLike):
        return Path(value)
    if is_rows(value):
        return value
    raise KgebertError(f"expected a file, a list of dicts or an Arrow-compatible table, not {value!r:.60}")


def normalize_sources(value: Any) -> list[Any]:
    """Return one path or table, or a sequence of them, as a list. The elements are validated but not converted."""
    is_source_list = isinstance(value, Sequence) and not (isinstance(value, str) or is_rows(value))
    sources = list(value) if is_source_list else [value]
    for source in sources:
        normalize_source(source)
    return sources


def to_arrow(rows: Any) -> "pa.Table":
    import pyarrow as pa

    try:
        if isinstance(rows, list | tuple):
            keys = dict.fromkeys(key for row in rows for key in row)
            return pa.table({str(key): _to_arrow_array([row.get(key) for row in rows]) for key in keys})
        if hasattr(rows, "with_format"):  # Hugging Face; slicing applies a shuffle or a selection
            if isinstance(rows, Mapping):
                raise KgebertError(
                    f"{IN_MEMORY_TABLE_NAME}: has the splits {', '.join(map(str, rows))}; give one of them"
                )
            return rows.with_format("arrow")[:] if hasattr(rows, "__len__") else to_arrow(list(rows))
        if hasattr(rows, "to_records"):  # pandas
            rows = rows.reset_index(drop=not any(rows.index.names))
            return pa.table({str(key): _to_arrow_array(column) for key, column in rows.items()})
        return pa.table(rows)
    except (pa.ArrowException, AttributeError, NotImplementedError, OverflowError, TypeError, ValueError) as error:
        raise KgebertError(
            f"{IN_MEMORY_TABLE_NAME}: cannot be read as a table ({' '.join(str(error).split())})"
        ) from None


def _to_arrow_array(values: Any) -> "pa.Array":
    """In a column of mixed types, such as a year among names or among fractions, numbers are converted to strings."""
    import pyarrow as pa

    with suppress(pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        array = pa.array(values, from_pandas=True)
        # Arrow would turn 1987 into 1987.0.
        has_cast_integers = pa.types.is_floating(array.type) and any(type(value) is int for value in values)
        if not has_cast_integers:
            return array
    texts = [str(value) if isinstance(value, int | float) and value == value else value for value in values]
    return pa.array(texts, from_pandas=True)


def save_temporary_parquet(rows: Any) -> Path:
    """Save `rows` as a private Parquet file that is removed when this process exits.

    The file is named after its content hash, so equal tables share their cached stages.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    table = to_arrow(rows).replace_schema_metadata().combine_chunks()
    sink = pa.BufferOutputStream()
    try:
        pq.write_table(table, sink)
    except pa.ArrowException as error:
        raise KgebertError(f"{IN_MEMORY_TABLE_NAME}: cannot be saved as Parquet ({error})") from None
    data = sink.getvalue()
    path = _get_table_directory() / f"{hashlib.sha256(data).hexdigest()[:32]}.parquet"
    if not path.exists():
        with atomic_write(path) as temporary_path:
            temporary_path.write_bytes(data)
    return path


def find_cached_tables() -> list[Path]:
    """Return the copies of in-memory tables that earlier releases left in the cache."""
    return sorted(get_cache_directory().glob(f"tables/{'[0-9a-f]' * 32}.parquet"))


@functools.cache
def _get_table_directory() -> Path:
    """Return a temporary directory that only this user can read. It is removed at exit, or later as stale."""
    stack = ExitStack()
    atexit.register(_close_in_creator, stack, os.getpid())
    return stack.enter_context(create_temporary_directory())


def _close_in_creator(stack: ExitStack, creator_pid: int) -> None:
    if os.getpid() == creator_pid:  # a forked child inherits the handler
        stack.close()
