"""Inputs of any size, made by repeating real ones. Each copy differs a little, so that no cache can serve it."""

import itertools
import json
import random
import re
from collections import defaultdict

from kgebert.base.file_io import open_text


def write_questions(path, sources, paragraph_count, question_count):
    source_paragraphs = [
        paragraph
        for file in sources
        for article in json.loads(file.read_text())["data"]
        for paragraph in article["paragraphs"]
    ]
    source_paragraphs.sort(key=lambda paragraph: hash(tuple(paragraph["context"].encode())))
    with path.open("w") as output_file:
        for index, paragraph in zip(range(paragraph_count), itertools.cycle(source_paragraphs)):
            count = (index + 1) * question_count // paragraph_count - index * question_count // paragraph_count
            for question_index, record in zip(range(count), itertools.cycle(paragraph["qas"])):
                row = {
                    "id": f"{index}-{question_index}",
                    "question": f"{question_index}. {record['question']}",
                    "answers": record["answers"],
                }
                print(json.dumps(row | {"context": f"{paragraph['context']} ({index})"}), file=output_file)


def write_choices(path, source, count):
    with path.open("w") as output_file:
        for index, line in zip(range(count), itertools.cycle(_read_lines(source))):
            row = json.loads(line)
            row["id"], row["question"]["stem"] = index, f"{index}. {row['question']['stem']}"
            print(json.dumps(row), file=output_file)


def write_graph(path, source, scale):
    """Each whole copy of the edges or triples has concepts of its own."""
    rows = [line.split("\t") for line in _read_lines(source)]
    with path.open("w") as output_file:
        for index in range(round(len(rows) * scale)):
            copy = index // len(rows)
            head, *relation, tail = rows[index % len(rows)]
            print(f"{head}.{copy}", *relation, f"{tail}.{copy}", sep="\t", file=output_file)


def write_graph_questions(counts, triples):
    """Write one-hop questions. `counts` maps each output path to its number of questions."""
    tails = defaultdict(list)
    for head, relation, tail in (line.split("\t") for line in _read_lines(triples)):
        tails[head, relation].append(tail)
    sampled = iter(random.Random(0).sample(list(tails), sum(counts.values())))
    for path, count in counts.items():
        with path.open("w") as output_file:
            for head, relation in itertools.islice(sampled, count):
                question = f"what is the {' '.join(re.findall('[a-z]+', relation)[-3:])} of {head}"
                print(json.dumps({"question": question, "answers": tails[head, relation]}), file=output_file)


def write_corpus(path, source, scale):
    text = "\n".join(_read_lines(source)) + "\n"
    with path.open("w") as output_file:
        output_file.writelines([text] * int(scale) + [text[: int(len(text) * (scale % 1))]])


def write_encoder(directory, tokenizer):
    """Write a random one-layer encoder with hidden size 32, so that timings measure kgebert and not the encoder."""
    import torch
    from transformers import AutoTokenizer, BertConfig, BertModel

    tokenizer = AutoTokenizer.from_pretrained(tokenizer)
    dimensions = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 64}
    torch.manual_seed(0)
    BertModel(BertConfig(vocab_size=len(tokenizer), **dimensions)).save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def write_generator(directory, tokenizer):
    """Write a random language model of the same size as the encoder of `write_encoder`."""
    import torch
    from transformers import AutoTokenizer, T5Config, T5ForConditionalGeneration

    tokenizer = AutoTokenizer.from_pretrained(tokenizer)
    dimensions = {"d_model": 32, "d_kv": 32, "d_ff": 64, "num_layers": 1, "num_heads": 1, "decoder_start_token_id": 0}
    torch.manual_seed(0)
    T5ForConditionalGeneration(T5Config(vocab_size=len(tokenizer), **dimensions)).save_pretrained(directory)
    tokenizer.save_pretrained(directory)


def _read_lines(path):
    with open_text(path) as file:
        return file.read().splitlines()
