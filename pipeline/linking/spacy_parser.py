"""spaCy's parse of many texts, as columns."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...base.errors import KgebertError
from ...base.ragged import compute_offsets, compute_segment_ids
from ...bundle.schema import TOKEN
from ..graph.names import split_camel_case
from .alias_matcher import CONTENT, FUNCTION_WORD, LEMMA_FORM, SEPARATOR, Tokens

# Small enough for a batch's activations to stay in the processor's cache.
_CHARACTERS_PER_BATCH = 8000
_HYPHENS = ("-", "‐", "‑", "_")
# The attributes that the attribute ruler and the lemmatizer do not change.
_FIXED_ATTRIBUTES = ("IDX", "LENGTH", "HEAD", "IS_STOP", "IS_PUNCT", "IS_SPACE")


class ParsedTexts(NamedTuple):
    tokens: Tokens
    forms: list[str]  # indexed by tokens.form_ids
    token_column: pa.ListArray  # a list of TOKEN for each text


class SpacyParser:
    def __init__(self, model_directory: Path) -> None:
        import spacy

        from .spacy_lemmatizer import CachedLemmatizer
        from .spacy_transitions import TransitionParser

        try:
            self.nlp = spacy.load(model_directory, exclude=["ner", "senter"])
        except (OSError, ValueError) as error:
            raise KgebertError(f"{model_directory}: not a spaCy model ({str(error).splitlines()[0]})") from None
        if not {"parser", "lemmatizer"} <= set(self.nlp.pipe_names):
            raise KgebertError(f"{model_directory}: this spaCy model lacks a parser or a lemmatizer")
        _select_numpy_blas(self.nlp)
        # Faster equivalents of the last components. If they do not support the pipeline, spaCy runs its own.
        self.lemmatizer = self.transition_parser = None
        self.replaced_components: list[str] = []
        if CachedLemmatizer.supports_pipeline(self.nlp):
            self.lemmatizer = CachedLemmatizer(self.nlp)
            self.replaced_components = self.nlp.pipe_names[-2:]
            name, parser = self.nlp.pipeline[-3]
            if TransitionParser.supports_component(parser):
                self.transition_parser = TransitionParser(parser)
                self.replaced_components.append(name)

    def __call__(self, texts: Sequence[str]) -> ParsedTexts:
        offsets, attributes = self.compute_attributes(texts)
        tokens, forms = self.build_tokens(offsets, attributes)
        relative_heads = attributes["HEAD"]
        indices_in_text = np.arange(len(relative_heads)) - np.repeat(tokens.offsets[:-1], np.diff(tokens.offsets))
        heads = (relative_heads.astype(np.int64) + indices_in_text).astype(np.int32)
        lemmas = pa.array(forms, pa.string()).take(tokens.form_ids[:, LEMMA_FORM])
        dependency_labels = self._decode_labels(attributes["DEP"])
        pos_tags = self._decode_labels(attributes["POS"])
        fields = [tokens.starts, tokens.ends, heads, dependency_labels, pos_tags, lemmas]
        token_column = pa.ListArray.from_arrays(tokens.offsets, pa.StructArray.from_arrays(fields, fields=list(TOKEN)))
        return ParsedTexts(tokens, forms, token_column)

    def compute_attributes(self, texts: Sequence[str]) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Return token offsets of shape (texts + 1,), and spaCy's attributes by name, each of shape (tokens,)."""
        from spacy.attrs import IDS

        from .spacy_lemmatizer import STATE_ATTRIBUTES

        names = (*STATE_ATTRIBUTES, *_FIXED_ATTRIBUTES)
        attribute_ids = [IDS[name] for name in names]
        doc_arrays = []
        for batch in _iter_batches(texts):
            docs = list(self.nlp.pipe(batch, batch_size=len(batch), disable=self.replaced_components))
            if self.transition_parser:
                self.transition_parser(docs)
            doc_arrays += [doc.to_array(attribute_ids) for doc in docs]
        rows = np.concatenate(doc_arrays)
        token_counts = np.array([len(array) for array in doc_arrays])
        if self.lemmatizer:
            state_columns = slice(len(STATE_ATTRIBUTES))
            rows[:, state_columns] = self.lemmatizer(rows[:, state_columns], compute_segment_ids(token_counts))
        return compute_offsets(token_counts).astype(np.int32), dict(zip(names, rows.T.copy(), strict=True))

    def build_tokens(self, offsets: np.ndarray, attributes: Mapping[str, np.ndarray]) -> tuple[Tokens, list[str]]:
        """Convert the result of `compute_attributes` to the `tokens` and `forms` of `match_aliases`."""
        from spacy.symbols import NOUN, PROPN

        pos = attributes["POS"]
        # spaCy's stop list holds nouns too, such as "name", "part" and "side".
        is_function_word = attributes["IS_PUNCT"] | (attributes["IS_STOP"] & (pos != NOUN) & (pos != PROPN))
        categories = np.where(is_function_word, FUNCTION_WORD, CONTENT).astype(np.int8)
        starts = attributes["IDX"].astype(np.int32)
        ends = (attributes["IDX"] + attributes["LENGTH"]).astype(np.int32)
        hyphen_hashes = np.array([self.nlp.vocab.strings[hyphen] for hyphen in _HYPHENS], np.uint64)
        is_hyphen = np.isin(attributes["ORTH"], hyphen_hashes)
        categories[(attributes["IS_SPACE"] > 0) | (is_hyphen & (np.roll(ends, 1) == starts))] = SEPARATOR

        encoded_forms = pa.array(np.r_[attributes["ORTH"], attributes["LEMMA"]]).dictionary_encode()
        surface_ids, lemma_ids = encoded_forms.indices.to_numpy().reshape(2, -1)
        forms = self._decode_hashes(encoded_forms.dictionary)
        loose_ids = np.arange(len(forms), dtype=np.int32)
        for form_id, form in enumerate(forms.copy()):
            # spaCy leaves the period on an initial, also where it ends the sentence: "vitamin C."
            loose_form = form.replace(".", "") if form[:1].isupper() and form[-1] == "." else split_camel_case(form)
            if loose_form != form:
                loose_ids[form_id] = len(forms)
                forms.append(loose_form)
        form_ids = np.column_stack([surface_ids, lemma_ids, loose_ids[surface_ids]])
        return Tokens(offsets, starts, ends, categories, form_ids), forms

    def _decode_labels(self, hashes: np.ndarray) -> pa.StringArray:
        encoded = pa.array(hashes).dictionary_encode()
        return pa.array(self._decode_hashes(encoded.dictionary), pa.string()).take(encoded.indices)

    def _decode_hashes(self, hashes: pa.Array) -> list[str]:
        return list(map(self.nlp.vocab.strings.__getitem__, hashes.to_numpy().tolist()))


def _select_numpy_blas(nlp: Any) -> None:
    """Replace BLIS, which falls back to plain C on processors that it does not know. Other pipelines keep theirs."""
    from thinc.api import Model, NumpyOps

    ops = NumpyOps(use_blis=False)
    for _, component in nlp.pipeline:
        if isinstance(network := getattr(component, "model", None), Model):
            for layer in network.walk():
                if type(layer.ops) is NumpyOps:  # not on a GPU or on Accelerate
                    layer.ops = ops


def _iter_batches(texts: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    character_count = 0
    for text in texts:
        batch.append(text)
        character_count += len(text)
        if character_count >= _CHARACTERS_PER_BATCH:
            yield batch
            batch = []
            character_count = 0
    if batch:
        yield batch
