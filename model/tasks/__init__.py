"""The metrics and prompts of each task: span, choice and graph."""
