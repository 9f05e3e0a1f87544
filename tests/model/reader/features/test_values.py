"""Each feature's values for one question, derived from its definition.

    Which bird eats mice ?        The owl eats voles .

`bird` is the answer-type noun, and the keywords are bird, eats and mice. The graph says that an owl is a bird.
"""

import dataclasses
import math
import re

import numpy as np
import pyarrow as pa
import pytest
import torch
from transformers import AutoTokenizer

from kgebert.bundle.bundle import Bundle
from kgebert.bundle.schema import SCHEMAS
from kgebert.bundle.shard import Concepts, Shard, Vocabulary
from kgebert.model.reader.data.examples import Examples
from kgebert.model.reader.data.windows import Windower
from kgebert.model.reader.features.registry import FEATURES, build_input_spec, get_feature_arrays
from kgebert.model.reader.token_sides import PARAGRAPH
from kgebert.model.settings import ModelSettings
from kgebert.model.text.dependency_parses import DEPS, TAGS

QUESTION = ("Which bird eats mice ?", "which bird eat mouse ?", "DET NOUN VERB NOUN PUNCT", "det nsubj ROOT dobj punct")
SENTENCE = ("The owl eats voles .", "the owl eat vole .", "DET NOUN VERB NOUN PUNCT", "det nsubj ROOT dobj punct")
HEADS = [1, 2, 2, 2, 2]
NOUNS = ["bird", "mouse", "owl", "vole"]  # also the concepts, by id
VECTORS = np.array([[1, 0, 0], [0, 1, 0], [0.6, 0, 0.8], [0, 0.8, 0.6]], np.float32)
OWL, ISA = 1, 5


def _build_parse(text, lemmas, tags, deps):
    spans = [{"start": word.start(), "end": word.end()} for word in re.finditer(r"\S+", text)]
    rows = list(zip(spans, lemmas.split(), tags.split(), deps.split(), HEADS, strict=True))
    return {
        "tokens": [
            {**span, "lemma": lemma, "pos": tag, "dep": dep, "head": head} for span, lemma, tag, dep, head in rows
        ],
        "mentions": [{**span, "concept": NOUNS.index(lemma)} for span, lemma, *_ in rows if lemma in NOUNS],
    }


@pytest.fixture(scope="module")
def compute_columns(tiny_encoder):
    """A function that returns the arrays by feature and column, with a row for each word of the sentence."""
    tokenizer, settings = AutoTokenizer.from_pretrained(tiny_encoder), ModelSettings()

    def compute_example_columns(relation=ISA, relations=("antonym", *"abcdefg")):
        rows = {
            "paragraphs": {"text": SENTENCE[0]},
            "questions": {"id": "1", "paragraph": 0, "text": QUESTION[0]},
            "paragraph_parses": _build_parse(*SENTENCE),
            "question_parses": _build_parse(*QUESTION),
            "paragraph_graphs": {
                "entities": ["owl", "vole"],
                "token_entities": [-1, 0, -1, 1, -1],
                "edges": [{"head": 0, "tail": 1}],
            },
            "question_entities": {"entities": ["vole"], "rows": [3]},
            "paths": {"id": "1", "question": 0, "concepts": [0, 2], "relations": [[relation]], "score": 0.8},
        }
        tables = {name: pa.Table.from_pylist([row], SCHEMAS[name]) for name, row in rows.items()}
        concepts = Concepts(np.arange(4), np.ones(4), VECTORS[[0, 1, 0, 1]], VECTORS[[0, 1, 3, 2]], VECTORS, VECTORS)
        shard = Shard(tables, VECTORS.astype(np.float16), concepts, Vocabulary(pa.array(NOUNS[::-1]), VECTORS[::-1]))
        labels = [*relations, *(f"*{name}" for name in relations)]
        input_spec = build_input_spec(settings, Bundle(None, "", "span", {}, 2, 3, labels, {}))
        input_spec = dataclasses.replace(input_spec, inputs=[*input_spec.inputs, "entities"])
        examples = Examples.from_shard(shard, Windower(tokenizer, settings, input_spec))
        starts = np.where(examples.tokens["side"] == PARAGRAPH, examples.tokens["start"], -1).tolist()
        token_indices = [starts.index(token["start"]) for token in rows["paragraph_parses"]["tokens"]]
        columns = {"entities": examples.inputs["entities"][0]}
        for key, (_, group) in get_feature_arrays(input_spec).items():
            for column, name in enumerate([*group.categorical, *group.numeric] if group.level == "word" else []):
                columns[key, name] = examples.inputs[key][token_indices, column] / (
                    1 if name in group.categorical else 255
                )
        return columns

    return compute_example_columns


def _encode_edge(dep, points_to_head):
    return 2 * DEPS.index(dep) + points_to_head


# Each of the three keywords has a weight of 1/3, and only "eats" is in the sentence.
EXPECTED = {
    ("match", "matched"): [0, 0, 1, 0, 0],
    ("match", "sentence"): [1 / 3] * 5,
    ("match", "left_gap"): [9, 9, 9, 1, 2],
    ("match", "right_close"): [0.6, 1, 0, 0, 0],
    ("syntax", "tag"): [TAGS.index(tag) for tag in SENTENCE[2].split()],
    ("syntax", "phrase_dep"): [DEPS.index(dep) for dep in ("nsubj", "nsubj", "ROOT", "dobj", "punct")],
    ("syntax", "phrase_position"): [1, 6, 7, 7, 7],  # 1 starts a phrase, 2 ends it, and 4 heads it
    ("nearness", "word"): [0.4, 2 / 3, 0, 2 / 3, 2 / 3],  # a distance of 2 from "eats" decays to 0.6
    ("nearness", "close"): [1, 1, 0, 1, 1],
    ("nearness", "matched_share"): [0, 0, 1, 0, 0],
    # "Which bird" is one step below "eats", as its subject. So is "the owl"; the others are as far, by another label.
    ("roles", "same_length"): [1, 1, 0, 1, 1],
    ("roles", "same_path"): [1, 1, 0, 0, 0],
    ("roles", "verb_first"): [
        _encode_edge("nsubj", 0),
        _encode_edge("nsubj", 0),
        0,
        _encode_edge("dobj", 0),
        _encode_edge("punct", 0),
    ],
    ("vectors", "words"): [0, 0.6, 0, 0.8, 0],
    ("vectors", "words_noun"): [0.6, 0.6, 0, 0, 0],
    ("vectors", "soft_match_overlap"): [2 * (0.25 + 0.75) / 3] * 5,  # 2.5 times the cosine, minus 1.25
    ("paths", "link"): [18, ISA, 18, 18, 18],  # 16 relations, then two hops, more hops and no path
    ("paths", "noun_link"): [ISA, ISA, 18, 18, 18],
    ("paths", "one_hop"): [0, math.log(1.8) / 3, 0, 0, 0],
    ("embeddings", "glove"): [0, 0.6, 0, 0.8, 0],
    ("embeddings", "deepwalk"): [0, 0.8, 0, 0.6, 0],
    ("embeddings", "transe_noun"): [1, 1, 0, 0, 0],
    "entities": [0, 0.8, 0.6, 0, 0, 0],
}


@pytest.mark.parametrize("key", EXPECTED, ids=str)
def test_value_matches_its_definition(key, compute_columns):
    assert compute_columns()[key] == pytest.approx(EXPECTED[key], abs=1 / 255)


def test_every_feature_has_expected_values():
    """tests/model/retrieval covers `facts`, which only a multiple-choice question has."""
    assert {key if isinstance(key, str) else key[0] for key in EXPECTED} == set(FEATURES) - {"facts"}


def test_link_types_are_the_graphs_relation_ids(compute_columns):
    names = [f"r{index}" for index in range(200)]
    names[3] = "antonym"
    for relation in (0, 3, 17, 34, 203, 399):
        columns = compute_columns(relation, names)
        assert columns["paths", "link"][OWL] == relation
        assert columns["paths", "opposite"][OWL] == (relation % 200 == 3)


def test_past_the_limit_only_the_rarest_relations_share_a_slot(bundles, monkeypatch):
    monkeypatch.setattr("kgebert.model.reader.features.registry.MAX_RELATION_SLOTS", 2)
    slots = build_input_spec(ModelSettings(), Bundle.open(bundles["path"])).relations
    assert slots[ISA] == 0 and sorted(slots)[:4] == [0, 1, 2, 2]


def test_shuffling_changes_only_the_graph_features(bundles, model, tiny_encoder):
    bundle, tokenizer = Bundle.open(bundles["choice"]), AutoTokenizer.from_pretrained(tiny_encoder)
    input_spec = build_input_spec(model.with_overrides({"variant": "shuffled"}), bundle)
    assert set(input_spec.scrambled) == {"paths", "embeddings", "facts"}
    shuffled = Examples.from_split(bundle, "dev", Windower(tokenizer, model, input_spec))
    full = dataclasses.replace(shuffled, input_spec=dataclasses.replace(input_spec, scrambled=[]))
    full, shuffled = (examples.build_batch(np.arange(20), torch.device("cpu")).inputs for examples in (full, shuffled))
    changed = {key for key in full if not full[key].equal(shuffled[key])}
    assert changed == {"paths", "choice_paths", "embeddings", "choice_embeddings", "choice_facts"}
