"""How often a MetaQA question's topic is among its mentions: python benchmarks/topics.py GRAPH TEST.jsonl.gz...

The topic is found without kgebert: the longest name in the question from which `gold_route` reaches the answers.
"""

import argparse
import gzip
import json
import random
import re
import tempfile
from collections import defaultdict
from itertools import combinations, pairwise
from pathlib import Path

import pyarrow as pa
from measure import print_table, time_call

import kgebert
from kgebert.bundle.shard import Shard
from kgebert.pipeline.io.input_paths import resolve_spacy_model
from kgebert.pipeline.linking.entity_linker import EntityLinker, SpacyEntityLinker

RELATIONS = {
    "actor": "starred_actors",
    "director": "directed_by",
    "writer": "written_by",
    "genre": "has_genre",
    "year": "release_year",
    "language": "in_language",
    "tag": "has_tags",
    "tags": "has_tags",
}


def read_lines(path):
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return file.read().splitlines()


def find_topic(question, neighbours, names):
    text = question["question"]
    steps = list(pairwise(question["gold_route"].split("_to_")))
    boundaries = sorted({offset for token in re.finditer(r"\w+|\S", text) for offset in token.span()})
    for name in sorted(
        {text[start:end] for start, end in combinations(boundaries, 2)} & names, key=lambda name: (-len(name), name)
    ):
        reached = {name}
        for source_type, target_type in steps:
            step = (RELATIONS[target_type], True) if source_type == "movie" else (RELATIONS[source_type], False)
            reached = {tail for head in reached for tail in neighbours.get((head, *step), ())}
        if reached >= set(question["answers"]):
            return name
    return None


def measure_linker(label, linker, pairs):
    texts = [text for text, _ in pairs]
    display = linker.alias_index.names.display.to_pylist()
    tables = {"questions": pa.table({"id": texts, "text": texts}), "paragraphs": pa.table({"text": [""]})}
    linker.find_mentions("Loads the kernels.")
    (output, _), seconds = time_call(lambda: linker(Shard(tables)))
    mention_names = [
        [display[mention["concept"]] for mention in row] for row in output["question_parses"]["mentions"].to_pylist()
    ]
    missed_count = sum(topic not in names for (_, topic), names in zip(pairs, mention_names, strict=True))
    return {
        "grounder": label,
        "questions": len(pairs),
        "missed": missed_count,
        "topic found, %": f"{100 - 100 * missed_count / len(pairs):.2f}",
        "mentions a question": sum(map(len, mention_names)) / len(pairs),
        "distinct questions a second": len(set(texts)) / seconds,
        "ms for one": time_call(lambda: list(map(linker.find_mentions, texts[:200])))[1] * 5,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("graph", type=Path)
    parser.add_argument("questions", type=Path, nargs="+")
    arguments = parser.parse_args()
    neighbours = defaultdict(list)
    for head, relation, tail in (line.split("|") for line in read_lines(arguments.graph)):
        neighbours[head, relation, True].append(tail)
        neighbours[tail, relation, False].append(head)
    names = {name for name, *_ in neighbours}
    questions = [json.loads(line) for path in arguments.questions for line in read_lines(path)]
    pairs = [(question["question"], find_topic(question, neighbours, names)) for question in questions]
    with tempfile.TemporaryDirectory() as workdir:
        project = kgebert.Project("demo", {"data.conceptnet": "", "data.triples": arguments.graph}, workdir)
        index_directory = project.directory("index")
        spacy_model = resolve_spacy_model(project.settings.data)
        rows = [
            measure_linker("plain", EntityLinker(index_directory), pairs),
            measure_linker(
                "plain, in lower case", EntityLinker(index_directory), [(text.lower(), topic) for text, topic in pairs]
            ),
            measure_linker(
                "spaCy, a sample",
                SpacyEntityLinker(index_directory, spacy_model),
                random.Random(0).sample(pairs, min(3000, len(pairs))),
            ),
        ]
    print_table(f"{sum(topic is None for _, topic in pairs)} questions have no topic, and count as missed", rows)


if __name__ == "__main__":
    main()
