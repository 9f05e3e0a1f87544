"""DeepWalk's time and AUC on a graph with 20,000 held-out edges. The stage's 1,000 leave its AUC uncertain by 0.01.

python benchmarks/deepwalk_auc.py SETTINGS WORKDIR

For another checkout, put the directory that contains it under the name kgebert on PYTHONPATH.
"""

import argparse
import time
from statistics import fmean
from unittest.mock import patch

import numpy as np

import kgebert
from kgebert.pipeline.embeddings import deepwalk, validation_split
from kgebert.pipeline.embeddings.settings import DeepWalkSettings

BLOCK_COUNT = 20
BLOCK_SIZE = 1000
JOBS = 2


def main():
    parser = argparse.ArgumentParser(description=__doc__)  # measure.py imports what an older checkout lacks
    parser.add_argument("config")
    parser.add_argument("workdir")
    arguments = parser.parse_args()
    graph = kgebert.Project(arguments.config, workdir=arguments.workdir).graph
    heads = graph.compute_heads()
    edges = np.column_stack([heads, graph.tails])[heads < graph.tails]
    with patch.object(validation_split, "compute_held_out_size", lambda _: BLOCK_COUNT * BLOCK_SIZE):
        train_mask, test_indices = validation_split.split_edges(edges[:, 0], edges[:, 1], len(graph), 0)
    deepwalk.train_vectors(np.array([[0, 1]]), 2, DeepWalkSettings(), JOBS)  # loads the kernels
    start_time = time.perf_counter()
    vectors, _ = deepwalk.train_vectors(edges[train_mask], len(graph), DeepWalkSettings(), JOBS)
    seconds = time.perf_counter() - start_time
    blocks = np.array_split(np.random.default_rng(0).permutation(test_indices), BLOCK_COUNT)
    auc = fmean(validation_split.compute_match_auc(*vectors[edges[block].T]) for block in blocks)
    print(f"AUC {auc:.4f} on {len(test_indices):,} edges, after {seconds:.0f} s of training")


if __name__ == "__main__":
    main()
