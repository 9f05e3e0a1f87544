"""DeepWalk against gensim and ensmallen, from input file to output file.

python benchmarks/deepwalk.py EDGES LABELS [--gensim PYTHON] [--ensmallen PYTHON] [--beside DIRECTORY] [--seeds N]

kgebert runs at its defaults, as does the checkout in DIRECTORY. The baselines also use dim 300, walk length 40,
window 5, 5 negatives and one epoch. gensim runs with 5 walks per node and with 10. Micro-F1 is that of logistic
regression trained on half the nodes and given the label count of each test node, averaged over three splits. For a
checkout it is also averaged over --seeds runs, since it varies more between seeds than between two checkouts.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
from embeddings_shared import JOBS, compile_kernels, load_vectors_by_name, run_embed
from measure import get_checkout_environments, print_table, run_command
from sklearn.linear_model import LogisticRegression
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import MultiLabelBinarizer
from threadpoolctl import threadpool_limits

from kgebert.pipeline.graph.formats.dispatch import read_edges

GENSIM_SCRIPT = """
import sys, numpy as np, polars as pl
from gensim.models import Word2Vec
edges_path, output_path, jobs, learning_rate, walk_count = sys.argv[1:]
names, edges = np.unique(pl.read_csv(edges_path, separator="\\t", has_header=False).to_numpy(), return_inverse=True)
edges = np.concatenate([edges.reshape(-1, 2), edges.reshape(-1, 2)[:, ::-1]])
neighbours = edges[np.argsort(edges[:, 0]), 1]
degree = np.bincount(edges[:, 0])
offsets = np.cumsum(degree) - degree
rng = np.random.default_rng(0)
walks = [rng.permutation(np.tile(np.arange(len(names)), int(walk_count)))]
for _ in range(39):
    walks.append(neighbours[offsets[walks[-1]] + rng.integers(degree[walks[-1]])])
pl.DataFrame(names[np.array(walks).T]).write_csv(output_path + ".walks", separator=" ", include_header=False)
model = Word2Vec(
    corpus_file=output_path + ".walks", vector_size=300, window=5, negative=5, sg=1, min_count=1, epochs=1,
    alpha=float(learning_rate), workers=int(jobs),
)
model.wv.save_word2vec_format(output_path)
"""
ENSMALLEN_SCRIPT = """
import os, sys
edges_path, output_path, os.environ["RAYON_NUM_THREADS"] = sys.argv[1:4]
import polars as pl
from ensmallen import Graph, models
graph = Graph.from_csv(
    edge_path=edges_path, edge_list_separator="\\t", edge_list_header=False, sources_column_number=0,
    destinations_column_number=1, directed=False, verbose=False,
)
model = models.SkipGram(
    embedding_size=300, epochs=1, iterations=10, walk_length=40, window_size=5, number_of_negative_samples=5,
    random_state=0, verbose=False,
)
table = pl.DataFrame(model.fit_transform(graph)[0]).insert_column(0, pl.Series("name", graph.get_node_names()))
with open(output_path, "w") as file:
    file.write(f"{len(table)} 300\\n" + table.write_csv(separator=" ", include_header=False))
"""


def compute_micro_f1_scores(vectors, labels_path):
    nodes = read_edges(labels_path).group_by("head").agg("tail").sort("head")
    features = np.array([vectors[node] for node in nodes["head"]])
    labels = MultiLabelBinarizer().fit_transform(nodes["tail"].to_list())
    scores = []
    for seed in range(3):
        train, test = np.array_split(np.random.default_rng(seed).permutation(len(nodes)), 2)
        classifier = OneVsRestClassifier(LogisticRegression(max_iter=1000)).fit(features[train], labels[train])
        ranks = np.argsort(np.argsort(-classifier.decision_function(features[test]), axis=1), axis=1)
        predictions = ranks < labels[test].sum(axis=1, keepdims=True)
        scores.append(100 * (predictions & labels[test]).sum() / predictions.sum())
    return scores


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("edges", type=Path, help="two whole numbers on each line")
    parser.add_argument("labels", type=Path, help="a node and one of its labels on each line")
    parser.add_argument("--gensim", help="a Python that has it, and polars")
    parser.add_argument("--ensmallen", help="a Python that has it, and polars")
    parser.add_argument("--rate", type=float, default=0.05, help="for gensim, which does worse at its default")
    parser.add_argument("--beside", help="holds another checkout under the name kgebert")
    parser.add_argument("--seeds", type=int, default=4)
    arguments = parser.parse_args()
    baselines = {}
    if arguments.gensim:
        for walk_count in (5, 10):
            baselines[f"gensim, {walk_count} walks"] = (arguments.gensim, GENSIM_SCRIPT, arguments.rate, walk_count)
    if arguments.ensmallen:
        baselines["ensmallen"] = (arguments.ensmallen, ENSMALLEN_SCRIPT)
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        edges_path = directory / "edges.tsv"
        read_edges(arguments.edges).write_csv(edges_path, separator="\t", include_header=False)
        runs = defaultdict(dict)  # tool -> output path -> (seconds, peak MB)
        for tool, environment in get_checkout_environments(arguments.beside).items():
            compile_kernels("deepwalk", directory, environment)
            for seed in range(arguments.seeds):
                output_path = directory / f"{tool}-{seed}.txt"
                _, seconds, peak_mb = run_embed("deepwalk", edges_path, output_path, environment=environment, seed=seed)
                runs[tool][output_path] = seconds, peak_mb
        for tool, (python, script, *options) in baselines.items():
            output_path = directory / f"{tool}.txt"
            _, seconds, peak_mb = run_command([python, "-c", script, edges_path, output_path, JOBS, *options])
            runs[tool][output_path] = seconds, peak_mb
        threadpool_limits(1)  # on problems this small, BLAS threads only add synchronization overhead
        rows = []
        for tool, tool_runs in runs.items():
            seconds, peak_mb = np.mean(list(tool_runs.values()), axis=0).tolist()
            scores = []
            for output_path in tool_runs:
                scores += compute_micro_f1_scores(load_vectors_by_name(output_path), arguments.labels)
            rows.append({"tool": tool, "seconds": seconds, "peak MB": peak_mb, "Micro-F1": fmean(scores)})
            rows[-1] |= {"spread": stdev(scores), "times ours": seconds / rows[0]["seconds"]}
    print_table(f"DeepWalk on {JOBS} threads", rows)


if __name__ == "__main__":
    main()
