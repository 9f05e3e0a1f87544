"""Stages, their directories, parallel execution over shards, and cleaning."""
