"""GloVe against Stanford's C tools, from input file to output file.

python benchmarks/glove.py CORPUS RATINGS.tsv... [--stanford BUILD_DIRECTORY]

dim 100, window 10, min_count 5, x_max 10, 10 epochs. A ratings file has two words and a score on each line.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from embeddings_shared import JOBS, compile_kernels, load_vectors_by_name, run_embed
from measure import print_table, run_command
from scipy.spatial.distance import cosine
from scipy.stats import spearmanr

from kgebert.base.file_io import open_text


def run_stanford(build_directory, corpus_path, directory):
    """Run the four programs. Like `run_embed`, returns stats (None), seconds and peak MB."""
    vocabulary_path = directory / "vocabulary"
    counts_path = directory / "counted"
    shuffled_path = directory / "shuffled"
    training_options = ["-input-file", shuffled_path, "-vocab-file", vocabulary_path, "-save-file", "stanford"]
    training_options += ["-threads", JOBS, "-vector-size", 100, "-x-max", 10, "-iter", 10]
    steps = [
        ("vocab_count", corpus_path, vocabulary_path, ["-min-count", 5]),
        ("cooccur", corpus_path, counts_path, ["-memory", 4, "-vocab-file", vocabulary_path, "-window-size", 10]),
        ("shuffle", counts_path, shuffled_path, ["-memory", 4]),
        ("glove", corpus_path, directory / "log", training_options),
    ]
    redirect_prefix = ["sh", "-c", 'source=$1 target=$2; shift 2; exec "$@" <"$source" >"$target"', "sh"]
    runs = []
    for program, stdin_path, stdout_path, options in steps:
        command = [build_directory.resolve() / program, *options, "-verbose", 0]
        runs.append(run_command([*redirect_prefix, stdin_path, stdout_path, *command], cwd=directory))
    return None, sum(seconds for _, seconds, _ in runs), max(peak_mb for _, _, peak_mb in runs)


def evaluate_word_similarity(vectors, ratings_path):
    """Return Spearman's correlation of cosines and ratings, over the pairs whose words are both in `vectors`."""
    rows = [line.lower().split() for line in ratings_path.read_text().splitlines()]
    scores = [
        (1 - cosine(vectors[left], vectors[right]), float(rating))
        for left, right, rating in rows
        if left in vectors and right in vectors
    ]
    return {ratings_path.stem: float(spearmanr(scores)[0]), f"{ratings_path.stem} pairs": len(scores)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("ratings", type=Path, nargs="+")
    parser.add_argument("--stanford", type=Path, help="the directory of its compiled programs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        corpus_path = directory / "corpus"
        with open_text(arguments.corpus) as source, corpus_path.open("w", encoding="utf-8") as target:
            shutil.copyfileobj(source, target)
        compile_kernels("glove", directory)
        settings = {"dim": 100, "window": 10, "min_count": 5, "x_max": 10, "epochs": 10}
        runs = {"kgebert": run_embed("glove", corpus_path, directory / "kgebert.txt", **settings)}
        if arguments.stanford:
            runs["stanford"] = run_stanford(arguments.stanford, corpus_path, directory)
        rows = []
        for tool, (_, seconds, peak_mb) in runs.items():
            vectors = load_vectors_by_name(directory / f"{tool}.txt")
            row = {"tool": tool, "seconds": seconds, "times ours": seconds / runs["kgebert"][1], "peak MB": peak_mb}
            for ratings_path in arguments.ratings:
                row |= evaluate_word_similarity(vectors, ratings_path)
            rows.append(row)
    print_table(f"GloVe on {JOBS} threads", rows)


if __name__ == "__main__":
    main()
