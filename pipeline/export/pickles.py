"""Serializes subgraphs as the pickled list that MHGRN and QA-GNN load.

`pickle.dump` would refer to private modules of the installed NumPy and SciPy, which the old versions that those code
bases pin do not have. The stream is assembled from calls to public constructors instead, one subgraph at a time.
"""

import pickle

import numpy as np

from ..graph.subgraphs import Subgraph

_PROTOCOL = 3
STREAM_HEADER = pickle.PROTO + bytes([_PROTOCOL]) + pickle.EMPTY_LIST
STREAM_FOOTER = pickle.STOP
_CONTEXT_NODE = -1


def serialize_subgraph(
    subgraph: Subgraph, question_node_count: int, answer_node_count: int, relation_count: int, include_scores: bool
) -> bytes:
    """Return the opcodes that append `subgraph` to the list: a dict if `include_scores`, and otherwise a tuple.

    The first nodes of `subgraph` are the question's, followed by the answer choice's.
    """
    concepts, relevance, (relations, heads, tails) = subgraph
    node_count = len(concepts)
    node_indices = np.arange(node_count)
    answer_end = question_node_count + answer_node_count
    coordinates = _encode_tuple(_encode_array(relations * node_count + heads), _encode_array(tails))
    entries = _encode_tuple(_encode_array(np.ones(len(heads), np.uint8)), coordinates)
    shape = _encode_value((relation_count * node_count, node_count))
    fields = {
        "adj": _encode_call("scipy.sparse", "coo_matrix", entries, shape),
        "concepts": _encode_array(concepts),
        "qmask": _encode_array(node_indices < question_node_count),
        "amask": _encode_array((node_indices >= question_node_count) & (node_indices < answer_end)),
    }
    if not include_scores:
        return _encode_tuple(*fields.values()) + pickle.APPEND
    order = np.argsort(-relevance, kind="stable")
    scores = zip(concepts[order].tolist(), relevance[order].clip(max=1).tolist(), strict=True)
    fields["cid2score"] = _encode_value({_CONTEXT_NODE: 1.0, **dict(scores)})
    items = b"".join(_encode_value(name) + field for name, field in fields.items())
    return pickle.MARK + items + pickle.DICT + pickle.APPEND


def _encode_value(value: object) -> bytes:
    return pickle.dumps(value, _PROTOCOL)[2:-1]  # without the PROTO and STOP opcodes


def _encode_tuple(*items: bytes) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _encode_call(module: str, name: str, *arguments: bytes) -> bytes:
    return pickle.GLOBAL + f"{module}\n{name}\n".encode() + _encode_tuple(*arguments) + pickle.REDUCE


def _encode_array(array: np.ndarray) -> bytes:
    data = _encode_value(bytearray(array.tobytes()))
    return _encode_call("numpy", "frombuffer", data, _encode_value(array.dtype.str))
