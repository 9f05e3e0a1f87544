"""Reads and writes an ablation's files."""

import json
from pathlib import Path
from typing import Any

from ...base.errors import KgebertError
from ...base.file_io import check_format_version, read_json
from ...base.output_validation import OutputDirectory
from ...base.progress import console
from ...base.temporary_directories import create_temporary_directory
from .rendering import render_markdown, render_plot
from .significance import derive_conclusions

FORMAT_VERSION = 2
RESULT_FILE = "ablation.json"
_OUTPUT_FILES = (RESULT_FILE, "ablation.md", "ablation.svg")


def read_ablation(directory: Path) -> dict[str, Any]:
    result = read_json(directory / RESULT_FILE)
    format_version = result.get("format_version") if isinstance(result, dict) else None
    check_format_version(directory / RESULT_FILE, format_version, FORMAT_VERSION)
    if result["format_version"] == 1:  # it had no `parse` variant, so its verdict could credit the graph with the parse
        result |= {"control": "parse", "complete_control": False, "seen_in_training": 0, "training_score": False}
        result |= {"parse_over": {}} | derive_conclusions(result)
    return result


def open_output_directory(directory: Path, language_model: str | None) -> OutputDirectory:
    """Raises if the result would replace an unmanaged file, or an ablation of another `language_model`."""
    output = OutputDirectory(directory)
    if (
        not output.manifest
        and (directory / RESULT_FILE).is_file()
        and any(directory.glob("*/seed-*"))
        and read_ablation(directory)["format_version"] == 1
    ):
        output.register_files(_OUTPUT_FILES)  # format version 1 had no manifest
    output.check_files(_OUTPUT_FILES)
    if (directory / RESULT_FILE).is_file() and (
        stored_model := read_ablation(directory).get("language_model")
    ) != language_model:
        raise KgebertError(f"{directory}: holds an ablation of {stored_model or 'trained models'}; name another --out")
    return output


def write_ablation(output: OutputDirectory, comparison: dict[str, Any]) -> list[dict[str, Any]]:
    """Add the conclusions to `comparison` and write the files. Returns a row for each variant."""
    result = {"format_version": FORMAT_VERSION, **comparison, **derive_conclusions(comparison)}
    output.path.mkdir(parents=True, exist_ok=True)
    with create_temporary_directory(output.path) as temporary_directory:
        texts = json.dumps(result, indent=1), render_markdown(result), render_plot(result)
        for name, text in zip(_OUTPUT_FILES, texts, strict=True):
            (temporary_directory / name).write_text(text, encoding="utf-8")
        output.commit_files(temporary_directory)
    console.print(result["verdict"])
    return result["variants"]
