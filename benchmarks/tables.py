"""Time and memory to index generated tables, against as many plain triples as the tables have values."""

import argparse
import sys
import tempfile
from pathlib import Path

from measure import print_table, run_command

# Every row has a key and four values. A tenth of the rows are customers, a fiftieth products, and the rest orders.
_WRITE_PROGRAM = """
import sys, numpy as np, polars as pl
directory, row_count = sys.argv[1], int(sys.argv[2])
rng = np.random.default_rng(0)
sample = lambda high, count: pl.Series(rng.integers(high, size=count))
sample_texts = lambda prefix, high, count: prefix + sample(high, count).cast(pl.String)
sample_dates = lambda count: (sample(9000, count) + 11_000).cast(pl.Date)
customer_count, product_count = row_count // 10, row_count // 50
order_count = row_count - customer_count - product_count
pl.DataFrame({
    "id": np.arange(customer_count),
    "name": sample_texts("Customer ", 10 * customer_count, customer_count),
    "city": sample_texts("City ", 5000, customer_count),
    "joined": sample_dates(customer_count),
    "credit_limit": sample(1000, customer_count) * 100,
}).write_csv(f"{directory}/tables/customers.csv")
pl.DataFrame({
    "id": np.arange(product_count),
    "name": sample_texts("Product ", 10 * product_count, product_count),
    "brand": sample_texts("Brand ", 500, product_count),
    "price": sample(100_000, product_count) / 100,
    "discontinued": sample(2, product_count),
}).write_csv(f"{directory}/tables/products.csv")
pl.DataFrame({
    "id": np.arange(order_count),
    "customer_id": sample(customer_count, order_count),
    "product_id": sample(product_count, order_count),
    "order_date": sample_dates(order_count),
    "total": sample(1_000_000, order_count) / 100,
}).write_csv(f"{directory}/tables/orders.csv")
pl.DataFrame({
    "head": sample_texts("Q", row_count, 4 * row_count),
    "relation": sample_texts("P", 12, 4 * row_count),
    "tail": sample_texts("Q", row_count, 4 * row_count),
}).write_csv(f"{directory}/triples.tsv", separator="\\t", include_header=False)
"""
_INDEX_PROGRAM = """
import sys, time, kgebert
setting, path, workdir = sys.argv[1:]
kgebert.Project("graph-qa", {setting: path}, workdir).directory("links")
print(time.process_time())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 5_000_000])
    results = []
    for row_count in parser.parse_args().rows:
        with tempfile.TemporaryDirectory() as directory:
            tables, triples = Path(directory, "tables"), Path(directory, "triples.tsv")
            tables.mkdir()
            # In a process of its own, since a child's peak memory starts from its parent's.
            run_command([sys.executable, "-c", _WRITE_PROGRAM, directory, row_count])
            for setting, path in (("data.triples", triples), ("data.tables", tables)):
                command = [sys.executable, "-c", _INDEX_PROGRAM, setting, path, Path(directory, "work")]
                cpu_seconds, seconds, megabytes = run_command(command)
                measurements = {"seconds": seconds, "CPU seconds": float(cpu_seconds), "peak MB": megabytes}
                results.append({"input": setting, "values": 4 * row_count, **measurements})
    print_table("The merge, index and links stages", results)


if __name__ == "__main__":
    main()
