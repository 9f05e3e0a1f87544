"""Indexing a dump, against gzip and a plain networkx build: python benchmarks/ingest.py DUMP.csv.gz"""

import argparse
import gzip
import json
import sys
import tempfile
from pathlib import Path

from measure import print_table, run_command, time_call

from kgebert.pipeline.graph.names import normalize_concept_name
from kgebert.pipeline.graph.relations import RELATIONS, build_relation_map, normalize_relation
from kgebert.pipeline.settings import GraphSettings


def build_baseline_graph(dump):
    """The baseline: one pass in Python, and JSON parsed only for the rows that are kept."""
    import networkx as nx

    settings = GraphSettings()
    relation_map = build_relation_map({})
    graph = nx.MultiDiGraph()
    concept_ids = {}
    hubs = set(map(normalize_concept_name, settings.skip_concepts))
    skipped = set(map(normalize_relation, settings.skip_relations))
    relation_ids = {relation.name: relation_id for relation_id, relation in enumerate(RELATIONS)}
    with gzip.open(dump, "rt", encoding="utf-8") as file:
        for line in file:
            _, relation, head, tail, details = line.split("\t")
            if not (head.startswith("/c/en/") and tail.startswith("/c/en/")):
                continue
            endpoints = [
                "en" if name[6:] in ("a", "n", "r", "v") else name.split("/")[3].lower() for name in (head, tail)
            ]
            relation = relation_map.get(normalize_relation(relation))
            if not relation or not all(name.replace("_", "").replace("-", "").isalpha() for name in endpoints):
                continue
            if relation[0] == "*":
                endpoints = endpoints[::-1]
            relation = relation.lstrip("*")
            head, tail = (concept_ids.setdefault(name, len(concept_ids)) for name in endpoints)
            if head != tail and relation not in skipped and not set(endpoints) & hubs:
                weight = json.loads(details)["weight"]
                graph.add_edge(head, tail, relation_ids[relation], weight=weight)
                graph.add_edge(tail, head, relation_ids[relation] + len(relation_ids), weight=weight)
    return {"concepts": len(concept_ids), "edges": graph.number_of_edges()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dump", type=Path)
    parser.add_argument("--plain", action="store_true", help="run only the plain build, and print its counts")
    arguments = parser.parse_args()
    if arguments.plain:
        return print(json.dumps(build_baseline_graph(arguments.dump)))
    from kgebert.pipeline.graph.index import Graph

    _, gzip_seconds, _ = run_command(["gzip", "-t", arguments.dump])
    with tempfile.TemporaryDirectory() as workdir:
        options = ["--set", f"data.conceptnet={arguments.dump}", "--workdir", workdir, "--json"]
        output, seconds, peak = run_command([sys.executable, "-m", "kgebert", "run", "index", *options])
        index = json.loads(output)[-1]
        _, open_seconds = time_call(lambda: Graph.open(Path(index["directory"])))
    output, baseline_seconds, baseline_peak = run_command([sys.executable, __file__, arguments.dump, "--plain"])
    if not json.loads(output).items() <= index["stats"].items():
        raise SystemExit(f"the builds differ: {output} against {index['stats']}")
    rows = [
        {"what": "kgebert run index", "seconds": seconds, "peak MB": peak},
        {"what": "gzip -t", "seconds": gzip_seconds, "times kgebert's": gzip_seconds / seconds},
        {
            "what": "Python and networkx",
            "seconds": baseline_seconds,
            "peak MB": baseline_peak,
            "times kgebert's": baseline_seconds / seconds,
        },
        {"what": "opening the index", "seconds": open_seconds},
    ]
    print_table(f"{arguments.dump.name}: {output.strip()}", rows)


if __name__ == "__main__":
    main()
