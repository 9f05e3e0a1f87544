"""What the features must not depend on, their cache, and their values on small examples."""

import dataclasses
import os
import time

import networkx
import numpy as np
import pyarrow as pa
import pytest
from transformers import AutoTokenizer

from kgebert.base.file_io import get_cache_directory
from kgebert.bundle.bundle import Bundle
from kgebert.bundle.schema import SCHEMAS
from kgebert.bundle.shard import split_shard
from kgebert.model.array_cache import RETENTION_DAYS, load_cached_arrays
from kgebert.model.input_spec import InputSpec
from kgebert.model.reader.data.examples import Examples
from kgebert.model.reader.data.windows import Windower
from kgebert.model.reader.features import token_alignment
from kgebert.model.reader.features.registry import FEATURES, build_input_spec
from kgebert.model.reader.token_sides import PARAGRAPH
from kgebert.model.settings import FEATURE_NAMES
from kgebert.model.text.dependency_parses import ParsedWordPairs, Parses
from kgebert.model.text.word_pairs import UNREACHED
from kgebert.model.training.validation_split import compute_validation_mask

SIGNALS = ["path", "parse", "choice"]


@pytest.fixture(scope="module")
def windowers(tiny_encoder, model, every_input):
    tokenizer = AutoTokenizer.from_pretrained(tiny_encoder)
    choice_spec = dataclasses.replace(every_input, task="choice", inputs=list(FEATURES))
    return {
        signal: Windower(tokenizer, model, choice_spec if signal == "choice" else every_input) for signal in SIGNALS
    }


def _replace_column(shard, table, column, values):
    rows = pa.Table.from_pydict({**shard[table].to_pydict(), column: values}, SCHEMAS[table])
    return dataclasses.replace(shard, tables={**shard.tables, table: rows})


@pytest.mark.parametrize("signal", SIGNALS)
def test_no_feature_depends_on_the_answers(signal, planted, windowers):
    shard = planted(signal, 30, 0)
    labelled = Examples.from_shard(shard, windowers[signal])
    count = len(shard["questions"])
    for answers in (None, [], [{"text": "w", "start": 0}]):
        changed = Examples.from_shard(
            _replace_column(shard, "questions", "answers", [answers] * count), windowers[signal]
        )
        assert not np.array_equal(changed.windows, labelled.windows)
        np.testing.assert_array_equal(changed.tokens, labelled.tokens)
        np.testing.assert_equal(changed.inputs, labelled.inputs)


@pytest.mark.parametrize("signal", SIGNALS)
def test_no_feature_depends_on_the_other_questions(signal, planted, windowers, monkeypatch):
    superset = Examples.from_shard(planted(signal, 30, 0), windowers[signal])
    monkeypatch.setattr(token_alignment, "_MAX_CHUNK_ROWS", 1)
    for name, array in Examples.from_shard(planted(signal, 7, 0), windowers[signal]).inputs.items():
        np.testing.assert_array_equal(array, superset.inputs[name][: len(array)], err_msg=name)


@pytest.mark.parametrize("signal", SIGNALS)
def test_chunked_shard_gives_the_same_arrays(signal, planted, write_bundle, windowers, tmp_path, monkeypatch):
    shard = planted(signal, 30, 0)
    monkeypatch.setattr("kgebert.bundle.shard._MAX_CHUNK_CHARACTERS", 100)
    assert len(list(split_shard(shard))) > 2
    chunked = Examples.from_split(Bundle.open(write_bundle(tmp_path, dev=[shard])), "dev", windowers[signal])
    np.testing.assert_equal(vars(chunked), vars(Examples.from_shard(shard, windowers[signal])))


def test_distances_match_networkx(planted):
    shard = planted("parse", 40, 0)
    rng = np.random.default_rng(0)
    tokens = shard["paragraph_parses"]["tokens"].to_pylist()
    for row in tokens:
        for index, token in enumerate(row):
            token["head"] = max(0, index - int(rng.choice([0, 1, 1, 1, 1, 2, 3])))
    parses = Parses(_replace_column(shard, "paragraph_parses", "tokens", tokens))
    pairs = ParsedWordPairs(parses, 40 + np.arange(40), np.arange(40))
    for question_index, (row, question) in enumerate(zip(tokens, shard["questions"]["text"].to_pylist(), strict=True)):
        graph = networkx.Graph((index, token["head"]) for index, token in enumerate(row))
        keyword_index = [token["lemma"] for token in row].index(question.split()[1])
        expected = networkx.single_source_shortest_path_length(graph, keyword_index, cutoff=7)
        actual = pairs.keyword_paths.distance[0, pairs.segment_ids == 2 * question_index + 1]
        assert actual.tolist() == [expected.get(index, UNREACHED) for index in range(len(row))]


def test_every_token_of_a_matched_word_is_marked(tiny_encoder, model, texts):
    windower = Windower(AutoTokenizer.from_pretrained(tiny_encoder), model, InputSpec(inputs=["match"]))
    paragraph = "İİ  the Bridges 😀 fell. Who built walls?"
    examples = Examples.from_shard(texts(("", ""), ("Who saw the bridge fall?", paragraph)), windower)
    marked = examples.tokens[(examples.inputs["match"][:, 6] > 0) & (examples.tokens["side"] == PARAGRAPH)]
    assert "".join(paragraph[start:end] for start, end in sorted(set(marked[["start", "end"]].tolist()))) == "Bridges"


def test_corrupt_cache_is_rebuilt(bundles, windowers):
    bundle = Bundle.open(bundles["path"])
    before = {
        name: array.copy() for name, array in Examples.from_split(bundle, "dev", windowers["path"]).inputs.items()
    }
    for path in get_cache_directory().glob("windows/*/paths.bin"):
        path.write_bytes(path.read_bytes()[:-20])
    np.testing.assert_equal(Examples.from_split(bundle, "dev", windowers["path"]).inputs, before)


def test_cache_evicts_only_expired_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("KGEBERT_CACHE", str(tmp_path))
    computed_keys = []

    def load_entry(key):
        return load_cached_arrays(
            (key,), {"ones": np.dtype(float)}, lambda _: computed_keys.append(key) or [{"ones": np.ones(3)}]
        )

    mapped = [load_entry("idle"), load_entry("used again")]
    (tmp_path / "windows/unmanaged").mkdir()
    for directory in tmp_path.glob("windows/*"):
        os.utime(directory, (0, time.time() - (RETENTION_DAYS + 1) * 86_400))
    for key in ("used again", "new", "used again", "idle"):
        load_entry(key)
    assert computed_keys == ["idle", "used again", "new", "idle"]
    assert mapped[0]["ones"].sum() == 3 and (tmp_path / "windows/unmanaged").is_dir()


def test_whole_articles_are_held_out(bundles):
    bundle = Bundle.open(bundles["path"])
    titles = np.concatenate(
        [shard["paragraphs"]["title"].to_numpy() for shard in bundle.iter_shards("train", "paragraphs")]
    )
    validation_mask = compute_validation_mask(bundle, 0.2)
    assert 70 <= validation_mask.sum() <= 80 and not set(titles[validation_mask]) & set(titles[~validation_mask])
    assert not compute_validation_mask(bundle, 0.01).any()


@pytest.mark.parametrize("label", ["antonym", "Antonym", "/r/Antonym"])
def test_antonym_is_recognized_in_a_users_spelling(label, bundles, model):
    bundle = dataclasses.replace(Bundle.open(bundles["text"]), relations=["eats", label, "*eats", f"*{label}"])
    assert build_input_spec(model, bundle).opposites == [1, 3]


def test_the_settings_list_every_feature():
    assert tuple(FEATURES) == FEATURE_NAMES
