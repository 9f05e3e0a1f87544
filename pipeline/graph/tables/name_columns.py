"""Infers the columns that give a table's rows their names."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ....base.errors import KgebertError
from .column_words import CODE_WORDS, NAME_WORDS, strip_key_suffix
from .table import Table

_FIRST_NAMES = ("firstname", "givenname", "forename", "fname", "namefirst")
_LAST_NAMES = ("lastname", "familyname", "surname", "lname", "namelast")
_ALIAS_HEADERS = ("alias", "aliases", "synonym", "synonyms", "nickname", "abbreviation", "abbr", "acronym", "shortname")
# Qualifiers that make a column such as `company_name` the row's own name, in order of preference.
_OWN_QUALIFIERS = ("full", "display", "company", "business", "common", "primary", "official", "legal", "long", "en")
# Qualifiers that make a column such as `contact_name` the name of something else.
_OTHER_QUALIFIERS = frozenset(
    """contact ship shipping billing customer client owner manager user first last middle street city state country
    region file host bank author category brand supplier vendor product employee department""".split()  # noqa: SIM905
)
_MAX_DESCRIPTION_WORDS = 4  # of a description that serves as a name


class NameColumns(NamedTuple):
    display: tuple[str, ...] = ()  # joined by spaces
    aliases: tuple[str, ...] = ()  # each has one more name


def infer_name_columns(
    table: Table, key: str | None, tables: Sequence[Table], references: Collection[str], requested: str | None
) -> NameColumns:
    """`references` are the columns known to be foreign keys. `requested` is the entry of data.table_names."""
    setting = f"data.table_names.{table.name}"
    # Each header without separators, and without the class's name before it: `customer_first_name` is `firstname`.
    headers: dict[str, str] = {}
    for column, words in table.column_words.items():
        if column not in references and len(table.get_sample(column)):
            prefixes = [words[:length] for length in range(len(words) - 1, 0, -1)]
            own_prefixes = [prefix for prefix in prefixes if _is_own_prefix(table, prefix, key, tables)]
            headers.setdefault("".join(words[len(own_prefixes[0]) :] if own_prefixes else words), column)
    if requested is None:
        display = _select_display_columns(table, key, tables, headers, setting)
    else:
        display = tuple(table.find_column(name, setting) for name in requested.split("+") if name)
    aliases = tuple(
        headers[header] for header in _ALIAS_HEADERS if header in headers and headers[header] not in display
    )
    return NameColumns(display, aliases)


def _is_own_prefix(table: Table, words: tuple[str, ...], key: str | None, tables: Sequence[Table]) -> bool:
    if table.is_named_by(words) or (key is not None and words == strip_key_suffix(table.column_words[key])):
        return True
    return table.is_abbreviated_by(words) and not any(other.is_named_by(words) for other in tables)


def _select_display_columns(
    table: Table, key: str | None, tables: Sequence[Table], headers: dict[str, str], setting: str
) -> tuple[str, ...]:
    def find_columns(*candidates: str) -> tuple[str, ...]:
        return tuple(headers[header] for header in candidates if header in headers)[:1]

    first_name, last_name = find_columns(*_FIRST_NAMES), find_columns(*_LAST_NAMES)
    name = find_columns("fullname", *sorted(NAME_WORDS))
    if name and last_name and not first_name and "fullname" not in headers:
        return name + last_name  # name and surname
    if name:
        return name
    if first_name and last_name:
        return first_name + last_name
    qualified_names = (header for qualifier in _OWN_QUALIFIERS for header in (f"{qualifier}name", f"name{qualifier}"))
    other_classes = {"".join(other.class_words) + "name" for other in tables if other is not table}
    if name := find_columns("title", "primarytitle", *(name for name in qualified_names if name not in other_classes)):
        return name

    text_columns = [column for column in headers.values() if table.has_text(column)]
    unique_columns = [column for column in text_columns if table.is_unique(column)]
    for column in text_columns:
        if table.is_named_by(table.column_words[column]):
            return (column,)
    candidates = [column for column in unique_columns if _could_be_own_name(table, column, tables)]
    if len(candidates) > 1:
        raise KgebertError(
            f"{table.source_name}: each of {', '.join(map(repr, candidates))} could name its rows; "
            f'set {setting} to one of them, or to "" for none'
        )
    candidates += [
        column for column in find_columns("label", "username", "login", "subject") if column in unique_columns
    ]
    if candidates:
        return (candidates[0],)
    if key in text_columns and _is_natural_key(table, key):
        return (key,)
    for column in find_columns("description", "desc"):
        word_counts = table.get_sample(column).str.count_matches(r"\S+")
        is_distinctive = 10 * table.rows[column].n_unique() >= 9 * len(table.rows)
        if is_distinctive and (word_counts <= _MAX_DESCRIPTION_WORDS).all() and column in text_columns:
            return (column,)
    other_columns = [column for column in unique_columns if column != key]
    is_lookup_table = key is not None and table.rows.width == 2
    return tuple(other_columns) if is_lookup_table else ()


def _could_be_own_name(table: Table, column: str, tables: Sequence[Table]) -> bool:
    words = table.column_words[column]
    if not {"name", "title"}.intersection((words[0], words[-1])):
        return False
    qualifier = words[:-1] if words[-1] in ("name", "title") else words[1:]
    names_other_table = any(other.is_named_by(qualifier) for other in tables if other is not table)
    return not (names_other_table or _OTHER_QUALIFIERS.intersection(qualifier))


def _is_natural_key(table: Table, key: str) -> bool:
    words = table.column_words[key]
    return strip_key_suffix(words) == words and not CODE_WORDS.intersection(words)
