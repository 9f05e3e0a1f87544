"""Builds the small, seeded graphs of `synthetic_graphs.toml`, on whose generated questions the scorer is pretrained."""

import datetime
import re
import tomllib
from pathlib import Path
from random import Random

from kgebert.bundle.typed_graph import TypedGraph

Vocabulary = dict[str, list[str]]

_NAME_PART_PATTERN = re.compile(r"\{(\w+)\}")
_MAX_NAME_ATTEMPTS = 1000


def build_synthetic_graphs(seed: int = 0) -> dict[str, tuple[TypedGraph, Vocabulary]]:
    """Return each graph with the vocabulary that `generate_questions` takes."""
    data = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    name_parts = {part: text.split("/") if "/" in text else text.split() for part, text in data["names"].items()}
    return {
        name: _GraphBuilder(Random(f"{seed} {name}"), name_parts).build_graph(**declaration)
        for name, declaration in data["graphs"].items()
    }


class _GraphBuilder:
    def __init__(self, rng: Random, name_parts: dict[str, list[str]]) -> None:
        self._rng = rng
        self._name_parts = name_parts
        self._used_names: set[str] = set()
        self._members: dict[str, list[str]] = {}

    def build_graph(self, classes: str, relations: str, class_relation: str = "") -> tuple[TypedGraph, Vocabulary]:
        triples = []
        vocabulary: Vocabulary = {}
        class_nouns = {}
        for class_name, member_spec, nouns in _parse_rows(classes):
            self._members[class_name] = self._sample_members(member_spec)
            class_nouns[class_name] = _split_words(nouns)
            if class_relation:
                triples += [(member, class_relation, class_name) for member in self._members[class_name]]
                vocabulary[class_name] = list(class_nouns[class_name])

        for head_class, relation, tail_spec, wordings in _parse_rows(relations):
            for head in self._members[head_class]:
                triples += [(head, relation, tail) for tail in self._sample_tails(head, tail_spec)]
            words = vocabulary.setdefault(relation, [])
            words += _split_words(wordings)
            if not class_relation:  # people know what the nodes are called, although the graph does not say
                words += [f"a {noun}" for noun in class_nouns[head_class]]
                words += [f"*a {noun}" for noun in class_nouns.get(tail_spec.split()[0], ())]
        return TypedGraph.from_triples(triples), vocabulary

    def _sample_members(self, member_spec: str) -> list[str]:
        count, _, patterns = member_spec.partition(" ")
        if not count.isdigit():
            return member_spec.split("/")
        return [self._sample_name(patterns.split("/")) for _ in range(int(count))]

    def _sample_name(self, patterns: list[str]) -> str:
        for _ in range(_MAX_NAME_ATTEMPTS):
            name = _NAME_PART_PATTERN.sub(lambda match: self._sample_name_part(match[1]), self._rng.choice(patterns))
            if name.lower() not in self._used_names:
                self._used_names.add(name.lower())
                return name
        raise ValueError(f"the patterns {patterns} have too few distinct names")

    def _sample_name_part(self, part: str) -> str:
        if part == "number":
            return str(self._rng.randrange(100, 10_000))
        if part in ("Word", "word"):
            word = "".join(self._rng.choice(self._name_parts[syllable]) for syllable in ("onset", "middle", "ending"))
            return word.capitalize() if part == "Word" else word
        return self._rng.choice(self._name_parts[part])

    def _sample_tails(self, head: str, tail_spec: str) -> list[str]:
        rng = self._rng
        match tail_spec.split():
            case ["text", *_]:
                return [rng.choice(tail_spec.removeprefix("text ").split("/"))]
            case ["integer" | "year", low, high]:
                return [str(rng.randint(int(low), int(high)))]
            case ["rounded", low, high]:
                return [str(int(float(f"{int(low) * (int(high) / int(low)) ** rng.random():.3g}")))]
            case ["decimal", low, high]:
                return [f"{rng.uniform(float(low), float(high)):.1f}"]
            case ["date", low, high]:
                first, last = datetime.date(int(low), 1, 1), datetime.date(int(high), 12, 31)
                return [str(first + datetime.timedelta(rng.randint(0, (last - first).days)))]
            case ["time"]:
                return [f"{rng.randint(6, 21):02}:{rng.choice((0, 0, 0, 30)):02}"]
            case ["boolean"]:
                return [rng.choice(("true", "false"))]
            case [class_name, *counts]:
                members = [member for member in self._members[class_name] if member != head]
                min_count, max_count = map(int, counts or (1, 1))
                weights = [1 / (rank + 3) for rank in range(len(members))]  # some tails are much more frequent
                return list(dict.fromkeys(rng.choices(members, weights, k=rng.randint(min_count, max_count))))
        raise ValueError(f"the tail specification {tail_spec!r} is empty")


def _parse_rows(text: str) -> list[list[str]]:
    """A row is a line, with any indented lines after it."""
    return [[cell.strip() for cell in line.split("|")] for line in text.strip().replace("\n ", " ").splitlines()]


def _split_words(text: str) -> list[str]:
    return [" ".join(word.split()) for word in text.split(",") if word.strip()]
