"""Trains the graph-independent weights that ship with the package, on questions generated from model-written graphs.

    python benchmarks/pretrain_scorer.py [--questions N] [--epochs N] [--initial FILE] [--out FILE]

The shipped weights come from a default run, continued with `--initial FILE --questions 18000 --epochs 2 --seed 1000`.

The generator words its questions with each graph's vocabulary, but the scorer sees only the relations' names. It
thereby learns how far a paraphrase may be from a name. No question by a person is read.
"""

import argparse
import gc
import random
from itertools import batched

import torch
from safetensors.torch import load_file, save_file
from synthetic_graphs import build_synthetic_graphs

from kgebert.base.progress import show_progress
from kgebert.model.kgqa.learner import Learner
from kgebert.model.kgqa.question_builder import QuestionBuilder
from kgebert.model.kgqa.scorer import Scorer
from kgebert.model.kgqa.storage import PRETRAINED_WEIGHTS
from kgebert.model.kgqa.training_data import add_word_labels, build_generated_questions
from kgebert.model.kgqa.word_encoder import WordEncoder
from kgebert.model.settings import DEFAULT_TEXT_ENCODER

BATCH_SIZE = 16  # a batch comes from one graph
BATCHES_PER_UPDATE = 2
NEAR_MISS_FACTOR = 2
LEARNING_RATE = 3e-3
CONTINUATION_LEARNING_RATE = 1.5e-3
LOSS_SMOOTHING = 0.02


def build_corpus(encoder, question_count, seed):
    """Return a (QuestionBuilder, training questions) pair for each graph."""
    graphs = build_synthetic_graphs()
    corpus = []
    with show_progress("generate", len(graphs)) as advance:
        for index, (graph, vocabulary) in enumerate(graphs.values()):
            builder = QuestionBuilder(graph, encoder, {})
            count = question_count // len(graphs)
            corpus.append(
                (builder, build_generated_questions(builder, count, seed + index, vocabulary, NEAR_MISS_FACTOR))
            )
            advance()
    add_word_labels([question for _, questions in corpus for question in questions])
    return corpus


def train_scorer(scorer, corpus, epoch_count, seed, learning_rate, skips_search):
    generator = random.Random(seed)
    batches = []
    for _ in range(epoch_count):
        epoch = [
            (builder, batch)
            for builder, questions in corpus
            for batch in batched(generator.sample(questions, len(questions)), BATCH_SIZE)
        ]
        batches += generator.sample(epoch, len(epoch))
    updates = list(batched(batches, BATCHES_PER_UPDATE))
    learner = Learner(scorer, learning_rate, len(updates), seed)
    mean_loss = 0.0
    with show_progress("pretrain", len(updates)) as advance:
        for update in updates:
            mean_loss += LOSS_SMOOTHING * (learner.update(update, skips_search) - mean_loss)
            advance(1, f"loss {mean_loss:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=50_000)
    parser.add_argument("--word-epochs", type=int, default=1, help="first, on the word alignments alone")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--initial", help="continue from these weights, at a lower learning rate")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", default=PRETRAINED_WEIGHTS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    gc.disable()  # the corpus has millions of objects, and no cycles
    torch.manual_seed(arguments.seed)

    encoder = WordEncoder(DEFAULT_TEXT_ENCODER)
    corpus = build_corpus(encoder, arguments.questions, arguments.seed)
    scorer = Scorer(encoder.dimension, max(builder.schema.item_count for builder, _ in corpus))
    scorer.item_offsets.requires_grad_(False)
    if arguments.initial:
        scorer.load_state_dict(scorer.state_dict() | load_file(arguments.initial))
    else:
        train_scorer(scorer, corpus, arguments.word_epochs, arguments.seed, LEARNING_RATE, skips_search=True)
    learning_rate = CONTINUATION_LEARNING_RATE if arguments.initial else LEARNING_RATE
    train_scorer(scorer, corpus, arguments.epochs, arguments.seed + 1, learning_rate, skips_search=False)
    weights = {name: tensor.half() for name, tensor in scorer.state_dict().items() if name != "item_offsets"}
    save_file(weights, arguments.out)


if __name__ == "__main__":
    main()
