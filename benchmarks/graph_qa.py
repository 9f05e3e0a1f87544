"""Trains the graph-qa preset from raw files, and scores and times it on test questions.

    python benchmarks/graph_qa.py TRIPLES WORKDIR --test FILE... [--names FILE] [--train FILE...] [--sample N]
        [--test-sample N] [--seed N] [--removal] [--grow COPIES]

Without `--train` the model reads generated questions alone. `--removal` asks the correctly answered questions again,
of graphs that lack a relation or an entity of their query. `--grow` times questions on a graph of that many copies,
which share the tails of the relations in `--shared`. The output is one JSON object.
"""

import argparse
import dataclasses
import json
import random
import re
import time
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import torch

import kgebert
from kgebert.base.file_io import open_text
from kgebert.bundle.adjacency import AdjacencyIndex
from kgebert.bundle.typed_graph import TypedGraph
from kgebert.model.kgqa.answerer import Answerer
from kgebert.model.kgqa.query import StartAtTails

HIGH_CONFIDENCE = 0.9
REMOVAL_GROUPS = 3  # each graph lacks one such fraction of the relations or entities
MAX_REMOVAL_QUESTIONS = 150
TIMED_QUESTIONS = 100


def read_records(path, sample_size=None):
    with open_text(path) as file:
        records = [json.loads(line) for line in file]
    return random.Random(0).sample(records, sample_size) if sample_size and sample_size < len(records) else records


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return str(path)


def score_slices(records_by_slice, predictions):
    return {
        name: {key: round(value, 1) for key, value in kgebert.score(records, predictions).items()}
        for name, records in records_by_slice.items()
        if records
    }


def count_confident_answers(rows):
    answered = [row for row in rows if row["status"] not in ("not_understood", "limit_exceeded")]
    confident = [row for row in answered if row["confidence"] >= HIGH_CONFIDENCE]
    return {
        "answered": len(answered),
        "answered_wrongly": sum(row["f1"] < 1 for row in answered),
        "confident": len(confident),
        "confident_and_correct": sum(row["f1"] == 1 for row in confident),
        "exact_match_if_forced": round(100 * np.mean([row["forced_f1"] == 1 for row in rows]), 1),
    }


def remove_from_graph(graph, relations=(), nodes=()):
    adjacency = graph.adjacency
    group_heads, group_relations, starts, sizes = adjacency.list_edge_groups(np.arange(len(graph.kinds)))
    groups, tails = adjacency.gather_tails(starts, sizes)
    heads, relation_ids = group_heads[groups], group_relations[groups]
    is_removed = (
        np.isin(relation_ids % adjacency.relation_count, relations) | np.isin(heads, nodes) | np.isin(tails, nodes)
    )
    edges = (column[~is_removed] for column in (heads, relation_ids, tails))
    return dataclasses.replace(
        graph,
        adjacency=AdjacencyIndex.from_edges(adjacency.names, adjacency.relations, *edges),
        aliases=graph.aliases.filter(~np.isin(graph.aliases["concept"].to_numpy(), nodes)),
    )


def measure_removal(model_directory, graph, questions):
    """Count the questions that get no answer once one relation, or one name, of their query is gone."""
    needs = {"relations": {}, "nodes": {}}
    generator = random.Random(0)
    for question, answer in zip(questions, Answerer.load(model_directory, graph).answer(questions), strict=True):
        steps = [step for step in answer.query or () if not isinstance(step, StartAtTails)]
        paths = [getattr(step, "path", None) or [getattr(step, "relation", None)] for step in steps]
        relations = [
            relation % graph.adjacency.relation_count for path in paths for relation in path if relation is not None
        ]
        names = [step.nodes for step in steps if getattr(step, "nodes", None)]
        if relations:
            needs["relations"][question] = (generator.choice(relations),)
        if names:
            needs["nodes"][question] = generator.choice(names)
    counts = {}
    for kind, ids_by_question in needs.items():
        answers = []
        for group in range(REMOVAL_GROUPS):
            selected = {question: ids for question, ids in ids_by_question.items() if ids[0] % REMOVAL_GROUPS == group}
            reduced_graph = remove_from_graph(graph, **{kind: [id for ids in selected.values() for id in ids]})
            answers += Answerer.load(model_directory, reduced_graph).answer(list(selected))
        counts[kind] = {"asked": len(answers), "no_answer": sum(one.is_refusal or not one.texts for one in answers)}
    return counts


def time_answers(reader, questions):
    """Return each question's number of answers, and its CPU milliseconds."""
    reader.ask(questions[0])
    measurements = []
    for question in questions:
        start_time = time.process_time()
        answer_count = len(reader.ask(question)["answers"])
        measurements.append((answer_count, 1000 * (time.process_time() - start_time)))
    return np.array(measurements).T


def write_replicated_graph(options):
    with open_text(options.triples) as file:
        triples = [re.split(r"[|\t]", line) for line in file.read().splitlines()]
    shared = {tail for _, relation, tail in triples if relation in options.shared}
    path = options.workdir / f"grown-{options.grow}.tsv"
    with path.open("w") as output_file:
        for copy in range(options.grow):
            suffix = f" c{copy}" * bool(copy)
            output_file.writelines(
                f"{head}{suffix * (head not in shared)}\t{relation}\t{tail}{suffix * (tail not in shared)}\n"
                for head, relation, tail in triples
            )
    return path


def measure_latency(options, model_directory, questions):
    load_reader = partial(kgebert.Reader, model_directory, workdir=options.workdir, jobs=1)
    counts, latencies = time_answers(load_reader(), questions)
    figures = {"median_ms": round(np.median(latencies), 1)}
    if options.grow:
        # The first pass cached the encoder's kernels for each length, which would favour the grown graph.
        latencies = time_answers(load_reader(), questions)[1]
        grown_counts, grown_latencies = time_answers(load_reader(graph=write_replicated_graph(options)), questions)
        ratios = (grown_latencies / latencies)[counts == grown_counts]
        figures |= {"unchanged": len(ratios), "grown_ratio_percentiles_50_99": np.percentile(ratios, (50, 99)).tolist()}
    return figures


def parse_options():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("triples", type=Path)
    parser.add_argument("workdir", type=Path)
    parser.add_argument("--names", default="")
    parser.add_argument("--train", type=Path, nargs="+", default=[])
    parser.add_argument("--test", type=Path, nargs="+", required=True)
    parser.add_argument("--sample", type=int, help="train on this many of the training questions")
    parser.add_argument("--test-sample", type=int, help="score this many questions of each test file")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--removal", action="store_true")
    parser.add_argument("--latency", action="store_true")
    parser.add_argument("--grow", type=int)
    parser.add_argument("--shared", nargs="+", default=["has_genre", "release_year", "in_language"])
    return parser.parse_args()


def main():
    options = parse_options()
    torch.set_num_threads(1)
    options.workdir.mkdir(parents=True, exist_ok=True)
    train_records = [record for path in options.train for record in read_records(path)]
    if options.sample:
        train_records = random.Random(0).sample(train_records, options.sample)
    slices = defaultdict(list)
    for path in options.test:
        slices[path.name] = [
            record | {"id": f"{path.name}/{record['id']}"} for record in read_records(path, options.test_sample)
        ]
    test_records = [record for records in slices.values() for record in records]
    slices["chain1 and chain2"] = [record for record in test_records if record.get("type") in ("chain1", "chain2")]
    settings = {
        "data.triples": str(options.triples),
        "data.names": options.names,
        "data.train": write_records(options.workdir / "train.jsonl", train_records) if train_records else "",
        "data.dev": write_records(options.workdir / "test.jsonl", test_records),
        "train.seed": options.seed,
    }
    project = kgebert.Project("graph-qa", settings, options.workdir, jobs=1)
    start_time = time.process_time()
    model_directory = project.directory("train")
    figures = {"train_cpu_seconds": round(time.process_time() - start_time)}
    evaluation_directory = project.directory("evaluate")
    figures |= score_slices(slices, json.loads((evaluation_directory / "predictions.json").read_text()))
    rows = pq.read_table(evaluation_directory / "answers.parquet").to_pylist()
    figures["confidence"] = count_confident_answers(rows)

    questions_by_id = {record["id"]: record["question"] for record in test_records}
    if options.removal:
        questions = sorted({questions_by_id[row["id"]] for row in rows if row["f1"] == 1 and row["text"]})
        questions = random.Random(0).sample(questions, min(len(questions), MAX_REMOVAL_QUESTIONS))
        figures["removal"] = measure_removal(model_directory, TypedGraph.read(project.directory("links")), questions)
    if options.latency or options.grow:
        questions = random.Random(0).sample(sorted(questions_by_id.values()), min(len(rows), TIMED_QUESTIONS))
        figures["latency"] = measure_latency(options, model_directory, questions)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
