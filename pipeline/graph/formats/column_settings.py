"""The setting data.graph_columns, which decides what a graph file does not prove."""

from collections.abc import Mapping, Sequence

from ....base.errors import KgebertError
from ....base.settings import make_unknown_setting_error
from .graph_file import ROLES

COLUMNS_SETTING = "data.graph_columns"
PLAIN_TABLE_HINT = "if each row is a node with properties, give the file as data.tables"
ENDPOINTS = ("head", "tail")
COLUMN_KEYS = (*ROLES, "truth")  # the keys whose value is a column of a table
_KEYS = (*COLUMN_KEYS, "missing", "name")
_MAX_LISTED_COLUMNS = 20
_MAX_LISTED_NAME_LENGTH = 30

ColumnSettings = Mapping[str, str]


def normalize_column_settings(columns: ColumnSettings | None) -> dict[str, str]:
    """Return `columns` with stripped string values. Raises for an unknown key, and for an empty head or tail."""
    settings = {key: str(value).strip() for key, value in (columns or {}).items()}
    for key, value in settings.items():
        if key not in _KEYS:
            known_names = [f"{COLUMNS_SETTING}.{known_key}" for known_key in _KEYS]
            raise make_unknown_setting_error(f"{COLUMNS_SETTING}.{key}", known_names)
        if key in ENDPOINTS and not value:
            raise KgebertError(f"{COLUMNS_SETTING}.{key} must be a header or a position from 1")
    return settings


def format_column_names(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:_MAX_LISTED_NAME_LENGTH]) for name in names[:_MAX_LISTED_COLUMNS])
