"""A bundle and encoders with random content, for checks that need no network and no data."""

import numpy as np
import pyarrow as pa
import torch
from transformers import AutoConfig, AutoModel, BertTokenizer

from kgebert.base.file_io import write_json
from kgebert.bundle.bundle import Bundle
from kgebert.bundle.schema import FORMAT_VERSION, SCHEMAS
from kgebert.bundle.shard import Concepts, Shard, Vocabulary, format_shard_name

WORD_COUNT = 30_000
WORD_LENGTH = 6
WORD_STRIDE = WORD_LENGTH + 1
SENTENCE_LENGTH = 25
ENTITY_COUNT = 5
VECTOR_DIM = 300
RELATION_COUNT = 17
CHOICES = "ABCDE"


def generate_text(word_count, rng):
    """Return a text whose words are one token each, and its parse."""
    words = (rng.zipf(1.2, word_count) % WORD_COUNT).tolist()
    tokens, mentions = [], []
    for index, word in enumerate(words):
        span = {"start": WORD_STRIDE * index, "end": WORD_STRIDE * index + WORD_LENGTH}
        position = index % SENTENCE_LENGTH
        tokens.append(
            {**span, "head": index - position + position // 2, "dep": "pobj", "pos": "NOUN", "lemma": str(word)}
        )
        mentions.append({**span, "concept": word})
    return " ".join(f"w{word:05d}" for word in words), {"tokens": tokens, "mentions": mentions}


def write_random_bundle(directory, group_count, task="span"):
    """A group is a paragraph with five questions, as long as SQuAD's on average, or a question with five choices."""
    rng = np.random.default_rng(0)
    rows = {name: [] for name in SCHEMAS}

    def add_paragraph(word_count):
        text, parse = generate_text(word_count, rng)
        rows["paragraphs"].append({"title": "", "text": text})
        rows["paragraph_parses"].append(parse)
        rows["paragraph_graphs"].append({"entities": [], "token_entities": [-1] * word_count, "edges": []})
        return text

    def add_question(question_id, text, parse, answers, choice=None):
        paragraph = len(rows["paragraphs"]) - 1
        rows["questions"].append(
            {"id": question_id, "paragraph": paragraph, "text": text, "answers": answers, "choice": choice}
        )
        rows["question_parses"].append({"id": question_id, **parse})
        entity_rows = rng.integers(ENTITY_COUNT, size=ENTITY_COUNT)
        rows["question_entities"].append({"id": question_id, "entities": [""] * ENTITY_COUNT, "rows": entity_rows})

    for group in range(group_count):
        if task == "span":
            word_count = int(rng.lognormal(4.98, 0.38)) + 1
            paragraph = add_paragraph(word_count)
            for start in (WORD_STRIDE * rng.integers(word_count, size=5)).tolist():
                answer = {"text": paragraph[start : start + WORD_LENGTH], "start": start}
                add_question(str(len(rows["questions"])), *generate_text(12, rng), [answer])
        else:
            question, gold_label = generate_text(int(rng.integers(8, 20)), rng), rng.choice(list(CHOICES))
            for label in CHOICES:
                answer = {"text": add_paragraph(int(rng.integers(1, 4))), "start": 0}
                add_question(str(group), *question, [answer] if label == gold_label else [], label)

    vectors = rng.normal(0, 0.1, (WORD_COUNT, VECTOR_DIM)).astype(np.float32)
    tables = {name: pa.Table.from_pylist(rows[name], schema) for name, schema in SCHEMAS.items()}
    Shard(tables, vectors[:ENTITY_COUNT].astype(np.float16)).write(directory / "train" / format_shard_name(0))
    ids = np.arange(WORD_COUNT)
    Concepts(ids, ids, vectors, vectors, vectors, vectors[:RELATION_COUNT]).write(directory, pa.array(ids.astype(str)))
    Vocabulary(pa.array(ids.astype(str)), vectors).write(directory)
    header = {
        "format_version": FORMAT_VERSION,
        "fingerprint": str(directory),
        "task": task,
        "splits": {"train": {"shards": 1, "questions": len(tables["questions"]["id"].unique())}},
        "entity_count": ENTITY_COUNT,
        "entity_dim": VECTOR_DIM,
        "relations": [str(relation) for relation in range(2 * RELATION_COUNT)],
        "graph": {},
    }
    write_json(directory / "bundle.json", header)
    return Bundle.open(directory)


def write_random_encoder(directory, family="bert", **config_values):
    """By default it has the shape of BERT-base."""
    vocabulary = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *(f"w{word:05d}" for word in range(WORD_COUNT))]
    torch.manual_seed(0)
    config = AutoConfig.for_model(family, vocab_size=len(vocabulary), pad_token_id=0, **config_values)
    AutoModel.from_config(config).save_pretrained(directory)
    BertTokenizer(vocab={token: index for index, token in enumerate(vocabulary)}).save_pretrained(directory)
    return str(directory)
