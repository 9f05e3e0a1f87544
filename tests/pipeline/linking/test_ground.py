import pytest

import kgebert
from kgebert.pipeline.linking.paragraph_graph import DependencyParse, build_paragraph_graph
from kgebert.pipeline.questions.reader import build_single_question

NAMES = ["corn", "corner", "ice cream", "ice", "mouse", "x-ray", "café", "the", "σοφία", "北京", "statue of liberty"]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("ground")
    (directory / "graph.tsv").write_text("".join(f"{name}\tisa\tthing\n" for name in NAMES), encoding="utf-8")
    return kgebert.Project("demo", {"data.conceptnet": "", "data.triples": directory / "graph.tsv"}, directory / "work")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Corn grows in the corner.", [("corn", "Corn"), ("corner", "corner")]),
        ("Two mice ate ice  creams.", [("mouse", "mice"), ("ice", "ice"), ("ice_cream", "ice  creams")]),
        ("An X-ray, or x\u00a0ray.", [("x-ray", "X-ray"), ("x-ray", "x\u00a0ray")]),
        ("İİ ß 🙂🙂 Cafe\u0301 and café", [("café", "Cafe\u0301"), ("café", "café")]),
        ("ΣΟΦΊΑ in 北京 .", [("σοφία", "ΣΟΦΊΑ"), ("北京", "北京")]),
        ("See the Statue of Liberty", [("statue_of_liberty", "Statue of Liberty")]),
        ("The", []),
        ("", []),
    ],
)
def test_mentions_have_exact_offsets(project, text, expected):
    assert [
        (mention["concept"], text[mention["start"] : mention["end"]]) for mention in project.ground(text)
    ] == expected


@pytest.mark.parametrize(("text", "cause"), [("a " * 300_000, "limit"), ("corn \udcff", "half of a character")])
def test_text_that_cannot_be_parsed_is_rejected(project, text, cause):
    with pytest.raises(kgebert.KgebertError, match=cause):
        project.ground(text)


def test_a_question_without_concepts_is_counted_and_kept(project):
    (shard,) = build_single_question("Why?", "Corn grows.", []).iter_shards()
    output, stats = project._entity_linker(shard)
    assert output["question_parses"]["mentions"].to_pylist() == [[]]
    assert (stats["questions_without_concepts"], stats["paragraphs_without_concepts"]) == (1, 0)
    assert (stats["content_words"], stats["content_words_grounded"]) == (2, 1)


def test_a_paragraph_graph_links_objects_to_subjects_and_merges_repeated_entities():
    words = ["Stone", "towers", "guard", "the", "gate", "of", "castles", ".", "Rats", "like", "gates"]
    ends = [len(" ".join(words[: i + 1])) for i in range(len(words))]
    parse = DependencyParse(
        start=[end - len(word) for word, end in zip(words, ends, strict=True)],
        end=ends,
        head=[1, 2, 2, 4, 2, 4, 5, 2, 9, 9, 9],
        dep=["compound", "nsubj", "ROOT", "det", "dobj", "prep", "pobj", "punct", "nsubj", "ROOT", "dobj"],
        pos=["NOUN", "NOUN", "VERB", "DET", "NOUN", "ADP", "NOUN", "PUNCT", "NOUN", "VERB", "NOUN"],
        lemma=["stone", "tower", "guard", "the", "gate", "of", "castle", ".", "rat", "like", "gate"],
    )
    graph = build_paragraph_graph(" ".join(words), parse)
    assert graph.entities == ["stone_tower", "gate", "castle", "rat"]
    assert graph.edges == [(0, 1), (1, 2), (3, 1)]
    assert graph.token_entities == [0, 0, -1, -1, 1, -1, 2, -1, 3, -1, 1]
