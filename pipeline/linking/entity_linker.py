"""The ground stage: parses paragraphs and questions, and links their mentions to concepts."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ...base.errors import KgebertError
from ...base.progress import console
from ...bundle.schema import MENTION, TOKEN
from ...bundle.shard import Shard
from ..graph.alias_index import FLAG_CONCEPTNET, AliasIndex
from ..graph.names import ConceptNames
from ..graph.stored_arrays import check_ids
from ..questions.cell_parsing import parse_text
from ..questions.question import MAX_CONTEXT
from .alias_matcher import CONTENT, Tokens, match_aliases
from .conceptnet_normalization import add_normalized_mentions
from .spacy_parser import ParsedTexts, SpacyParser
from .tokenizer import tokenize_texts

_NO_TOKENS = pa.array([], TOKEN)
_OPAQUE_ID = re.compile(r"\S*[\d/:]\S*")
_MIN_LINKED_FRACTION = 0.25  # of the questions; below it, the user is warned
_NAME_SAMPLE_SIZE = 200


class EntityLinker:
    """Links the mentions in questions, without spaCy. It leaves the `tokens` column empty, and favours recall."""

    input_tables: tuple[str, ...] = ("questions",)
    lenient = True

    def __init__(self, index_directory: Path, normalize: bool = True) -> None:
        """With `normalize`, ConceptNet's names also match the text that conceptnet5 would reduce to them."""
        self.index_directory = index_directory
        self.alias_index = AliasIndex.open(index_directory)
        self.normalize = normalize and bool((self.alias_index.table.flags & FLAG_CONCEPTNET).any())

    def __call__(self, shard: Shard) -> tuple[Shard, Counter[str]]:
        paragraphs = shard["paragraphs"]["text"].to_pylist() if "paragraphs" in self.input_tables else []
        questions = shard["questions"]["text"].combine_chunks().dictionary_encode()
        parses, stats = self._link_texts(paragraphs + questions.dictionary.to_pylist())
        question_parses = parses.slice(len(paragraphs)).take(questions.indices)
        tables = {"question_parses": question_parses.add_column(0, "id", shard["questions"]["id"])}
        if "paragraphs" in self.input_tables:
            tables["paragraph_parses"] = parses.slice(0, len(paragraphs))
        for name, table in tables.items():
            text_type = name.removesuffix("_parses")
            mention_counts = table["mentions"].combine_chunks().value_lengths().to_numpy()
            unlinked_count = int((mention_counts == 0).sum())
            stats.update({f"{text_type}s": len(mention_counts), f"{text_type}s_without_concepts": unlinked_count})
        return Shard(tables), stats

    def find_spans(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return mentions as rows of (start, end, concept), and offsets of shape (texts + 1,)."""
        parsed = self._parse_texts(texts)
        return self._match_tokens(parsed.tokens, parsed.forms)

    def find_mentions(self, text: str) -> list[dict[str, Any]]:
        ids = self.alias_index.names.ids
        display_names = self.alias_index.names.display
        spans, _ = self.find_spans([parse_text(text, "text", MAX_CONTEXT)])
        return [
            {"concept": ids[concept].as_py(), "name": display_names[concept].as_py(), "start": start, "end": end}
            for start, end, concept in spans.tolist()
        ]

    def _parse_texts(self, texts: Sequence[str]) -> ParsedTexts:
        tokens, forms = tokenize_texts(texts)
        return ParsedTexts(tokens, forms, pa.ListArray.from_arrays(np.zeros(len(texts) + 1, np.int32), _NO_TOKENS))

    def _match_tokens(self, tokens: Tokens, forms: list[str]) -> tuple[np.ndarray, np.ndarray]:
        table = self.alias_index.table
        mentions, offsets = match_aliases(table, tokens, forms, self.lenient)
        if self.normalize:
            mentions, offsets = add_normalized_mentions(table, tokens, forms, self.lenient, mentions, offsets)
        check_ids(self.index_directory, mentions[:, 2], len(self.alias_index.names.ids))
        return mentions, offsets

    def _link_texts(self, texts: Sequence[str]) -> tuple[pa.Table, Counter[str]]:
        tokens, forms, token_column = self._parse_texts(texts)
        mentions, offsets = self._match_tokens(tokens, forms)
        spans = pa.StructArray.from_arrays(list(np.ascontiguousarray(mentions.T)), fields=list(MENTION))
        is_content_word = tokens.categories == CONTENT
        stats = Counter(
            tokens=len(token_column.values),
            mentions=len(mentions),
            content_words=int(is_content_word.sum()),
            content_words_grounded=int((is_content_word & _compute_coverage_mask(tokens, mentions, offsets)).sum()),
        )
        return pa.table({"tokens": token_column, "mentions": pa.ListArray.from_arrays(offsets, spans)}), stats


class SpacyEntityLinker(EntityLinker):
    """Links the mentions in paragraphs and questions with spaCy's parse, and stores the parse."""

    input_tables = ("paragraphs", "questions")
    lenient = False

    def __init__(self, index_directory: Path, spacy_model: Path, normalize: bool = True) -> None:
        super().__init__(index_directory, normalize)
        self.parser = SpacyParser(spacy_model)

    def _parse_texts(self, texts: Sequence[str]) -> ParsedTexts:
        return self.parser(texts)


def check_mention_rate(stats: Mapping[str, int], index_directory: Path) -> None:
    """Raise if no question mentions a concept, and warn if few do.

    A model trained without mentions would be reported as using the graph, although it does not.
    """
    linked_count = stats["questions"] - stats["questions_without_concepts"]
    if linked_count >= _MIN_LINKED_FRACTION * stats["questions"]:
        return
    display_names = ConceptNames.open(index_directory).display
    stride = len(display_names) // _NAME_SAMPLE_SIZE + 1
    sample = display_names.take(np.arange(0, len(display_names), stride)).to_pylist()
    if 2 * sum(bool(_OPAQUE_ID.fullmatch(name)) for name in sample) > len(sample):
        cause = "they look like ids, so give a table of id and name as data.names"
    else:
        cause = "check that the graph has the questions' subject and language, and see `kgebert check --graph FILE`"
    examples = ", ".join(f"{name[:40]!r}" for name in sample[:3])
    quantity = f"only {linked_count:,}" if linked_count else "none"
    message = (
        f"ground: {quantity} of the {stats['questions']:,} questions mention a concept of the graph, "
        f"whose names are such as {examples}; {cause}"
    )
    if not linked_count:
        raise KgebertError(message)
    console.print(message)


def add_coverage(stats: dict[str, int]) -> dict[str, float]:
    """Return `stats` with `coverage`, the fraction of content words that lie in a mention."""
    return {**stats, "coverage": round(stats["content_words_grounded"] / max(1, stats["content_words"]), 4)}


def _compute_coverage_mask(tokens: Tokens, mentions: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Return whether each token lies in a mention, that is, whether more mentions have started than ended at it."""
    text_bases = np.arange(len(offsets) - 1, dtype=np.int64) << 32
    token_positions = np.repeat(text_bases, np.diff(tokens.offsets)) + tokens.starts
    starts, ends = np.sort(np.repeat(text_bases, np.diff(offsets)) + mentions[:, :2].T)
    return np.searchsorted(starts, token_positions, "right") > np.searchsorted(ends, token_positions, "right")
