"""From the dump and the questions to the bundle, in an empty work directory.

python benchmarks/whole.py SETTINGS [--beside DIRECTORY]

DIRECTORY holds another checkout under the name `kgebert`.
"""

import argparse
import json
import sys
import tempfile

from measure import get_checkout_environments, monitor_command, print_table


def measure_build(config, environment):
    with tempfile.TemporaryDirectory() as workdir:
        options = ["--config", config, "--workdir", workdir, "--jobs", 2, "--json"]
        argv = [sys.executable, "-P", "-m", "kgebert", "run", "bundle", *options]
        output, status, seconds, peak = monitor_command(argv, env=environment)
    if status:
        raise SystemExit(output)
    stages = json.JSONDecoder().raw_decode(output, output.index("\n[") + 1)[0]
    quality = {
        f"{row['stage']} {name}": row["stats"][name]
        for row in stages
        for name in ("auc", "mrr")
        if name in row["stats"]
    }
    return {row["stage"]: row["seconds"] for row in stages} | {"seconds": seconds, "peak MB": peak} | quality


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("--beside")
    arguments = parser.parse_args()
    rows = []
    for name, environment in get_checkout_environments(arguments.beside).items():
        measure_build("demo", environment)  # so that numba has compiled
        rows.append({"checkout": name} | measure_build(arguments.config, environment))
        print(rows[-1], file=sys.stderr)
    print_table(arguments.config, rows)


if __name__ == "__main__":
    main()
