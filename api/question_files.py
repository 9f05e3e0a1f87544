"""Reads the questions that a command is given."""

from pathlib import Path

from ..base.output_validation import check_output_file
from ..pipeline.io import input_paths
from ..pipeline.io.in_memory_tables import is_rows, normalize_sources
from ..pipeline.questions.reader import Questions, read_questions
from ..settings import Settings
from .options import DataSource


def load_questions(
    data: DataSource, settings: Settings, output_path: str | Path | None = None, graph: bool | None = None
) -> Questions:
    """Read the questions in `data`. `output_path` is about to be written, so it must not be one of those files.

    `graph` is as for `read_questions`.
    """
    sources = [
        source if is_rows(source) else input_paths.fetch_entry(str(source)) for source in normalize_sources(data)
    ]
    if output_path:
        check_output_file(Path(output_path), [source for source in sources if isinstance(source, Path)])
    return read_questions(sources, settings.data.columns, graph)
