"""Retrieves the facts that are relevant to a question, for a prompt. It loads once, for any number of questions."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..base.errors import convert_os_errors
from ..base.file_io import atomic_write
from ..base.output_validation import check_output_file
from ..base.progress import show_progress
from ..bundle.shard import compute_question_offsets
from ..model.device import set_torch_threads
from ..model.retrieval.verbalizer import Fact
from ..model.tasks.registry import validate_same_task
from ..pipeline.questions.reader import Questions, build_single_question
from .options import CommonOptions, DataSource
from .project import Project
from .question_files import load_questions
from .reader import Reader
from .session import FactRanker, open_feature_shards
from .task_specs import get_default_task_spec, get_task_spec, select_graph


class Facts:
    """Retrieves from `graph`, or by default from the graph that `model` was trained with or that the settings name.

    `model` may also be a `Reader`, whose loaded model and graph are then shared. Without `model`, the first question
    about `graph` trains one on it, as `Reader` does.
    """

    @convert_os_errors
    def __init__(
        self,
        model: str | Path | Reader | None = None,
        config: str | Path = "full",
        settings: Mapping[str, Any] | None = None,
        workdir: str | Path = "work",
        jobs: int = 0,
        graph: DataSource = None,
    ) -> None:
        self._options = options = CommonOptions(config, settings, workdir, jobs)
        self._graph = graph
        self._rankers: dict[str, FactRanker] = {}  # by task
        self.settings = options.settings
        self.reader: Reader | None = None
        if model is None:
            graph_overrides = {} if graph is None else select_graph(graph, options)
            self._project = Project("full", self.settings.to_flat_dict() | graph_overrides, workdir, jobs)
            self._project.build_graph_directories()  # an invalid graph raises here, not at the first question
            self._protected_paths = options.protected_paths + self._project.protected_paths
            return
        if isinstance(model, Reader):
            self.reader = model
        else:
            self.reader = Reader(model, config, settings, workdir, jobs, graph)
        self._protected_paths = self.reader.session.protected_paths
        self._rankers[self.reader.task] = self.reader.session.load_fact_ranker()

    @convert_os_errors
    def about(
        self, question: str, context: str | None = None, choices: Sequence[str] = (), top: int | None = None
    ) -> list[Fact]:
        """Return the relevant facts, possibly none, best first. Each is one path, as {text, triples, score}."""
        questions = build_single_question(question, context, choices, graph=context is None and not choices)
        ((_, facts),) = self._iter_facts(self._get_ranker(questions.task), questions, top)
        return facts

    @convert_os_errors
    def find(self, data: DataSource, out: str | Path | None = None, top: int | None = None) -> dict[str, list[Fact]]:
        """Return question id -> facts, and write `out` as JSON lines of {id, facts} in the order of the questions."""
        if out:
            check_output_file(Path(out), self._protected_paths)
        task_spec = self.reader.task_spec if self.reader else get_default_task_spec(self._options)
        questions = load_questions(data, self.settings, out, task_spec.is_about_graph or None)
        ranker = self._get_ranker(questions.task)  # it may train, with a progress bar of its own
        facts_by_id: dict[str, list[Fact]] = {question.id: [] for question in questions.items}
        with show_progress("facts", len(facts_by_id)) as on_progress:
            for question_id, facts in self._iter_facts(ranker, questions, top):
                facts_by_id[question_id] = facts
                on_progress()
        if out:
            with atomic_write(Path(out)) as temporary_path, temporary_path.open("w", encoding="utf-8") as file:
                for question_id, facts in facts_by_id.items():
                    file.write(json.dumps({"id": question_id, "facts": facts}, ensure_ascii=False) + "\n")
        return facts_by_id

    def _get_ranker(self, task_name: str) -> FactRanker:
        if self.reader:
            validate_same_task(self.reader.task, task_name, self.reader.model)
        if task_name not in self._rankers:
            task_spec = get_task_spec(task_name)
            self._rankers[task_name] = task_spec.load_fact_ranker(self._project, self._options, self._graph)
        return self._rankers[task_name]

    def _iter_facts(
        self, ranker: FactRanker, questions: Questions, top: int | None
    ) -> Iterator[tuple[str, list[Fact]]]:
        """Yield (question id, facts) for each question. `top` overrides facts.top, and is validated like it."""
        fact_settings = self.settings.facts if top is None else self.settings.facts.with_overrides({"top": top})
        jobs = self._options.jobs
        with open_feature_shards(ranker.features, questions, jobs) as shards:
            for shard in shards:
                with set_torch_threads(jobs):
                    facts_by_question = ranker.rank_facts(shard, fact_settings.top)
                first_rows = compute_question_offsets(shard)[:-1]
                question_ids = shard["questions"]["id"].take(first_rows).to_pylist()
                yield from zip(question_ids, facts_by_question, strict=True)
