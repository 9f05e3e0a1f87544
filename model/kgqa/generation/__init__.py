"""Generates questions, with their queries, from a graph."""
