"""All small graphs up to isomorphism, for claims that are checked exhaustively."""

from functools import cache

lazy import networkx as nx

from mplecheck.model import Model


@cache
def _load_graph_atlas() -> list[tuple[Model, bool]]:
    graphs = [graph for graph in nx.graph_atlas_g() if graph.number_of_edges()]
    return [(Model(nx.to_numpy_array(graph)), nx.is_connected(graph)) for graph in graphs]


def list_all_graphs() -> list[Model]:
    """Return the 1,245 graphs with at least one edge and at most 7 vertices."""
    return [graph for graph, _ in _load_graph_atlas()]


def list_connected_graphs() -> list[Model]:
    """Return the 142 connected graphs on 2 to 6 vertices."""
    return [graph for graph, is_connected in _load_graph_atlas() if is_connected and graph.n <= 6]
