"""Retrieves the facts for a bundle's dev questions, as `kgebert facts` would."""

from pathlib import Path
from typing import Any, NamedTuple

from ...bundle.bundle import Bundle
from ...bundle.shard import group_question_rows
from ..metadata import METADATA_FILE, parse_metadata
from ..reader.features.facts import FactsFeature
from ..registry import load_graph_predictor
from ..retrieval.path_scorer import PathScorer
from ..retrieval.path_subgraph import attach_path_subgraph
from ..retrieval.retriever import FactRetriever
from ..retrieval.settings import FactSettings
from ..retrieval.verbalizer import Fact
from ..tasks.base import Row
from ..tasks.registry import get_task


class DevFacts(NamedTuple):
    """Each list has an item for each dev question."""

    questions: list[list[Row]]
    gold_answers: list[Any]
    facts: list[list[Fact]]


def load_dev_facts(bundle: Bundle, settings: FactSettings, ranker_directory: Path | None, jobs: int) -> DevFacts:
    if bundle.adjacency:
        return _load_graph_facts(bundle, settings, ranker_directory, jobs)
    return _load_path_facts(bundle, settings, ranker_directory)


def _load_graph_facts(bundle: Bundle, settings: FactSettings, ranker_directory: Path | None, jobs: int) -> DevFacts:
    from ..kgqa.predictor import load_pretrained_predictor
    from ..kgqa.predictor_base import get_gold_names

    graph = bundle.typed_graph
    if ranker_directory:
        predictor = load_graph_predictor(ranker_directory, graph, jobs)
    else:
        predictor = load_pretrained_predictor(graph, settings.encoder, {}, jobs)
    verbalizer = predictor.build_verbalizer(settings.wording)
    dev_facts = DevFacts([], [], [])
    for shard in bundle.iter_shards("dev", "paragraphs", "question_answers", *predictor.table_names):
        questions = group_question_rows(shard)
        dev_facts.questions.extend(questions)
        dev_facts.gold_answers.extend(get_gold_names(shard, graph.adjacency, [()] * len(questions)))
        dev_facts.facts.extend(predictor.retrieve_facts(shard, settings.top, verbalizer))
    return dev_facts


def _load_path_facts(bundle: Bundle, settings: FactSettings, ranker_directory: Path | None) -> DevFacts:
    """A reader's bundle has no graph, so the facts come from its paths."""
    retriever = FactRetriever(settings)
    scorer = None
    if ranker_directory:
        scorer = PathScorer(parse_metadata(ranker_directory / METADATA_FILE).input_spec).load(ranker_directory)
    dev_facts = DevFacts([], [], [])
    for shard in bundle.iter_shards("dev", "paragraphs", "questions", *FactsFeature.tables):
        questions = group_question_rows(shard)
        dev_facts.questions.extend(questions)
        dev_facts.gold_answers.extend(map(get_task(bundle.task).get_gold, questions))
        if scorer:
            dev_facts.facts.extend(scorer.rank_facts(shard, settings.top, settings.wording))
        else:
            dev_facts.facts.extend(retriever(attach_path_subgraph(bundle, shard), settings.top))
    return dev_facts
