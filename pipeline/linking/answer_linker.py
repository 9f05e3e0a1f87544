"""The ground stage for graph questions: links mentions and answers to concepts, and measures answer reachability."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...base.ragged import compute_offsets
from ...bundle.adjacency import AdjacencyIndex
from ...bundle.schema import SCHEMAS
from ...bundle.shard import Shard
from ..graph.stored_arrays import check_csr, check_ids
from ..paths.path_finder import get_distinct_concepts
from ..paths.reachability import ReachabilitySearch
from .entity_linker import EntityLinker


class AnswerLinker(EntityLinker):
    def __init__(self, index_directory: Path, adjacency_directory: Path, max_hops: int) -> None:
        super().__init__(index_directory)
        adjacency = AdjacencyIndex.read(adjacency_directory)
        indptr = adjacency.tail_offsets[adjacency.group_offsets]
        check_csr(adjacency_directory, indptr, adjacency.tails)
        self.search = ReachabilitySearch(indptr, adjacency.tails, max_hops)

    def __call__(self, shard: Shard) -> tuple[Shard, Counter[str]]:
        output, stats = super().__call__(shard)
        answers = shard["questions"]["answers"].combine_chunks()
        concepts, concept_offsets = self.alias_index.find_concepts(answers.flatten().field("text").to_pylist())
        check_ids(self.index_directory, concepts, len(self.alias_index.names.ids))
        answer_offsets = compute_offsets(answers.value_lengths().fill_null(0).to_numpy())
        concepts_by_answer = pa.ListArray.from_arrays(concept_offsets, concepts)
        concepts_by_question = pa.ListArray.from_arrays(answer_offsets, concepts_by_answer)
        stats.update(answers=len(concept_offsets) - 1, answers_in_graph=int(np.count_nonzero(np.diff(concept_offsets))))

        mentioned_concepts, mention_ranges = get_distinct_concepts(output["question_parses"])
        # Every question is measured: one can have thousands of answers, so an estimate from a sample can be far off.
        for row in np.flatnonzero(answers.is_valid()).tolist():
            row_offsets = concept_offsets[answer_offsets[row] : answer_offsets[row + 1] + 1]
            answer_concepts = concepts[row_offsets[0] : row_offsets[-1]]
            is_reachable = self.search.find_reachable(mentioned_concepts[slice(*mention_ranges[row])], answer_concepts)
            reachable_counts = np.diff(compute_offsets(is_reachable)[row_offsets - row_offsets[0]])  # (answers,)
            reached_count = int(np.count_nonzero(reachable_counts))
            stats["answers_reached"] += reached_count
            stats["questions_labelled"] += 1
            # A model can always get a question right whose gold answer is the empty set.
            stats["questions_in_reach"] += int(reached_count > 0 or len(reachable_counts) == 0)
        columns = {"id": shard["questions"]["id"], "concepts": concepts_by_question}
        return output | Shard({"question_answers": pa.table(columns, SCHEMAS["question_answers"])}), stats


def add_answer_fractions(stats: Mapping[str, float]) -> dict[str, float]:
    """Return `stats` with the fractions of answers in the graph, of reachable answers and of reachable questions.

    A computed answer, such as a count or `yes`, need not be in the graph, so none of them bounds a model's score.
    """
    if not stats.get("answers"):
        return dict(stats)
    fractions = {
        "share_in_graph": stats["answers_in_graph"] / stats["answers"],
        "share_in_reach": stats["answers_reached"] / stats["answers"],
        "share_of_questions_in_reach": stats["questions_in_reach"] / stats["questions_labelled"],
    }
    return {**stats, **{key: round(fraction, 4) for key, fraction in fractions.items()}}
