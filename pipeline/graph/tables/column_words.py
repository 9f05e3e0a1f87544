"""Splits the names of tables and columns into words, and lists the words that schema inference relies on."""

import re
from collections.abc import Collection

from ....base.inflection import singularize_noun

Words = tuple[str, ...]


def _parse_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ID_SUFFIXES = ("id", "uuid", "guid", "pk", "fk", "key")  # in order of preference for a table's key
CODE_SUFFIXES = ("code", "number", "no", "num", "nr", "ref")  # of a key, or of an ordinary value
KEY_SUFFIXES = (*ID_SUFFIXES, *CODE_SUFFIXES)
NAME_WORDS = _parse_word_set("name nombre nom nome naam")
# A column that has one of these words holds codes, even if they consist of digits.
CODE_WORDS = _parse_word_set("zip zipcode postcode postal postalcode phone telephone fax isbn sku ean upc barcode ssn")
MEASURE_WORDS = _parse_word_set(
    """age amount balance cost count day days duration height length level month num number points position price qty
    quantity rank rate salary score size total units value weight wins year discount goals stock order"""
)
# References to a row of the same table. A manager is in the same table only if that is a table of people.
HIERARCHY_WORDS = _parse_word_set(
    "parent previous prev next predecessor successor sequel reply father mother spouse mentor prerequisite"
)
MANAGER_WORDS = _parse_word_set("reports manager mgr supervisor boss")
STAFF_ROLES = MANAGER_WORDS | _parse_word_set("rep representative agent clerk salesperson cashier assignee head lead")
PERSON_ROLES = STAFF_ROLES | _parse_word_set(
    """by author director actor writer creator reporter reviewer follower followee followed friend sender recipient
    captain advisor adviser instructor teacher coach doctor editor approver"""
)
# A column that has one of these words refers to some table, although it does not name it.
ROLE_WORDS = (
    HIERARCHY_WORDS
    | PERSON_ROLES
    | _parse_word_set(
        """owner source target src dst from to via origin destination home away winner loser buyer seller child start
        end subject object tail"""
    )
)
# Without a suffix such as `id`, these are as likely to name a position, a score or an amount.
AMBIGUOUS_ROLE_WORDS = _parse_word_set("start end lead head tail home away target next previous prev child")
STAFF_CLASSES = _parse_word_set("employee emp staff worker agent")
PERSON_CLASSES = STAFF_CLASSES | _parse_word_set(
    """person user member player author writer actor artist teacher professor instructor faculty doctor physician nurse
    coach driver officer"""
)

# Words that names such as `unitprice` are split into, beside the tables' own nouns. Some databases fold names' case.
_SCHEMA_WORDS = (
    frozenset((*KEY_SUFFIXES, "name"))
    | MEASURE_WORDS - {"age"}  # which also ends words such as percentage
    | ROLE_WORDS
    | _parse_word_set(
        """account active address at bill billing birth buy category check city code comment company composer contact
        country created credit customer date death department description detail due each email employee end
        extension first full group hire home image in invoice is item job last limit line list max media min on order
        ordered page paid payment per phone postal product purchase quantity region release rep required sale sales
        scale ship shipped shipping start state status support tax text time title track type unit updated user
        vendor username network inactive"""
    )
)
_WORD_BOUNDARY = re.compile(r"[^\w%#]+|_|(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2}|Id\b)")


def split_words(name: str, known_nouns: Collection[str] | None = None) -> Words:
    """Return the lower-case words of `name`. With `known_nouns`, a name without separators or case is segmented."""
    words = tuple(filter(None, map(str.lower, _WORD_BOUNDARY.split(name))))
    if len(words) == 1 and known_nouns is not None:
        return _segment_compound(words[0], _SCHEMA_WORDS.union(known_nouns)) or words
    return words or (name.strip(),)


def _segment_compound(text: str, vocabulary: Collection[str]) -> Words | None:
    """Return the fewest words of `vocabulary`, in the singular or plural, that `text` consists of, or None."""
    segmentations: dict[int, Words] = {0: ()}  # prefix length -> its words
    for end in range(1, len(text) + 1):
        candidates = [
            (*words, text[start:end])
            for start, words in segmentations.items()
            if text[start:end] in vocabulary or (end - start > 4 and singularize_noun(text[start:end]) in vocabulary)
        ]
        if candidates:
            segmentations[end] = min(candidates, key=len)
    return segmentations.get(len(text))


def strip_key_suffix(words: Words) -> Words:
    """Return `words` without a final `id`, `code` or the like, or else without a leading `id` or `fk`."""
    if words[-1] in KEY_SUFFIXES:
        return words[:-1]
    return words[1:] if words[0] in ("id", "fk") else words


def is_abbreviation(word: str, noun: str) -> bool:
    """Return whether `word` could abbreviate `noun`, as emp does employee and dept does department."""
    if len(word) < 3:
        return False
    return noun.startswith(word) or (len(word) == 4 and noun.startswith(word[:3]) and noun.endswith(word[3]))
