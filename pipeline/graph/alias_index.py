"""A hash table from every surface form of every alias to its concepts. The index stage stores it, ready to be mapped.

A key is the polynomial hash of a surface form's bytes in lower case, with `_`, `-` and whitespace read as one
separator. Such hashes can be concatenated without the text, so a phrase costs one lookup, and a match does not depend
on where a tokenizer splits: "x-ray", "x ray" and the tokens of "john's" all find their aliases. Case is stored as the
number of capitals, which distinguishes US from us and Polish from polish, and is unaffected by inflection.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numba import njit
from numba.extending import register_jitable

from ...base.errors import KgebertError
from ...base.ragged import compute_offsets, compute_segment_ids, concatenate_ranges
from .names import ConceptNames, normalize_concept_name
from .stored_arrays import map_arrays

# The flags of an entry. They are stored, so their values are fixed.
FLAG_CONCEPTNET = 1  # one of ConceptNet's names, which are matched as ConceptNet's users match them
FLAG_CASE_SENSITIVE = 2  # matches only text in the same case
FLAG_DERIVED = 4  # a rewritten form of an alias, not the form in the graph
FLAG_LOOKUP_ONLY = 8  # found by `find_concepts`, but never as a mention in running text

MAX_CAPITAL_COUNT = 255  # the count is stored as uint8
HASH_BASE = np.uint64(0x9E3779B97F4A7C15)
SEPARATOR_CODE = np.uint64(ord("_"))

_HYPHEN_CODE = ord("-")
_WORST_RANK = 5


class AliasEntries(NamedTuple):
    """One entry for each surface form of each alias, in any order."""

    keys: np.ndarray  # (entries,) uint64
    aliases: np.ndarray  # (entries,) int32 rows of ConceptNames.aliases
    capitals: np.ndarray  # (entries,) uint8 number of capital letters
    flags: np.ndarray  # (entries,) uint8
    prefixes: np.ndarray  # uint8 bit set of the hashes of every prefix that ends before a separator


class AliasTable(NamedTuple):
    """AliasEntries sorted by bucket. The field names are part of the stored file names."""

    keys: np.ndarray
    aliases: np.ndarray
    capitals: np.ndarray
    flags: np.ndarray
    prefixes: np.ndarray
    concepts: np.ndarray  # (entries,) concept ids
    buckets: np.ndarray  # (buckets + 1,) offsets into the entries; the number of buckets is a power of two


class AliasIndex(NamedTuple):
    names: ConceptNames
    table: AliasTable

    @classmethod
    def open(cls, index_directory: Path) -> "AliasIndex":
        names = ConceptNames.open(index_directory)
        if not (index_directory / "aliases.arrow").exists():  # format version 1 stores no table
            keys, prefixes = hash_strings(names.ids)
            zeros = np.zeros(len(keys), np.uint8)
            entries = AliasEntries(keys, names.aliases["concept"].to_numpy(), zeros, zeros + FLAG_CONCEPTNET, prefixes)
            return cls.from_entries(names, entries)
        table = AliasTable(*map_arrays(index_directory, [f"lexicon_{name}" for name in AliasTable._fields]))
        lengths = {len(column) for column in (table.keys, table.aliases, table.capitals, table.flags, table.concepts)}
        if len(lengths) > 1 or len(table.buckets) < 2 or not len(table.prefixes):
            raise KgebertError(f"{index_directory}: its arrays differ in length; rebuild it with --force")
        return cls(names, table)

    @classmethod
    def from_entries(cls, names: ConceptNames, entries: AliasEntries) -> "AliasIndex":
        order, bucket_offsets = _sort_by_bucket(entries.keys, _compute_table_size(len(entries.keys)))
        aliases = entries.aliases[order]
        table = AliasTable(
            keys=entries.keys[order],
            aliases=aliases,
            capitals=entries.capitals[order],
            flags=entries.flags[order],
            prefixes=entries.prefixes,
            concepts=names.aliases["concept"].to_numpy()[aliases],
            buckets=bucket_offsets,
        )
        for column in table:
            column.flags.writeable = False  # like memory-mapped arrays, so that one compiled kernel serves both
        return cls(names, table)

    def write(self, index_directory: Path) -> None:
        self.names.write(index_directory)
        for name, column in self.table._asdict().items():
            np.save(index_directory / f"lexicon_{name}.npy", column)

    def find_concepts(self, texts: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the concatenated ids of the concepts that `texts` name, and offsets of shape (texts + 1,).

        A text may name no concept or several. Only its matches of the best rank are kept. The ranks are: the exact id
        (0), an exact alias (1), the id in any case (2), an alias in any case (3), a numeric id (4), and an alias
        without its qualifier or punctuation (5).
        """
        texts = [text.encode(errors="replace").decode().strip() for text in texts]
        queries = pa.array(texts, pa.string())
        normalized_queries = pa.array(map(normalize_concept_name, texts), pa.string())
        table = self.table
        keys = hash_strings(normalized_queries)[0]

        buckets = compute_slot(keys, len(table.buckets) - 1)
        bucket_starts = table.buckets[buckets]
        bucket_sizes = table.buckets[buckets + 1] - bucket_starts
        text_indices = compute_segment_ids(bucket_sizes)
        entries = concatenate_ranges(bucket_starts, bucket_sizes)
        has_same_key = table.keys[entries] == keys[text_indices]
        text_indices = text_indices[has_same_key]
        entries = entries[has_same_key]

        concepts = table.concepts[entries]
        flags = table.flags[entries]
        ids = self.names.ids.take(concepts)
        entry_queries = queries.take(text_indices)
        conditions = [
            flags & FLAG_LOOKUP_ONLY > 0,
            pc.equal(ids, entry_queries),
            pc.equal(self.names.aliases["name"].take(table.aliases[entries]), entry_queries),
            pc.equal(pc.utf8_lower(ids), normalized_queries.take(text_indices)),
            flags & FLAG_DERIVED == 0,
        ]
        ranks = np.select([np.asarray(condition) for condition in conditions], [4, 0, 1, 2, 3], _WORST_RANK)
        best_ranks = np.full(len(texts), _WORST_RANK)
        np.minimum.at(best_ranks, text_indices, ranks)
        text_and_concept = np.unique((text_indices << 32 | concepts)[ranks == best_ranks[text_indices]])
        concept_counts = np.bincount(text_and_concept >> 32, minlength=len(texts))
        return text_and_concept.astype(np.int32), compute_offsets(concept_counts)


def hash_strings(strings: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Return each string's key, and the bit set of all their prefixes."""
    strings = strings.cast(pa.large_string())
    _, offset_buffer, data_buffer = strings.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[strings.offset : strings.offset + len(strings) + 1]
    data = np.frombuffer(data_buffer or b"", np.uint8)
    separator_count = sum(int(np.count_nonzero(data == separator)) for separator in b"_-")
    prefixes = np.zeros(_compute_table_size(separator_count), np.uint8)
    return hash_bytes(data, offsets, prefixes)[0], prefixes


@njit(cache=True, nogil=True)
def hash_bytes(data: np.ndarray, offsets: np.ndarray, prefixes: np.ndarray) -> np.ndarray:
    """Hash the strings that `offsets` delimit in `data`, and add their prefixes to the bit set `prefixes`.

    The result has shape (2, strings): keys and multipliers, where key(a + b) = key(a) * multiplier(b) + key(b).
    """
    hashes = np.empty((2, len(offsets) - 1), np.uint64)
    for string in range(len(offsets) - 1):
        key = np.uint64(0)
        multiplier = np.uint64(1)
        for byte in data[offsets[string] : offsets[string + 1]]:
            code = SEPARATOR_CODE if byte == _HYPHEN_CODE else np.uint64(byte)
            if code == SEPARATOR_CODE:
                bit = compute_slot(key, 8 * len(prefixes))
                prefixes[bit >> 3] |= 1 << (bit & 7)
            key = key * HASH_BASE + code
            multiplier = multiplier * HASH_BASE
        hashes[0, string] = key
        hashes[1, string] = multiplier
    return hashes


@register_jitable
def compute_slot(key: Any, slot_count: int) -> Any:
    """Map one key, or an array of keys, into range(slot_count). `slot_count` must be a power of two."""
    return np.int64((key * HASH_BASE) >> np.uint64(32)) & (slot_count - 1)


def _compute_table_size(item_count: int) -> int:
    """Return the smallest power of two that exceeds `item_count`, and at least 16."""
    return 1 << max(4, item_count.bit_length())


@njit(cache=True, nogil=True)
def _sort_by_bucket(keys: np.ndarray, bucket_count: int) -> tuple[np.ndarray, np.ndarray]:
    """A stable counting sort. Returns the permutation of `keys`, and offsets of shape (bucket_count + 1,)."""
    offsets = np.zeros(bucket_count + 2, np.int32)
    order = np.empty(len(keys), np.int32)
    for key in keys:
        offsets[compute_slot(key, bucket_count) + 2] += 1
    for slot in range(2, bucket_count + 2):
        offsets[slot] += offsets[slot - 1]
    for entry in range(len(keys)):
        slot = compute_slot(keys[entry], bucket_count) + 1
        order[offsets[slot]] = entry
        offsets[slot] += 1
    return order, offsets[:-1]
