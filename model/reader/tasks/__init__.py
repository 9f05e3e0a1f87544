"""How the reader windows, scores and decodes the questions of each task."""
