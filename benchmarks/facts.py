"""The accuracy of a language model that is given five facts, against a baseline that ranks single triples.

    python benchmarks/facts.py TRIPLES MODEL WORKDIR TEST... [--sample 500] [--radius 2]

MODEL is a graph-qa model. The "untrained" facts come from the model that --graph trains on generated questions alone.
The baseline gets as many triples as those facts hold, and at least five. It is also given the trained model's topic
entity, and the number of hops (the first digit of a question's id), at most --radius.
"""

import argparse
import random
import re
import sys
from pathlib import Path

import numpy as np
import torch
from graph_qa import read_records
from measure import print_table

import kgebert
from kgebert.model.ablation.completions import score_completion
from kgebert.model.ablation.language_model import AnswerGenerator, build_prompt
from kgebert.model.retrieval.verbalizer import Hop, Verbalizer
from kgebert.model.settings import DEFAULT_TEXT_ENCODER
from kgebert.model.tasks.graph import TASK
from kgebert.model.text_encoder import TextEncoder


def rank_single_triples(text_encoder, reader, question, count, radius):
    adjacency = reader.session.predictor.graph.adjacency
    verbalizer = Verbalizer(adjacency.names, adjacency.relations, {})
    answers = reader.ask(question["question"], always_answer=True)["answers"]
    topic = answers[0]["path"]["concepts"][0] if answers and "path" in answers[0] else None
    topic_ids = np.flatnonzero(adjacency.names.to_numpy(False) == topic)
    frontier = np.array(topic_ids, np.int64)
    hops = set()
    for _ in range(min(int(re.search(r"\d", question["id"])[0]), radius)):
        head_indices, relations, group_starts, group_sizes = adjacency.list_edge_groups(frontier)
        group_indices, tails = adjacency.gather_tails(group_starts, group_sizes)
        heads = frontier[head_indices[group_indices]]
        for head, relation, tail in zip(heads.tolist(), relations[group_indices].tolist(), tails.tolist(), strict=True):
            if relation < adjacency.relation_count:
                hops.add(Hop(head, relation, tail))
            else:
                hops.add(Hop(tail, adjacency.invert_relation(relation), head))
        frontier = np.unique(tails)
    candidates = [verbalizer.verbalize_path([hop], 0) for hop in sorted(hops)]
    fact_vectors = text_encoder([fact["text"] for fact in candidates])
    similarities = fact_vectors @ text_encoder([question["question"]])[0]
    return [candidates[index] for index in np.argsort(-similarities)[:count]]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("triples", "model", "workdir"):
        parser.add_argument(name, type=Path)
    parser.add_argument("tests", type=Path, nargs="+")
    parser.add_argument("--sample", type=int, default=500)
    parser.add_argument("--radius", type=int, default=2)
    parser.add_argument("--language-model", default="google/flan-t5-base")
    options = parser.parse_args()
    common = {"config": "graph-qa", "workdir": options.workdir, "jobs": torch.get_num_threads()}
    untrained = kgebert.Facts(graph=options.triples, **common)
    reader = kgebert.Reader(options.model, **common)
    trained = kgebert.Facts(reader, **common)
    text_encoder = TextEncoder(DEFAULT_TEXT_ENCODER)
    generator = AnswerGenerator(options.language_model)
    rows = []
    for path in options.tests:
        records = random.Random(0).sample(read_records(path), options.sample)
        facts = {"trained": list(trained.find(records).values()), "untrained": list(untrained.find(records).values())}
        counts = [
            max(5, len({tuple(triple) for fact in question_facts for triple in fact["triples"]}))
            for question_facts in facts["untrained"]
        ]
        facts["single triples"] = [
            rank_single_triples(text_encoder, reader, record, count, options.radius)
            for record, count in zip(records, counts, strict=True)
        ]
        questions = [[{"text": record["question"], "answers": []}] for record in records]
        row = {"file": path.name}
        for name, retrieved in facts.items():
            completions = generator(
                [build_prompt(TASK, *pair) for pair in zip(questions, retrieved, strict=True)], name
            )
            cases = zip(questions, retrieved, records, completions, strict=True)
            scores = [
                score_completion(TASK, rows, facts, record["answers"], text) for rows, facts, record, text in cases
            ]
            row[name] = 100 * np.mean(scores)
        print(row, file=sys.stderr)
        rows.append(row)
    print_table(options.language_model, rows)


if __name__ == "__main__":
    main()
