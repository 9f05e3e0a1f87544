"""Reads question files in the common formats into one validated table."""
