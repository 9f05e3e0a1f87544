"""Words, dependency parses and question-choice pairs as flat arrays."""
