"""The output of the questions stage."""

import random

from kgebert.bundle.shard import Shard
from kgebert.pipeline.questions import stage
from kgebert.pipeline.questions.sharding import SHARD_CHARACTERS, SHARD_ROWS


def get_question_rows(shard: Shard) -> list[dict]:
    texts = shard["paragraphs"]["text"].to_pylist()
    return [row | {"paragraph": texts[row["paragraph"]]} for row in shard["questions"].to_pylist()]


def test_questions_are_grouped_by_paragraph(read_content, tmp_path):
    rng = random.Random(0)
    contexts = [f"Owl {number}. " + "Hoo. " * 400 for number in range(200)]
    records = [
        {"id": str(index), "context": rng.choice(contexts), "question": "Who?", "answer": "Owl"} for index in range(900)
    ]
    read_content("q.jsonl", records)
    output_directory = tmp_path / "out"
    output_directory.mkdir()

    stats = stage.build_questions(output_directory, [tmp_path / "q.jsonl"], {})

    shards = [Shard.read(path, "paragraphs", "questions") for path in sorted(output_directory.glob("0*"))]
    paragraphs_by_shard = [shard["paragraphs"]["text"].to_pylist() for shard in shards]
    assert (stats["task"], stats["shards"], len(shards)) == ("span", 3, 3)
    assert sorted(sum(paragraphs_by_shard, [])) == sorted({row["context"] for row in records})
    assert max(len("".join(texts)) for texts in paragraphs_by_shard) < SHARD_CHARACTERS + len(contexts[-1])
    actual = {row["id"]: (row["paragraph"], row["answers"]) for shard in shards for row in get_question_rows(shard)}
    assert actual == {row["id"]: (row["context"], [{"text": "Owl", "start": 0}]) for row in records}
    assert len((output_directory / "notes.txt").read_text().splitlines()) == stats["repaired"] == 900


def test_a_paragraph_with_very_many_questions_is_split(read_content):
    shards = read_content("q.jsonl", [{"context": "An owl.", "question": "Who?"}] * (SHARD_ROWS + 1)).iter_shards()
    assert [shard["questions"]["answers"].null_count for shard in shards] == [SHARD_ROWS, 1]


def test_choices_stay_together_and_in_order(read_content):
    texts = ["owl", "bee", "owl", "ant", "elk", "yak", "emu"]
    records = [
        {"id": str(index), "question": "Who?", "choices": texts, "answerKey": "C" if index else ""}
        for index in range(300)
    ]
    shards = [get_question_rows(shard) for shard in read_content("q.jsonl", records).iter_shards()]
    assert [len(rows) for rows in shards] == [7 * (SHARD_ROWS // 7), 7 * (300 - SHARD_ROWS // 7)]
    rows = sum(shards, [])
    expected = [(str(index), label, text) for index in range(300) for label, text in zip("ABCDEFG", texts, strict=True)]
    assert [(row["id"], row["choice"], row["paragraph"]) for row in rows] == expected
    assert [row["answers"] for row in rows[:11]] == [None] * 7 + [[], [], [{"text": "owl", "start": 0}], []]
