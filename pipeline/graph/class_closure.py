"""Infers that an instance of a class is also an instance of its superclasses."""

import polars as pl


def infer_class_edges(class_edges: pl.DataFrame, subclass_edges: pl.DataFrame) -> pl.DataFrame:
    """Return the edges that `class_edges` lacks from each instance to every direct or indirect superclass.

    Args:
        class_edges: `head` is an instance and `tail` its class. Other columns are copied to the inferred edges.
        subclass_edges: `head` is a subclass of `tail`, with the same type of id. Cycles are allowed.
    """
    parents = subclass_edges.select(ancestor="head", parent="tail").unique(maintain_order=True)
    # Only classes that have instances are expanded, so a large taxonomy without instances costs nothing.
    frontier = class_edges.select("tail", ancestor="tail").unique(maintain_order=True)
    ancestors = frontier
    while not frontier.is_empty():
        frontier = (
            frontier.join(parents, "ancestor", maintain_order="left_right")
            .select("tail", ancestor="parent")
            .unique(maintain_order=True)
            .join(ancestors, ["tail", "ancestor"], how="anti", maintain_order="left")
        )
        ancestors = pl.concat([ancestors, frontier])
    return (
        class_edges.join(ancestors, "tail", maintain_order="left_right")
        .with_columns(tail="ancestor")
        .drop("ancestor")
        .unique(["head", "tail"], keep="first", maintain_order=True)
        .join(class_edges, ["head", "tail"], how="anti", maintain_order="left")
    )
