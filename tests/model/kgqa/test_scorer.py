"""The search, the supervision and the stored form of the graph model, on a small model-written graph."""

import itertools
import json

import numpy as np
import pytest
import torch

from kgebert.bundle.typed_graph import TypedGraph
from kgebert.model.kgqa import parser
from kgebert.model.kgqa import query as q
from kgebert.model.kgqa.answerer import Answerer
from kgebert.model.kgqa.calibration import fit_calibration
from kgebert.model.kgqa.examples import Example
from kgebert.model.kgqa.executor import LimitExceededError
from kgebert.model.kgqa.fitting import fit_model
from kgebert.model.kgqa.parser import ScoredBatch
from kgebert.model.kgqa.scorer import collate_questions
from kgebert.model.kgqa.search_tables import ScoreTables
from kgebert.model.kgqa.storage import create_model
from kgebert.model.kgqa.supervision import AnswerTarget, QueryTarget
from kgebert.model.kgqa.training_data import add_word_labels, build_generated_questions
from kgebert.model.settings import ModelSettings, TrainSettings

HARBOURS = ("Gullwick", "Ternmouth", "Skua Bay", "Petrel Point", "Fulmar Quay", "Eider Sound")
BOAT_NAMES = [
    " ".join(words)
    for words in itertools.product(
        ("Amber", "Cobalt", "Hazel", "Ivory", "Saffron", "Umber"), ("Otter", "Lark", "Finch", "Vole", "Stoat")
    )
]
BOATS = {
    name: {"harbour": HARBOURS[index % 6], "length": 3 + index // 6 * 10 + index % 6, "price": 1000 + index * 37 % 101}
    for index, name in enumerate(BOAT_NAMES)
}
TRIPLES = [
    *((name, "type", "boat") for name in BOATS),
    *((name, "type", "harbour") for name in HARBOURS),
    *((name, relation, str(value)) for name, row in BOATS.items() for relation, value in row.items()),
]


@pytest.fixture(scope="module")
def graph():
    return TypedGraph.from_triples(TRIPLES)


@pytest.fixture(scope="module")
def random_model(graph, tiny_encoder):
    torch.manual_seed(0)
    model = create_model(graph, str(tiny_encoder), {})
    for parameter in model.scorer.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    model.scorer.eval()
    return model


@pytest.fixture(scope="module")
def generated_questions(random_model):
    return build_generated_questions(random_model.builder, 150, 0, {})


def build_example(graph, text, answers):
    names = graph.adjacency.names.to_pylist()
    return Example(text, text, answers, [[names.index(answer)] if answer in names else [] for answer in answers])


def list_boats(harbour, min_length=0):
    return [name for name, row in BOATS.items() if row["harbour"] == harbour and row["length"] >= min_length]


def test_the_loss_adds_up_the_very_scores_that_the_search_ranks_by(random_model, generated_questions):
    questions = [one.question for one in generated_questions[:40]]
    batch = ScoredBatch(random_model.scorer, random_model.builder, questions)
    for index in range(len(questions)):
        hypotheses = batch.search(index, count=200)
        scores = batch.flat_scores[index].detach().numpy()[batch.collect_terms(index, hypotheses)[0]].sum(1)
        assert scores == pytest.approx([hypothesis.score for hypothesis in hypotheses], abs=1e-3)
        assert len({hypothesis.step_ids for hypothesis in hypotheses}) == len(hypotheses) > 20


def test_a_score_does_not_depend_on_the_other_questions_of_the_batch(random_model, generated_questions):
    questions = [one.question for one in generated_questions[:8]]
    batch = ScoredBatch(random_model.scorer, random_model.builder, questions)
    for index, question in enumerate(questions):
        alone = ScoredBatch(random_model.scorer, random_model.builder, [question]).search(0)[0]
        assert batch.search(index)[0].score == pytest.approx(alone.score, abs=1e-4)


def test_the_guided_search_finds_nearly_every_generated_query(graph, sentence_encoder):
    model = create_model(graph, sentence_encoder, {})
    questions = build_generated_questions(model.builder, 150, 0, {})
    answerable = [one for one in questions if isinstance(one.target, QueryTarget)]
    batch = ScoredBatch(model.scorer.eval(), model.builder, [one.question for one in answerable])
    executor = Answerer(model).executor
    missed_texts = [
        one.question.encoded.text
        for index, one in enumerate(answerable)
        if not any(
            one.target.is_correct(one.question, ids, executor.execute(one.question.build_query(ids)))
            for ids, _, _ in batch.search(index, one.target.constraints, 100, 100)
        )
    ]
    assert len(answerable) > 100 and len(missed_texts) <= 0.03 * len(answerable), missed_texts


def test_word_labels_align_a_relation_with_its_name(random_model, generated_questions):
    add_word_labels(generated_questions)
    price_item = random_model.builder.items.keys.index("relation price")
    labels = [
        (one.word_labels.skip[position], one.word_labels.symbols[symbol, position])
        for one in generated_questions
        if one.word_labels
        for position, word in enumerate(one.question.encoded.words, 1)
        if word.text == "price"
        for symbol in range(one.question.symbols.first_argument)[-len(one.question.symbols.items) :]
        if one.question.symbols.get_item(symbol) == price_item
    ]
    skip_label, symbol_label = np.mean(labels, axis=0)
    assert len(labels) > 5 and skip_label < 0.1 and symbol_label > 0.9


@pytest.mark.parametrize(
    ("answers", "result", "expected"),
    [
        (["3"], 3.0, True),
        (["3"], 4.0, False),
        (["1"], True, False),
        (["Yes"], True, True),
        (["no"], True, False),
        (["1,000.0"], ["1000"], True),
        (["Gullwick", "Skua Bay"], ["Gullwick"], False),
        (["Gullwick"], ["Gullwick", "Skua Bay"], False),
        (["Gullwick", "Atlantis"], ["Gullwick"], False),
        ([], [], True),
        ([], 0.0, False),
    ],
)
def test_a_result_must_equal_the_gold_answers(graph, answers, result, expected):
    if isinstance(result, list):
        result = np.array([graph.adjacency.names.to_pylist().index(name) for name in result], np.int32)
    assert AnswerTarget(graph, build_example(graph, "", answers)).matches(result) == expected


@pytest.mark.parametrize(
    ("name", "suggestions", "reason"),
    [
        ("Gullwick", [], 'the graph has "Gullwick", but no related fact that fits the question'),
        ("Gullwack", ["Gullwick"], 'these words were not understood: "Gullwack"'),
    ],
)
def test_a_refusal_tells_a_known_name_from_an_unknown_one(random_model, name, suggestions, reason):
    (question,) = random_model.builder.build_questions([f"Where is {name}?"])
    ranking = parser.Ranking([], rejection_score=0, word_scores=np.array([0, 0, 0, -10]), doubtful_anchors=[])
    answer = Answerer(random_model).build_answer(question, ranking)
    assert (answer.status, answer.suggestions, answer.reason) == ("not_understood", suggestions, reason)


def test_calibration_recovers_a_known_distortion():
    generator = np.random.default_rng(0)
    log_odds = generator.normal(0, 2, 4000)
    is_correct = generator.random(4000) < 1 / (1 + np.exp(-1.5 * log_odds - 1))
    assert fit_calibration(list(1 / (1 + np.exp(-log_odds))), list(is_correct)) == pytest.approx((1.5, 1), abs=0.15)


@pytest.fixture(scope="module")
def trained_model(graph, sentence_encoder, tmp_path_factory):
    """The examples use "proper" for a length of at least 20, and never name the last harbour."""
    examples = [build_example(graph, "Which boats are at Gullwick?", ["Atlantis"])]
    for harbour in HARBOURS[:-1]:
        examples.append(build_example(graph, f"Which proper boats are at {harbour}?", list_boats(harbour, 20)))
        examples.append(build_example(graph, f"Which boats tie up at {harbour}?", list_boats(harbour)))
    directory = tmp_path_factory.mktemp("model")
    settings = TrainSettings(generated_questions=150)
    return directory, fit_model(graph, examples, ModelSettings(encoder=sentence_encoder), settings, directory)


def test_a_threshold_is_learned_from_answers_alone(graph, trained_model):
    (answer,) = Answerer.load(trained_model[0], graph).answer([f"Which proper boats are at {HARBOURS[-1]}?"])
    assert (answer.status, set(answer.texts)) == ("answered", set(list_boats(HARBOURS[-1], 20)))
    assert any(isinstance(step, q.FilterValue) for step in answer.query)


def test_a_rival_query_that_is_too_large_to_execute_does_not_change_the_answer(graph, trained_model, monkeypatch):
    answerer = Answerer.load(trained_model[0], graph)
    (question,) = answerer.model.builder.build_questions([f"Which boats tie up at {HARBOURS[0]}?"])
    monkeypatch.setattr(parser, "_MAX_RIVAL_EDGES", 0)
    monkeypatch.setattr(parser, "_EXECUTION_MARGIN", 100)
    ranking = next(answerer.rank([question]))
    assert any(isinstance(candidate.result, LimitExceededError) for candidate in ranking.candidates)
    answer = answerer.build_answer(question, ranking)
    assert (answer.status, set(answer.texts)) == ("answered", set(list_boats(HARBOURS[0])))


def test_few_examples_are_cross_validated_and_a_wrong_one_is_listed_with_its_cause(trained_model):
    directory, figures = trained_model
    assert figures["held_out"]["total"] == figures["examples"] == 11
    (error,) = map(json.loads, (directory / "training_errors.jsonl").read_text().splitlines())
    assert error["cause"] == "the graph has no node named 'Atlantis'"


def test_a_relation_that_training_never_saw_is_followed_and_a_removed_one_is_refused(trained_model):
    triples = [("Amber Otter", "skipper", "Ines Maro"), ("Amber Lark", "skipper", "Odile Fenn")]
    newer_graph = TypedGraph.from_triples([triple for triple in triples + TRIPLES if triple[1] != "price"])
    questions = ["Who is the skipper of Amber Otter?", "What is the price of Amber Otter?"]
    skipper, price = Answerer.load(trained_model[0], newer_graph).answer(questions)
    assert (skipper.status, skipper.texts) == ("answered", ["Ines Maro"])
    assert (price.status, price.unused_words) == ("not_understood", ["price"])


def test_word_order_decides_the_direction_of_a_relation_within_one_type(sentence_encoder, tmp_path):
    triples = [(name, "type", "boat") for name in BOAT_NAMES]
    triples += [(name, "follows", BOAT_NAMES[(index + 1) % len(BOATS)]) for index, name in enumerate(BOAT_NAMES)]
    graph = TypedGraph.from_triples(triples)
    fit_model(graph, [], ModelSettings(encoder=sentence_encoder), TrainSettings(), tmp_path)
    follower, boat, leader = BOAT_NAMES[3:6]
    expected = {
        f"Which boat follows {boat}?": [follower],
        f"Which boat does {boat} follow?": [leader],
        f"the boat that {boat} follows": [leader],
        f"the boat following {boat}": [follower],
        f"Which boat is followed by {boat}?": [leader],
        f"Which boat is {boat} followed by?": [follower],
        f"{boat} is followed by which boat?": [follower],
        f"{boat} follows which boat?": [leader],
    }
    assert [answer.texts for answer in Answerer.load(tmp_path, graph).answer(list(expected))] == [*expected.values()]


def test_two_different_attributes_are_compared(sentence_encoder, tmp_path):
    hours = {name: (6 + index % 7, 9 + index % 7 + index % 3) for index, name in enumerate(BOAT_NAMES)}
    triples = [(name, "type", "boat") for name in hours]
    for name, (departure, arrival) in hours.items():
        triples += [(name, "departure_time", f"{departure}:00"), (name, "arrival_time", f"{arrival}:00")]
    graph = TypedGraph.from_triples(triples)
    fit_model(graph, [], ModelSettings(encoder=sentence_encoder), TrainSettings(generated_questions=300), tmp_path)
    question = "Which boats have a departure time later than the arrival time of Amber Otter?"
    (answer,) = Answerer.load(tmp_path, graph).answer([question])
    assert set(answer.texts) == {name for name, (departure, _) in hours.items() if departure > hours["Amber Otter"][1]}


def test_a_relation_and_its_inverse_have_opposite_direction_scores(random_model, generated_questions):
    questions = [one.question for one in generated_questions[:8]]
    items = random_model.builder.items
    scores = random_model.scorer(collate_questions(questions, items.name_vectors, items.is_inverse))
    for question, directions in zip(questions, ScoreTables(*scores.tables).directions.detach().numpy(), strict=True):
        inverses = question.symbols.inverses
        assert directions.min() < 0
        assert directions[inverses] == pytest.approx(directions[: len(inverses), :, ::-1], abs=1e-5)
