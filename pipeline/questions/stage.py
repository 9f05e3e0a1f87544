"""The questions stage: converts question files into shards, and lists what was repaired or skipped in notes.txt."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...bundle.shard import format_shard_name
from .reader import read_questions


def build_questions(
    output_directory: Path, paths: Sequence[Path], columns: Mapping[str, str], graph: bool | None = None
) -> dict[str, Any]:
    """Return the stage's stats. `columns` and `graph` are passed to `read_questions`."""
    questions = read_questions(paths, columns, graph)
    shard_count = 0
    for shard in questions.iter_shards():
        shard.write(output_directory / format_shard_name(shard_count))
        shard_count += 1
    notes = "".join(f"{note}\n" for note in questions.notes)
    (output_directory / "notes.txt").write_text(notes, encoding="utf-8", errors="backslashreplace")
    return {"task": questions.task, **questions.compute_stats(), "shards": shard_count}
