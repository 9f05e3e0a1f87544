"""Inference for the route models of format version 2. Nothing trains such a model any more."""
