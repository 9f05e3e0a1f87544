"""Asks a directory of CSV tables the questions of database_questions.toml, with no training questions.

    python benchmarks/database_questions.py chinook|classicmodels|dvdrental|bikestores DIRECTORY WORKDIR

SQLite computes the expected answers from the same files.
"""

import argparse
import sqlite3
import time
import tomllib
from collections import Counter
from pathlib import Path

import polars as pl

import kgebert
from kgebert.model.tasks.graph import normalize_answer


def load_database(directory):
    database = sqlite3.connect(":memory:")
    for path in directory.glob("*.csv"):
        table = pl.read_csv(path, infer_schema_length=None)
        database.execute(f"create table {path.stem} ({', '.join(table.columns)})")
        database.executemany(f"insert into {path.stem} values ({', '.join('?' * table.width)})", table.iter_rows())
    return database


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("name")
    parser.add_argument("directory", type=Path)
    parser.add_argument("workdir", type=Path)
    options = parser.parse_args()
    queries = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())[options.name]
    database = load_database(options.directory)
    start_time = time.process_time()
    reader = kgebert.Reader(graph=options.directory, workdir=options.workdir, jobs=1)
    print(f"training: {time.process_time() - start_time:.0f} CPU seconds")

    outcomes = Counter()
    for (question, query), result in zip(queries.items(), reader.iter_answers(list(queries)), strict=True):
        expected = {normalize_answer(str(value)) for (value,) in database.execute(query)}
        names = [answer["name"] for answer in result["answers"]]
        is_correct = set(map(normalize_answer, names)) == expected
        outcome = "correct" if is_correct else "refused" if result["status"] == "not_understood" else "wrong"
        outcomes[outcome] += 1
        if not is_correct:
            print(f"{outcome}: {question} {result['interpretation']}: {names[:3]} at {result['confidence']:.2f}")
    print(dict(outcomes))


if __name__ == "__main__":
    main()
