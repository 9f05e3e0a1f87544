"""Pads English ConceptNet to the size of the full dump, for ingest.py.

python benchmarks/multilingual_dump.py ENGLISH.csv.gz OUT.csv.gz

The English rows are copied unchanged and in order. The rows of other languages, which kgebert must read and drop,
are generated.
"""

import argparse
import gzip
from pathlib import Path

import numpy as np
import polars as pl

DUMP_ROW_COUNT = 34_074_917  # of ConceptNet 5.7
BLOCK_COUNT = 70
WORD_COUNT = 1_000_000
LANGUAGES = pl.Series(["fr", "de", "es", "it", "la", "ja", "ru", "pt", "fi", "nl", "zh", "sv"])
RELATIONS = pl.Series(["/r/FormOf", "/r/RelatedTo"])
SYLLABLES = pl.Series([onset + rime for onset in "bcdfghklmnprstvz" for rime in ("a", "e", "i", "o", "u", "ar", "en")])
METADATA = (
    '{"dataset": "/d/wiktionary/en", "license": "cc:by-sa/4.0", "sources": [{"contributor": '
    '"/s/resource/wiktionary/en", "process": "/s/process/wikiparsec/2"}], "weight": 1.0}'
)


def sample_values(values, count, rng):
    return values.gather(rng.integers(len(values), size=count))


def generate_foreign_rows(count, words, rng):
    uri_prefixes = "/c/" + sample_values(LANGUAGES, count, rng) + "/"
    edges = pl.DataFrame(
        {
            "relation": sample_values(RELATIONS, count, rng),
            "head": uri_prefixes + sample_values(words, count, rng) + "/n",
            "tail": uri_prefixes + sample_values(words, count, rng).str.slice(0, 6),
        }
    )
    line = pl.format("/a/[{}/,{}/,{}/]\t{}\t{}\t{}\t{}", *edges.columns, *edges.columns, pl.lit(METADATA))
    return edges.select(line=line).sort("line").write_csv(include_header=False, quote_style="never").encode()


def write_dump(english_path, output_path):
    rng = np.random.default_rng(0)
    syllables = [sample_values(SYLLABLES, WORD_COUNT, rng) for _ in range(4)]
    words = syllables[0] + syllables[1] + syllables[2] + syllables[3]
    with gzip.open(english_path) as english_file:
        english_rows = english_file.readlines()
    english_offsets = np.linspace(0, len(english_rows), BLOCK_COUNT + 1, dtype=int)
    foreign_counts = np.diff(np.linspace(0, DUMP_ROW_COUNT - len(english_rows), BLOCK_COUNT + 1, dtype=int))
    with gzip.open(output_path, "wb", compresslevel=4) as output_file:
        for block, foreign_count in enumerate(foreign_counts):
            output_file.write(b"".join(english_rows[english_offsets[block] : english_offsets[block + 1]]))
            output_file.write(generate_foreign_rows(foreign_count, words, rng))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("english_path", type=Path)
    parser.add_argument("output_path", type=Path)
    arguments = parser.parse_args()
    write_dump(arguments.english_path, arguments.output_path)
