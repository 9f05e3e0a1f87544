"""Each command: its options, and the call into the Python API.

typer derives the names of commands, arguments and options from those of the functions and their parameters.
"""

import enum
import functools
import inspect
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from .. import api
from ..base.errors import KgebertError
from ..base.process_setup import block_torch_import
from .stdin_questions import answer_lines

_TYPER_OPTIONS: dict[str, Any] = {"no_args_is_help": True, "rich_markup_mode": None, "pretty_exceptions_enable": False}
app = typer.Typer(
    help="Answer questions with a knowledge graph, and find out whether it helped.",
    add_completion=False,
    **_TYPER_OPTIONS,
)
embed = typer.Typer(help="Train TransE, DeepWalk or GloVe on any input.", **_TYPER_OPTIONS)
app.add_typer(embed, name="embed")

CommonOptions = dict[str, Any]  # keyword arguments of the Python API
DataArgument = Annotated[Path, Argument(metavar="DATA", help="A file of questions, or a name in the manifest.")]
ModelArgument = Annotated[
    str, Argument(help="A trained model, `latest`, or a Hugging Face question-answering checkpoint.")
]
BundleArgument = Annotated[Path, Argument(help="A bundle's directory.")]
OutputDirectoryOption = Annotated[Path, Option("--out", help="The directory to write.")]
VectorFileOption = Annotated[Path, Option("--out", help="word2vec text for .txt; see docs/embeddings.md for others.")]
GraphOption = Annotated[
    list[Path] | None, Option(help="The graph to answer from: a file, or a directory of tables. Repeat it for more.")
]
AlwaysAnswerOption = Annotated[bool, Option("--always-answer", help="Never say that there is no answer.")]


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(f"kgebert {version('kgebert')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


class ExportTarget(enum.StrEnum):
    mhgrn = enum.auto()
    qagnn = enum.auto()


def _parse_common_options(
    config: Annotated[
        str, Option(help="A preset (full, laptop, csqa, graph-qa, demo, demo-graph) or a TOML file.")
    ] = "full",
    assignments: Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting.")] = None,
    workdir: Annotated[Path, Option(help="Where stages are kept.")] = Path("work"),
    jobs: Annotated[int, Option(help="Cores to use; 0 for all.")] = 0,
    as_json: Annotated[bool, Option("--json", help="Print one JSON value.")] = False,
) -> tuple[CommonOptions, bool]:
    from ..settings import parse_overrides

    overrides = parse_overrides(assignments or [])
    return {"config": config, "settings": overrides, "workdir": workdir, "jobs": jobs}, as_json


def register_command(
    group: typer.Typer = app, printer: str = "print_metrics", is_distributed: bool = False
) -> Callable[[Callable[..., Any]], None]:
    """Add the common options to a command, and print its result as JSON or with `printer`.

    `printer` is the name of a function in `display`, so that that module is imported only when it is needed.
    If torchrun started a command that `is_distributed`, only its process of rank 0 prints the result.
    """

    def decorator(function: Callable[..., Any]) -> None:
        common_parameters = inspect.signature(_parse_common_options).parameters

        @functools.wraps(function)
        def wrapper(**arguments: Any) -> None:
            common, as_json = _parse_common_options(**{name: arguments.pop(name) for name in common_parameters})
            result = function(common, **arguments)
            if is_distributed and not _is_main_process():
                return
            for value in result if isinstance(result, Iterator) else [result]:
                if as_json:
                    print(json.dumps(value))
                else:
                    from . import display

                    getattr(display, printer)(value)
                sys.stdout.flush()

        command_parameters = list(inspect.signature(function).parameters.values())[1:]  # without `common`
        parameters = [*command_parameters, *common_parameters.values()]
        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        group.command()(wrapper)

    return decorator


def _is_main_process() -> bool:
    from ..model.training.distributed import is_main_process

    return is_main_process()


def _call_api(function: Callable[..., Any], common: CommonOptions, *arguments: Any) -> Any:
    """Call `function` with `arguments`, and with the entries of `common` that it has parameters for."""
    parameters = inspect.signature(function).parameters
    return function(*arguments, **{name: value for name, value in common.items() if name in parameters})


@register_command(printer="print_stages")
def run(
    common: CommonOptions,
    stages: Annotated[list[str] | None, Argument(metavar="[STAGE]...", help="By default, all.")] = None,
    force: Annotated[bool, Option("--force", help="Rebuild these stages, outdating their dependants.")] = False,
    scheduler: Annotated[str, Option(metavar="ADDRESS", help="Run sharded stages on this dask cluster.")] = "",
) -> Any:
    """Build stages, and what they need."""
    if stages and not {"train", "evaluate", "report"}.intersection(map(str.lower, stages)):
        block_torch_import()
    return api.Project(**common).run(*stages or [], force=force, scheduler=scheduler)


@register_command(printer="print_stages")
def status(common: CommonOptions) -> Any:
    """Show what is built for these settings."""
    return api.Project(**common).status()


@register_command(printer="print_removed")
def clean(
    common: CommonOptions,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    models: Annotated[
        bool, Option("--models", help="Also remove unused models, and the old graphs of models trained elsewhere.")
    ] = False,
) -> Any:
    """Remove what these settings do not use, after showing it."""
    from . import display

    project = api.Project(**common)
    if not (unused_rows := project.unused(models)):
        return []
    display.print_unused(unused_rows)
    if not yes:
        display.console.print("Remove these? [y/N] ", end="")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise KgebertError("nothing was removed; answer y, or pass --yes")
    return project.clean(models)


@register_command(printer="print_check_result")
def check(
    common: CommonOptions,
    data: Annotated[list[Path], Argument(metavar="FILE...", help="Questions, or a name in the manifest.")],
    graph: Annotated[
        bool, Option("--graph", help="The files are graphs: show their columns and first triples.")
    ] = False,
) -> Any:
    """Say what would be read, repaired and refused."""
    return _call_api(api.check_graph if graph else api.check, common, data)


@register_command(printer="print_models")
def models(common: CommonOptions) -> Any:
    """List the trained models, the newest first."""
    return _call_api(api.models, common)


@register_command(printer="print_mentions")
def ground(common: CommonOptions, text: str) -> Any:
    """Find the concepts in a text."""
    block_torch_import()
    return api.Project(**common).ground(text)


@register_command(printer="print_paths")
def paths(
    common: CommonOptions,
    concepts: Annotated[list[str] | None, Argument(metavar="[A B]")] = None,
    hops: Annotated[int | None, Option(help="The longest path; by default paths.hops.")] = None,
    top: Annotated[int | None, Option(help="Paths for a pair; 0 is every simple path, with no pruning.")] = None,
    pairs: Annotated[Path | None, Option(metavar="TSV", help="Two concepts on each line.")] = None,
    out: Annotated[Path | None, Option(metavar="PARQUET", help="Where the paths for --pairs go.")] = None,
) -> Any:
    """Find paths between two concepts, or between many pairs."""
    if pairs and out and not concepts:
        return api.Project(**common).write_paths(pairs, out, hops, top)
    if concepts and len(concepts) == 2 and not (pairs or out):
        return api.Project(**common).paths(concepts[0], concepts[1], hops, top)
    raise KgebertError("give two concepts (quote one that has spaces), or else --pairs and --out")


@register_command(embed)
def transe(
    common: CommonOptions,
    triples: Path,
    out: VectorFileOption,
    valid: Annotated[Path | None, Option(help="Triples for early stopping.")] = None,
    test: Annotated[Path | None, Option(help="Triples for the filtered MRR and Hits@k.")] = None,
) -> Any:
    """Embed a file of head, relation and tail."""
    return _call_api(api.embed_transe, common, triples, out, valid, test)


@register_command(embed)
def deepwalk(common: CommonOptions, edges: Path, out: VectorFileOption) -> Any:
    """Embed the nodes of an edge list."""
    return _call_api(api.embed_deepwalk, common, edges, out)


@register_command(embed)
def glove(common: CommonOptions, corpus: Path, out: VectorFileOption) -> Any:
    """Embed the words of a text file."""
    return _call_api(api.embed_glove, common, corpus, out)


@register_command(is_distributed=True)
def train(common: CommonOptions, bundle: BundleArgument, out: OutputDirectoryOption) -> Any:
    """Train a model from a bundle alone; run again to resume."""
    return _call_api(api.train, common, bundle, out)


@register_command()
def predict(
    common: CommonOptions,
    model: ModelArgument,
    data: DataArgument,
    out: Annotated[Path, Option(help="The official predictions file to write.")],
    always_answer: AlwaysAnswerOption = False,
    graph: GraphOption = None,
) -> Any:
    """Answer a file of questions."""
    predictions = api.Reader(model, **common, graph=graph or None).predict(data, out, always_answer)
    return {"questions": len(predictions), "answered": sum(map(bool, predictions.values())), "out": str(out)}


@register_command()
def score(common: CommonOptions, data: DataArgument, predictions: Path) -> Any:
    """Score predictions with the official metric."""
    return _call_api(api.score, common, data, predictions)


@register_command(printer="print_answer")
def ask(
    common: CommonOptions,
    model: Annotated[
        str | None,
        Argument(
            help="A trained model, `latest`, or a Hugging Face checkpoint. Without it, one is trained on --graph."
        ),
    ] = None,
    question: Annotated[str | None, Option(help="Without it, each line of standard input is a question.")] = None,
    context: Annotated[str | None, Option(help="The paragraph.")] = None,
    choice: Annotated[list[str] | None, Option(help="One choice; repeat it. --context is then a passage.")] = None,
    html: Annotated[Path | None, Option(help="Also write the answer and its evidence as a page.")] = None,
    always_answer: AlwaysAnswerOption = False,
    graph: GraphOption = None,
) -> Any:
    """Answer a question, with its evidence."""
    if html and question is None:
        raise KgebertError("--html shows one answer, so it needs --question")
    reader = api.Reader(model, **common, graph=graph or None)
    if question is not None:
        return reader.ask(question, context, choice or [], always_answer, html, once=True)
    return answer_lines(sys.stdin, reader, context, choice or [], always_answer)


@register_command(printer="print_facts")
def facts(
    common: CommonOptions,
    data: Annotated[Path | None, Argument(metavar="[DATA]", help="A file of questions.")] = None,
    out: Annotated[Path | None, Option(help="The JSON lines of {id, facts} to write for DATA.")] = None,
    question: Annotated[str | None, Option(help="One question, in place of DATA.")] = None,
    context: Annotated[str | None, Option(help="Its paragraph.")] = None,
    choice: Annotated[list[str] | None, Option(help="One of its choices; repeat it.")] = None,
    model: Annotated[str | None, Option(help="A graph-qa or multiple-choice model that ranks them.")] = None,
    top: Annotated[int | None, Option(help="Facts for a question; by default facts.top.")] = None,
    graph: GraphOption = None,
) -> Any:
    """Find the few facts that matter to each question."""
    if question is not None and not (data or out):
        return api.Facts(model, **common, graph=graph or None).about(question, context, choice or [], top)
    if not (data and out) or question or context or choice:
        raise KgebertError("give DATA and --out, or else --question")
    facts_by_id = api.Facts(model, **common, graph=graph or None).find(data, out, top)
    return {"questions": len(facts_by_id), "with_facts": sum(map(bool, facts_by_id.values())), "out": str(out)}


@register_command()
def pack(common: CommonOptions, model: Path, out: OutputDirectoryOption) -> Any:
    """Copy a model and its graph into one directory that answers on another machine."""
    return {"out": str(api.Reader(model, **common).pack(out))}


@register_command(printer="print_ablation", is_distributed=True)
def ablate(
    common: CommonOptions,
    bundle: BundleArgument,
    out: OutputDirectoryOption,
    variants: Annotated[str | None, Option(help="Such as match,parse,full; by default all.")] = None,
    seeds: int = 3,
    language_model: Annotated[str | None, Option(help="Train nothing, and try facts on this generative model.")] = None,
    model: Annotated[str | None, Option(help="A trained model that ranks those facts.")] = None,
) -> Any:
    """Say whether the graph helped."""
    variant_names = [name.strip().lower() for name in variants.split(",")] if variants else None
    return api.ablate(bundle, out, variant_names, seeds, language_model=language_model, model=model, **common)


@register_command()
def export(
    common: CommonOptions,
    peer: ExportTarget,
    out: OutputDirectoryOption,
    dataset: Annotated[str, Option(help="The data set's directory name there, such as csqa or obqa.")] = "csqa",
    test: Annotated[Path | None, Option(help="Questions for a third split, which those code bases expect.")] = None,
) -> Any:
    """Write the files that MHGRN or QA-GNN load."""
    block_torch_import()
    return api.Project(**common).export(peer.value, out, dataset, test)
