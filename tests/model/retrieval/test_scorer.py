"""The path scorer, and the features that it supplies to the reader."""

import dataclasses

import numpy as np
import pyarrow as pa
import pytest
from transformers import AutoTokenizer

from kgebert.bundle.bundle import Bundle
from kgebert.bundle.schema import SCHEMAS
from kgebert.bundle.shard import Shard, compute_question_offsets
from kgebert.model.reader.data.examples import Examples
from kgebert.model.reader.data.windows import FACTS, Windower
from kgebert.model.reader.features.registry import FEATURES
from kgebert.model.retrieval.path_scorer import PathScorer
from kgebert.model.settings import ModelSettings


@pytest.fixture(scope="module")
def input_spec(every_input):
    labels = ["relatedto", *every_input.wording["labels"][1:]]
    wording = every_input.wording | {"labels": labels}
    return dataclasses.replace(every_input, task="choice", inputs=list(FEATURES), wording=wording)


def replace_paths(shard, paths):
    """Each path is (row, the concepts between the question's and the choice's, relations, score)."""
    source, target = (shard[f"{side}_parses"]["mentions"].to_pylist() for side in ("question", "paragraph"))
    rows = [
        {"question": row, "relations": relations, "score": score}
        | {"concepts": [source[row][0]["concept"], *middle, target[row][0]["concept"]]}
        for row, middle, relations, score in paths
    ]
    return shard | Shard({"paths": pa.Table.from_pylist(rows, SCHEMAS["paths"])})


def test_an_untrained_scorer_returns_the_prior_weights(planted, input_spec, tiny_encoder):
    shard = planted("choice", 1, 0)
    question_word = shard["questions"]["text"][0].as_py()[5:]
    first, second, *others = shard["paragraphs"]["text"].to_pylist()
    paths = [(0, [], [[0, 17 + 3]], 0.5), (0, [0], [[0], [0]], 1), (1, [0], [[2], [0]], 1), (1, [0, 0], [[1]] * 3, 1)]
    shard = replace_paths(shard, paths)
    # A choice has weight 1. A path adds its score, times e for specific relations, divided by e**2 for two hops.
    choice_weights = np.array([1 + 0.5 * np.e + np.e**-2, 1 + np.e**-1.5, *[1] * len(others)])
    windower = Windower(tokenizer := AutoTokenizer.from_pretrained(tiny_encoder), ModelSettings(), input_spec)
    examples = Examples.from_shard(shard, windower)
    assert examples.inputs["choice_facts"][:, 0] == pytest.approx(2 * choice_weights / choice_weights.sum(), abs=2e-3)
    window_tokens = np.split(examples.tokens, examples.token_offsets[1:-1])
    assert [tokenizer.decode(tokens["id"][tokens["side"] == FACTS]) for tokens in window_tokens] == [
        f"{first} is w3 {question_word}.",  # the specific relation, in the graph's direction, and no duplicate
        f"{question_word} is w2 w0, and w0 is w0 {second}.",
        *[""] * len(others),
    ]
    assert not examples.inputs["match"][examples.tokens["side"] == FACTS].any()
    (facts,) = windower.path_scorer.rank_facts(shard, 1, {"R3": "{head} holds {tail}"})
    score = pytest.approx(0.5 * np.e / choice_weights.sum(), abs=1e-3)
    assert facts == [
        {"text": f"{first.upper()} holds {question_word}.", "triples": [[first, "r3", question_word]], "score": score}
    ]


def test_the_scorer_learns_from_gold_labels_which_relation_matters(planted, write_bundle, input_spec, tmp_path):
    def build_linked_shard(count, seed):
        shard = planted("choice", count, seed)
        is_gold = np.array([bool(answers) for answers in shard["questions"]["answers"].to_pylist()])
        return replace_paths(
            shard, [(row, [], [[4 + label]], 0.5) for row, label in enumerate(is_gold.tolist())]
        ), is_gold

    bundle = Bundle.open(write_bundle(tmp_path, train=[build_linked_shard(200, 1)[0]]))
    scorer = PathScorer(input_spec)
    test_shard, is_gold = build_linked_shard(50, 2)
    assert scorer.add_facts_table(test_shard)["facts"]["opinion"].to_numpy()[is_gold].max() <= 0.5
    scorer.fit(bundle, np.zeros(200, bool))
    scorer.save(tmp_path)
    assert (
        PathScorer(input_spec).load(tmp_path).add_facts_table(test_shard)["facts"]["opinion"].to_numpy()[is_gold].min()
        > 0.9
    )
    untrained_scorer = PathScorer(input_spec)
    untrained_scorer.fit(bundle, np.ones(200, bool))
    assert untrained_scorer.compute_fingerprint() == PathScorer(input_spec).compute_fingerprint()


def test_the_control_reads_other_choices_facts_and_no_window_overflows(planted, input_spec, tiny_encoder, model):
    shard = planted("choice", 40, 0)
    texts, shuffled_texts = (
        PathScorer(dataclasses.replace(input_spec, scrambled=scrambled))
        .add_facts_table(shard)["facts"]["text"]
        .to_pylist()
        for scrambled in ([], ["facts"])
    )
    assert texts != shuffled_texts and sorted(texts) == sorted(shuffled_texts)
    assert sum(map(bool, texts)) == len(compute_question_offsets(shard)) - 1
    settings = model.with_overrides({"window": 16, "stride": 0})
    examples = Examples.from_shard(shard, Windower(AutoTokenizer.from_pretrained(tiny_encoder), settings, input_spec))
    assert examples.windows["length"].max() <= 16 and (examples.tokens["side"] == FACTS).sum() == 2 * 40
