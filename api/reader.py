"""A model, loaded once, that answers questions about any text or about a graph."""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..base.errors import KgebertError, convert_os_errors
from ..base.file_io import write_json
from ..base.output_validation import check_output_directory, check_output_file
from ..base.progress import show_progress
from ..base.temporary_directories import create_temporary_directory
from ..model.input_spec import InputSpec
from ..model.metadata import read_metadata
from ..model.tasks.registry import get_task
from ..pipeline.artifact_lookup import PACKED_DIRECTORY
from ..pipeline.questions.reader import Questions, read_questions
from .model_registry import resolve_model
from .options import CommonOptions, DataSource
from .question_files import load_questions
from .session import AskRequest, validate_count
from .task_specs import GRAPH_SPEC, TaskSpec, get_task_spec


class Reader:
    """`model` is a directory that kgebert trained, or any Hugging Face question-answering checkpoint.

    `latest` is the model of the last `run` or `train` with `workdir`. A model with graph features needs the graph that
    it was trained with: inside its directory if it is packed, or else in `workdir`. A model for questions about a graph
    also accepts a newer graph, as `graph`. Without `model`, one is trained on `graph` and cached in `workdir`.
    """

    @convert_os_errors
    def __init__(
        self,
        model: str | Path | None = None,
        config: str | Path = "full",
        settings: Mapping[str, Any] | None = None,
        workdir: str | Path = "work",
        jobs: int = 0,
        graph: DataSource = None,
    ) -> None:
        options = CommonOptions(config, settings, workdir, jobs)
        self.task_spec: TaskSpec
        if model is None:
            self.task_spec = GRAPH_SPEC
            self.session = GRAPH_SPEC.open_default_session(options, graph)
        else:
            model = resolve_model(model, workdir)
            metadata = read_metadata(model)
            self.task_spec = get_task_spec(metadata.input_spec.task if metadata else InputSpec().task)
            self.session = self.task_spec.open_session(model, metadata, options, graph)
        self.model = self.session.model
        self.task = self.session.input_spec.task
        self.settings = options.settings

    @convert_os_errors
    def ask(
        self,
        question: str,
        context: str | None = None,
        choices: Sequence[str] = (),
        always_answer: bool = False,
        html: str | Path | None = None,
        once: bool = False,
        max_answers: int | None = None,
        offset: int = 0,
    ) -> dict[str, Any]:
        """Return {answer, start, end, confidence, entities, paths}. `entities` and `paths` are inputs of the model.

        An abstention has an empty `answer`. With `choices`, `answer` is the predicted choice, and `label` its letter. A
        model that reads facts also returns those of that choice, as `facts`.

        A question about the graph gets {answer, confidence, status, interpretation, query, answers, unused_words,
        suggestions}, and a `reason` unless its status is `answered`. A count, sum, average, yes or no also has the
        `members` that it was computed from. `max_answers` and `offset` select a page of `members`, or else of
        `answers`, and add the `total` length of that list.

        `once` loads the parser in another process, which speeds up the first answer but no later one.
        """
        html_path = Path(html) if html else None
        if html_path:
            check_output_file(html_path, self.session.protected_paths)
        request = AskRequest(context, choices, always_answer, html_path, once, max_answers, offset)
        return self.session.ask(question, request)

    def iter_answers(
        self,
        questions: Sequence[str],
        context: str | None = None,
        choices: Sequence[str] = (),
        always_answer: bool = False,
        max_answers: int | None = None,
        offset: int = 0,
    ) -> Iterator[dict[str, Any]]:
        """Yield the result of `ask` for each of `questions`, which are encoded together if the model can do so."""
        request = AskRequest(context, choices, always_answer, max_answers=max_answers, offset=offset)
        return self.session.iter_answers(questions, request)

    @convert_os_errors
    def predict(self, data: DataSource, out: str | Path | None = None, always_answer: bool = False) -> dict[str, Any]:
        """Return the official predictions, question id -> answer text, choice label or names, and write `out`."""
        if out:
            check_output_file(Path(out), self.session.protected_paths)
        questions = load_questions(data, self.settings, out, self.task_spec.is_about_graph)
        answers_by_id: dict[str, Any] = {}
        with (
            self.session.open_shards(questions) as shards,
            show_progress("predict", len(questions.items)) as on_progress,
        ):
            for shard in shards:
                predictions = self.session.predictor.predict(shard, always_answer, on_progress)
                answers_by_id |= {prediction.id: prediction.text for prediction in predictions}
        if out:
            write_json(Path(out), answers_by_id)
        return answers_by_id

    @convert_os_errors
    def pack(self, out: str | Path) -> Path:
        """Copy the model, its graph and its parser into the new directory `out`, which is then self-contained."""
        out = Path(out)
        if self.session.metadata is None:
            raise KgebertError(f"{self.model}: not a model that kgebert trained, so there is nothing to pack")
        packed_directories = self.session.list_packed_directories()
        if out.exists() or out.resolve().is_relative_to(Path(self.model).resolve()):
            raise KgebertError(f"{out}: already exists or lies inside the model; name a new directory")
        check_output_directory(out, self.session.protected_paths)
        target = out.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with create_temporary_directory(target.parent) as temporary_directory, show_progress("pack", None):
            model_copy = Path(temporary_directory, "model")
            shutil.copytree(self.model, model_copy, ignore=shutil.ignore_patterns(PACKED_DIRECTORY))
            for relative_path, source_directory in packed_directories.items():
                shutil.copytree(source_directory, model_copy / PACKED_DIRECTORY / relative_path)
            model_copy.rename(target)
        return out

    def parse_records(self, records: list[Any]) -> Questions:
        """Read `records`, dicts as in a question file, as questions of the model's task. Ids stay as given."""
        return read_questions([records], self.settings.data.columns, self.task_spec.is_about_graph, generate_ids=False)

    @convert_os_errors
    def describe_schema(self) -> dict[str, Any]:
        """Return the graph's `node_count` and `triple_count`, and its `classes` and `relations`, the largest first.

        A class is {name, count}. A relation is {name, count, domain, range, description}, where `domain` and `range`
        list the classes of its heads, and the classes or the literal types of its tails.
        """
        return self.session.graph_summary.describe_schema()

    @convert_os_errors
    def find_names(self, text: str, count: int = 10) -> list[str]:
        """Return at most `count` names of the graph that are similar to `text`, the most similar first."""
        validate_count("count", count)
        return self.session.graph_summary.find_names(text, count)

    @convert_os_errors
    def generate_example_questions(self, count: int = 5) -> list[str]:
        """Return at most `count` questions that are generated from the graph, and that the model answers correctly."""
        validate_count("count", count)
        gold_answers = self.session.graph_summary.generate_candidates(count)
        if not gold_answers:
            return []
        predictions = self.predict([{"question": text} for text in gold_answers]).values()
        task = get_task(self.task)
        correct_questions = [
            text
            for (text, gold), predicted in zip(gold_answers.items(), predictions, strict=True)
            if task.compute_metrics({text: gold}, {text: predicted})["exact_match"]
        ]
        return correct_questions[:count]
