"""Reads relational tables as a graph: a row is a node, a column a property, and a foreign key an edge."""
