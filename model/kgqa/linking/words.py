"""Splits questions and names into words, and normalizes the words for comparison."""

import re
import unicodedata

from ...text import word_pairs
from ..mention import Word

AUXILIARY_VERBS = ("is", "are", "was", "were", "do", "does", "did")
# The words that a query need not explain. Negations, comparisons, "or", "other", "each" and "many" are content words.
FUNCTION_WORDS = (word_pairs.FUNCTION_WORDS - {"or", "other", "another", "each", "many", "much", "s"}) | frozenset(
    "'s 're 've 'll 'd 'm ca wo all please whats whos wheres".split()  # noqa: SIM905
)

# `\w` does not match combining marks: accents, and the vowel signs of Hebrew, Arabic, Indic and Thai scripts.
_ALPHANUMERIC = r"[\w\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0dff\u0e00-\u0eff\u3099\u309a]"
_CLITIC = r"(?:s|re|ve|ll|d|m)\b"
_WORD_PATTERN = re.compile(
    rf"""
      \w++(?=[\s?]|\Z)                                    # the common case, first for speed
    | [<>!=]=|[<>=≤≥≠&]
    | (?<=\w)n't\b | (?=\w++')\w+?(?=n't\b)              # do, n't
    | (?<=[\w.+])'{_CLITIC}
    | [^\W\d](?:\.[^\W\d]\b)+\.?                         # U.S., p.m.
    | \d+(?:[-/]\d+){{2,}}\b                             # 2004-05-06
    | (?:[^\W\d]{{1,3}}-|[^\W\d]\*)(?![\w*-])            # O-, A*
    | (?:(?<![\w%+.-])-?[$€£¥₹]?\.?(?=\d))?              # a sign, a currency symbol or a decimal point
      \w{_ALPHANUMERIC}*
      (?:(?:(?<=\d)(?:[.:/](?=\d)|,(?=\d{{3}}(?!\d)))|'(?!{_CLITIC})){_ALPHANUMERIC}+)*   # 3.15, 1,000, O'Brien
      (?:[+\#]+(?!\w)|(?<=\d)%)?                         # C++, 50%
    """,
    re.VERBOSE | re.IGNORECASE,
)
_NEWLINE_OR_WORD_PATTERN = re.compile(r"\n|" + _WORD_PATTERN.pattern, _WORD_PATTERN.flags)
_PUNCTUATION_TABLE = str.maketrans("_’‘ʼ‐‑−", " '''---")  # one character each, so offsets stay valid
_LETTER_TABLE = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "þ": "th", "ð": "d"})
_ACCENT_PATTERN = re.compile(r"[\u0300-\u036f]")
_INSIGNIFICANT_PATTERN = re.compile(r"[.',](?:(?<=[^\W\d]\.)|(?<=\w')|(?<=,))")


def split_words(question: str) -> list[Word]:
    """Return the words of `question`. Punctuation is no word, unless it changes the meaning, as in -40, O+ or `<`."""
    text = question.translate(_PUNCTUATION_TABLE)
    return [Word(match[0], *match.span()) for match in _WORD_PATTERN.finditer(text)]


def normalize_word(text: str) -> str:
    """Return `text` in lower case, without accents, inner apostrophes, abbreviation periods or digit grouping."""
    if not text.isascii():
        text = _ACCENT_PATTERN.sub("", unicodedata.normalize("NFKD", text).casefold()).translate(_LETTER_TABLE)
    return _INSIGNIFICANT_PATTERN.sub("", text.lower()).replace("&", "and")


def tokenize_name(name: str) -> list[str]:
    """Return the normalized words of `name`."""
    return tokenize_lines(name).split()


def tokenize_lines(text: str) -> str:
    """Return the normalized words and the newlines of `text`, joined by spaces."""
    return normalize_word(" ".join(_NEWLINE_OR_WORD_PATTERN.findall(text.translate(_PUNCTUATION_TABLE))))


def is_function_word(word: Word) -> bool:
    return word.text.lower() in FUNCTION_WORDS
