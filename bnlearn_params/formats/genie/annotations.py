"""The parts of an XDSL file that are for people, most of which stand under ``extensions``."""

from collections.abc import Iterator

from bnlearn_params.formats.annotating import Annotator
from bnlearn_params.formats.xml_tree import Element

_WINDOW_GAP = 120.0
"""The space between the diagrams of two submodels, in GeNIe's pixels."""


def annotate(annotator: Annotator, root: Element) -> None:
    annotator.note_network_name(root.attributes.get("id", ""))
    annotator.note("other fields", any(x.tag not in ("nodes", "dynamic") for x in root.children))
    for node in (node for group in root.find_all("nodes") for node in group.children):
        annotator.note("deterministic nodes", node.tag == "deterministic")
        annotator.note("properties", node.find_all("property"))
    top = 0.0
    for extensions in root.find_all("extensions"):
        for window in _windows(extensions):
            top = _annotate_window(annotator, window, top)


def _windows(element: Element) -> Iterator[Element]:
    """Yield the main diagram and every submodel. Each has coordinates of its own."""
    for window in element.find_all("genie", "submodel"):
        yield window
        yield from _windows(window)


def _annotate_window(annotator: Annotator, window: Element, top: float) -> float:
    """Put a window's nodes below `top`, and return where the next window may start."""
    names = []
    for element in window, *window.children:
        annotator.note("comments", any(element.texts("comment", "caption")))
    for node in window.find_all("node"):
        names.append(name := node.attributes.get("id", ""))
        annotator.add_title(name, " ".join(node.texts("name")))
        annotator.add_position(name, " ".join(node.texts("position")).split())
    positions = {name: annotator.positions[name] for name in names if name in annotator.positions}
    if not (ys := [y for _, y in positions.values()]):
        return top
    shift = top - min(ys) if top else 0.0
    annotator.positions |= {name: (x, y + shift) for name, (x, y) in positions.items()}
    return max(ys) + shift + _WINDOW_GAP
