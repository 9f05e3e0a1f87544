"""Converts the answers of an `Answerer` into predictions, the results of `ask`, and facts."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ...bundle.shard import Shard
from ...bundle.typed_graph import TypedGraph
from ..device import set_torch_threads
from ..metadata import ModelMetadata
from ..retrieval.verbalizer import Fact, Hop, Verbalizer
from ..tasks.base import Prediction
from .answer import Answer
from .answerer import Answerer
from .evidence import MemberEvidence, find_evidence
from .executor import LimitExceededError
from .interpretation import describe_query, serialize_query
from .predictor_base import GraphPredictor, PredictionPair, format_paths, select_variant_graph
from .query import Aggregate, Query, StartAtClass
from .text_baseline import TextBaselinePredictor


def load_predictor(model_directory: Path, metadata: ModelMetadata, graph: TypedGraph, jobs: int) -> GraphPredictor:
    if metadata.settings.variant == "text":
        return TextBaselinePredictor(model_directory, metadata.settings.encoder, graph, jobs)
    with set_torch_threads(jobs):
        answerer = Answerer.load(model_directory, select_variant_graph(graph, metadata.settings, metadata.training))
    return QueryPredictor(answerer, jobs)


def load_pretrained_predictor(
    graph: TypedGraph, encoder: str, synonyms: Mapping[str, Sequence[str]], jobs: int
) -> GraphPredictor:
    with set_torch_threads(jobs):
        return QueryPredictor(Answerer.load_pretrained(graph, encoder, synonyms), jobs)


class QueryPredictor(GraphPredictor):
    def __init__(self, answerer: Answerer, jobs: int) -> None:
        super().__init__(answerer.graph)
        self.answerer = answerer
        self.jobs = jobs

    def answer_questions(self, shard: Shard, always_answer: bool, page: slice | None) -> Iterator[PredictionPair]:
        question_ids = shard["questions"]["id"].to_pylist()
        for question_id, answer in zip(question_ids, self._iter_answers(shard, always_answer), strict=True):
            details = self._describe_answer(answer, page) if page else None
            forced = Prediction(question_id, answer.texts, None, None, float(answer.confidence), details)
            yield PredictionPair(forced._replace(text=[]) if answer.is_refusal else forced, forced)

    def retrieve_facts(self, shard: Shard, top: int, verbalizer: Verbalizer) -> list[list[Fact]]:
        return [self._verbalize_answer(answer, top, verbalizer) for answer in self._iter_answers(shard, False)]

    def _iter_answers(self, shard: Shard, always_answer: bool) -> Iterator[Answer]:
        texts = shard["questions"]["text"].to_pylist()
        answers = self.answerer.iter_answers(texts, always_answer)
        for _ in texts:
            with set_torch_threads(self.jobs):  # the caller's thread count is restored before each yield
                answer = next(answers)
            yield answer

    def _describe_answer(self, answer: Answer, page: slice) -> dict[str, Any]:
        """Return the fields of `ask` other than `answer` and `confidence`."""
        details: dict[str, Any] = {
            "status": answer.status,
            "interpretation": answer.query and describe_query(self.graph, answer.query),
            "query": answer.query and serialize_query(self.graph, answer.query),
            "answers": [],
            "unused_words": answer.unused_words,
            "suggestions": answer.suggestions,
        }
        if answer.reason:
            details["reason"] = answer.reason
        if query := _get_answered_query(answer):
            score = float(answer.confidence)
            members = self._describe_members(answer, query, page)
            if isinstance(query[-1], Aggregate):
                details |= {"answers": [{"name": answer.texts[0], "score": score}], "members": members}
            else:
                details["answers"] = members
        return details

    def _describe_members(self, answer: Answer, query: Query, page: slice) -> list[dict[str, Any]]:
        """Return {name, score} for every member, with `path`, `also` and `further` for those in `page`."""
        adjacency = self.graph.adjacency
        score = float(answer.confidence)
        names = adjacency.names.take(self._get_members(answer, query)).to_pylist()
        members: list[dict[str, Any]] = [{"name": name, "score": score} for name in names]
        for member, evidence in zip(members[page], self._find_evidence(query, range(len(names))[page]), strict=False):
            paths = format_paths(adjacency, [evidence.path] if evidence.path else [])
            member["path"] = (paths[0] if paths else {"concepts": [member["name"]], "relations": []}) | {"score": score}
            condition_paths = [path | {"score": score} for path in format_paths(adjacency, evidence.also)]
            if condition_paths:
                member["also"] = condition_paths[0]
            if condition_paths[1:]:
                member["further"] = condition_paths[1:]
        return members

    def _verbalize_answer(self, answer: Answer, top: int, verbalizer: Verbalizer) -> list[Fact]:
        """Return one fact for each member, after one that states the value of an aggregate."""
        if not (query := _get_answered_query(answer)):
            return []
        score = float(answer.confidence)
        facts: list[Fact] = []
        if isinstance(query[-1], Aggregate):
            description = describe_query(self.graph, query)
            text = f"{description[:1].upper()}{description[1:]}: {answer.texts[0]}."
            facts.append({"text": text, "triples": [], "score": score})
        member_count = len(self._get_members(answer, query))
        listed_count = min(member_count, top - len(facts))
        for evidence in self._find_evidence(query, range(listed_count)):
            if hops := self._select_fact_hops(query, evidence):
                facts.append(verbalizer.verbalize_path(hops, score))
        if facts and 0 < listed_count < member_count:
            facts[-1]["text"] += f" ({listed_count:,} of {member_count:,} results are listed.)"
            facts[-1]["total"] = member_count
        return facts

    def _select_fact_hops(self, query: Query, evidence: MemberEvidence) -> list[Hop]:
        """Return each edge of `evidence` once, without the start class if there is any other edge."""
        adjacency = self.graph.adjacency
        hops = [*evidence.path, *(hop for chain in evidence.also for hop in chain)]
        if isinstance(query[0], StartAtClass):
            hops = hops[1:] or hops
        forward_hops = (
            hop
            if hop.relation < adjacency.relation_count
            else Hop(hop.tail, adjacency.invert_relation(hop.relation), hop.head)
            for hop in hops
        )
        return list(dict.fromkeys(forward_hops))

    def _get_members(self, answer: Answer, query: Query) -> np.ndarray:
        """Return the nodes of the result, or the nodes that an aggregate was computed from."""
        is_aggregate = isinstance(query[-1], Aggregate)
        return np.asarray(self.answerer.executor.execute(query[:-1]) if is_aggregate else answer.result)

    def _find_evidence(self, query: Query, member_indices: range) -> list[MemberEvidence]:
        try:
            return find_evidence(self.answerer.executor, query, len(member_indices), member_indices.start)
        except LimitExceededError:  # tracing may read more edges than executing did; the answer is still valid
            return []


def _get_answered_query(answer: Answer) -> Query | None:
    """Return the query of an answer that is neither a refusal nor empty."""
    return answer.query if answer.texts and not answer.is_refusal else None
