"""Builds well-formed questions that the graph cannot answer."""

import re
from dataclasses import replace
from functools import cache, cached_property

from ....base.inflection import pluralize_noun
from ....bundle.typed_graph import NodeKind
from ...retrieval.relation_phrases import split_name
from ..query import StartAtClass
from .attribute_conditions import Attribute
from .clauses import Condition
from .context import GenerationContext
from .description_sampler import DescriptionSampler
from .entity_phrases import mention_node
from .frames import QuestionFrames
from .lexicon import Entry, Section
from .nouns import choose_noun
from .templates import SamplingError, choose_item, choose_key
from .wordings import ADJECTIVE_FORMS, Form, Wording, collect_stems

_SUPERLATIVE_PATTERN = re.compile(r"\bthe (?=[a-z]+est\b|most\b|least\b)")
_ATTRIBUTE_SECTION_WEIGHTS: dict[Section, float] = {"number": 3.0, "date": 2.0, "boolean": 1.0}
_SECTION_KINDS = {"number": NodeKind.NUMBER, "date": NodeKind.NUMBER, "boolean": NodeKind.BOOLEAN}
_SECTION_VALUE_RANGES = {"number": (2, 300), "date": (1950, 2024), "boolean": (0, 1)}
_NESTED_PROBABILITY = 0.3  # of a missing relation as the last step of a chain
_MAX_TRIGGERS = 3  # an entry's first triggers are the ones with the narrowest meaning


class UnanswerableQuestions:
    def __init__(self, context: GenerationContext, descriptions: DescriptionSampler, frames: QuestionFrames) -> None:
        self._context = context
        self._descriptions = descriptions
        self._frames = frames
        self._lexicon = context.vocabulary.lexicon
        self._list_absent_entries = cache(self._find_absent_entries)

    def sample_unknown_relation(self) -> str:
        """Put a relation that the graph lacks where one of its own would be: "Who translated X?"."""
        context, sampler = self._context, self._context.sampler
        node, link = self._descriptions.sample_subject_link()
        edge = sampler.sample_edge_from(node, link)
        categories = [context.vocabulary.get_category(end) for end in (node, edge.target)]
        options = [
            wordings
            for entry in self._list_absent_entries("link")
            for wordings in (entry.wordings, [wording.invert() for wording in entry.wordings])
            if self._fits_categories(wordings, *categories)
        ]
        wordings = choose_item(context.rng, options)
        wordings = [wording for wording in wordings if wording.form is not Form.SUBJECT_NOUN]
        if context.sample_boolean(_NESTED_PROBABILITY):
            inner_link = sampler.choose_link(edge.target, [sampler.invert_link(link)])
            inner = self._descriptions.sample_description(edge.target, inner_link, depth=2)
            condition = self._descriptions.build_nested(edge, inner, wordings)
            return self._frames.render_selection(self._descriptions.start_description(node, condition)).text
        condition = self._descriptions.links.build_named(edge, wordings)
        return self._render_with_condition(node, condition)

    def sample_unknown_attribute(self) -> str:
        context = self._context
        node, link = self._descriptions.sample_subject_link()
        section = choose_key(context.rng, _ATTRIBUTE_SECTION_WEIGHTS)
        category = context.vocabulary.get_category(node)
        entries = [
            entry for entry in self._list_absent_entries(section) if self._fits_categories(entry.wordings, category)
        ]
        value, peer_value = (float(context.rng.randint(*_SECTION_VALUE_RANGES[section])) for _ in range(2))
        wordings = [wording for wording in choose_item(context.rng, entries).wordings if wording.form is not Form.UNIT]
        attribute = Attribute(link, section, _SECTION_KINDS[section], wordings, value, peer_value)
        if section != "boolean" and context.sample_boolean(0.5):
            return self._frames.render_lookup(self._frames.sample_subject(node, link), attribute).text
        condition = self._descriptions.attributes.sample_condition(attribute, node, allows_superlative=True)
        return self._render_with_condition(node, condition)

    def sample_unknown_modifier(self) -> str:
        """Extend an answerable question with an adjective or a phrase that nothing in the graph expresses."""
        table = self._context.rng.choice(("unknown_adjective", "unknown_phrase"))
        description = self._descriptions.sample_description(*self._descriptions.sample_subject_link())
        if description.is_single and not description.superlative:
            raise SamplingError
        text = self._choose_absent_word(f"{table}s")
        description.conditions.append(Condition(table, (), description.conditions[0].link, slots={"text": text}))
        description.requires_noun = True
        return self._frames.render_selection(description).text

    def sample_unknown_class(self) -> str:
        description = self._descriptions.sample_description(*self._descriptions.sample_subject_link())
        if not isinstance(description.noun.start, StartAtClass):
            raise SamplingError
        noun = description.noun._replace(text=self._choose_absent_word("unknown_nouns"))
        return self._frames.render_selection(replace(description, noun=noun, requires_noun=True)).text

    def sample_unknown_name(self) -> str:
        """Replace a name in an answerable question by an invented one, or by a longer name that contains it."""
        context = self._context
        text = (self._frames.sample_selection if context.sample_boolean(0.7) else self._frames.sample_lookup)().text
        name = choose_item(context.rng, list(context.mentioned_names.values()))
        slots: dict[str, str | bool] = {"name": name, "is_number": name.isdigit()}
        new_name = context.grammar.expand_rule("unanswerable", "name", slots)
        new_name = new_name.lower() if name.islower() else new_name
        new_text, replacement_count = re.subn(rf"(?<!\w){re.escape(name)}(?!\w)", lambda _: new_name, text)
        if replacement_count != 1 or context.names.find_nodes(new_name):
            raise SamplingError
        return new_text

    def sample_unknown_operator(self) -> str:
        """Ask for what no query can compute: a median, or the second largest."""
        context = self._context
        if context.sample_boolean(0.4):
            return context.grammar.expand_rule("total", "unsupported", self._frames.sample_measured_set()[1])
        node, attribute = self._frames.sample_attribute("number", "date")
        condition = self._descriptions.attributes.build_superlative(attribute)
        text = self._render_with_condition(node, condition)
        rank = context.grammar.expand_rule("unanswerable", "rank", {})
        ranked_text, replacement_count = _SUPERLATIVE_PATTERN.subn(f"the {rank} ", text)
        if replacement_count != 1:
            raise SamplingError
        return ranked_text

    def sample_explanation_request(self) -> str:
        """Ask why or how, or for an opinion, about something that the graph has."""
        node, _ = self._descriptions.sample_subject_link()
        if self._context.sample_boolean(0.3):
            verification = self._frames.sample_verification().text
            if not verification.startswith(("is ", "was ", "does ", "did ")):
                raise SamplingError
            return f"why {verification}"
        noun = choose_noun(self._context, node).text
        slots = {"name": mention_node(self._context, node).text, "noun": noun, "nouns": pluralize_noun(noun)}
        return self._context.grammar.expand_rule("unanswerable", "explanation", slots)

    def sample_off_topic(self) -> str:
        text = self._context.grammar.expand_rule("unanswerable", "off_topic", {})
        stems = collect_stems([re.sub(r"\b\w{1,4}\b", "", text)])
        if stems & self._graph_stems:
            raise SamplingError
        return text

    def list_missing_verbs(self) -> set[str]:
        """Return the base forms of the lexicon's verbs for what an agent does, whose relations the graph lacks."""
        known_stems = self._graph_stems | collect_stems(self._lexicon.word_lists["vague_words"])
        verbs: set[str] = set()
        for entry in self._lexicon.entries["link"]:
            synonyms = (wording.text for wording in entry.wordings if wording.form is not Form.SUBJECT_NOUN)
            if self._paraphrase_stems["link"].isdisjoint(collect_stems(synonyms)):
                verbs.update(
                    wording.text for wording in entry.triggers if wording.is_inverse and wording.form is Form.VERB
                )
        return {verb for verb in verbs if " " not in verb and known_stems.isdisjoint(collect_stems([verb]))}

    def _render_with_condition(self, node: int, condition: Condition) -> str:
        context = self._context
        if not condition.is_superlative and context.sample_boolean(0.12):
            return self._frames.render_verification(node, condition).text
        if context.sample_boolean(0.75):
            description = self._descriptions.start_description(node, condition)
        else:
            link = context.sampler.choose_link(node)
            description = self._descriptions.sample_description(node, link, depth=1, allows_superlative=False)
            description.conditions.append(condition)
        return self._frames.render_selection(description).text

    def _fits_categories(self, wordings: list[Wording], subject_category: str, target_category: str = "") -> bool:
        """Whether the nouns that `wordings` suggest for each end agree with the category of that end."""
        for is_inverse, category in ((False, subject_category), (True, target_category)):
            nouns = [
                wording.text
                for wording in wordings
                if wording.form is Form.SUBJECT_NOUN and wording.is_inverse == is_inverse
            ]
            if category and category not in (set(map(self._lexicon.get_category, nouns)) or {"thing"}):
                return False
        return True

    @cached_property
    def _graph_stems(self) -> set[str]:
        """The stems of the words in the names of the graph's relations and classes."""
        vocabulary = self._context.vocabulary
        labels = self._context.graph.adjacency.relations["labels"]
        class_nouns = [
            noun.text for node in self._context.names.class_nodes for noun in vocabulary.get_class_nouns(node)
        ]
        return collect_stems([*(" ".join(split_name(label)) for label in labels), *class_nouns])

    @cached_property
    def _paraphrase_stems(self) -> dict[Section, set[str]]:
        """By section, the stems of the words in all the wordings of the graph's relations."""
        vocabulary = self._context.vocabulary
        return {
            section: collect_stems(
                wording.text
                for link in vocabulary.list_section_links(section)
                for wording in vocabulary.get_link_wordings(link)
            )
            for section in self._lexicon.entries
        }

    def _find_absent_entries(self, section: Section) -> list[Entry]:
        """Return the entries of `section` that share no stem with the graph, each without its vaguer wordings."""
        stems = self._paraphrase_stems
        # A place of birth does not tell when someone was born, but a date of birth tells the age.
        related_sections = ("number", "date", "time") if section == "date" else tuple(stems)
        present_stems = set().union(*(stems[other] for other in related_sections))
        present_stems |= set() if section == "date" else self._graph_stems
        vague_stems = collect_stems(self._lexicon.word_lists["vague_words"])
        entries = []
        for entry in self._lexicon.entries[section]:
            synonyms = entry.wordings if section == "link" else entry.triggers
            synonym_stems = collect_stems(wording.text for wording in synonyms if wording.form is not Form.SUBJECT_NOUN)
            if synonym_stems & present_stems or collect_stems([entry.triggers[0].text]) & vague_stems:
                continue
            wordings = entry.triggers[:_MAX_TRIGGERS]
            wordings += [wording for wording in entry.wordings if wording.form in ADJECTIVE_FORMS]
            wordings = [wording for wording in wordings if _has_only_new_stems(wording, present_stems | vague_stems)]
            if wordings:
                nouns = [wording for wording in entry.wordings if wording.form is Form.SUBJECT_NOUN]
                entries.append(Entry(entry.triggers, wordings + nouns))
        return entries

    def _choose_absent_word(self, list_name: str) -> str:
        word = self._context.choose_word(list_name)
        stems = collect_stems([word])
        is_present = any(stems & present for present in (self._graph_stems, *self._paraphrase_stems.values()))
        if is_present or any(map(self._context.names.find_nodes, {word, word.rpartition(" ")[2]})):
            raise SamplingError
        return word


def _has_only_new_stems(wording: Wording, known_stems: set[str]) -> bool:
    stems = collect_stems([wording.text])
    return bool(stems) and stems.isdisjoint(known_stems)
