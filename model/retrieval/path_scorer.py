"""Scores the paths from a question to its choices. It is trained on the gold labels alone, before the reader.

A choice's weight is 1 plus the weights of its paths. Normalized over the question, that is the choice's probability,
and the choice's heaviest paths are its facts.
"""

import copy
import hashlib
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from safetensors.torch import save_file
from torch import nn

from ...base.ragged import compute_offsets, compute_segment_ids, concatenate_ranges
from ...bundle.bundle import Bundle
from ...bundle.shard import Shard, compute_question_offsets
from ..array_cache import load_cached_arrays
from ..device import set_torch_threads
from ..input_spec import InputSpec
from ..safetensors_io import load_weights
from ..text.word_pairs import WH_WORDS
from .path_features import FEATURE_NAME, NUMERIC_FEATURE_COUNT, REQUIRED_TABLES, PathFeatures, compute_path_features
from .verbalizer import Fact, Verbalizer

WEIGHTS_FILE = "facts.safetensors"
FACTS_PER_CHOICE = 2  # in the reader's input
_HIDDEN_SIZE = 48
_MAX_LOG_WEIGHT = 30
_BATCH_SIZE = 64
_MIN_STEPS_PER_EPOCH = 8
_LEARNING_RATE = 1e-2
_WEIGHT_DECAY = 0.05
_EPOCHS = 10
_MAX_TRAINING_QUESTIONS = 20_000
_VALIDATION_DIVISOR = 10  # one question in this many selects the epoch
_MIN_FACT_PROBABILITY = 0.01  # a path with less of its question's total weight is not relevant
_INFERENCE_BATCH_SIZE = 1024  # paths whose activations fit in the CPU cache


class PathScorer(nn.Module):
    def __init__(self, input_spec: InputSpec) -> None:
        super().__init__()
        self.input_spec = input_spec
        self.is_trained = False
        # The three categorical features share one embedding table.
        self.category_offsets = torch.arange(3) * (input_spec.slot_count + 1)
        category_count = int(self.category_offsets[2]) + len(WH_WORDS) + 1
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(0)
            self.codes = nn.EmbeddingBag(category_count, _HIDDEN_SIZE, mode="sum")
            self.values = nn.Linear(NUMERIC_FEATURE_COUNT, _HIDDEN_SIZE)
            self.out = nn.Linear(_HIDDEN_SIZE, 1)
            nn.init.normal_(self.codes.weight, std=0.1)
        for weight in self.out.parameters():
            nn.init.zeros_(weight)

    def forward(self, categorical: np.ndarray, numeric: np.ndarray) -> torch.Tensor:
        """Map (paths, 3) and (paths, NUMERIC_FEATURE_COUNT) features to (paths,) positive weights."""
        features = torch.from_numpy(numeric).to(self.out.weight.dtype)
        category_ids = torch.from_numpy(categorical) + self.category_offsets
        hidden = (self.codes(category_ids) + self.values(features)).relu()
        log_weights = self.out(hidden)[:, 0] + features[:, 0]
        return log_weights.clamp(max=_MAX_LOG_WEIGHT).exp()

    def save(self, directory: Path) -> None:
        save_file({name: weight.clone() for name, weight in self.state_dict().items()}, directory / WEIGHTS_FILE)

    def load(self, directory: Path) -> "PathScorer":
        load_weights(self, directory / WEIGHTS_FILE)
        self.is_trained = True
        return self

    def compute_fingerprint(self) -> str:
        weights = b"".join(weight.numpy().tobytes() for weight in self.state_dict().values())
        settings = repr((self.input_spec.wording, self.input_spec.scrambled)).encode()
        return hashlib.sha256(weights + settings).hexdigest()

    def add_facts_table(self, shard: Shard) -> Shard:
        """Add the table `facts`: for each choice, its facts as `text`, and its probability as `opinion`."""
        paths, path_probabilities, choice_probabilities = self._score_paths(shard)
        choice_facts = self._verbalize_by_choice(shard, paths, path_probabilities)
        texts = [" ".join(fact["text"] for fact in facts) for facts in choice_facts]
        if FEATURE_NAME in self.input_spec.scrambled:
            texts = [texts[row] for row in np.random.default_rng(0).permutation(len(texts))]
        return shard | Shard({"facts": pa.table({"text": texts, "opinion": choice_probabilities})})

    def get_choice_facts(self, shard: Shard) -> list[list[Fact]]:
        """Return, for each choice, the facts in the reader's input."""
        paths, path_probabilities, _ = self._score_paths(shard)
        return self._verbalize_by_choice(shard, paths, path_probabilities)

    def rank_facts(self, shard: Shard, top: int, templates: Mapping[str, str]) -> list[list[Fact]]:
        """Return up to `top` facts for each question. `templates` is facts.wording."""
        paths, probabilities, _ = self._score_paths(shard)
        verbalizer = Verbalizer(shard.required_concepts.names, self.input_spec.wording, templates)
        offsets = np.searchsorted(paths.rows, compute_question_offsets(shard))
        return _select_top_facts(verbalizer, paths, probabilities, offsets, top, _MIN_FACT_PROBABILITY)

    def _verbalize_by_choice(self, shard: Shard, paths: PathFeatures, probabilities: np.ndarray) -> list[list[Fact]]:
        offsets = np.searchsorted(paths.rows, np.arange(len(shard["questions"]) + 1))
        verbalizer = Verbalizer(shard.required_concepts.names, self.input_spec.wording, {})
        return _select_top_facts(verbalizer, paths, probabilities, offsets, FACTS_PER_CHOICE, 0)

    @torch.inference_mode()
    def _score_paths(self, shard: Shard) -> tuple[PathFeatures, np.ndarray, np.ndarray]:
        """Return the paths, and the (paths,) and (choices,) probabilities, both normalized within each question."""
        paths = compute_path_features(shard, self.input_spec)
        question_offsets = compute_question_offsets(shard)
        # Rounded from double precision, so that no tie is broken by a path's index in its batch.
        float64_scorer = copy.deepcopy(self).double()
        splits = range(_INFERENCE_BATCH_SIZE, len(paths.rows), _INFERENCE_BATCH_SIZE)
        batch_weights = map(float64_scorer, np.split(paths.categorical, splits), np.split(paths.numeric, splits))
        path_weights = torch.cat(list(batch_weights)).float().numpy()
        choice_weights = np.bincount(paths.rows, path_weights, question_offsets[-1]) + 1
        totals = np.repeat(np.add.reduceat(choice_weights, question_offsets[:-1]), np.diff(question_offsets))
        return paths, path_weights / totals[paths.rows], choice_weights / totals

    def fit(self, bundle: Bundle, validation_mask: np.ndarray) -> None:
        """Train on the questions outside `validation_mask`. Every seed and variant shares the cached result."""
        key = (bundle.hash_content(), self.input_spec.wording, np.flatnonzero(validation_mask).tolist())
        dtypes = {"scorer": np.dtype("f4")}
        arrays = load_cached_arrays(key, dtypes, lambda _: [{"scorer": self._train_weights(bundle, validation_mask)}])
        nn.utils.vector_to_parameters(torch.tensor(arrays["scorer"]), self.parameters())
        self.is_trained = True

    @set_torch_threads(1)  # so the weights are the same for any --jobs
    def _train_weights(self, bundle: Bundle, excluded_mask: np.ndarray) -> np.ndarray:
        """Return the flattened weights of the epoch with the lowest loss on the scorer's own validation split."""
        dataset = _TrainingSet(bundle, self.input_spec)
        rng = np.random.default_rng(0)
        is_usable = (dataset.gold_choices >= 0) & ~excluded_mask[: len(dataset.gold_choices)]
        indices = rng.permutation(np.flatnonzero(is_usable))
        validation_indices, train_indices = np.split(indices, [len(indices) // _VALIDATION_DIVISOR])
        steps_per_epoch = max(len(train_indices) // _BATCH_SIZE, min(len(train_indices), _MIN_STEPS_PER_EPOCH))
        optimizer = torch.optim.AdamW(self.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
        best_loss = np.inf
        best_weights = nn.utils.parameters_to_vector(self.parameters())
        for epoch in range(_EPOCHS if len(train_indices) else 0):
            optimizer.param_groups[0]["lr"] = _LEARNING_RATE * (1 - epoch / _EPOCHS)
            for batch in np.array_split(rng.permutation(train_indices), steps_per_epoch):
                optimizer.zero_grad()
                dataset.compute_loss(self, batch).backward()
                optimizer.step()
            with torch.no_grad():
                loss = float(dataset.compute_loss(self, validation_indices)) if len(validation_indices) else 0
            if loss <= best_loss:
                best_loss = loss
                best_weights = nn.utils.parameters_to_vector(self.parameters())
        return best_weights.detach().numpy()


def build_path_scorer(input_spec: InputSpec) -> PathScorer | None:
    """Return an untrained scorer, or None if the reader does not use the `facts` feature."""
    return PathScorer(input_spec) if FEATURE_NAME in input_spec.inputs else None


class _TrainingSet:
    """The concatenated path features of the first shards, up to about _MAX_TRAINING_QUESTIONS questions."""

    def __init__(self, bundle: Bundle, input_spec: InputSpec) -> None:
        chunks = []
        question_count = 0
        for shard in bundle.iter_shards("train", "paragraphs", "questions", *REQUIRED_TABLES):
            paths = compute_path_features(shard, input_spec)
            question_offsets = compute_question_offsets(shard)
            choice_counts = np.diff(question_offsets)
            is_gold = shard["questions"]["answers"].combine_chunks().value_lengths().fill_null(0).to_numpy() > 0
            choice_indices = concatenate_ranges(0, choice_counts)
            gold_choices = np.maximum.reduceat(np.where(is_gold, choice_indices, -1), question_offsets[:-1])
            path_counts = np.bincount(paths.rows, minlength=len(is_gold))
            chunks.append((paths.categorical, paths.numeric, path_counts, choice_counts, gold_choices))
            question_count += len(gold_choices)
            if question_count >= _MAX_TRAINING_QUESTIONS:
                break
        columns = map(np.concatenate, zip(*chunks, strict=True))
        self.categorical, self.numeric, self.path_counts, self.choice_counts, self.gold_choices = columns
        self.path_offsets = compute_offsets(self.path_counts)
        self.choice_offsets = compute_offsets(self.choice_counts)

    def compute_loss(self, scorer: PathScorer, question_indices: np.ndarray) -> torch.Tensor:
        """Return the mean negative log-likelihood of the gold choices."""
        choice_counts = self.choice_counts[question_indices]
        choice_rows = concatenate_ranges(self.choice_offsets[question_indices], choice_counts)
        path_counts = self.path_counts[choice_rows]
        path_indices = concatenate_ranges(self.path_offsets[choice_rows], path_counts)
        path_weights = scorer(self.categorical[path_indices], self.numeric[path_indices])
        choice_weights = _sum_tensor_segments(path_weights, path_counts) + 1
        totals = _sum_tensor_segments(choice_weights, choice_counts)
        gold_weights = choice_weights[compute_offsets(choice_counts)[:-1] + self.gold_choices[question_indices]]
        return (totals / gold_weights).log().mean()


def _sum_tensor_segments(values: torch.Tensor, sizes: np.ndarray) -> torch.Tensor:
    return torch.zeros(len(sizes)).index_add(0, torch.from_numpy(compute_segment_ids(sizes)), values)


def _select_top_facts(
    verbalizer: Verbalizer,
    paths: PathFeatures,
    probabilities: np.ndarray,
    offsets: np.ndarray,
    top: int,
    min_probability: float,
) -> list[list[Fact]]:
    """Return up to `top` distinct facts for each segment of `paths` that `offsets` delimits."""
    order = np.lexsort((-probabilities, compute_segment_ids(np.diff(offsets))))

    def iter_scored_paths(indices: np.ndarray) -> Iterator[tuple]:
        kept = indices[probabilities[indices] >= min_probability].tolist()
        return ((float(probabilities[index]), paths.get_hops(index)) for index in kept)

    return [
        verbalizer.verbalize_distinct_paths(iter_scored_paths(order[start:end]), top)
        for start, end in pairwise(offsets.tolist())
    ]
