"""Finds the columns of a graph table by their names. All patterns apply to normalized names."""

import re
from collections.abc import Sequence

_NODE = "(node|entity|concept|vertex|id)"
# Pairs of (head, tail) patterns. An earlier pair wins, so `source` beside `subject` and `object` is a provenance.
_GRAPH_ENDPOINT_PAIRS = (
    ("head|h", "tail|t"),
    ("subject|subj|sub|s", "object|obj|o"),
    (f"e1|{_NODE}[1a]", f"e2|{_NODE}[2b]"),
    ("source|src|u", "target|dst|dest|destination|tgt|v"),
)
# These also occur in tables that are not edge lists, as the bounds of a period for example.
_GENERIC_ENDPOINT_PAIRS = (("from", "to"), ("start", "end"), ("first", "second"), ("x(?=name)", "y(?=name)"))
_ENDPOINT_PAIRS = (*_GRAPH_ENDPOINT_PAIRS, *_GENERIC_ENDPOINT_PAIRS)
_MIXED_ENDPOINT_PAIR = ("|".join(head for head, _ in _ENDPOINT_PAIRS), "|".join(tail for _, tail in _ENDPOINT_PAIRS))
_ENDPOINT_SUFFIX = "(node|entity|concept|term|word)?(id|name|label|text|uri|iri)?"
_ENDPOINT_TYPE_SUFFIX = "type(id|name)?"
_FIRST_OF_NUMBERED_PAIR = re.compile(r"(?P<stem>[^\W\d]{3,}?)(?:[ _]?(?P<digit>1)|[ _]a)")

GRAPH_HEAD_PATTERN = f"({'|'.join(head for head, _ in _GRAPH_ENDPOINT_PAIRS)}){_ENDPOINT_SUFFIX}"
RELATION_PATTERN = "(relation|relationship|rel|predicate|pred|metaedge)(type)?(id|name|label|uri|iri)?"
POSSIBLE_RELATION_PATTERN = "(r|p|property|prop|edge|interaction|label|type|kind)(type)?(id|name|label)?"
WEIGHT_PATTERN = ".*(weight|score|count|rating|confidence|distance|similarity|time|timestamp)"
TRUTH_PATTERN = "label|truth|true|istrue|valid|isvalid|correct|y"
ROW_NUMBER_PATTERN = "|unnamed0|index|idx|id|row|rowid|no"
PLACEHOLDER_PATTERN = r"|(column|col|field|unnamed|c|f)?\d+"  # the names that libraries give to unnamed columns

_NODE_PREFIX = "concept|entity|node|item|term|class"
ID_PATTERNS = ("id|.*idid", f"({_NODE_PREFIX})(id|uri|iri)?|[qm]id|uri|iri|curie|cui|code", ".+id")  # the best first
_NAME_PREFIX = f"({_NODE_PREFIX}|display|pref|preferred|canonical|english|full)"
NAME_PATTERN = f"{_NAME_PREFIX}?name(en)?|{_NAME_PREFIX}(label|title)(en)?|(label|title)en"
ALIAS_PATTERN = r"(exact)?(alias|aliases|synonyms?|alt(ernative|ernate)?(label|name)s?|(other)?names)(en|\d+)?|name\d+"


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def find_columns(header: Sequence[str], pattern: str) -> list[int]:
    """Return the indices of the columns whose normalized name matches `pattern`."""
    return [index for index, name in enumerate(header) if re.fullmatch(pattern, normalize_column_name(name))]


def find_named_column(header: Sequence[str], name: str) -> int | None:
    """Return the index of the column `name`. An exact match takes precedence over a normalized one."""
    if name in header:
        return header.index(name)
    return next(iter(find_columns(header, re.escape(normalize_column_name(name)))), None)


def find_endpoint_columns(header: Sequence[str]) -> tuple[int, int] | None:
    """Return the indices of the head and the tail. A column such as `head_type` is only a fallback."""
    for suffix in (_ENDPOINT_SUFFIX, _ENDPOINT_TYPE_SUFFIX):
        for head_pattern, tail_pattern in (*_ENDPOINT_PAIRS, _MIXED_ENDPOINT_PAIR):
            heads = find_columns(header, f"({head_pattern}){suffix}")
            tails = find_columns(header, f"({tail_pattern}){suffix}")
            if heads and tails:
                return heads[0], tails[0]
    return _find_numbered_pair(header)


def find_relation_columns(header: Sequence[str], candidates: Sequence[int]) -> list[int]:
    """Return the `candidates` that could be the relation. A match of RELATION_PATTERN excludes all others."""
    certain = [index for index in find_columns(header, RELATION_PATTERN) if index in candidates]
    possible = [index for index in find_columns(header, POSSIBLE_RELATION_PATTERN) if index in candidates]
    return certain[:1] or possible


def find_label_column(header: Sequence[str], id_index: int, suffix: str = "name|label") -> int | None:
    """Return the column that names the ids at `id_index`: `node1;label` for `node1`, `head_name` for `head_id`."""
    if id_index >= len(header):
        return None
    stem = re.sub("(id|uri|iri)$", "", normalize_column_name(header[id_index]))
    matches = find_columns(header, f"{re.escape(stem)}({suffix})") if stem else []
    return next((index for index in matches if index != id_index), None)


def _find_numbered_pair(header: Sequence[str]) -> tuple[int, int] | None:
    """Return the indices of a pair such as `protein1` and `protein2`, or `gene_a` and `gene_b`, that has no third."""
    for index, name in enumerate(header):
        if match := _FIRST_OF_NUMBERED_PAIR.fullmatch(name.lower()):
            stem = re.escape(normalize_column_name(match["stem"]))
            second_suffix, third_suffix = "23" if match["digit"] else "bc"
            second_columns = find_columns(header, stem + second_suffix)
            if second_columns and not find_columns(header, f"{stem}({third_suffix}|0)"):
                return index, second_columns[0]
    return None
