"""A paragraph's entities, and the pairs of them that its dependency parse relates."""

from typing import NamedTuple

from ..graph.names import normalize_text

_NOMINAL_TAGS = {"NOUN", "PROPN", "NUM"}
_SUBJECT_LABELS = {"nsubj", "nsubjpass"}
_MODIFIER_LABELS = {"compound", "nummod"}


class DependencyParse(NamedTuple):
    """The fields of one text's tokens, as lists. The names are those of the TOKEN schema."""

    start: list[int]
    end: list[int]
    head: list[int]
    dep: list[str]
    pos: list[str]
    lemma: list[str]


class ParagraphGraph(NamedTuple):
    entities: list[str]
    spans: list[tuple[int, int]]  # the character offsets of each entity's first occurrence
    token_entities: list[int]  # each token's entity index, or -1
    edges: list[tuple[int, int]]  # (governing entity, dependent entity), each pair once


def build_paragraph_graph(text: str, parse: DependencyParse) -> ParagraphGraph:
    """An entity is a noun, name or number with the compounds and numbers just before it; equal names are one entity.

    Each is linked to the entity that governs it. A clause is represented by its subject, so an object links to the
    subject, and "the tower of the castle" links tower to castle.
    """
    entity_indices: dict[str, int] = {}
    spans = []
    roots = []
    token_entities = [-1] * len(parse.head)
    for first, root in _find_noun_phrases(text, parse):
        modifiers = text[parse.start[first] : parse.start[root]]
        last_word = parse.lemma[root] if parse.pos[root] == "NOUN" else text[parse.start[root] : parse.end[root]]
        name = "_".join(normalize_text(modifiers + last_word).replace("-", " ").split())
        if not name:
            continue
        if name not in entity_indices:
            entity_indices[name] = len(entity_indices)
            spans.append((parse.start[first], parse.end[root]))
        token_entities[first : root + 1] = [entity_indices[name]] * (root + 1 - first)
        roots.append(root)

    representatives = token_entities.copy()  # the entity that represents each token, or -1
    for root in roots:
        if parse.dep[root] in _SUBJECT_LABELS and representatives[parse.head[root]] < 0:
            representatives[parse.head[root]] = token_entities[root]
    edges: dict[frozenset[int], tuple[int, int]] = {}
    for root in roots:
        entity = token_entities[root]
        ancestor = root
        while representatives[ancestor] in (-1, entity) and parse.head[ancestor] != ancestor:
            ancestor = parse.head[ancestor]
        governor = representatives[ancestor]
        if governor < 0:  # a sentence without a nominal subject is represented by its first entity
            representatives[ancestor] = entity
        elif governor != entity:
            edges.setdefault(frozenset((governor, entity)), (governor, entity))
    return ParagraphGraph(list(entity_indices), spans, token_entities, list(edges.values()))


def _find_noun_phrases(text: str, parse: DependencyParse) -> list[tuple[int, int]]:
    """Return the indices of the first and the last token of each entity, in text order."""
    phrases = []
    root = len(parse.head) - 1
    while root >= 0:
        first = root
        if parse.pos[root] in _NOMINAL_TAGS:
            for token in range(root - 1, -1, -1):
                if parse.dep[token] in _MODIFIER_LABELS and token < parse.head[token] <= root:
                    first = token
                elif text[parse.start[token] : parse.end[token]].strip() not in ("-", ""):
                    break
            phrases.append((first, root))
        root = first - 1
    return phrases[::-1]
