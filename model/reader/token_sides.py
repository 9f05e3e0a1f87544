"""The values of a token's `side`, which names the text of its window that the token comes from."""

SPECIAL, QUESTION, PARAGRAPH, FACTS = range(4)
