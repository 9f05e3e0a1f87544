"""Derives ids and names from IRIs."""

from urllib.parse import unquote

import polars as pl

OBO_NAMESPACE = "http://purl.obolibrary.org/obo/"
RELATIVE_BASE = "relative:/"  # the base IRI while a file is parsed, so that relative IRIs stay relative


def extract_local_name(iri: pl.Expr) -> pl.Expr:
    """Return the last segment of `iri`, or the whole page title of a DBpedia or Wikipedia IRI, such as `AC/DC`."""
    # A title that has a slash is recognized by its upper-case first letter: `/resource/person/17` is a path.
    page_title = iri.str.extract(r"^https?://[^/]+/(?:resource|wiki)/(\p{Lu}[^#]*/[^#]*\p{L}[^#/]*)$")
    last_segment = iri.str.extract(r"([^/#]+)[/#]*$").str.replace(r"^urn:.*:", "")
    return pl.coalesce(page_title, last_segment, iri)


def shorten_iri(iri: pl.Expr) -> pl.Expr:
    """Return the node id for `iri`. An OBO term gets the id that it has in an OBO file, such as `GO:0008150`."""
    return iri.str.strip_prefix(RELATIVE_BASE).str.replace(f"^{OBO_NAMESPACE}([A-Za-z]+)_([^/#]+)$", "${1}:${2}")


def build_iri_names(iris: pl.Series) -> pl.DataFrame:
    """Return the columns id (the IRI) and name (its local name, percent-decoded and with spaces for underscores)."""
    names = iris.to_frame("id").with_columns(name=extract_local_name(pl.col("id")))
    encoded_names = names["name"].filter(names["name"].str.contains("%", literal=True)).unique()
    decoded_name = pl.col("name").replace({name: unquote(name) for name in encoded_names})
    return names.with_columns(decoded_name.str.replace_all("_", " ", literal=True))
