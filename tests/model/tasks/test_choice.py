import itertools

import numpy as np
import pyarrow as pa
import pytest
import torch
from transformers import AutoTokenizer

from kgebert.bundle.schema import SCHEMAS
from kgebert.bundle.shard import Shard
from kgebert.model.input_spec import InputSpec
from kgebert.model.reader.data.examples import Examples
from kgebert.model.reader.data.windows import Windower
from kgebert.model.reader.token_sides import PARAGRAPH, QUESTION


@pytest.mark.parametrize("length", [1, 20, 21, 90])
def test_every_word_of_a_passage_is_read_with_the_question_and_each_choice(length, tiny_encoder, model):
    tokenizer = AutoTokenizer.from_pretrained(tiny_encoder)
    passage = [f"w{number}" for number in range(length)]
    question_fields = {"text": "who was\n" + " ".join(passage), "passage": 8}
    questions = [
        {
            "id": id,
            "paragraph": index,
            "choice": "ABC"[index],
            "answers": [{"text": "x"}] * (index == gold_index),
            **question_fields,
        }
        for id, count, gold_index in (("1", 3, 2), ("2", 2, 0))
        for index in range(count)
    ]
    rows = {"paragraphs": [{"text": text} for text in ("the", "an " * 7, "of")], "questions": questions}
    shard = Shard({name: pa.Table.from_pylist(rows[name], SCHEMAS[name]) for name in rows})
    examples = Examples.from_shard(shard, Windower(tokenizer, model, InputSpec("choice")))
    assert examples.windows["length"].max() <= model.window
    window_tokens = np.split(examples.tokens, examples.token_offsets[1:-1])
    for _, windows in itertools.groupby(
        zip(examples.windows[["question", "choice"]].tolist(), window_tokens, strict=True), lambda pair: pair[0]
    ):
        seen_words = set()
        for _, tokens in windows:
            words = tokenizer.convert_ids_to_tokens(tokens["id"][tokens["side"] == QUESTION].tolist())
            assert words[:2] == ["who", "was"] and (tokens["side"] == PARAGRAPH).any()
            seen_words |= set(words[2:])
        assert seen_words == set(passage)

    batch = examples.build_batch(np.arange(2), torch.device("cpu"))
    assert batch.targets.tolist() == [[2], [0]]
    window_scores = torch.rand(len(window_tokens), 1, generator=torch.Generator().manual_seed(0))
    scores = examples.task.score_options(torch.zeros(len(batch.ids), 2), window_scores, batch)
    for question, choice in batch.allowed.nonzero().tolist():
        window_mask = (examples.windows["question"] == question) & (examples.windows["choice"] == choice)
        assert scores[question, choice] == window_scores[window_mask].max()
    assert batch.allowed.sum() == 5
