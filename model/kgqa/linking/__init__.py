"""Finds the nodes and values that a question mentions."""
