"""The reader, which answers span and multiple-choice questions from text."""
