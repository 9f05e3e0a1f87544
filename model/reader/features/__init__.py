"""The reader's input features besides the text."""
