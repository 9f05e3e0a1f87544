"""Time and peak memory of every command through each interface, at several sizes of input.

python benchmarks/commands.py SETTINGS WORKDIR --squad FILE... --csqa FILE --triples TSV --edges TSV --corpus TXT

SETTINGS names the graph. Size 1 is 5,000 training questions and 500 for dev, 1,200 multiple-choice ones, 10,000 pairs,
a text of 800 characters, and the triples, edges and corpus as given. Questions about a graph are made from
those triples. Every measurement starts a new process.
"""

import json
import os
import random
import re
import shutil
import sys
import tempfile
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import samples
from measure import build_project_parser, monitor_command, print_table

import kgebert
from kgebert.base.file_io import get_cache_directory

BIN_DIRECTORY = Path(sys.executable).parent
QUESTION, SENTENCE = "What guides a ship?", "At night the lighthouse on the cape guides each fishing ship safely home. "
SHORT_TRAINING = {"train.epochs": 1, "train.freeze_embeddings": True}
SHORT_EMBEDDING = {"transe.epochs": 3, "deepwalk.walks": 1, "glove.epochs": 1}
PYTHON_TEMPLATE = """
import json, sys, kgebert
options = dict(config={config!r}, settings={settings!r})
project = lambda: kgebert.Project(workdir={workdir!r}, **options)
reader = lambda model: kgebert.Reader(model, workdir={workdir!r}, **options)
facts = lambda model: kgebert.Facts(model, workdir={workdir!r}, **options)
{python_call}
"""


def write_inputs(arguments, size, directory):
    files = {name: directory / f"{name}.jsonl" for name in ("train", "dev", "choices")}
    files |= {name: directory / f"{name}.jsonl" for name in ("graph train", "graph dev")}
    files |= {name: directory / f"{name}.txt" for name in ("pairs", "triples", "edges", "corpus")}
    for split, count in (("train", round(5000 * size)), ("dev", max(7, round(500 * size)))):
        samples.write_questions(files[split], arguments.squad, count // 7, count)
    samples.write_choices(files["choices"], arguments.csqa, round(1200 * size))
    samples.write_graph(files["triples"], arguments.triples, size)
    counts = {files["graph train"]: round(5000 * size), files["graph dev"]: max(7, round(500 * size))}
    samples.write_graph_questions(counts, files["triples"])
    samples.write_graph(files["edges"], arguments.edges, size)
    samples.write_corpus(files["corpus"], arguments.corpus, size)
    graph = kgebert.Project(arguments.config, workdir=arguments.workdir).graph
    names = graph.names.take(graph.degree.argsort()[-10_000:]).to_pylist()
    rng = random.Random(0)
    files["pairs"].write_text("".join("\t".join(rng.sample(names, 2)) + "\n" for _ in range(round(10_000 * size))))
    return {name: str(path) for name, path in files.items()}


class Operation(NamedTuple):
    name: str
    settings: dict
    argv: list | None  # for the kgebert command
    python_call: str
    luigi_task: list | None = None
    config: str | None = None
    stdin: str = os.devnull


def iter_reader_operations(arguments, files, size, directory):
    output = str(directory / "out")
    text = SENTENCE * max(1, round(11 * size))
    train, pairs = files["train"], files["pairs"]
    settings = {"data.train": train, "data.dev": files["dev"], "model.encoder": arguments.encoder, **SHORT_TRAINING}
    project = kgebert.Project(arguments.config, settings, arguments.workdir)

    def build_forced_run(*stages):
        argv = ["run", *stages, "--force"]
        luigi_task = [stages[-1].title(), "--force", json.dumps(stages)]
        return build_operation(
            f"run {' '.join(stages)} --force", argv, f"project().run(*{stages}, force=True)", luigi_task
        )

    def build_operation(name, argv, python_call, luigi_task=None, overrides=None):
        return Operation(name, settings | (overrides or {}), argv, python_call, luigi_task)

    yield build_forced_run("questions", "bundle")
    bundle = str(project.directory("bundle"))
    luigi_task = ["Train", "--force", '["train"]']
    yield build_operation(
        "train", ["train", bundle, "--out", output], f"kgebert.train({bundle!r}, {output!r}, **options)", luigi_task
    )
    model = str(project.directory("train"))
    yield build_forced_run("evaluate", "report")
    project.run()
    yield build_operation("run, all cached", ["run"], "project().run()", ["Report"])
    yield build_operation("status", ["status"], "project().status()")
    yield build_operation("clean, up to its question", ["clean"], "project().unused()")
    yield build_operation("check", ["check", train], f"kgebert.check({train!r})")
    answers = directory / "answers.json"
    with Path(train).open() as lines:
        answers.write_text(json.dumps({json.loads(line)["id"]: SENTENCE[:20] for line in lines}))
    yield build_operation("score", ["score", train, answers], f"kgebert.score({train!r}, {str(answers)!r})")
    yield build_operation("ground", ["ground", text], f"project().ground({text!r})")
    yield build_operation("paths A B", ["paths", "ship", "lighthouse"], "project().paths('ship', 'lighthouse')")
    yield build_operation(
        "paths --pairs", ["paths", "--pairs", pairs, "--out", output], f"project().write_paths({pairs!r}, {output!r})"
    )
    argv = ["ask", model, "--question", QUESTION, "--context", text]
    yield build_operation("ask", argv, f"reader({model!r}).ask({QUESTION!r}, {text!r})")
    yield build_operation(
        "predict", ["predict", model, train, "--out", output], f"reader({model!r}).predict({train!r}, {output!r})"
    )
    yield build_operation("pack", ["pack", model, "--out", output], f"reader({model!r}).pack({output!r})")
    argv = ["ablate", bundle, "--out", output, "--variants", "text", "--seeds", 1]
    yield build_operation("ablate, one run", argv, f"kgebert.ablate({bundle!r}, {output!r}, ['text'], 1, **options)")
    for trainer, name in (("transe", "triples"), ("deepwalk", "edges"), ("glove", "corpus")):
        argv = ["embed", trainer, files[name], "--out", f"{output}.txt"]
        python_call = f"kgebert.embed_{trainer}({files[name]!r}, '{output}.txt', **options)"
        yield build_operation(f"embed {trainer}", argv, python_call, overrides=SHORT_EMBEDDING)
    overrides = {"data.train": [], "data.dev": files["choices"]}
    kgebert.Project(arguments.config, overrides, arguments.workdir).run("ground")
    yield build_operation(
        "export qagnn",
        ["export", "qagnn", "--out", output],
        f"project().export('qagnn', {output!r})",
        overrides=overrides,
    )


def iter_graph_operations(arguments, files, size, directory):
    output = str(directory / "out")
    triples = files["triples"]
    questions = files["graph train"]
    settings = {"data.triples": triples, "data.train": questions, "data.dev": files["graph dev"]}
    project = kgebert.Project("graph-qa", settings, arguments.workdir)
    build_operation = partial(Operation, config="graph-qa")
    yield build_operation("check --graph", {}, ["check", "--graph", triples], f"kgebert.check_graph({triples!r})")
    stages = ["merge", "report"]
    argv = ["run", *stages, "--force"]
    luigi_task = ["Report", "--force", json.dumps(stages)]
    yield build_operation("run graph-qa --force", settings, argv, f"project().run(*{stages}, force=True)", luigi_task)
    model, bundle = str(project.directory("train")), str(project.directory("bundle"))
    yield build_operation("models", {}, ["models"], f"kgebert.models({arguments.workdir!r})")
    argv = ["predict", model, questions, "--out", output]
    python_call = f"reader({model!r}).predict({questions!r}, {output!r})"
    yield build_operation("predict, graph", settings, argv, python_call)
    python_call = f"ask = reader({model!r}).ask\nfor line in sys.stdin: ask(json.loads(line)['question'])"
    yield build_operation(
        "ask, standard input", settings, ["ask", model, "--json"], python_call, stdin=files["graph dev"]
    )
    for name, ranker in (("untrained", None), ("trained", model)):
        yield build_operation(f"facts, graph, {name}", settings, *build_facts_calls(questions, ranker, output))
    argv = ["ablate", bundle, "--out", output, "--language-model", arguments.generator, "--model", model]
    keywords = f"language_model={arguments.generator!r}, model={model!r}"
    python_call = f"kgebert.ablate({bundle!r}, {output!r}, {keywords}, **options)"
    yield build_operation("ablate --language-model", settings, argv, python_call)
    yield build_operation("Dataset, graph", {}, None, f"kgebert.Dataset({bundle!r}, 'dev').to_arrow()")


def iter_choice_operations(arguments, files, size, directory):
    output = str(directory / "out")
    questions = files["choices"]
    settings = {"data.train": questions, "data.dev": [], "model.encoder": arguments.encoder, **SHORT_TRAINING}
    project = kgebert.Project(arguments.config, settings, arguments.workdir)
    bundle, model = str(project.directory("bundle")), str(project.directory("train"))
    argv = ["train", bundle, "--out", output]
    python_call = f"kgebert.train({bundle!r}, {output!r}, **options)"
    yield Operation("train, choices with facts", settings, argv, python_call, ["Train", "--force", '["train"]'])
    for name, ranker in (("untrained", None), ("trained", model)):
        yield Operation(f"facts, choices, {name}", settings, *build_facts_calls(questions, ranker, output))
    yield Operation("facts, spans", settings, *build_facts_calls(files["dev"], None, output))
    yield Operation("Dataset, choices", {}, None, f"kgebert.Dataset({bundle!r}).to_arrow(vectors=False)")


def build_facts_calls(questions, model, output):
    argv = ["facts", questions, "--out", output, *(["--model", model] if model else [])]
    return argv, f"facts({model!r}).find({questions!r}, {output!r})"


GROUPS = {"reader": iter_reader_operations, "graph": iter_graph_operations, "choice": iter_choice_operations}


def build_command_lines(arguments, operation):
    _, settings, argv, python_call, luigi_task, config, _ = operation
    config = config or arguments.config
    common = ["--config", config, "--workdir", arguments.workdir]
    assignments = [part for key, value in settings.items() for part in ("--set", f"{key}={json.dumps(value)}")]
    script = PYTHON_TEMPLATE.format(
        config=config, settings=settings, workdir=arguments.workdir, python_call=python_call
    )
    lines = {"command": [BIN_DIRECTORY / "kgebert", *argv, *common, *assignments]} if argv else {}
    lines["Python"] = [sys.executable, "-P", "-c", script]
    if luigi_task:
        options = [*common, "--set", json.dumps(settings), "--local-scheduler"]
        lines["Luigi"] = [BIN_DIRECTORY / "luigi", "--module", "kgebert.tasks", *luigi_task, *options]
    return {interface: line for interface, line in lines.items() if interface in arguments.interfaces}


def main():
    parser = build_project_parser(__doc__)
    parser.add_argument("--squad", type=Path, nargs="+", required=True)
    for name in ("csqa", "triples", "edges", "corpus"):
        parser.add_argument(f"--{name}", type=Path, required=True)
    parser.add_argument("--sizes", type=float, nargs="+", default=[0.01, 1, 10])
    parser.add_argument("--interfaces", nargs="+", default=["command", "Python", "Luigi"])
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--only", nargs="+", help="the first words of some commands")
    parser.add_argument("--tokenizer", default="google/bert_uncased_L-2_H-128_A-2")
    arguments = parser.parse_args()
    rows = {}
    kgebert.Project(arguments.config, workdir=arguments.workdir).run("transe", "deepwalk")
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        arguments.encoder = f"{temporary_directory}/encoder"
        arguments.generator = f"{temporary_directory}/generator"
        # A private cache, so that every run can start without cached windows.
        (downloads := get_cache_directory() / "downloads").mkdir(parents=True, exist_ok=True)
        (directory / "downloads").symlink_to(downloads)
        os.environ["KGEBERT_CACHE"] = temporary_directory
        samples.write_encoder(arguments.encoder, arguments.tokenizer)
        samples.write_generator(arguments.generator, arguments.tokenizer)
        for size in arguments.sizes:
            files = write_inputs(arguments, size, directory)
            for operation in chain(*(GROUPS[group](arguments, files, size, directory) for group in arguments.groups)):
                name = operation.name
                is_selected = not arguments.only or re.match(r"\w+", name)[0] in arguments.only
                for interface, line in build_command_lines(arguments, operation).items() if is_selected else ():
                    for path in (directory / "out", directory / "windows"):
                        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
                    with Path(operation.stdin).open() as stdin:
                        output, status, seconds, peak = monitor_command(line, stdin)
                    if status and "nothing was removed" not in output:
                        raise SystemExit(output)
                    cell = f"{seconds:.1f} s, {peak:,} MB"
                    rows.setdefault(name, {"": name})[f"{interface}, {size:g}"] = cell
                    print(f"{name} | {interface} | {size:g} | {cell}", file=sys.stderr)
    print_table(arguments.config, list(rows.values()))


if __name__ == "__main__":
    main()
