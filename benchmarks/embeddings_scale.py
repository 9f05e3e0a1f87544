"""The three stages as `kgebert run` builds them, each in a new process.

python benchmarks/embeddings_scale.py SETTINGS.toml... --workdir DIR [--stages glove transe deepwalk]

Give the settings of a small graph and of a large one to compare the time per unit of work. If `data.word_vectors`
names a .txt file that does not exist, random vectors of dim 300 are written there: one per two concepts, a quarter of
them for the graph's most frequent words. They match pretrained vectors in time and memory, not in quality.
"""

import argparse
import json
import sys
import tempfile
import tomllib
from pathlib import Path

import numpy as np
import polars as pl
from embeddings_shared import JOBS, compile_kernels
from measure import print_table, run_command

from kgebert.pipeline.embeddings.corpus import TokenStream
from kgebert.pipeline.embeddings.vector_writer import write_vectors
from kgebert.pipeline.graph.index import Graph

WORK_UNITS = {"glove": "pairs", "transe": "triples", "deepwalk": "steps"}


def write_random_vectors(path, graph, temporary_directory):
    vector_count = len(graph) // 2
    tokens = TokenStream(temporary_directory / "tokens")
    tokens.add_graph(graph)
    words = tokens.build_vocabulary(1)[0].head(vector_count // 4)
    words = pl.concat([words, pl.Series([f"unused{index}" for index in range(vector_count - len(words))])])
    vectors = (np.random.default_rng(0).standard_normal((vector_count, 300), np.float32) * 0.4).round(5)
    write_vectors({path: (words, vectors)})


def run_stage(stage, config, workdir, *options):
    command = [sys.executable, "-m", "kgebert", "run", stage, "--config", config, "--workdir", workdir, "--jobs", JOBS]
    output, seconds, peak_mb = run_command([*command, "--json", *options])
    return next(row for row in json.loads(output) if row["stage"] == stage), seconds, peak_mb


def measure_stages(config, workdir, stages, temporary_directory):
    graph = Graph.open(Path(run_stage("index", config, workdir)[0]["directory"]))
    vectors_path = config.parent / tomllib.loads(config.read_text())["data"].get("word_vectors", "")
    if vectors_path.suffix == ".txt" and not vectors_path.exists():
        write_random_vectors(vectors_path, graph, temporary_directory)
    for stage in stages:
        compile_kernels(stage, temporary_directory)
        status, seconds, peak_mb = run_stage(stage, config, workdir, "--force")
        print(stage, status["stats"], file=sys.stderr)
        unit_count = status["stats"][WORK_UNITS[stage]]
        row = {"concepts": len(graph), "stage": stage, "seconds": seconds, "peak MB": peak_mb}
        yield row | {"work": f"{unit_count:,} {WORK_UNITS[stage]}", "µs each": 1e6 * seconds / unit_count}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path, nargs="+")
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--stages", nargs="*", choices=WORK_UNITS, default=list(WORK_UNITS))
    arguments = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        for config in arguments.configs:
            rows += measure_stages(config, arguments.workdir, arguments.stages, Path(temporary_directory))
    print_table(f"Stages on {JOBS} threads", rows)


if __name__ == "__main__":
    main()
