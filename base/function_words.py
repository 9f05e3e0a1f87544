"""English stop lists. Stored alias indexes and readers depend on their exact members, so they must not change."""


def _parse_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_SHARED_WORDS = _parse_words(
    """a about also am an and any are as at be been being but by can could did do does each for from had has have he
    her him his how i if in into is it its me might my of on or our she should so some such than that the their
    them then there these they this those to us was we were what when where which who whom whose why with would
    you your"""
)
# For the aliases of a graph's concepts.
ALIAS_FUNCTION_WORDS = _SHARED_WORDS | _parse_words(
    "after all before both here hers no nor not off out over too under up very while"
)
# For the features of a question. Negations, and words such as "before", are content words there.
QUESTION_FUNCTION_WORDS = _SHARED_WORDS | _parse_words("another done having many may much must other s shall will")
