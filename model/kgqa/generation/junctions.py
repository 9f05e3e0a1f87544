"""Extends an edge through a junction node, such as an order line, which English does not mention."""

from ....bundle.typed_graph import NodeKind
from .context import GenerationContext
from .graph_sampler import Edge

_MAX_JUNCTION_LINKS = 3
_SKIP_PROBABILITY = 0.75  # for a junction node with a name, which a question can also mention
_NAME_SAMPLE_SIZE = 3


def skip_junction(context: GenerationContext, edge: Edge) -> Edge:
    """Return `edge` with a second link if its target is a junction node, and else unchanged."""
    sampler = context.sampler
    if sampler.get_kind(edge.target) != NodeKind.ENTITY:
        return edge
    has_name = bool(context.names.list_typable(edge.target))
    if has_name and not (_leads_to_junction_rows(context, edge.path[0]) and context.sample_boolean(_SKIP_PROBABILITY)):
        return edge
    links = [link for link in _list_node_links(context, edge.target) if link != sampler.invert_link(edge.path[0])]
    if not links:
        return edge
    second_edge = sampler.sample_edge_from(edge.target, context.rng.choice(links))
    end_types = sampler.get_type(edge.subject), sampler.get_type(second_edge.target)
    has_leaf_end = sampler.is_leaf(edge.subject) or sampler.is_leaf(second_edge.target)
    if has_name and (has_leaf_end or context.vocabulary.list_direct_links(*end_types)):
        return edge
    return Edge(edge.subject, edge.path + second_edge.path, second_edge.target)


def _list_node_links(context: GenerationContext, node: int) -> list[int]:
    """Return the forward links of `node` that lead to no number, date, time or boolean."""
    sampler = context.sampler
    return [
        link for link in sampler.list_links(node) if sampler.is_forward(link) and context.vocabulary.is_node_link(link)
    ]


def _leads_to_junction_rows(context: GenerationContext, link: int) -> bool:
    """Whether the targets of `link` are numbered rows with a few foreign keys, to which nothing else refers."""
    sampler = context.sampler
    targets = sampler.list_targets(link)[:_NAME_SAMPLE_SIZE]
    if sampler.is_forward(link) or not all(context.names.list_all(target)[0][-1:].isdigit() for target in targets):
        return False
    keys = _list_node_links(context, targets[0])
    is_referenced = not all(map(sampler.is_forward, sampler.list_links(targets[0])))
    return len(keys) <= _MAX_JUNCTION_LINKS and sampler.is_functional(tuple(keys)) and not is_referenced
