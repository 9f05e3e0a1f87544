"""Reads records from JSON, JSON lines, Parquet and Python objects, flat or nested (SQuAD, MRQA, QALD)."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...base.errors import KgebertError
from ...base.file_io import open_text, parse_json
from ..io.in_memory_tables import to_arrow
from .column_roles import ColumnError, ColumnMapper, ColumnMapping
from .dataset_layouts import normalize_row
from .records import (
    MAX_DOCUMENT,
    MAX_LINE,
    Record,
    build_compression_ratio_error,
    get_max_uncompressed_size,
    iter_lines,
)

# The JSON key of each nesting level, outermost first -> the name of its elements in a location.
_NESTING_LEVELS = {
    "data": "item",
    "examples": "item",
    "paragraphs": "paragraph",
    "qas": "question",
    "questions": "question",
}
_PARALLEL_LIST_KEYS = ("answers", "options", "choices", "ids")  # lists with one entry per element of "questions"
_ANSWER_LOCATION_KEYS = ("detected_answers", "supporting_facts")  # of MRQA and HotpotQA
_MIN_ROW_BYTES = 32
_BATCH_SIZE = 256  # rows
_LocatedValue = tuple[str, Any]  # a location suffix such as ", line 3", and the value there


def read_json_document(path: Path, mapper: ColumnMapper) -> Iterator[Record]:
    return _build_records(_iter_json_values(path, MAX_DOCUMENT), path, mapper)


def read_json_lines(path: Path, mapper: ColumnMapper) -> Iterator[Record]:
    return _build_records(_iter_json_values(path, MAX_LINE), path, mapper)


def read_parquet(path: Path, mapper: ColumnMapper) -> Iterator[Record]:
    return _build_records(_iter_parquet_rows(path), path, mapper)


def read_in_memory_table(rows: Any, source_name: str, mapper: ColumnMapper) -> Iterator[Record]:
    """`rows` is a list of dicts or an Arrow-compatible table."""
    if isinstance(rows, list | tuple):
        rows = map(_convert_to_json_types, rows)
    else:
        rows = (row for batch in to_arrow(rows).to_batches(_BATCH_SIZE) for row in batch.to_pylist())
    values = ((f", row {row_number}", row) for row_number, row in enumerate(rows, 1))
    return _build_records(values, source_name, mapper)


def _convert_to_json_types(value: Any, max_depth: int = 10) -> Any:
    """Replace NumPy values, NaN, tuples, sets and mappings by their JSON equivalents."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if max_depth and isinstance(value, Mapping):
        return {str(key): _convert_to_json_types(item, max_depth - 1) for key, item in value.items()}
    if max_depth and isinstance(value, list | tuple | set):
        items = sorted(value, key=str) if isinstance(value, set) else value
        return [_convert_to_json_types(item, max_depth - 1) for item in items]
    return None if isinstance(value, float) and value != value else value


def _iter_json_values(path: Path, max_line_length: int) -> Iterator[_LocatedValue]:
    # The extension does not distinguish JSON from JSON lines: Hugging Face writes the latter as .json.
    with open_text(path) as file:
        lines = (line for line in iter_lines(file, path, max_line_length) if not line.isspace())
        is_json_lines = next(lines, "").rstrip().endswith("}") and next(lines, "").lstrip().startswith("{")
    if is_json_lines:
        yield from _iter_json_lines(path, max_line_length)
        return
    with open_text(path) as file:
        text = file.read(MAX_DOCUMENT + 1)
    if len(text) > MAX_DOCUMENT:
        raise KgebertError(f"{path}: longer than the limit of {MAX_DOCUMENT:,} characters; split it, or use JSON lines")
    if text.strip():
        yield "", parse_json(text, path)


def _iter_json_lines(path: Path, max_line_length: int) -> Iterator[_LocatedValue]:
    with open_text(path) as file:
        for line_number, line in enumerate(iter_lines(file, path, max_line_length), 1):
            if not line.isspace():
                value = parse_json(line.rstrip(), path, line_number)
                if not (isinstance(value, dict) and value.keys() == {"header"}):  # MRQA's first line
                    yield f", line {line_number}", value


def _iter_parquet_rows(path: Path) -> Iterator[_LocatedValue]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path) as file:
            row_groups = map(file.metadata.row_group, range(file.num_row_groups))
            # Parquet stores repeated values once, so total_byte_size alone underestimates the decoded size.
            estimated_size = sum(group.total_byte_size + _MIN_ROW_BYTES * group.num_rows for group in row_groups)
            if estimated_size > get_max_uncompressed_size(path):
                raise build_compression_ratio_error(path)
            rows = (row for batch in file.iter_batches(_BATCH_SIZE, use_threads=False) for row in batch.to_pylist())
            for row_number, row in enumerate(rows, 1):
                yield f", row {row_number}", row
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise KgebertError(f"{path}: not a readable Parquet file ({' '.join(str(error).split())})") from None


def _build_records(values: Iterable[_LocatedValue], source_name: Path | str, mapper: ColumnMapper) -> Iterator[Record]:
    mapping_cache: dict[tuple[str, ...], ColumnMapping] = {}
    for value_suffix, value in values:
        if isinstance(value, list):
            items = [(f", item {item_number}", item) for item_number, item in enumerate(value, 1)]
        else:
            items = [("", value)]
        for item_suffix, item in items:
            item_location = f"{source_name}{value_suffix}{item_suffix}"
            for location, row in _flatten_questions(item_location, item, {}, list(_NESTING_LEVELS)):
                if (names := tuple(row)) not in mapping_cache:
                    try:
                        mapping_cache[names] = mapper.map_columns(names)
                    except ColumnError as error:
                        raise KgebertError(f"{location}: {error}") from None
                mapping = mapping_cache[names]
                cells = list(row.values())
                fields = mapping.extract_fields(cells)
                if "answers" in row and row["answers"] is None and fields.get("answer") is None:
                    fields.pop("answer", None)  # a null list of answers means unlabelled; an empty one, "no answer"
                fields |= {key: row[key] for key in _ANSWER_LOCATION_KEYS if key in row}
                yield Record(location, fields, mapping, cells)


def _flatten_questions(
    location: str, value: Any, inherited_fields: dict[str, Any], levels: list[str]
) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield (location, flat row) for each question in `value`, with its parents' fields, such as title and context."""
    if not isinstance(value, dict):
        raise KgebertError(f"{location}: expected an object with a question in it, found {value!r:.40}")
    for depth, level in enumerate(levels):
        children = value.get(level)
        if isinstance(children, list) and "question" not in value:
            # Questions must not inherit the id of their article or paragraph.
            shared_fields = {key: item for key, item in value.items() if key != level and key.lower() != "id"}
            parallel_lists = {
                key: item for key, item in shared_fields.items() if level == "questions" and key in _PARALLEL_LIST_KEYS
            }
            for key, item in parallel_lists.items():
                if not isinstance(item, list) or len(item) != len(children):
                    raise KgebertError(f"{location}: {key!r} must be a list with one entry for each of the questions")
            for index, child in enumerate(children):
                shared_fields |= {key: item[index] for key, item in parallel_lists.items()}
                if level == "questions" and isinstance(child, str):
                    child = {"question": child}
                child_location = f"{location}, {_NESTING_LEVELS[level]} {index + 1}"
                child_fields = inherited_fields | shared_fields
                yield from _flatten_questions(child_location, child, child_fields, levels[depth + 1 :])
            return
    yield location, normalize_row(inherited_fields | value)
