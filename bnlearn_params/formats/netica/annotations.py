"""The parts of a DNE file that are for people: titles, positions, comments and the like."""

from bnlearn_params.formats.annotating import Annotator
from bnlearn_params.formats.netica.syntax import CONSTANT_KINDS, Block, list_items

# The fields that a plain save keeps in some form, and the beliefs, which Netica works out again.
_KEPT_FIELDS = {
    *("kind", "discrete", "chance", "states", "numstates", "statetitles", "levels"),
    *("parents", "probs", "numcases", "belief"),
}
_EXTRA_OF_FIELD = {"comment": "comments", "equation": "equations", "functable": "function tables"}


def annotate(annotator: Annotator, network: Block, encoding: str) -> None:
    annotator.note_network_name(network.name)
    for block in network, *network.blocks:
        is_node = block.kind in ("node", "param")
        for field, text in block.fields.items():
            if field == "title" and is_node:
                annotator.add_title(block.name, " ".join(list_items(text, encoding)))
            elif field not in _KEPT_FIELDS:
                annotator.note(_EXTRA_OF_FIELD.get(field, "other fields"))
        if is_node:
            _annotate_node(annotator, block, encoding)


def _annotate_node(annotator: Annotator, node: Block, encoding: str) -> None:
    annotator.note("constants", node.fields.get("kind", "").upper() in CONSTANT_KINDS)
    for block in node.blocks:
        if block.kind == "visual" and "center" in block.fields:
            annotator.add_position(node.name, list_items(block.fields["center"], encoding))
        else:
            annotator.note("other fields")
