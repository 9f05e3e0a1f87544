"""Splits questions and paragraphs into windows of tokens. Each distinct text is tokenized once."""

import hashlib
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch

from ....base.errors import KgebertError
from ....base.ragged import compute_offsets, concatenate_ranges
from ....bundle.shard import Shard, compute_question_offsets
from ...input_spec import InputSpec
from ...retrieval.path_scorer import build_path_scorer
from ...settings import MAX_SPECIAL_TOKENS, ModelSettings
from ..tasks.base import UNTRAINABLE, TokenCounts, WindowPlan
from ..tasks.registry import get_reader_task
from ..token_sides import FACTS, PARAGRAPH, QUESTION

_FACTS_WINDOW_DIVISOR = 8  # facts take at most an eighth of a window
_NO_PASSAGE = 2**31 - 1  # a character offset past the end of any question

# `start` and `end` are character offsets into the text that `side` names.
TOKEN_DTYPE = np.dtype([("id", "<i4"), ("start", "<i4"), ("end", "<i4"), ("type", "u1"), ("side", "u1")], align=True)
# `question` is a row of `questions`. `start` and `end` are the answer's first and last token: 0 if the window does not
# contain it, and UNTRAINABLE without a usable label. For a choice, both are 1 if it is the gold one, and `choice` is
# its index in its question.
WINDOW_DTYPE = np.dtype([(name, "<i4") for name in ("question", "choice", "length", "start", "end")])


class _TokenizedTexts(NamedTuple):
    tokens: np.ndarray  # TOKEN_DTYPE rows of all texts, concatenated
    offsets: np.ndarray  # (texts + 1,)


class Windower:
    def __init__(self, tokenizer: Any, settings: ModelSettings, input_spec: InputSpec) -> None:
        self.settings = settings
        self.input_spec = input_spec
        self.task = get_reader_task(input_spec.task)
        self.path_scorer = build_path_scorer(input_spec)
        self.tokenizer = tokenizer.backend_tokenizer
        self.tokenizer.no_truncation()
        self.tokenizer.no_padding()

        # A sample pair shows which special tokens this tokenizer puts before, between and after two texts.
        sample = self.tokenizer.encode("a", "a")
        template = np.zeros(len(sample.ids), TOKEN_DTYPE)
        template["id"] = sample.ids
        template["type"] = sample.type_ids
        is_special = np.array(sample.special_tokens_mask, bool)
        text_positions = np.flatnonzero(~is_special)
        if not is_special[0] or is_special.sum() > MAX_SPECIAL_TOKENS or not len(text_positions):
            raise KgebertError(f"{settings.encoder}: its tokenizer does not start a pair of texts with a [CLS] token")
        question, paragraph = np.split(text_positions, 2)
        self.type_ids = {QUESTION: sample.type_ids[question[0]], PARAGRAPH: sample.type_ids[paragraph[0]]}
        self.type_ids[FACTS] = self.type_ids[PARAGRAPH]
        self.special_tokens = template[is_special]
        self.special_counts = np.array(  # before, between and after
            [question[0], paragraph[0] - question[-1] - 1, len(is_special) - paragraph[-1] - 1]
        )

    def compute_fingerprint(self) -> str:
        parameters = (self.tokenizer.to_str(), self.settings.window, self.settings.stride, self.input_spec.task)
        scorer_fingerprint = self.path_scorer and self.path_scorer.compute_fingerprint()
        return hashlib.sha256(repr((parameters, scorer_fingerprint)).encode()).hexdigest()

    def __call__(self, shard: Shard) -> tuple[np.ndarray, np.ndarray]:
        """Return WINDOW_DTYPE rows in question order, at least one each, and their concatenated TOKEN_DTYPE rows."""
        questions = self._tokenize_texts(shard["questions"]["text"].to_pylist(), QUESTION)
        paragraphs = self._tokenize_texts(shard["paragraphs"]["text"].to_pylist(), PARAGRAPH)
        paragraph_indices = shard["questions"]["paragraph"].to_numpy()
        text_lengths = np.diff(questions.offsets)
        passage_starts = shard["questions"]["passage"].fill_null(_NO_PASSAGE)
        in_passage = questions.tokens["end"] > np.repeat(passage_starts, text_lengths)
        passage_lengths = np.diff(compute_offsets(in_passage)[questions.offsets])
        token_counts = TokenCounts(
            question=text_lengths - passage_lengths,
            passage=passage_lengths,
            paragraph=np.diff(paragraphs.offsets)[paragraph_indices],
        )
        fact_texts = shard["facts"]["text"].to_pylist() if self.path_scorer else [""] * len(text_lengths)
        facts = self._tokenize_texts(fact_texts, FACTS)
        max_fact_tokens = self.settings.window // _FACTS_WINDOW_DIVISOR if self.path_scorer else 0
        capacity = self.settings.window - len(self.special_tokens) - max_fact_tokens
        plan = self.task.plan_windows(token_counts, capacity, self.settings)
        self._check_question_lengths(shard, token_counts, plan)

        # Each window is the concatenation of seven (start, length) ranges of `all_tokens`.
        all_tokens = np.concatenate([paragraphs.tokens, questions.tokens, self.special_tokens, facts.tokens])
        special_offsets = len(paragraphs.tokens) + len(questions.tokens) + compute_offsets(self.special_counts)
        question_starts = len(paragraphs.tokens) + questions.offsets[plan.row]
        fact_lengths = np.minimum(np.diff(facts.offsets), max_fact_tokens)
        ranges = [
            (special_offsets[0], self.special_counts[0]),
            (question_starts, plan.question_length),
            (question_starts + token_counts.question[plan.row] + plan.passage[0], plan.passage[1]),
            (special_offsets[1], self.special_counts[1]),
            (paragraphs.offsets[paragraph_indices[plan.row]] + plan.paragraph[0], plan.paragraph[1]),
            (special_offsets[2], self.special_counts[2]),
            (special_offsets[3] + facts.offsets[plan.row], fact_lengths[plan.row]),
        ]
        starts, lengths = (np.column_stack(np.broadcast_arrays(*columns)) for columns in zip(*ranges, strict=True))
        paragraph_offsets = lengths[:, :4].sum(axis=1)

        labels = self._locate_answers(shard, paragraphs)[plan.row]
        answer_spans, is_trainable = labels[:, :2], labels[:, 2]
        targets = self.task.compute_targets(answer_spans, plan, paragraph_offsets)
        windows = np.zeros(len(plan.row), WINDOW_DTYPE)
        windows["question"] = plan.row
        windows["length"] = lengths.sum(axis=1)
        windows["choice"] = concatenate_ranges(0, np.diff(compute_question_offsets(shard)))[plan.row]
        windows["start"], windows["end"] = np.where(is_trainable, targets.T, UNTRAINABLE)
        return windows, all_tokens.take(concatenate_ranges(starts.ravel(), lengths.ravel()))

    def _check_question_lengths(self, shard: Shard, token_counts: TokenCounts, plan: WindowPlan) -> None:
        """A truncated question would be answered as if it were another one."""
        if len(truncated := np.flatnonzero(plan.question_length < token_counts.question[plan.row])):
            row = int(plan.row[truncated[0]])
            length, limit = token_counts.question[row], plan.question_length[truncated[0]]
            raise KgebertError(
                f"question {shard['questions']['id'][row]} has {length:,} tokens, and a model.window of "
                f"{self.settings.window} takes at most {limit:,}; shorten the question, or train with a larger window"
            )

    def _tokenize_texts(self, texts: Sequence[str], side: int) -> _TokenizedTexts:
        distinct_texts = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        if torch.get_num_threads() > 1:  # `encode_batch` uses every core
            encodings = self.tokenizer.encode_batch(list(distinct_texts), add_special_tokens=False)
        else:
            encodings = [self.tokenizer.encode(text, add_special_tokens=False) for text in distinct_texts]
        id_lists, span_lists = [], []
        for text, encoding in zip(distinct_texts, encodings, strict=True):
            ids, spans = encoding.ids, encoding.offsets
            # Some tokenizers emit a token for each space, which would make a space-padded question exceed its window.
            if side == QUESTION and text != " ".join(text.split()):
                non_blank = [index for index, (start, end) in enumerate(spans) if text[start:end].strip()]
                ids = [ids[index] for index in non_blank]
                spans = [spans[index] for index in non_blank]
            id_lists.append(ids)
            span_lists.append(spans)
        lengths = np.array([len(ids) for ids in id_lists], np.int64)
        tokens = np.zeros(lengths.sum(), TOKEN_DTYPE)
        tokens["id"] = list(chain.from_iterable(id_lists))
        tokens["type"] = self.type_ids[side]
        tokens["side"] = side
        flat_spans = np.fromiter(chain.from_iterable(chain.from_iterable(span_lists)), np.int32)
        tokens["start"], tokens["end"] = flat_spans.reshape(-1, 2).T
        text_ids = np.array([distinct_texts[text] for text in texts], np.int64)
        token_indices = concatenate_ranges(compute_offsets(lengths)[text_ids], lengths[text_ids])
        return _TokenizedTexts(tokens.take(token_indices), compute_offsets(lengths[text_ids]))

    def _locate_answers(self, shard: Shard, paragraphs: _TokenizedTexts) -> np.ndarray:
        """Return (questions, 3): the answer's first and last token (-1 without one), and whether it is trainable."""
        labels = np.tile([-1, -1, 0], (len(shard["questions"]), 1))
        rows = zip(shard["questions"]["paragraph"].to_pylist(), shard["questions"]["answers"].to_pylist(), strict=True)
        for row, (paragraph, answers) in enumerate(rows):
            tokens = paragraphs.tokens[paragraphs.offsets[paragraph] : paragraphs.offsets[paragraph + 1]]
            if answers == []:
                labels[row, 2] = True
            elif answers and (span := self.task.locate_answer(answers, tokens)):
                labels[row] = *span, True
        return labels
