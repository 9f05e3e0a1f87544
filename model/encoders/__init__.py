"""Loads and runs pretrained transformer encoders."""
