"""Code shared by every layer: errors, atomic file writes, progress, hashing, settings and array operations."""
