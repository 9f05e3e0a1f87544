"""The words for one graph: the unambiguous wordings of each link between two types, and the nouns for each type."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cache, cached_property, lru_cache

from ....base.errors import KgebertError
from ....bundle.typed_graph import NodeKind
from ...retrieval.relation_phrases import PREPOSITIONS, find_verb_base, parse_class_name, split_name
from ..query import RelationPath
from .graph_sampler import Edge, GraphSampler
from .lexicon import Category, Section, load_lexicon
from .node_names import NodeNames
from .relation_wordings import collect_wordings
from .wordings import Form, Source, Wording, collect_stems, derive_passives, parse_wording

_KIND_SECTIONS: dict[NodeKind, Section] = {
    NodeKind.NUMBER: "number", NodeKind.DATE: "date", NodeKind.TIME: "time", NodeKind.BOOLEAN: "boolean",
}  # fmt: skip
_LINK_FORMS = (Form.NOUN, Form.VERB, Form.COPULA, Form.POSSESSIVE, Form.COMPOUND)
_MIN_YEAR, _MAX_YEAR = 1000, 2100
_DOMINANCE_RATIO = 4  # of edge counts, above which a link is the default one between two types
_NODE_CACHE_SIZE = 1 << 16
_VOTE_WEIGHTS = {Source.NAME: 5, Source.VOCABULARY: 10}  # any other source has 1
_MIN_VOTE_FRACTION = 0.45  # of the best noun's votes


class GraphVocabulary:
    def __init__(self, sampler: GraphSampler, names: NodeNames, user_words: Mapping[str, Sequence[str]]) -> None:
        self._sampler = sampler
        self._names = names
        self._relations = sampler.graph.adjacency.relations
        self.lexicon = load_lexicon()
        class_names = [name for node in names.class_nodes for name in names.list_all(node)]
        self.class_nouns = set(map(_parse_class_noun, class_names))
        self._class_noun_heads = Counter(noun.rpartition(" ")[2] for noun in self.class_nouns)
        self._user_words = _index_user_words(
            user_words, self._relations["names"] + self._relations["labels"] + class_names
        )
        # The methods below are memoized per instance.
        self.get_section = cache(self._infer_section)
        self.list_section_links = cache(self._find_section_links)
        self.get_link_wordings = cache(self._collect_link_wordings)
        self.get_attribute_wordings = cache(self._select_attribute_wordings)
        self.get_class_nouns = cache(self._collect_class_nouns)
        self._guess_nouns = lru_cache(_NODE_CACHE_SIZE)(self._vote_on_nouns)
        self.list_direct_links = cache(self._find_direct_links)
        self.get_category = lru_cache(_NODE_CACHE_SIZE)(self._infer_category)
        self.list_neutral_words = cache(self._select_neutral_words)
        self.has_head_noun = cache(self._match_head_noun)
        self._get_request_wordings = cache(self._select_request_wordings)
        self._get_path_wordings = cache(self._select_path_wordings)
        self._get_wording_owners = cache(self._index_wording_owners)

    def get_edge_wordings(self, edge: Edge) -> list[Wording]:
        get_type = self._sampler.get_type
        subject_type, target_type = get_type(edge.subject), get_type(edge.target)
        wordings = self._get_path_wordings(edge.path, subject_type, target_type)
        if len(edge.path) == 1:
            is_forward = self._sampler.is_forward(edge.path[0])
            record, link = (
                (edge.subject, edge.path[0]) if is_forward else (edge.target, self._sampler.invert_link(edge.path[0]))
            )
            requests = self._get_request_wordings(link, get_type(record))
            if requests and self._names.list_all(record)[0][-1:].isdigit():
                wordings = wordings + (requests if is_forward else [wording.invert() for wording in requests])
        if subject_type != target_type and self._is_default_path(edge.path, subject_type, target_type):
            return wordings + self._list_implicit_wordings(edge)
        return wordings

    def get_guessed_nouns(self, node: int) -> list[str]:
        """Return the nouns that the most links of `node`, which has no class, suggest for their subjects."""
        return self._guess_nouns(tuple(self._sampler.list_links(node)))

    def is_node_link(self, link: int) -> bool:
        """Whether neither end of `link` is a number, a date, a time or a boolean."""
        return self.get_section(link) == self.get_section(self._sampler.invert_link(link)) == "link"

    def list_role_nouns(self, link: int) -> list[Wording]:
        """Return the nouns that `link` gives its subjects, as the inverse of `director` gives "director"."""
        return [wording for wording in self.get_link_wordings(link) if wording.form is Form.NOUN and wording.is_inverse]

    @cached_property
    def _meaningful_stems(self) -> set[str]:
        """The stems of the words for the graph's relations, classes and booleans."""
        texts = [" ".join(split_name(label)) for label in self._relations["labels"]]
        texts += [noun.text for node in self._names.class_nodes for noun in self.get_class_nouns(node)]
        texts += [word.text for link in self.list_section_links("boolean") for word in self.get_link_wordings(link)]
        return collect_stems(texts)

    def _select_neutral_words(self, list_name: str) -> list[str]:
        return [
            word
            for word in self.lexicon.word_lists[list_name]
            if self._meaningful_stems.isdisjoint(collect_stems([word])) and not self._names.find_nodes(word)
        ]

    def _match_head_noun(self, link: int, list_name: str) -> bool:
        """Whether the name of `link` is a noun for its targets whose last word is in the word list `list_name`."""
        wording = self.get_link_wordings(link)[0]
        is_target_noun = wording.form is Form.NOUN and not wording.is_inverse
        return is_target_noun and wording.text.rpartition(" ")[2] in self.lexicon.word_lists[list_name]

    def _select_request_wordings(self, link: int, record_type: int) -> list[Wording]:
        """Return verbs like "filed" if `link` is the only one from `record_type` to a customer or a similar role."""
        if not self.has_head_noun(link, "requester_nouns"):
            return []
        links = self._sampler.get_type_links(record_type)
        if any(other != link and self.has_head_noun(other, "requester_nouns") for other in links):
            return []
        used_verbs = {wording.text for other in links for wording in self.get_link_wordings(other)}
        verbs = [verb for verb in self.lexicon.word_lists["request_verbs"] if verb not in used_verbs]
        wordings = [Wording(Form.VERB, verb, True, True, Source.LEXICON) for verb in verbs]
        return wordings + derive_passives(wordings)

    def _list_user_words(self, names: Sequence[str]) -> list[str]:
        return [word for key in dict.fromkeys(map(_normalize_key, names)) for word in self._user_words.get(key, ())]

    def _find_section_links(self, section: Section) -> list[int]:
        links = self._sampler.links
        return [link for link in links if self._sampler.is_forward(link) and self.get_section(link) == section]

    def _infer_section(self, link: int) -> Section:
        """A number is a date if its relation's name suggests one and all sampled values could be years."""
        if not self._sampler.is_forward(link):
            return "link"
        section = _KIND_SECTIONS.get(self._sampler.get_target_kind(link), "link")
        if section != "number":
            return section
        values = self._sampler.graph.values[self._sampler.list_targets(link)]
        if ((values < _MIN_YEAR) | (values > _MAX_YEAR)).any():
            return section
        words = split_name(self._relations["labels"][link])
        has_participle = any(find_verb_base(word)[1] in ("past", "participle") for word in words)
        return "date" if has_participle or {*words} & {*self.lexicon.word_lists["year_words"]} else section

    def _collect_link_wordings(self, link: int) -> list[Wording]:
        if not self._sampler.is_forward(link):
            return [wording.invert() for wording in self.get_link_wordings(self._sampler.invert_link(link))]
        label = self._relations["labels"][link]
        user_words = self._list_user_words([self._relations["names"][link], label])
        description = self._sampler.graph.relation_descriptions.get(link, "")
        return collect_wordings(label, self.get_section(link), user_words, description)

    def _collect_class_nouns(self, class_node: int) -> list[Wording]:
        names = self._names.list_all(class_node)
        nouns = dict.fromkeys(map(_parse_class_noun, self._names.list_typable(class_node) or names), Source.NAME)
        for word in self._list_user_words(names):
            if not parse_wording(word, Source.VOCABULARY):  # a marked word is for a relation of the same name
                nouns.setdefault(parse_class_name(word), Source.VOCABULARY)
        noun = next(iter(nouns))
        head_noun = noun.rpartition(" ")[2]
        if self._class_noun_heads[head_noun] == 1 and PREPOSITIONS.isdisjoint(noun.split()):
            nouns.setdefault(head_noun, Source.LEXICON)
        for synonym in self.lexicon.class_synonyms.get(noun, ()):
            if synonym not in self._class_noun_heads and synonym not in self.class_nouns:
                nouns.setdefault(synonym, Source.LEXICON)
        return [Wording(Form.NOUN, noun, source=source) for noun, source in nouns.items()]

    def _vote_on_nouns(self, links: tuple[int, ...]) -> list[str]:
        votes: Counter[str] = Counter()
        for link in links:
            for wording in self.get_link_wordings(link):
                if wording.form is Form.SUBJECT_NOUN and not wording.is_inverse:
                    votes[wording.text] += _VOTE_WEIGHTS.get(wording.source, 1)
        min_votes = _MIN_VOTE_FRACTION * max(votes.values(), default=0)
        return [noun for noun, count in votes.most_common() if count > min_votes]

    def _infer_category(self, node: int) -> Category:
        """The first noun decides if the lexicon knows it, and else the majority of the others."""
        node_type = self._sampler.get_type(node)
        if node_type >= 0:
            nouns = [wording.text for wording in self.get_class_nouns(node_type)]
        else:
            role_nouns = [wording.text for wording in self.list_role_nouns(~node_type)[:1]]
            nouns = role_nouns + self.get_guessed_nouns(node)
        categories = list(map(self.lexicon.get_category, nouns)) or ["thing"]
        if categories[0] != "thing" or len(categories) == 1:
            return categories[0]
        category, count = Counter(categories[1:]).most_common(1)[0]
        return category if 2 * count > len(categories) - 1 else "thing"

    def _index_wording_owners(self, node_type: int) -> dict[object, list[tuple[int, Wording]]]:
        owners: dict[object, list[tuple[int, Wording]]] = {}
        for link in self._sampler.get_type_links(node_type):
            for wording in self.get_link_wordings(link):
                owners.setdefault(wording.key, []).append((link, wording))
        return owners

    def _list_rival_links(self, wording: Wording, link: int, subject_type: int) -> list[int]:
        """Return the other links of `subject_type` whose claim to `wording` is as good as that of `link`."""
        if wording.source is Source.NAME:
            return []
        return [
            rival_link
            for rival_link, rival in self._get_wording_owners(subject_type).get(wording.key, ())
            if rival_link not in (link, self._sampler.invert_link(link))
            and (rival.source, rival.entry_index) <= (wording.source, wording.entry_index)
        ]

    def _select_attribute_wordings(self, link: int, subject_type: int) -> list[Wording]:
        def is_ambiguous(wording: Wording) -> bool:
            rivals = self._list_rival_links(wording, link, subject_type)
            return any(wording.form is Form.NOUN or self.get_section(rival) != "link" for rival in rivals)

        return [
            wording
            for wording in self.get_link_wordings(link)
            if wording.form is Form.UNIT or not is_ambiguous(wording)
        ]

    def _is_ambiguous_link_wording(self, wording: Wording, link: int, subject_type: int, target_type: int) -> bool:
        """The target's type tells two verbs apart, but "the city of X" has no target."""
        rivals = self._list_rival_links(wording, link, subject_type)
        if wording.form is Form.NOUN and not wording.is_inverse:
            return bool(rivals)
        return any(target_type in self._sampler.get_target_types(rival) for rival in rivals)

    def _select_path_wordings(self, path: RelationPath, subject_type: int, target_type: int) -> list[Wording]:
        """Return the unambiguous wordings of `path` between the two types."""
        if len(path) > 1:
            wordings = list(self._list_junction_wordings(path))
        else:
            inverse = self._sampler.invert_link(path[0])
            wordings = [
                wording
                for wording in self.get_link_wordings(path[0])
                if not self._is_ambiguous_link_wording(wording, path[0], subject_type, target_type)
                and not self._is_ambiguous_link_wording(wording.invert(), inverse, target_type, subject_type)
            ]
        return [wording for wording in wordings if wording.form in _LINK_FORMS]

    def _list_junction_wordings(self, path: RelationPath) -> Iterator[Wording]:
        """The junction node stands for the subject in the second link's wordings, and for the target in the first's."""
        for index, link in enumerate(path):
            for wording in self.get_link_wordings(link):
                names_junction = wording.form is Form.NOUN and wording.is_inverse == bool(index)
                if not (names_junction and wording.text in self.class_nouns):
                    yield wording

    def _find_direct_links(self, subject_type: int, target_type: int) -> list[int]:
        sampler = self._sampler
        links = {link for link in sampler.get_type_links(subject_type) if target_type in sampler.get_target_types(link)}
        for link in sampler.get_type_links(target_type):
            if subject_type in sampler.get_target_types(link):
                links.add(sampler.invert_link(link))
        return sorted(links)

    def _is_default_path(self, path: RelationPath, subject_type: int, target_type: int) -> bool:
        rivals = [link for link in self.list_direct_links(subject_type, target_type) if (link,) != path]
        edge_counts = self._sampler.edge_counts
        return all(edge_counts[path[0]] >= _DOMINANCE_RATIO * edge_counts[rival] for rival in rivals)

    def _list_implicit_wordings(self, edge: Edge) -> list[Wording]:
        """The end with fewer nodes contains or owns the other, as a country does its cities."""
        sampler = self._sampler
        if sampler.subject_counts[edge.path[0]] >= sampler.subject_counts[sampler.invert_link(edge.path[-1])]:
            category = self.get_category(edge.target)
            # A genre can precede a noun, as in "jazz albums", but a thing with properties of its own cannot.
            allows_compound = category != "thing" or not any(map(sampler.is_forward, sampler.list_links(edge.target)))
            wordings = self.lexicon.implicit_wordings[category]
            return [wording for wording in wordings if allows_compound or wording.form is not Form.COMPOUND]
        wordings = self.lexicon.implicit_wordings[self.get_category(edge.subject)]
        inverses = [wording.invert() for wording in wordings if wording.form in (Form.VERB, Form.COPULA)]
        return [*inverses, Wording(Form.POSSESSIVE, "", source=Source.IMPLICIT)]


def _index_user_words(user_words: Mapping[str, Sequence[str]], known_names: list[str]) -> dict[str, list[str]]:
    known_keys = set(map(_normalize_key, known_names))
    index: dict[str, list[str]] = {}
    for name, words in user_words.items():
        if _normalize_key(name) not in known_keys:
            raise KgebertError(f"the vocabulary names {name!r}, which is no relation or class of the graph")
        index.setdefault(_normalize_key(name), []).extend(word.strip() for word in words if re.search(r"\w|#", word))
    return index


def _normalize_key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _parse_class_noun(name: str) -> str:
    """Of alternatives like "City/Town", take the first. A path or an IRI starts in lower case."""
    return parse_class_name(name.partition("/")[0] if name[:1].isupper() else name)
