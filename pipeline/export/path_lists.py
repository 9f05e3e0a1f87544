"""The lines of MHGRN's raw and pruned path files. Arrow formats the JSON, as there are tens of millions of paths."""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..paths.pair_queries import PairFinder
from ..settings import ExportSettings, PathSettings
from .statements import Statement


def format_path_lines(
    finder: PairFinder, statements: Sequence[Statement], settings: ExportSettings
) -> tuple[bytes, bytes, int]:
    """Return the raw lines and the pruned lines, one for each statement, and the number of raw paths."""
    statement_pairs = [
        [(source, target) for target in statement.answer_concepts for source in statement.question_concepts]
        for statement in statements
    ]
    # The search is fastest when the pairs are sorted by source.
    distinct_pairs = sorted({pair for pairs in statement_pairs for pair in pairs})
    path_settings = PathSettings(hops=settings.hops, top=settings.top, max_degree=0)
    tables = finder.search_pairs(np.array(distinct_pairs, np.int32).reshape(-1, 2), path_settings, Counter())
    groups = np.concatenate([table["group"].to_numpy() for table in tables])
    scores = np.concatenate([table["score"].to_numpy() for table in tables])
    path_texts = pa.concat_arrays([_format_paths_as_json(table) for table in tables])
    names = {concept: json.dumps(finder.graph.names[concept].as_py()) for pair in distinct_pairs for concept in pair}

    def format_lines(groups: np.ndarray, path_texts: pa.Array) -> bytes:
        offsets = np.searchsorted(groups, np.arange(len(distinct_pairs) + 1))
        texts_by_pair = pa.LargeListArray.from_arrays(offsets, path_texts)
        path_lists = pc.binary_join(texts_by_pair, _make_string_scalar(",")).cast(pa.large_binary())
        entries = {}
        for (source, target), path_list in zip(distinct_pairs, path_lists.to_pylist(), strict=True):
            both_have_edges = finder.graph.degree[source] and finder.graph.degree[target]
            prefix = f'{{"ac":{names[target]},"qc":{names[source]},"pf_res":'.encode()
            entries[source, target] = b"%b[%b]}" % (prefix, path_list) if both_have_edges else prefix + b"null}"
        return b"".join(b"[%b]\n" % b",".join(entries[pair] for pair in pairs) for pairs in statement_pairs)

    is_kept = scores >= np.float32(settings.min_score)
    raw_lines = format_lines(groups, path_texts)
    pruned_lines = format_lines(groups[is_kept], path_texts.filter(is_kept))
    return raw_lines, pruned_lines, len(path_texts)


def _format_paths_as_json(paths: pa.Table) -> pa.Array:
    """Return a string such as {"path":[1,2],"rel":[[0,5]]} for each path."""
    concepts, hops = paths["concepts"].chunk(0), paths["relations"].chunk(0)
    string_list_type = pa.list_(pa.large_string())
    comma = _make_string_scalar(",")
    hop_texts = pa.ListArray.from_arrays(hops.offsets, pc.binary_join(hops.values.cast(string_list_type), comma))
    return pc.binary_join_element_wise(
        _make_string_scalar('{"path":['),
        pc.binary_join(concepts.cast(string_list_type), comma),
        _make_string_scalar('],"rel":[['),
        pc.binary_join(hop_texts, _make_string_scalar("],[")),
        _make_string_scalar("]]}"),
        _make_string_scalar(""),  # the separator
    )


def _make_string_scalar(text: str) -> pa.Scalar:
    return pa.scalar(text, pa.large_string())
