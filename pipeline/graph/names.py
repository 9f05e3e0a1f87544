"""Concepts' ids, display names and aliases, and the normalization of names."""

import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from ...base.errors import KgebertError

# The source of an alias. SOURCE_INTERNAL_ID marks the numeric or generated id of a named concept: it is never linked.
SOURCE_CONCEPTNET, SOURCE_USER, SOURCE_INTERNAL_ID = range(3)
UNICODE_PUNCTUATION = "’‐‑"
ASCII_PUNCTUATION = "'--"

_PUNCTUATION_TABLE = str.maketrans(UNICODE_PUNCTUATION, ASCII_PUNCTUATION)
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])")


def normalize_text(text: str) -> str:
    """Return `text` as concept names are stored: NFC, lower case, with ASCII apostrophes and hyphens."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFC", text).lower().translate(_PUNCTUATION_TABLE)


def normalize_concept_name(text: str) -> str:
    """Return the concept id for `text`: `ice_cream` for both `Ice Cream` and `/c/en/ice_cream/n`."""
    name = "_".join(normalize_text(text).split())
    if name.startswith("/c/en/"):
        return name.split("/")[3] or name
    return name


def split_camel_case(word: str) -> str:
    """Convert `BarnOwl` to `Barn_Owl`."""
    return word if word.islower() else _CAMEL_CASE_BOUNDARY.sub("_", word)


@dataclass(frozen=True)
class ConceptNames:
    """The ids, display names and aliases of the concepts in an index. `open` memory-maps them."""

    ids: pa.StringArray
    display: pa.StringArray
    aliases: pa.RecordBatch  # name, concept, source: the original names, sorted by concept, the display name first

    @classmethod
    def open(cls, directory: Path) -> "ConceptNames":
        concepts = _map_record_batch(directory / "concepts.arrow")
        ids = concepts["name"]
        if "display" in concepts.column_names:
            return cls(ids, concepts["display"], _map_record_batch(directory / "aliases.arrow"))
        # In version 1 of the index, a concept's id is its only name, and is matched like a ConceptNet name.
        columns = [ids, np.arange(len(ids), dtype=np.int32), np.full(len(ids), SOURCE_CONCEPTNET, np.uint8)]
        return cls(ids, ids, pa.record_batch(columns, ["name", "concept", "source"]))

    @classmethod
    def from_aliases(cls, ids: pa.StringArray, aliases: pa.RecordBatch) -> "ConceptNames":
        """Use each concept's first alias as its display name."""
        first_rows = np.flatnonzero(np.diff(aliases["concept"], prepend=-1))
        return cls(ids, aliases["name"].take(first_rows), aliases)

    def write(self, directory: Path) -> None:
        concepts = pa.record_batch([self.ids, self.display], ["name", "display"])
        for name, batch in (("concepts", concepts), ("aliases", self.aliases)):
            with pa.ipc.new_file(directory / f"{name}.arrow", batch.schema) as file:
                file.write_batch(batch)


def _map_record_batch(path: Path) -> pa.RecordBatch:
    try:
        return pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)
    except (OSError, ValueError) as error:
        raise KgebertError(f"{path}: missing or damaged ({error})") from None
