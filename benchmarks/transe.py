"""TransE against Fast-TransX and PyKEEN, at dim 100, from input file to output file.

python benchmarks/transe.py TRAIN VALID TEST [--fast-transx BINARY] [--pykeen PYTHON] [--best]
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from embeddings_shared import JOBS, compile_kernels, load_vectors_by_name, run_embed
from measure import print_table, run_command

from kgebert.pipeline.embeddings.aligned_matrices import allocate_aligned
from kgebert.pipeline.embeddings.link_prediction import FilteredRanker
from kgebert.pipeline.graph.formats.dispatch import read_triples

# Chosen on FB15k-237's validation set.
QUICK_SETTINGS = {"epochs": 3, "norm": "l2", "margin": 9}
ONE_NEGATIVE_SETTINGS = {"epochs": 500, "negatives": 1, "margin": 18, "rate": 40}
BEST_SETTINGS = {"dim": 600, "epochs": 120, "margin": 14, "rate": 50, "decay": 0.25, "adversarial": 1.5, "patience": 20}
PYKEEN_SCRIPT = """
import sys, time, numpy, torch
from pykeen.models import TransE
from pykeen.training import SLCWATrainingLoop
from pykeen.triples import TriplesFactory
train_path, output_path, epochs, batch_size, jobs = sys.argv[1], sys.argv[2], *map(int, sys.argv[3:])
torch.set_num_threads(jobs)
triples = TriplesFactory.from_path(train_path)
model = TransE(triples_factory=triples, embedding_dim=100, random_seed=0)
loop = SLCWATrainingLoop(model=model, triples_factory=triples)
start_time = time.perf_counter()
loop.train(triples, num_epochs=epochs, batch_size=batch_size, use_tqdm=False)
print(time.perf_counter() - start_time)
numpy.save(output_path, model.entity_representations[0]().detach().numpy())
"""


class Dataset:
    """The encoded splits. Every tool's vectors are ranked by the same code, on the whole test set."""

    def __init__(self, paths):
        tables = [read_triples(path) for path in paths]
        table = pl.concat(tables)
        self.concepts = pl.concat([table["head"], table["tail"]]).unique().sort()
        self.relations = table["relation"].unique().sort()
        vocabularies = (self.concepts, self.relations, self.concepts)
        id_columns = [names.search_sorted(column) for names, column in zip(vocabularies, table, strict=True)]
        all_triples = np.column_stack(id_columns).astype(np.int32)
        self.train_triples = all_triples[: len(tables[0])]
        self.ranker = FilteredRanker(all_triples[-len(tables[2]) :], all_triples, len(self.concepts))

    def compute_metrics(self, matrices, use_l1):
        aligned_matrices = [allocate_aligned(*matrix.shape) for matrix in matrices]
        for aligned_matrix, matrix in zip(aligned_matrices, matrices, strict=True):
            aligned_matrix[:, : matrix.shape[1]] = matrix
        metrics = self.ranker.compute_metrics(*aligned_matrices, use_l1, JOBS)
        return {"test MRR": metrics["mrr"], "Hits@10": metrics["hits_at_10"]}


def run_kgebert(dataset, train_path, directory, label, **settings):
    stats, seconds, _ = run_embed("transe", train_path, directory / "ours.txt", **settings)
    matrices = []
    for file_name, names in (("ours.txt", dataset.concepts), ("ours.relations.txt", dataset.relations)):
        vectors = load_vectors_by_name(directory / file_name)
        zero_vector = 0 * next(iter(vectors.values()))
        matrices.append(np.array([vectors.get(name, zero_vector) for name in names]))
    throughput = stats["epochs"] * stats["triples"] / seconds
    row = {"tool": f"kgebert, {label}", "epochs": stats["epochs"], "seconds": seconds, "triples/s": throughput}
    return row | dataset.compute_metrics(matrices, use_l1=settings.get("norm") != "l2")


def run_fast_transx(dataset, binary, directory, epochs, threads):
    """Fast-TransX reads integer ids. Writing those files is not timed."""
    for file_name, names in (("entity2id.txt", dataset.concepts), ("relation2id.txt", dataset.relations)):
        lines = "".join(f"{name}\t{index}\n" for index, name in enumerate(names))
        (directory / file_name).write_text(f"{len(names)}\n{lines}")
    triples = dataset.train_triples
    np.savetxt(directory / "train2id.txt", triples[:, [0, 2, 1]], "%d", header=str(len(triples)), comments="")
    options = ["-size", 100, "-thread", threads, "-epochs", epochs]
    _, seconds, _ = run_command([binary, "-input", f"{directory}/", "-output", f"{directory}/", *options])
    row = {"tool": f"Fast-TransX, threads: {threads}", "epochs": epochs, "seconds": seconds}
    row["triples/s"] = epochs * len(triples) / seconds
    matrices = [np.loadtxt(directory / f"{name}2vec.vec") for name in ("entity", "relation")]
    return row | dataset.compute_metrics(matrices, use_l1=True)


def run_pykeen(dataset, python, train_path, directory, batch_size, epochs=4):
    """Only PyKEEN's training loop is timed. Its imports and file reading are excluded, which favours it."""
    tsv_path = directory / "train.tsv"
    read_triples(train_path).write_csv(tsv_path, separator="\t", include_header=False)
    command = [python, "-c", PYKEEN_SCRIPT, tsv_path, directory / "pykeen.npy", epochs, batch_size, JOBS]
    seconds = float(run_command(command)[0])
    throughput = epochs * len(dataset.train_triples) / seconds
    return {"tool": f"PyKEEN, batch {batch_size}", "epochs": epochs, "seconds": seconds, "triples/s": throughput}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs=3, metavar="TRAIN VALID TEST")
    parser.add_argument("--fast-transx", help="its compiled transE program")
    parser.add_argument("--peer-epochs", type=int, default=150)
    parser.add_argument("--peer-threads", type=int, default=JOBS, help="give whichever number is faster")
    parser.add_argument("--pykeen", help="a Python that has it")
    parser.add_argument("--batches", type=int, nargs="+", default=[4096, 16384])
    parser.add_argument("--best", action="store_true", help="run the best settings")
    arguments = parser.parse_args()
    train_path, valid_path, test_path = arguments.files
    dataset = Dataset(arguments.files)
    rows = []
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        for norm in ("l1", "l2"):  # each norm has its own kernels
            compile_kernels("transe", directory, norm=norm)
        if arguments.fast_transx:
            baseline = run_fast_transx(
                dataset, arguments.fast_transx, directory, arguments.peer_epochs, arguments.peer_threads
            )
            row = run_kgebert(dataset, train_path, directory, "quick", **QUICK_SETTINGS)
            rows += [baseline, row | {"ratio": baseline["seconds"] / row["seconds"]}]
            rows.append(run_kgebert(dataset, train_path, directory, "defaults"))
        if arguments.pykeen:
            baselines = [
                run_pykeen(dataset, arguments.pykeen, train_path, directory, batch_size)
                for batch_size in arguments.batches
            ]
            row = run_kgebert(dataset, train_path, directory, "one negative", **ONE_NEGATIVE_SETTINGS)
            best_throughput = max(baseline["triples/s"] for baseline in baselines)
            rows += [*baselines, row | {"ratio": row["triples/s"] / best_throughput}]
        if arguments.best:
            options = ["--valid", valid_path, "--test", test_path]
            stats, seconds, _ = run_embed("transe", train_path, directory / "best.txt", *options, **BEST_SETTINGS)
            print(stats, file=sys.stderr)
            row = {"tool": "kgebert, best", "epochs": stats["epochs"], "seconds": seconds}
            rows.append(row | {"test MRR": stats["mrr"], "Hits@10": stats["hits_at_10"]})
    print_table(f"TransE on {JOBS} threads", rows)


if __name__ == "__main__":
    main()
