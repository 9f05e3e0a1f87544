"""The knowledge graph: reading, merging and indexing."""
