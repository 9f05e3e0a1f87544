"""Questions per second from a loaded `Facts`, with a model and without one.

python benchmarks/facts_speed.py SETTINGS WORKDIR MODEL QUESTIONS...

Each file gets a new `Facts`, warmed up with one question, so that nothing is cached from another file.
"""

import tempfile
from pathlib import Path

from measure import build_project_parser, print_table, time_call

import kgebert
from kgebert.base.file_io import open_text


def measure_throughput(arguments, model, path):
    facts = kgebert.Facts(model, arguments.config, workdir=arguments.workdir)
    with open_text(path) as lines, tempfile.TemporaryDirectory() as directory:
        (warm_up_path := Path(directory, "first.jsonl")).write_text(next(lines), encoding="utf-8")
        facts.find(warm_up_path)
    results, seconds = time_call(lambda: facts.find(path))
    return len(results) / seconds


def main():
    parser = build_project_parser(__doc__)
    parser.add_argument("model")
    parser.add_argument("questions", type=Path, nargs="+", help="JSON lines")
    arguments = parser.parse_args()
    models = {"trained": arguments.model, "untrained": None}
    rows = [
        {"file": path.name} | {name: measure_throughput(arguments, model, path) for name, model in models.items()}
        for path in arguments.questions
    ]
    print_table("Questions a second", rows)


if __name__ == "__main__":
    main()
