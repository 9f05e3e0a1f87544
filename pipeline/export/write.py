"""Writes the `data` directory that MHGRN or QA-GNN load."""

import filecmp
import itertools
import json
import re
import shutil
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import polars as pl

from ...base.errors import KgebertError
from ...base.file_io import read_json
from ...base.output_validation import OutputDirectory
from ...base.parallel import map_in_threads
from ...base.progress import console, show_progress
from ...base.temporary_directories import create_temporary_directory
from ..graph.stored_arrays import map_arrays
from ..graph.subgraphs import SubgraphFinder
from ..paths.pair_queries import PairFinder
from ..settings import ExportSettings
from . import pickles
from .path_lists import format_path_lines
from .statements import ChoiceQuestion, read_questions

MANIFEST_NAME = "kgebert-export.json"  # lists the files of earlier exports, which may be replaced
_QUESTIONS_PER_CHUNK = 16
_TARGET_NAMES = {"mhgrn": "MHGRN", "qagnn": "QA-GNN"}
_GRAPH_FILES = {
    "concepts": "cpnet/concept.txt",
    "edges": "cpnet/conceptnet.en.csv",
    "concept_vectors": "transe/glove.transe.sgd.ent.npy",
    "relation_vectors": "transe/glove.transe.sgd.rel.npy",
}
_SPLIT_FILES = {
    "statements": "statement/{}.statement.jsonl",
    "grounded": "grounded/{}.grounded.jsonl",
    "subgraphs": "graph/{}.graph.adj.pk",
    "raw": "paths/{}.paths.raw.jsonl",
    "pruned": "paths/{}.paths.pruned.jsonl",
}


class Exporter:
    def __init__(
        self,
        target: str,
        output_directory: Path,
        dataset: str,
        splits: Iterable[str],
        settings: ExportSettings,
        protected_paths: Iterable[Path] = (),
    ) -> None:
        """Raise KgebertError now if the export could not finish, or would replace one of `protected_paths`."""
        if target not in ("mhgrn", "qagnn"):
            raise KgebertError(f"the export is for mhgrn or qagnn, not {target}")
        if not re.fullmatch(r"[\w-]+", dataset):
            raise KgebertError(f"--dataset is a plain directory name, such as obqa, not {dataset!r}")
        self.target = target
        self.output_directory = output_directory
        self.dataset = dataset
        self.settings = settings
        # QA-GNN reads no paths.
        roles = [role for role in _SPLIT_FILES if target == "mhgrn" or role not in ("raw", "pruned")]
        self.split_files = {
            split: {role: f"{dataset}/{_SPLIT_FILES[role].format(split)}" for role in roles} for split in splits
        }
        self.file_names = list(_GRAPH_FILES.values())
        for files in self.split_files.values():
            self.file_names.extend(files.values())
        self.output = OutputDirectory(output_directory, protected_paths, MANIFEST_NAME)
        self.output.register_files([name for name in self.output.manifest if self._matches_recorded_size(name)])
        self.output.check_files(self.file_names)

    def write(
        self, graph_directories: Mapping[str, Path], split_directories: Mapping[str, tuple[Path, Path]], jobs: int
    ) -> dict[str, Any]:
        """Write all files, and return counts for each split.

        `graph_directories` has the stages merge, index, glove and transe. `split_directories` maps each split to the
        directories of its questions and ground stages.
        """
        questions = {split: list(read_questions(*directories)) for split, directories in split_directories.items()}
        choice_count = max(len(question.statements) for split in questions.values() for question in split)
        self.pair_finder = PairFinder(graph_directories["index"], graph_directories["transe"])
        (concept_vectors,) = map_arrays(graph_directories["glove"], ["concepts"])
        self.subgraph_finder = SubgraphFinder(self.pair_finder.graph, concept_vectors)
        self.output_directory.mkdir(parents=True, exist_ok=True)
        with create_temporary_directory(self.output_directory) as temporary_directory:
            for name in self.file_names:
                (temporary_directory / name).parent.mkdir(parents=True, exist_ok=True)
            _write_graph(temporary_directory, graph_directories["merge"], graph_directories["transe"])
            self._check_same_graph(temporary_directory)
            stats = {
                split: self._write_split(temporary_directory, split, questions[split], choice_count, jobs)
                for split in split_directories
            }
            self._rename_stale_caches(temporary_directory)
            self.output.commit_files(temporary_directory)
        for note in self._build_usage_notes():
            console.print(note)
        return {"out": str(self.output_directory), **stats}

    def _write_split(
        self, temporary_directory: Path, split: str, questions: list[ChoiceQuestion], choice_count: int, jobs: int
    ) -> Counter:
        stats = Counter(padded_choices=sum(choice_count - len(question.statements) for question in questions))
        chunks = (
            [question.pad_choices(choice_count) for question in questions[start : start + _QUESTIONS_PER_CHUNK]]
            for start in range(0, len(questions), _QUESTIONS_PER_CHUNK)
        )
        with ExitStack() as stack, show_progress(f"export:{split}", len(questions)) as advance_progress:
            files = {
                role: stack.enter_context((temporary_directory / name).open("wb"))
                for role, name in self.split_files[split].items()
            }
            files["subgraphs"].write(pickles.STREAM_HEADER)
            for contents, chunk_stats in map_in_threads(self._serialize_chunk, chunks, jobs):
                for role, file in files.items():
                    file.write(contents[role])
                stats.update(chunk_stats)
                advance_progress(chunk_stats["questions"])
            files["subgraphs"].write(pickles.STREAM_FOOTER)
        return stats

    def _serialize_chunk(self, questions: list[ChoiceQuestion]) -> tuple[dict[str, bytes], dict[str, int]]:
        """Return the bytes to append to each of a split's files, by role, and counts."""
        graph = self.pair_finder.graph
        statements = [statement for question in questions for statement in question.statements]
        linked_concepts = [statement.question_concepts + statement.answer_concepts for statement in statements]
        # The loaders require a seed node, so a statement without concepts gets concept 0 as a placeholder.
        seed_lists = [concepts or [0] for concepts in linked_concepts]
        subgraphs = list(self.subgraph_finder(seed_lists, self.settings.nodes))
        relation_count = self.subgraph_finder.relation_count
        include_scores = self.target == "qagnn"
        subgraph_records = []
        for statement, seeds, subgraph in zip(statements, seed_lists, subgraphs, strict=True):
            answer_count = len(statement.answer_concepts)
            question_count = len(seeds) - answer_count
            record = pickles.serialize_subgraph(subgraph, question_count, answer_count, relation_count, include_scores)
            subgraph_records.append(record)

        def get_sorted_names(concepts: list[int]) -> list[str]:
            return sorted(graph.names[concept].as_py() for concept in concepts)

        grounded_records = (
            {
                "sent": statement.text,
                "ans": statement.choice,
                "qc": get_sorted_names(statement.question_concepts),
                "ac": get_sorted_names(statement.answer_concepts),
            }
            for statement in statements
        )
        contents = {
            "statements": _encode_json_lines(question.build_record() for question in questions),
            "grounded": _encode_json_lines(grounded_records),
            "subgraphs": b"".join(subgraph_records),
        }
        stats = {
            "questions": len(questions),
            "subgraphs": len(statements),
            "empty_subgraphs": sum(not concepts for concepts in linked_concepts),
            "subgraphs_at_budget": sum(0 < self.settings.nodes <= len(subgraph.concepts) for subgraph in subgraphs),
        }
        if self.target == "mhgrn":
            contents["raw"], contents["pruned"], stats["paths"] = format_path_lines(
                self.pair_finder, statements, self.settings
            )
        return contents, stats

    def _build_usage_notes(self) -> list[str]:
        """Return warnings about common mistakes in running the target code base on this export."""
        name = _TARGET_NAMES[self.target]
        notes = [
            f"Run {name} with `--ent_emb transe` to load these embeddings. Its default, tzw.ent.npy, fits only the "
            "concept ids of its own full ConceptNet 5.6 graph."
        ]
        missing_splits = [split for split in ("train", "dev", "test") if split not in self.split_files]
        for split in missing_splits:
            if not (self.output_directory / self.dataset / _SPLIT_FILES["statements"].format(split)).exists():
                option = "--test FILE (the dev file will do)" if split == "test" else f"--set data.{split}=FILE"
                notes.append(f"{name}'s loaders also want a {split} split, and there is none: export with {option}.")
        return notes

    def _matches_recorded_size(self, name: str) -> bool:
        """The first release's manifest has sizes instead of digests, and was written after the files."""
        path = self.output_directory / name
        if not path.is_file():
            return False
        status = path.stat()
        if status.st_size not in self.output.manifest[name]:
            return False
        return status.st_mtime <= self.output.manifest_path.stat().st_mtime

    def _differs_from_existing(self, temporary_directory: Path, name: str) -> bool:
        existing_path = self.output_directory / name
        return existing_path.is_file() and not filecmp.cmp(temporary_directory / name, existing_path, shallow=False)

    def _check_same_graph(self, temporary_directory: Path) -> None:
        """Raise KgebertError if the graph changes under files of an earlier export that this one does not replace.

        Subgraphs and paths identify a concept by its line number in the shared concept list.
        """
        remaining_files = [
            name
            for name in self.output.manifest
            if name not in self.file_names and (self.output_directory / name).exists()
        ]
        graph_files = (_GRAPH_FILES["concepts"], _GRAPH_FILES["edges"])
        if remaining_files and any(self._differs_from_existing(temporary_directory, name) for name in graph_files):
            raise KgebertError(
                f"{self.output_directory}: was exported with another graph, which {len(remaining_files)} files "
                f"such as {remaining_files[0]} still need; name another --out, or delete them"
            )

    def _rename_stale_caches(self, temporary_directory: Path) -> None:
        """QA-GNN would keep reading its cache of the old subgraphs. kgebert did not write it, so it is only renamed."""
        for files in self.split_files.values():
            name = files["subgraphs"]
            cache_path = self.output_directory / f"{name}.loaded_cache"
            if not cache_path.exists():
                continue
            if self._differs_from_existing(temporary_directory, name) or not (self.output_directory / name).exists():
                candidates = (Path(f"{cache_path}.old-{number}") for number in itertools.count(1))
                backup_path = cache_path.rename(next(path for path in candidates if not path.exists()))
                console.print(f"QA-GNN's cache of the old subgraphs is now {backup_path}")


def _write_graph(output_directory: Path, merge_directory: Path, transe_directory: Path) -> None:
    concepts = pl.read_parquet(merge_directory / "concepts.parquet", glob=False)
    edges = pl.read_parquet(merge_directory / "edges.parquet", glob=False)
    relation_names = pl.Series(read_json(merge_directory / "relations.json"))
    decoded_edges = pl.DataFrame(
        {
            "relation": relation_names.gather(edges["relation"]),
            "head": concepts["name"].gather(edges["head"]),
            "tail": concepts["name"].gather(edges["tail"]),
            "weight": edges["weight"],
        }
    )
    for table, role in ((concepts, "concepts"), (decoded_edges, "edges")):
        # The loaders split at tabs and line breaks, and do not support quoting.
        table = table.with_columns(pl.col(pl.String).str.replace_all(r"[\t\r\n]", "_"))
        path = output_directory / _GRAPH_FILES[role]
        table.write_csv(path, include_header=False, separator="\t", quote_style="never")
    shutil.copyfile(transe_directory / "concepts.npy", output_directory / _GRAPH_FILES["concept_vectors"])
    shutil.copyfile(transe_directory / "relations.npy", output_directory / _GRAPH_FILES["relation_vectors"])


def _encode_json_lines(records: Iterable[Any]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()
