"""Reading and working out, in the background, what later pages will need."""

from collections.abc import Iterator

from lc_ray.explorer import concept_page
from lc_ray.explorer.views import Place, Views


def steps(views: Views) -> Iterator[object]:
    """Prepare a run's pages in the order of need, and yield after each step so that the caller can stop."""
    index = views.index
    layers = list(reversed(views.layers.values()))
    yield views.concepts(Place(layer=layers[0].number))
    yield views.overview
    yield index.words.of_occurrence
    yield index.excerpts
    yield index.words_like("")
    for layer in layers:
        yield layer.concepts.portraits([0])
    index.excerpts.read_all()
    yield index.explainer
    for layer in layers:
        if layer.has_tree:
            yield layer.nodes
        if layer.has_vectors:
            yield layer.geometry
    for layer in layers:
        if layer.has_vectors:
            yield layer.points
        if layer.has_tree:
            for stretch in layer.large_nodes():
                yield layer.nodes.portraits([stretch])
                if stretch.size >= concept_page.HUGE_NODE:
                    node = layer.nodes.tree.number_of(stretch)
                    yield concept_page.concept(views, Place(layer=layer.number, node=node, relatives=False))
