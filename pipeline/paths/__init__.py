"""Top-k path search between concepts."""
