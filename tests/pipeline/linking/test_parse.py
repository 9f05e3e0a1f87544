"""SpacyParser, compared with the unmodified spaCy pipeline."""

import json
import random
from pathlib import Path

import pytest
import spacy
from thinc.api import get_current_ops

import kgebert
from kgebert.pipeline.io.input_paths import resolve_spacy_model
from kgebert.pipeline.linking import spacy_lemmatizer
from kgebert.pipeline.linking.spacy_parser import SpacyParser

# Each pattern that spans two tokens, and then its halves apart, within a text and across two.
EDGE_CASES = [
    "Let's go, there is time, and y'all ain't late.",
    "C'mon, I'm gonna win; I gotta.",
    "We let",
    "'s",
    "gon",
    "na",
]
EDGE_CASES += [
    "Ann's cat got to let it on.",
    "Is there",
    "is it",
    "",
    " ",
    "a \n\n b\t",
    "北京 🙂",
    "But I did it, and it did I.",
]


@pytest.fixture(scope="module")
def spacy_model(tmp_path_factory):
    return resolve_spacy_model(kgebert.Project("demo", workdir=tmp_path_factory.mktemp("parse")).settings.data)


@pytest.fixture(scope="module")
def reference_pipeline(spacy_model):
    return spacy.load(spacy_model, exclude=["ner", "senter"])


@pytest.fixture(scope="module")
def parser(spacy_model):
    return SpacyParser(spacy_model)


@pytest.fixture(scope="module")
def texts():
    articles = json.loads((Path(kgebert.__file__).parent / "presets/demo/train.json").read_text("utf-8"))["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    texts = [paragraph["context"] for paragraph in paragraphs]
    texts += [record["question"] for paragraph in paragraphs for record in paragraph["qas"]]
    words = " ".join(EDGE_CASES + texts[:1]).split(" ")
    rng = random.Random(0)
    return EDGE_CASES + texts + [" ".join(rng.choices(words, k=rng.randint(1, 20))) for _ in range(60)]


def get_token_fields(parses):
    return [[tuple(token.values()) for token in tokens] for tokens in parses.token_column.to_pylist()]


def compute_expected_fields(nlp, texts):
    return [[(t.idx, t.idx + len(t), t.head.i, t.dep_, t.pos_, t.lemma_) for t in doc] for doc in nlp.pipe(texts)]


def test_the_parse_equals_spacys(parser, reference_pipeline, texts):
    assert parser.lemmatizer and parser.transition_parser
    assert get_token_fields(parser(texts)) == compute_expected_fields(reference_pipeline, texts)
    tags = [token.tag for doc in reference_pipeline.pipe(texts) for token in doc]
    assert parser.compute_attributes(texts)[1]["TAG"].tolist() == tags


def test_a_parse_is_independent_of_its_batch(parser, texts, monkeypatch):
    batched = get_token_fields(parser(texts))
    monkeypatch.setattr(spacy_lemmatizer, "_MAX_CACHE_ENTRIES", 50)
    assert [get_token_fields(parser([text]))[0] for text in texts[::3]] == batched[::3]
    assert get_token_fields(parser(texts[::-1])) == batched[::-1]


def test_other_pipelines_keep_their_backend(parser, reference_pipeline):
    parser(EDGE_CASES)
    layers = [
        layer for name in ("tok2vec", "tagger", "parser") for layer in reference_pipeline.get_pipe(name).model.walk()
    ]
    assert all(ops.use_blis for ops in [get_current_ops(), *(layer.ops for layer in layers)])


@pytest.mark.parametrize(
    ("pattern", "is_cached"),
    [
        ([{"LOWER": "cat"}, {"LOWER": "got"}, {"TAG": {"NOT_IN": ["NN"]}}], True),
        ([{"LOWER": "cat"}, {"OP": "+"}, {"LOWER": "it"}], False),
        ([{"LOWER": "it", "SPACY": False}], False),
    ],
)
def test_custom_attribute_rules_are_applied(spacy_model, tmp_path, pattern, is_cached):
    nlp = spacy.load(spacy_model, exclude=["ner", "senter"])
    nlp.get_pipe("attribute_ruler").add([pattern], {"LEMMA": "marked"}, index=-1)
    nlp.to_disk(tmp_path)
    parser = SpacyParser(tmp_path)
    expected = compute_expected_fields(nlp, EDGE_CASES)
    assert "marked" in str(expected)
    assert get_token_fields(parser(EDGE_CASES)) == expected
    assert bool(parser.lemmatizer) == is_cached
