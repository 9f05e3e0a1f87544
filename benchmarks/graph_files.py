"""Time and memory to read a generated graph, in each format, and its table of names."""

import argparse
import sys
import tempfile
from pathlib import Path

from measure import print_table, run_command

_WRITE_PROGRAM = """
import sys, numpy as np, polars as pl
directory, count = sys.argv[1], int(sys.argv[2])
sample_ids = lambda prefix, high: prefix + pl.Series(rng.integers(high, size=count)).cast(pl.String)
rng = np.random.default_rng(0)
heads, relations, tails = sample_ids("Q", count // 4), sample_ids("P", 800), sample_ids("Q", count // 4)
triples = pl.DataFrame({"head": heads, "relation": relations, "tail": tails})
triples.write_csv(f"{directory}/triples.tsv", separator="\\t", include_header=False)
triples.write_csv(f"{directory}/quoted.csv", quote_style="always")
triples.write_ndjson(f"{directory}/triples.jsonl")
triples.write_parquet(f"{directory}/triples.parquet")
lines = triples.head(count // 10).select(pl.format("<x:/{}> <x:/{}> <x:/{}> .", *triples.columns))
lines.write_csv(f"{directory}/tenth.nt", include_header=False)
ids = pl.Series(np.arange(count // 4)).cast(pl.String)
names = pl.DataFrame({"id": "Q" + ids, "name": "some name " + ids, "alias": "another name " + ids})
names.write_csv(f"{directory}/names.tsv", separator="\\t", include_header=False)
"""
_READ_PROGRAM = """
import sys
from kgebert.pipeline.graph.formats.dispatch import read_graph, read_names
print(len(read_names(sys.argv[1]) if sys.argv[1].endswith("names.tsv") else read_graph(sys.argv[1]).triples))
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--triples", type=int, default=20_000_000)
    triple_count = parser.parse_args().triples
    rows = []
    with tempfile.TemporaryDirectory() as directory:
        # In a process of its own, since a child's peak memory starts from its parent's.
        run_command([sys.executable, "-c", _WRITE_PROGRAM, directory, triple_count])
        for path in sorted(Path(directory).iterdir()):
            row_count, seconds, megabytes = run_command([sys.executable, "-c", _READ_PROGRAM, path])
            rows.append({"file": path.name, "rows": int(row_count), "seconds": seconds, "peak MB": megabytes})
    print_table("Reading graph files", rows)


if __name__ == "__main__":
    main()
