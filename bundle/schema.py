"""The bundle: the relocatable directory that the pipeline writes and the trainer reads.

    bundle.json               format version, content fingerprint, counts, relation names, and the graph's fingerprints
    concepts.parquet          `concept` (the ids in any mention or path, ascending), `name`, `degree` and `mentioned`;
                              row i belongs to row i of transe.npy, deepwalk.npy and glove.npy (see quantization.py)
    relations.npy             TransE's vector for each forward relation
    words.parquet, words.npy  the texts' lemmas that have a pretrained vector, and those vectors
    graph/                    for questions about the graph, instead of the files above: see typed_graph.py
    SPLIT/00000/TABLE.parquet a shard: some paragraphs and all their questions
    SPLIT/00000/entity_vectors.npy

Offsets count Unicode code points, as Python's slices do, and ends are exclusive. Nothing here depends on an encoder.
"""

import pyarrow as pa

# Version 2 has float32 matrices, and its graph/ has no types or aliases. Version 1 also has no words, no `passage`
# column, and only the mentioned concepts.
FORMAT_VERSION = 3
SPACES = ("transe", "deepwalk", "glove")

_SPAN = [("start", pa.int32()), ("end", pa.int32())]
# `head` is an index into the same list; a sentence's root is its own head.
TOKEN = pa.struct([*_SPAN, ("head", pa.int32()), ("dep", pa.string()), ("pos", pa.string()), ("lemma", pa.string())])
MENTION = pa.struct([*_SPAN, ("concept", pa.int32())])
# `start` is null for an answer that its paragraph does not contain: it is scored, but cannot be trained on.
ANSWER = pa.struct([("text", pa.string()), ("start", pa.int32())])
_PARSE = [("tokens", pa.list_(TOKEN)), ("mentions", pa.list_(MENTION))]

SCHEMAS = {
    "paragraphs": pa.schema([("title", pa.string()), ("text", pa.string())]),
    # `paragraph` is a row of this shard's `paragraphs`. `answers` is empty for "no answer", and null without a label.
    # A multiple-choice question has consecutive rows, one for each choice: `choice` is its label, its text is the
    # paragraph, and only the correct one has an answer, which is that whole text. Elsewhere `choice` is null.
    # If it has a passage, `text` is the question, a line break and the passage, which starts at the offset `passage`.
    "questions": pa.schema(
        [
            ("id", pa.string()),
            ("paragraph", pa.int32()),
            ("text", pa.string()),
            ("answers", pa.list_(ANSWER)),
            ("choice", pa.string()),
            ("passage", pa.int32()),
        ]
    ),
    # The next two have a row for each row of `paragraphs`.
    "paragraph_parses": pa.schema(_PARSE),
    "paragraph_graphs": pa.schema(
        [
            ("entities", pa.list_(pa.string())),
            ("token_entities", pa.list_(pa.int32())),  # for each token, an index into `entities`, or -1
            ("edges", pa.list_(pa.struct([("head", pa.int32()), ("tail", pa.int32())]))),
        ]
    ),
    # The next two have a row for each row of `questions`. Entities are sorted by rank; `rows` index `entity_vectors`.
    "question_parses": pa.schema([("id", pa.string()), *_PARSE]),
    "question_entities": pa.schema(
        [("id", pa.string()), ("entities", pa.list_(pa.string())), ("rows", pa.list_(pa.int32()))]
    ),
    # Only for questions about the graph, a row for each: for each of its answers, the concepts that have that name.
    "question_answers": pa.schema([("id", pa.string()), ("concepts", pa.list_(pa.list_(pa.int32())))]),
    # A row for each path, in the order of `question`, a row of `questions`. `relations` has a list of ids for each hop.
    "paths": pa.schema(
        [
            ("id", pa.dictionary(pa.int32(), pa.string())),
            ("question", pa.int32()),
            ("concepts", pa.list_(pa.int32())),
            ("relations", pa.list_(pa.list_(pa.int16()))),
            ("score", pa.float32()),
        ]
    ),
}
