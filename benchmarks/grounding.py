"""Entity linking against a stock spaCy parse and PhraseMatcher, on one core.

python benchmarks/grounding.py SETTINGS WORKDIR

Uses the data.dev questions. The last table is for `ask`: one question at a time, with the feature extractor loaded.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import spacy
from measure import build_project_parser, print_table, time_call
from spacy.matcher import PhraseMatcher
from spacy.tokens import Doc
from threadpoolctl import threadpool_limits

import kgebert
from kgebert.bundle.schema import SCHEMAS
from kgebert.bundle.shard import Shard
from kgebert.pipeline.artifact_lookup import describe_features
from kgebert.pipeline.engine.shards import Executor, list_shard_names, map_shards
from kgebert.pipeline.graph.alias_index import AliasIndex
from kgebert.pipeline.inference_features import FeatureExtractor
from kgebert.pipeline.io.input_paths import resolve_paths
from kgebert.pipeline.linking.alias_matcher import MAX_WORDS, match_aliases
from kgebert.pipeline.linking.entity_linker import SpacyEntityLinker
from kgebert.pipeline.linking.spacy_parser import SpacyParser
from kgebert.pipeline.questions.reader import build_single_question


def read_attributes(docs, names):
    return dict(zip(names, np.concatenate([doc.to_array(list(names)) for doc in docs]).T.copy(), strict=True))


def compare_stage(project, model, texts):
    def parse_with_spacy(batch_size):
        return list(spacy.load(model, exclude=["ner", "senter"]).pipe(texts, batch_size=batch_size))

    questions = project.directory("questions", "dev")
    index_directory = project.directory("index")
    with tempfile.TemporaryDirectory() as output_directory:
        create_linker = partial(SpacyEntityLinker, index_directory, model)
        _, kgebert_seconds = time_call(
            lambda: map_shards("", create_linker, [questions], Path(output_directory), Executor(), True)
        )
    rows = [{"what": "ground stage", "seconds": kgebert_seconds}]
    for size in (32, 256):
        docs, seconds = time_call(lambda: parse_with_spacy(size))  # noqa: B023
        rows.append(
            {
                "what": f"stock parse, batches of {size}",
                "seconds": seconds,
                "times the stage": seconds / kgebert_seconds,
            }
        )
    _, attributes = SpacyParser(model).compute_attributes(texts)
    expected = read_attributes(docs, ("IDX", "ORTH", "TAG", "POS", "HEAD", "DEP", "LEMMA"))
    is_different = np.any([attributes[name] != values for name, values in expected.items()], axis=0)
    rows[0]["tokens that differ"] = int(is_different.sum())
    print_table(f"{len(texts):,} distinct texts, {sum(map(len, docs)):,} tokens", rows)


def compare_matchers(index_directory, parser, texts):
    docs = list(parser.nlp.pipe(texts, batch_size=32))
    vocab = parser.nlp.vocab
    alias_index, setup_seconds = time_call(lambda: AliasIndex.open(index_directory))
    names = alias_index.names.ids

    def build_phrase_matchers():
        matchers = [PhraseMatcher(vocab, attr=attribute) for attribute in ("LOWER", "LEMMA")]
        for name in names.to_pylist():
            words = [word for word in name.split("_") if word]
            if len(words) <= MAX_WORDS:
                pattern = [Doc(vocab, words, lemmas=words)]
                for matcher in matchers:
                    matcher.add(name, pattern)
        return matchers

    baseline_matchers, baseline_setup_seconds = time_call(build_phrase_matchers)

    def match_documents():
        attributes = read_attributes(docs, ("IDX", "LENGTH", "POS", "ORTH", "LEMMA", "IS_STOP", "IS_PUNCT", "IS_SPACE"))
        return match_aliases(
            alias_index.table, *parser.build_tokens(np.cumsum([0, *map(len, docs)], dtype=np.int32), attributes)
        )

    (mentions, offsets), kgebert_seconds = min(
        (time_call(match_documents) for _ in range(5)), key=lambda result: result[1]
    )
    rows = [{"who": "kgebert: surface and lemma", "set-up s": setup_seconds, "seconds": kgebert_seconds}]
    for name, matchers in (
        ("PhraseMatcher: surface alone", baseline_matchers[:1]),
        ("PhraseMatcher: surface and lemma", baseline_matchers),
    ):
        seconds = min(time_call(lambda: [matcher(doc) for doc in docs for matcher in matchers])[1] for _ in range(5))  # noqa: B023
        rows.append(
            {
                "who": name,
                "set-up s": baseline_setup_seconds * len(matchers) / 2,
                "seconds": seconds,
                "ratio": seconds / kgebert_seconds,
            }
        )
    for doc_index, doc in enumerate(docs):
        actual = {
            (start, end, names[id].as_py()) for start, end, id in mentions[offsets[doc_index] : offsets[doc_index + 1]]
        }
        for span in baseline_matchers[0](doc, as_spans=True):
            has_content = any(not (token.is_stop or token.is_punct) for token in span)
            is_space_separated = all(token.whitespace_ for token in span[:-1]) and all(token.is_alpha for token in span)
            if has_content and is_space_separated and (span.start_char, span.end_char, span.label_) not in actual:
                raise SystemExit(f"only PhraseMatcher finds {span.label_} in {doc.text!r}")
    print_table(f"{len(names):,} concepts, from parsed documents to mentions", rows)


def compare_single_questions(project, model, pairs):
    directories = {stage: project.directory(stage) for stage in ("index", "glove", "transe", "deepwalk")}
    settings = project.settings
    description = describe_features(directories, settings.data, settings.entities, settings.paths)
    extractor = FeatureExtractor(directories, model, description, set(SCHEMAS) - {"question_answers"})
    nlp = spacy.load(model, exclude=["ner", "senter"])
    extractor_times = []
    spacy_times = []
    for question, context in pairs:
        (shard,) = build_single_question(question, context, []).iter_shards()
        extractor_times.append(time_call(lambda: extractor(shard))[1])  # noqa: B023
        spacy_times.append(time_call(lambda: list(nlp.pipe([context, question])))[1])  # noqa: B023
    warm_up = len(pairs) // 16
    extractor_ms, spacy_ms = (
        1000 * sum(times[warm_up:]) / len(times[warm_up:]) for times in (extractor_times, spacy_times)
    )
    row = {"graph side with its parse, ms": extractor_ms, "stock parse, ms": spacy_ms, "ratio": extractor_ms / spacy_ms}
    print_table("one question", [row])


def main():
    parser = build_project_parser(__doc__)
    arguments = parser.parse_args()
    project = kgebert.Project(arguments.config, workdir=arguments.workdir)
    project.ground("Loads the kernels.")
    (model,) = resolve_paths(project.settings.data, "spacy_model")
    questions = project.directory("questions", "dev")
    shards = [Shard.read(questions / name, "paragraphs", "questions") for name in list_shard_names(questions)]
    texts = list(
        dict.fromkeys(text for shard in shards for table in shard.tables.values() for text in table["text"].to_pylist())
    )
    pairs = {
        shard["paragraphs"]["text"][row["paragraph"]].as_py(): row["text"]
        for shard in shards
        for row in shard["questions"].to_pylist()
    }
    with threadpool_limits(1):
        compare_single_questions(project, model, [(question, context) for context, question in pairs.items()][:160])
        compare_stage(project, model, texts)
        compare_matchers(project.directory("index"), SpacyParser(model), texts)


if __name__ == "__main__":
    main()
