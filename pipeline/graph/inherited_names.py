"""The table of names that a newer graph inherits from the graph that a model was trained with."""

from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...base.file_io import read_json
from .formats.graph_file import RELATION_ID_PREFIX
from .index import NAME_TABLE, RELATION_TEXTS
from .names import SOURCE_USER, ConceptNames


def get_name_table(index_directory: Path, temporary_directory: Path) -> Path:
    """Return a Parquet file with the rows of `data.names` that the index was built from.

    An index of an earlier release has no such file. One is then written to `temporary_directory` from its aliases.
    """
    if (index_directory / NAME_TABLE).exists():
        return index_directory / NAME_TABLE
    names = ConceptNames.open(index_directory)
    aliases = names.aliases.filter(pc.equal(names.aliases["source"], SOURCE_USER))
    concept_rows = pa.table({"id": names.ids.take(aliases["concept"]), "name": aliases["name"]})
    texts = read_json(index_directory / RELATION_TEXTS)
    relations = [
        {"id": RELATION_ID_PREFIX + texts["written"][relation], "name": name}
        for relation, name in texts["named"].items()
    ]
    relation_rows = pa.Table.from_pylist(relations, concept_rows.schema)
    path = temporary_directory / NAME_TABLE
    pq.write_table(pa.concat_tables([relation_rows, concept_rows]), path)
    return path
