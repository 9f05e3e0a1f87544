"""`ground` and `check` for questions about a graph."""

import pytest

import kgebert


def test_ground_needs_no_parser(tmp_path):
    triples = [{"head": "Barn Owl", "relation": "hunts", "tail": "vole"}]
    project = kgebert.Project("graph-qa", {"data.triples": triples}, tmp_path, jobs=1)
    assert project.ground("Do barn owls hunt?") == [{"concept": "barn_owl", "name": "Barn Owl", "start": 3, "end": 12}]


def test_reach_is_measured_on_every_question_and_bounded_by_question(tmp_path):
    islands = [f"island{number}" for number in range(200)]
    triples = [{"head": island, "relation": "lies_in", "tail": "ocean"} for island in islands]
    triples.append({"head": "owl", "relation": "hunts", "tail": "vole"})
    # One question has half of all the answers, and none of them is within reach.
    questions = [{"question": "Where is the owl?", "answers": islands}]
    questions += [{"question": "What does the owl hunt?", "answers": ["vole"]}] * 200
    result = kgebert.check(questions, "graph-qa", {"data.triples": triples}, tmp_path, jobs=1)
    assert result["share_in_reach"] == 0.5
    assert result["share_of_questions_in_reach"] == pytest.approx(200 / 201, abs=1e-4)
