"""Settings of the graph and text stages. Importing them loads no heavy library."""

from dataclasses import dataclass, field
from typing import Literal

from ..base.settings import Section, setting

MAX_HOPS = 4
MAX_PATHS = 5_000_000  # for one pair or one question
INPUTS = (
    "conceptnet",
    "triples",
    "tables",
    "names",
    "word_vectors",
    "corpus",
    "spacy_model",
    "train",
    "dev",
    "ablation",
)
DIRECTORY_INPUTS = ("spacy_model", "ablation")
TABLE_SCHEMA_SETTINGS = ("table_keys", "table_names", "foreign_keys")  # override the inferred schema of data.tables


@dataclass(frozen=True)
class DataSettings(Section):
    """Each input is a name from data_manifest.yaml or a local path; "" omits it."""

    name = "data"
    conceptnet: str = ""
    triples: tuple[str, ...] = ()
    tables: tuple[str, ...] = ()  # CSV or Parquet files, or directories of them, whose rows are nodes
    names: tuple[str, ...] = ()  # tables of a concept's id and its names
    word_vectors: str = ""
    corpus: str = ""
    spacy_model: str = ""
    train: tuple[str, ...] = ()
    dev: tuple[str, ...] = ()
    ablation: str = ""  # a directory from `kgebert ablate`, for the report
    columns: dict[str, str] = field(default_factory=dict)
    graph_columns: dict[str, str] = field(default_factory=dict)
    table_keys: dict[str, str] = field(default_factory=dict)  # table -> its key column, or ""
    table_names: dict[str, str] = field(default_factory=dict)  # table -> its name columns joined by +, or ""
    foreign_keys: dict[str, str] = field(default_factory=dict)  # table.column -> table, table.column or ""
    answers: Literal["text", "graph"] = "text"  # "text" for spans or choices, "graph" for concepts

    def get_entries(self, name: str) -> tuple[str, ...]:
        """Return the manifest names and paths of the input `name`, which is one of INPUTS."""
        value = getattr(self, name)
        if isinstance(value, tuple):
            return value
        return (value,) if value else ()

    @property
    def table_schema(self) -> dict[str, dict[str, str]]:
        return {name: getattr(self, name) for name in TABLE_SCHEMA_SETTINGS}

    @property
    def has_user_graph(self) -> bool:
        return bool(self.triples or self.tables)

    @property
    def has_graph_answers(self) -> bool:
        return self.answers == "graph"

    @property
    def splits(self) -> list[str]:
        return [split for split in ("train", "dev") if self.get_entries(split)]


@dataclass(frozen=True)
class GraphSettings(Section):
    """The default filters are URIs, so they match only ConceptNet's edges, and not a user's own `person`."""

    name = "graph"
    relations: dict[str, str] = field(default_factory=dict)
    merge_user_relations: bool = False  # apply ConceptNet's table of relations to data.triples too
    digits: bool = False
    skip_relations: tuple[str, ...] = ("/r/HasContext",)
    skip_concepts: tuple[str, ...] = tuple(
        f"/c/en/{name}" for name in ("uk", "us", "take", "make", "object", "person", "people")
    )


@dataclass(frozen=True)
class EntitySettings(Section):
    name = "entities"
    count: int = setting(5, low=1, high=100)


@dataclass(frozen=True)
class PathSettings(Section):
    """A value of 0 disables the limit `top`, `budget` or `max_degree`."""

    name = "paths"
    hops: int = setting(3, low=1, high=MAX_HOPS)
    top: int = setting(10, low=0, high=MAX_PATHS)
    budget: int = setting(200, low=0, high=MAX_PATHS)
    min_score: float = setting(0.0, low=0, high=1)
    max_degree: int = setting(5000, low=0, high=2**31 - 1)


@dataclass(frozen=True)
class ExportSettings(Section):
    """The defaults are MHGRN's."""

    name = "export"
    nodes: int = setting(200, low=0, high=2**31 - 1)  # in a subgraph; 0 for all
    hops: int = setting(4, low=1, high=MAX_HOPS)
    top: int = setting(100, low=1, high=1000)
    min_score: float = setting(0.12, low=0, high=1)  # for the pruned files
