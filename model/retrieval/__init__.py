"""Retrieves graph paths for a question, and verbalizes them as facts."""
