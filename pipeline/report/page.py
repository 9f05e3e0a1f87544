"""Inlines data, style and scripts into one HTML file. The scripts insert users' text as text nodes only."""

import base64
import hashlib
import json
import math
from collections.abc import Collection, Mapping, Sequence
from html import escape
from pathlib import Path
from string import Template
from typing import Any

import polars as pl

from ...base.file_io import atomic_write
from ..questions.reader import build_single_question
from .examples import ReportExamples, select_displayed_paths

_ASSET_DIRECTORY = Path(__file__).parent
_SCRIPTS = (
    "elements.js",
    "url.js",
    "charts.js",
    "paths.js",
    "example.js",
    "finder.js",
    "findings.js",
    "report.js",
)


def write_page(path: Path, title: str, data: Mapping[str, Any], examples: ReportExamples) -> None:
    _write_html(path, title, _replace_non_finite(data) | examples.to_dict())


def write_answer_page(path: Path, *arguments: Any) -> None:
    """`arguments` are those of `encode_answer`."""
    _write_html(path, "kgebert answer", encode_answer(*arguments))


def _write_html(path: Path, title: str, values: Mapping[str, Any]) -> None:
    script = "\n".join(read_asset(name) for name in _SCRIPTS)
    page = Template(read_asset("page.html")).substitute(
        title=escape(title),
        style=read_asset("page.css"),
        # With every "<" escaped, no text can close the enclosing script element.
        data=json.dumps(values, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with atomic_write(path) as temporary_path:
        temporary_path.write_text(page, encoding="utf-8", errors="backslashreplace", newline="\n")


def encode_answer(
    question: str,
    context: str | None,
    choices: Sequence[str],
    answer: Mapping[str, Any],
    inputs: Collection[str] = (),
    scrambled: bool = False,
) -> dict[str, Any]:
    """Return the data of a page that shows one `answer`, a result of `ask`. `inputs` are the model's feature names."""
    (parsed_question,) = build_single_question(question, context, choices, graph="answers" in answer).items
    paths = answer.get("paths") or []
    sort_keys = [
        {"question": 0, "concepts": path["concepts"], "score": path["score"], "path_index": index}
        for index, path in enumerate(paths)
    ]
    displayed_indices = select_displayed_paths(pl.DataFrame(sort_keys))["path_index"].to_list() if paths else []
    displayed_paths = [paths[index] for index in displayed_indices]
    examples = ReportExamples()
    examples.add_example(parsed_question, {**answer, "paths": displayed_paths, "found": len(paths)})
    evidence_names = [name for name in ("facts", "entities", "paths") if name in inputs or answer.get(name)]
    reader = {"inputs": evidence_names, "variant": "shuffled" if scrambled else ""}
    return {"single": True, "reader": reader} | examples.to_dict()


def read_asset(name: str) -> str:
    return (_ASSET_DIRECTORY / name).read_text(encoding="utf-8")


def _replace_non_finite(value: Any) -> Any:
    """Replace NaN and infinities, such as the loss of a diverged run, with None. A browser rejects them in JSON."""
    if isinstance(value, Mapping):
        return {key: _replace_non_finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_non_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
