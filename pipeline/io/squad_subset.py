"""Deterministic subsampling of a file in SQuAD's format, for the manifest's `sample` field."""

import zlib
from pathlib import Path

from ...base.file_io import read_json, write_json


def subsample_squad_file(path: Path, question_count: int) -> None:
    """Rewrite `path` with whole paragraphs, taken in hash order until they have at least `question_count` questions."""
    articles = read_json(path)["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    selected_ids = set()
    remaining_count = question_count
    for paragraph in sorted(paragraphs, key=lambda paragraph: zlib.crc32(paragraph["context"].encode())):
        if remaining_count > 0:
            selected_ids.add(id(paragraph))
            remaining_count -= len(paragraph["qas"])
    for article in articles:
        article["paragraphs"] = [paragraph for paragraph in article["paragraphs"] if id(paragraph) in selected_ids]
    write_json(path, {"data": [article for article in articles if article["paragraphs"]]})
