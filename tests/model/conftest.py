"""Small bundles with planted answers, and settings that train on them in seconds."""

import itertools
import shutil
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pytest

from kgebert.base.file_io import read_json, write_json
from kgebert.bundle.schema import FORMAT_VERSION, SCHEMAS
from kgebert.bundle.shard import Concepts, Shard, Vocabulary, format_shard_name
from kgebert.model.input_spec import InputSpec
from kgebert.model.reader.features.registry import FEATURES
from kgebert.model.settings import ModelSettings, TrainSettings

VOCABULARY_SIZE = 100
ENTITY_DIM = 8
RELATION_TEXTS = {"labels": [f"r{index}" for index in range(17)], "phrases": [f"is w{index}" for index in range(17)]}
Rows = dict[str, list[dict[str, Any]]]


def _build_parse(words: list[str], heads: list[int]) -> dict[str, Any]:
    starts = [0, *itertools.accumulate(len(word) + 1 for word in words)]
    spans = [{"start": start, "end": start + len(word)} for start, word in zip(starts, words, strict=False)]
    return {
        "tokens": [
            {**span, "head": head, "dep": "dobj", "pos": "NOUN", "lemma": word}
            for span, head, word in zip(spans, heads, words, strict=True)
        ],
        "mentions": [
            {**span, "concept": int(word[1:])} for span, word in zip(spans, words, strict=True) if word[1:].isdigit()
        ],
    }


def _add_question_row(
    rows: Rows, id: str, keyword: str, words: list[str], heads: list[int], answer: Any, **question: Any
) -> None:
    row = len(rows["questions"])
    parse = _build_parse(words, heads)
    answers = [] if answer is None else [{"text": words[answer], "start": parse["tokens"][answer]["start"]}]
    rows["paragraphs"].append({"title": f"article {id[-1]}{id[-2]}", "text": " ".join(words)})
    rows["questions"].append({"id": id, "paragraph": row, "text": f"what {keyword}", "answers": answers, **question})
    rows["paragraph_parses"].append(parse)
    rows["question_parses"].append({"id": id, **_build_parse(["what", keyword], [1, 1])})
    edges = [{"head": head, "tail": tail} for tail, head in enumerate(heads) if head != tail]
    rows["paragraph_graphs"].append({"entities": words, "token_entities": list(range(len(words))), "edges": edges})
    rows["question_entities"].append({"id": id, "entities": words[:1], "rows": [int(words[0][1:])]})


def _add_path(rows: Rows, id: str, keyword: str, word: str) -> None:
    path = {"concepts": [int(keyword[1:]), int(word[1:])], "relations": [[5]], "score": 0.8}
    rows["paths"].append({"id": id, "question": len(rows["questions"]) - 1, **path})


def _build_planted_shard(signal: str, count: int, seed: int) -> Shard:
    """Build `count` questions on random words, in which only the planted `signal` identifies the answer.

    "text": the answer is w0, and a paragraph without w0 has none. "path": a path leads to it from the question's
    keyword. "parse": it is the keyword's only neighbour in the parse. "choice": like "path", among two to four choices.
    """
    rng = np.random.default_rng(seed)
    rows: Rows = {name: [] for name in SCHEMAS}
    for index in range(count):
        id = f"{seed}-{index}"
        word_count = int(rng.integers(2, 5) if signal == "choice" else rng.integers(6, 12))
        keyword, *words = (f"w{word}" for word in 1 + rng.choice(VOCABULARY_SIZE - 1, word_count + 1, replace=False))
        answer, other, *rest = rng.permutation(word_count).tolist()
        if signal == "choice":
            for choice_index, word in enumerate(words):
                _add_question_row(
                    rows, id, keyword, [word], [0], 0 if choice_index == answer else None, choice="ABCD"[choice_index]
                )
                if choice_index == answer:
                    _add_path(rows, id, keyword, word)
            continue
        heads = [rest[0]] * word_count
        if signal == "parse":
            words[other], heads[other] = keyword, answer
        elif signal == "text":
            words[answer], answer = ("w0", answer) if index % 3 else (words[answer], None)
        _add_question_row(rows, id, keyword, words, heads, answer)
        if signal == "path":
            _add_path(rows, id, keyword, words[answer])
    tables = {name: pa.Table.from_pylist(rows[name], schema) for name, schema in SCHEMAS.items()}
    vectors = np.random.default_rng(0).normal(size=(4, VOCABULARY_SIZE, ENTITY_DIM)).astype(np.float32)
    names = pa.array([f"w{word}" for word in range(VOCABULARY_SIZE)])
    concepts = Concepts(np.arange(VOCABULARY_SIZE), np.arange(VOCABULARY_SIZE), *vectors[:3], vectors[3, :17], names)
    vocabulary = Vocabulary(names, vectors[0, ::-1].copy())
    return Shard(tables, vectors[3].astype(np.float16), concepts, vocabulary)


def _write_bundle(directory: Path, **splits: list[Shard]) -> Path:
    counts = {}
    for split, shards in splits.items():
        for index, shard in enumerate(shards):
            shard.write(directory / split / format_shard_name(index))
        counts[split] = {"shards": len(shards), "questions": sum(len(shard["questions"]) for shard in shards)}
    shard.concepts.write(directory, pa.array([f"w{word}" for word in range(VOCABULARY_SIZE)]))
    shard.vocabulary.write(directory)
    header = {
        "format_version": FORMAT_VERSION,
        "fingerprint": uuid.uuid4().hex,
        "task": "span" if shard["questions"]["choice"].null_count else "choice",
        "splits": counts,
        "entity_count": 2,
        "entity_dim": ENTITY_DIM,
        "relations": [f"r{index}" for index in range(34)],
        "phrases": RELATION_TEXTS["phrases"],
        "graph": {},
    }
    write_json(directory / "bundle.json", header)
    return directory


@pytest.fixture(scope="session")
def planted() -> Callable[[str, int, int], Shard]:
    return _build_planted_shard


@pytest.fixture(scope="session")
def write_bundle() -> Callable[..., Path]:
    return _write_bundle


@pytest.fixture(scope="session")
def bundles(tmp_path_factory: pytest.TempPathFactory) -> dict[str, Path]:
    return {
        signal: _write_bundle(
            tmp_path_factory.mktemp(signal),
            train=[_build_planted_shard(signal, 200, 1), _build_planted_shard(signal, 200, 2)],
            dev=[_build_planted_shard(signal, 50, 3), _build_planted_shard(signal, 51, 4)],
        )
        for signal in ("text", "path", "parse", "choice")
    }


@pytest.fixture(scope="session")
def model(tiny_encoder: Path, tmp_path_factory: pytest.TempPathFactory) -> ModelSettings:
    """Settings with only the first layer of `tiny_encoder`, since most of a training test's time is per layer."""
    directory = shutil.copytree(tiny_encoder, tmp_path_factory.mktemp("one-layer") / "encoder")
    write_json(directory / "config.json", read_json(directory / "config.json") | {"num_hidden_layers": 1})
    return ModelSettings(encoder=str(directory), window=32, stride=8)


@pytest.fixture(scope="session")
def every_input() -> InputSpec:
    """The input spec of a span reader with every feature. A multiple-choice reader can also have `facts`."""
    return InputSpec(
        "span", [name for name in FEATURES if name != "facts"], [], 2, ENTITY_DIM, list(range(34)), [], RELATION_TEXTS
    )


@pytest.fixture(scope="session")
def quick() -> TrainSettings:
    return TrainSettings(epochs=2, batch_size=16, held_out=0.15, learning_rate=3e-3, input_learning_rate=1e-2)


@pytest.fixture(scope="session")
def texts() -> Callable[..., Shard]:
    """A factory of shards without graph tables, from (question, paragraph) or (question, paragraph, answers)."""

    def build_shard(*items: tuple) -> Shard:
        paragraphs = [{"title": "", "text": item[1]} for item in items]
        questions = [
            {"id": str(row), "paragraph": row, "text": item[0], "answers": item[2] if item[2:] else None}
            for row, item in enumerate(items)
        ]
        rows = {"paragraphs": paragraphs, "questions": questions}
        return Shard({name: pa.Table.from_pylist(rows[name], SCHEMAS[name]) for name in rows})

    return build_shard


@pytest.fixture(scope="module")
def on_the_cpu():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("ACCELERATE_USE_CPU", "1")
        yield
