"""Ablation studies that measure the effect of the knowledge graph."""
