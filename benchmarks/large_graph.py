"""A large generated graph with aliases, from its files to `ground`.

python benchmarks/large_graph.py DIRECTORY DUMP

It has 4 triples and 2 aliases for each concept, in the shape of Wikidata5M: opaque ids, 500 relations, tails that
follow a power law, and names of 1 to 4 synthetic words, some with capitals, accents or a qualifier. Triples come in a
random order. The start of `ground` is compared with its start on the ConceptNet DUMP.
"""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from measure import print_table, run_command, time_call

from kgebert.pipeline.graph.index import Graph
from kgebert.pipeline.graph.pagerank import compute_pagerank

SYLLABLES = [consonant + vowel for consonant in "bdfghklmnprstvz" for vowel in "aeiou"]


def generate_graph(directory, count):
    rng = np.random.default_rng(0)

    def sample_power_law(upper_bound, size):
        return (upper_bound * rng.random(size) ** 3).astype(np.int64)

    def format_ids(prefix, numbers):
        return prefix + pl.Series(numbers).cast(pl.String)

    heads = rng.permutation(np.r_[np.arange(count), rng.integers(count, size=3 * count)])
    tails = sample_power_law(count, 4 * count)
    relations = sample_power_law(500, 4 * count)
    triples = pl.DataFrame(
        {"head": format_ids("Q", heads), "relation": format_ids("P", relations), "tail": format_ids("Q", tails)}
    )
    triples.write_csv(directory / "triples.tsv", separator="\t", include_header=False)

    words = pl.Series(["".join(rng.choice(SYLLABLES, rng.integers(2, 5))) for _ in range(200_000)])
    words = pl.concat([words, words.head(4000) + "é"]).shuffle(0)
    columns = {"id": format_ids("Q", np.arange(count))}
    for column in ("name", "alias"):
        lengths = rng.choice([1, 2, 3, 4], count, p=[0.1, 0.45, 0.3, 0.15])
        uniform = rng.random(count)
        parts = [words.gather(sample_power_law(len(words), count)).set(pl.Series(lengths <= n), None) for n in range(4)]
        name = pl.select(pl.concat_str(parts, separator=" ", ignore_nulls=True)).to_series()
        name = name.str.to_titlecase().zip_with(pl.Series(uniform < 0.6), name)
        columns[column] = (name + " (film)").zip_with(pl.Series(uniform < 0.05), name)
    pl.DataFrame(columns).write_csv(directory / "names.tsv", separator="\t", include_header=False)


def run_kgebert(*argv, workdir, **data):
    settings = [part for key, value in data.items() for part in ("--set", f"data.{key}={value}")]
    return run_command(
        [sys.executable, "-m", "kgebert", *argv, "--config", "demo", *settings, "--workdir", workdir, "--json"]
    )


def time_ground_startup(text, **options):
    return min(run_kgebert("ground", text, **options)[1] for _ in range(3))


def compare_pagerank(graph):
    import igraph
    from scipy.sparse import csr_array

    is_first_edge = graph.compute_first_edge_mask()
    heads, tails = graph.compute_heads()[is_first_edge], graph.tails[is_first_edge]
    adjacency = csr_array((np.ones(len(heads), np.float32), (heads, tails)), (len(graph), len(graph)))
    actual, seconds = time_call(lambda: compute_pagerank(adjacency, graph.degree))
    igraph_graph, load_seconds = time_call(
        lambda: igraph.Graph(len(graph), np.column_stack([heads, tails])[heads < tails])
    )
    expected, igraph_seconds = time_call(igraph_graph.pagerank)
    return {
        "ours, s": seconds,
        "igraph, s": igraph_seconds,
        "loading igraph, s": load_seconds,
        "L1": np.abs(actual - expected).sum(),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="where the generated files are kept")
    parser.add_argument("dump", type=Path)
    parser.add_argument("--concepts", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--pagerank", action="store_true", help="also compare PageRank with igraph's")
    arguments = parser.parse_args()
    graphs = {"ConceptNet": {"conceptnet": arguments.dump}}
    for count in arguments.concepts:
        directory = arguments.directory / str(count)
        if not (directory / "names.tsv").exists():
            directory.mkdir(parents=True, exist_ok=True)
            generate_graph(directory, count)
        graphs[f"{count:,}"] = {
            "conceptnet": "",
            "triples": directory / "triples.tsv",
            "names": directory / "names.tsv",
        }
    rows, pagerank_rows = [], []
    for name, data in graphs.items():
        with tempfile.TemporaryDirectory(dir=arguments.directory) as workdir:
            output, seconds, peak = run_kgebert("run", "index", workdir=workdir, **data)
            merge_row, index_row = json.loads(output)[-2:]
            graph = Graph.open(Path(index_row["directory"]))
            startup_seconds = time_ground_startup(f"Tell me about {graph.display[7]}.", workdir=workdir, **data)
            counts = {key: merge_row["stats"][key] for key in ("concepts", "rows_kept", "aliases")}
            rows.append(
                {"graph": name, **counts, "run index, s": seconds, "peak MB": peak, "ground, s": startup_seconds}
            )
            if arguments.pagerank:
                pagerank_rows.append({"graph": name, **compare_pagerank(graph)})
    print_table("whole commands; `ground` is the best of three", rows)
    if pagerank_rows:
        print_table("PageRank", pagerank_rows)


if __name__ == "__main__":
    main()
