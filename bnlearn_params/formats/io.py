"""The public functions that load and save, with the format chosen by the file's extension."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bnlearn_params.errors import BayesNetError, FormatError, TooLargeError, advice, listed, shown
from bnlearn_params.files import PathLike, extension, replacing
from bnlearn_params.formats import bif, genie, hugin, model_json, netica, xmlbif
from bnlearn_params.formats.closing_notes import Notes, write_notes
from bnlearn_params.formats.dropped import warn_of_dropped_content
from bnlearn_params.formats.edge_list import read_edge_list
from bnlearn_params.formats.limits import check_byte_count, check_item_count
from bnlearn_params.formats.network_builder import NetworkBuilder
from bnlearn_params.formats.parsing import format_of, naming_the_file, parse, read_bytes, read_text
from bnlearn_params.formats.rewriting import check_formats, rewritten
from bnlearn_params.formats.table_reading import TableReader
from bnlearn_params.graph.structure import Structure, graph_of
from bnlearn_params.model.draws import as_network
from bnlearn_params.model.network import Network
from bnlearn_params.model.posterior import Model, posterior_of

EXAMPLES = ("asia", "alarm")

_XMLBIF = (".xml", ".xmlbif", ".bifxml")
_EDGE_LISTS = (".csv", ".tsv", ".gph")
# Each writer, with the form of a comment in its format.
_WRITERS: dict[str, tuple[Callable[[Network], Iterator[str]], str]] = {
    ".bif": (bif.write, "// {}"),
    ".dne": (netica.write, "// {}"),
    ".net": (hugin.write, "% {}"),
    **dict.fromkeys(_XMLBIF, (xmlbif.write, "<!-- {} -->")),
    ".xdsl": (genie.write, "<!-- {} -->"),
}
_WRITABLE = (*_WRITERS, ".json")


def load(
    path: PathLike, *, encoding: str = "utf-8", expand: bool = True, partial: bool = False
) -> Any:
    """Read a network from a file.

    A row of a table that is within 0.01 of summing to 1 is rescaled. Any other sum is an error, as
    are a missing row and a decision or utility node, unless `partial` allows them.

    Parameters
    ----------
    path : str or path
        The extension, in any letter case and perhaps followed by ``.gz``, chooses the format: BIF
        (``.bif``), XMLBIF (``.xml``, ``.xmlbif``, ``.bifxml``), Hugin (``.net``, ``.oobn``), Netica
        (``.dne``, ``.dnet``), GeNIe (``.xdsl``), DSC (``.dsc``), UAI (``.uai``), or this library's
        model file (``.json``).
    encoding : str, default "utf-8"
        The encoding of the file's text. XML files declare their own.
    expand : bool, default True
        Whether GeNIe's noisy-MAX nodes become full tables. With False they stay noisy-MAX nodes,
        unless the network is dynamic.
    partial : bool, default False
        Whether to accept a file whose tables are incomplete, or an influence diagram. A table or a
        row that is not filled in becomes uniform, and `priors.Expert` ignores it. A decision node
        loses its parents; its values come from the data, and its table is not learned. Utility
        nodes are left out.

    Returns
    -------
    Network, FittedNetwork or PosteriorDraws
        A model file gives what was saved in it. A Hugin or Netica file that has experience (the
        number of cases behind each row) gives a `FittedNetwork`, which `update` can go on from.
        Any other file gives a `Network`.

    Raises
    ------
    FormatError
        If the extension is unknown, or the file is damaged or holds what a network cannot.
    TooLargeError
        If the file or one of its tables is past a limit in `settings`.

    Warns
    -----
    BayesNetWarning
        If a row's sum is off by more than 0.0001, or the file has something that is not applied,
        such as Hugin's expressions.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> bp.save(bp.example("asia"), "asia.net")
    >>> network = bp.load("asia.net")
    >>> network.cpt("lung").values.tolist()
    [[0.1, 0.9], [0.01, 0.99]]
    """
    path = Path(path)
    with naming_the_file(path):
        if extension(path) == ".json":
            return model_json.read(read_text(path, encoding), str(path))
        return _load_network(path, encoding, expand, partial)


def load_structure(path: PathLike, *, encoding: str = "utf-8", partial: bool = False) -> Structure:
    """Read only the graph and the states from a network file, or a graph from an edge list.

    The tables of other programs' files are not read, so they may be absent or placeholders.

    Parameters
    ----------
    path : str or path
        Any file that `load` takes, or an edge list (``.csv``, ``.tsv``, ``.gph``). An edge list has
        a header such as ``from,to`` or ``parent,child``, or two columns and no header. It may also
        be a square matrix of 0 and 1 whose rows are the parents.
    encoding : str, default "utf-8"
        The encoding of the file's text. XML files declare their own.
    partial : bool, default False
        Whether to keep the decisions as roots, as `load` does.

    Returns
    -------
    Structure
        The graph, with the states that the file declares.

    Raises
    ------
    FormatError
        If the extension is unknown, or the file is damaged.
    TooLargeError
        If the file is past a limit in `settings`.

    Warns
    -----
    BayesNetWarning
        If nodes that are not chance nodes are left out, and `partial` does not ask for that.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> with open("garden.csv", "w") as file:
    ...     print("from,to", "rain,lawn", "hose,lawn", sep="\\n", file=file)
    >>> bp.load_structure("garden.csv").parents("lawn")
    ('rain', 'hose')
    """
    path = Path(path)
    if extension(path) in _EDGE_LISTS:
        return read_edge_list(read_text(path, encoding), str(path))
    with naming_the_file(path):
        if extension(path) == ".json":
            return model_json.read(read_text(path, encoding), str(path)).structure
        builder, notes = _parse(path, encoding, expand=True, partial=partial)
        return builder.structure(notes)


def save(
    network: Model, path: PathLike, *, like: PathLike | None = None, encoding: str | None = None
) -> None:
    """Write a network to a file, or write its tables into a copy of an expert's file.

    Only the model file, ``.json``, keeps all of a model: every kind of node, a fit's counts, prior
    and report, and posterior draws. Hugin's and Netica's formats keep the number of cases behind
    each row of a fit, as experience. A format that lacks a kind of node gets the node's full
    table, if it has one. Nothing is renamed to suit a format.

    Parameters
    ----------
    network : Network or PosteriorDraws
        What to write. Only ``.json`` holds draws; any other format gets the network of their means.
    path : str or path
        The extension, perhaps followed by ``.gz``, chooses the format: ``.json``, ``.bif``,
        ``.xml`` (also ``.xmlbif``, ``.bifxml``), ``.net``, ``.dne`` or ``.xdsl``. A file that
        exists is replaced only once the new one is complete.
    like : str or path, optional
        A DNE, NET, XDSL, BIF or XMLBIF file to use as a template, so that its layout, titles and
        comments are kept. It must have the same nodes, states and parents, in any order. `path`
        becomes a copy of it with the network's tables and experience put in, and without any
        stored beliefs that those make out of date. `path` may be the template itself.
    encoding : str, optional
        The encoding of `like`. By default it is the one that the network was loaded with.

    Raises
    ------
    FormatError
        If the extension cannot be written, or the format cannot hold a label or a node, or the
        network does not match `like`.
    TooLargeError
        If `load` would refuse the file for its size.

    Warns
    -----
    BayesNetWarning
        If the format's own program may refuse a name. Without `like`, if the file that the network
        came from, or the one that is replaced, has more than is written, such as titles. With it,
        if a table overrides an equation or a deterministic node.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> coin = bp.Structure("[coin]", states={"coin": ["heads", "tails"]})
    >>> bp.save(bp.Network(coin, {"coin": [0.6, 0.4]}), "coin.bif")
    >>> with open("coin.bif") as file:
    ...     print(file.read())
    network unknown {
    }
    variable coin {
      type discrete [ 2 ] { heads, tails };
    }
    probability ( coin ) {
      table 0.6, 0.4;
    }
    """
    posterior_of(network)  # refuses the arguments in the wrong order
    if not isinstance(like, str | os.PathLike | None):
        raise BayesNetError(f"like is the path of the expert's file, not {shown(like)}.")
    path = Path(path)
    if like is not None:
        content = _content_like(network, path, Path(like), encoding)
    elif encoding is not None:
        raise BayesNetError("encoding is that of the file like=. A plain save writes UTF-8.")
    else:
        content = _plain_content(network, path)
    # Write nothing that we would refuse to read.
    check_byte_count(len(content), f"would have {len(content):,} bytes, unpacked", str(path))
    with replacing(path) as stream:
        stream.write(content)


def _content_like(network: Model, path: Path, like: Path, encoding: str | None) -> bytes:
    check_formats(path, like)
    encoding = encoding or posterior_of(network).graph.annotations.encoding
    with naming_the_file(like):
        content, warnings = rewritten(as_network(network), like, encoding)
    warnings.give(str(path))
    return content


def _plain_content(network: Model, path: Path) -> bytes:
    check_writable(path)
    joint = posterior_of(network).mean
    content = "\n".join([*_lines(network, path), ""]).encode()
    # A node or an edge takes several XML tags.
    graph, what = joint.graph, "labels (one for each state, four for each node or edge)"
    check_item_count(
        sum(graph.cards) + 4 * (len(graph.nodes) + len(graph.edges)), 1, what, str(path)
    )
    if extension(path) != ".json":
        warn_of_dropped_content(joint, path)
    return content


def example(name: str) -> Network:
    """Return one of the networks that ship with the package.

    Parameters
    ----------
    name : {"asia", "alarm"}
        Asia has 8 nodes about lung disease. ALARM has 37 about monitoring a patient.

    Returns
    -------
    Network
        The network, with its tables.

    Raises
    ------
    BayesNetError
        If there is no example of that name.

    Examples
    --------
    >>> import bnlearn_params as bp
    >>> bp.example("asia").nodes
    ('asia', 'tub', 'smoke', 'lung', 'bronc', 'either', 'xray', 'dysp')
    """
    if str(name).lower() not in EXAMPLES:
        raise BayesNetError(f"There is no example {shown(name)}, only {listed(EXAMPLES)}.")
    package = Path(__file__).parents[1]
    # A wheel has the files inside the package, and a checkout has them beside it.
    folder = package if (package / "structures").is_dir() else package.parent
    network: Network = load(folder / "structures" / f"{name.lower()}.bif")
    return network


def check_writable(path: Path) -> None:
    """Refuse a path whose extension `save` does not know."""
    if extension(path) not in _WRITABLE:
        remedy = f"Use one of {listed(_WRITABLE)}, with or without .gz."
        raise FormatError(f"{path} has an extension that cannot be written. {remedy}")


def _lines(network: Model, path: Path) -> Iterator[str]:
    """Yield the lines of the file that `save` writes."""
    if extension(path) == ".json":
        yield from model_json.write(network)
    else:
        write, comment = _WRITERS[extension(path)]
        yield from write(as_network(network))
        # Netica's format has fields of its own for the states' values and titles.
        notes = write_notes(graph_of(network), with_aliases=extension(path) != ".dne")
        yield from map(comment.format, notes)


def _load_network(path: Path, encoding: str, expand: bool, partial: bool) -> Network:
    """Read a file in another program's format, with its tables."""
    builder, notes = _parse(path, encoding, expand, partial)
    if not partial:
        builder.require_chance_nodes()
    structure = builder.structure(notes)
    try:
        return TableReader(builder, structure).network()
    except TooLargeError as error:
        if expand and extension(path) == ".xdsl" and b"<noisymax" in read_bytes(path):
            way = advice("load(path, expand=False).", "--no-expand.")
            raise TooLargeError(f"{error} To keep noisy-MAX nodes as they are, use {way}") from None
        raise


def _parse(path: Path, encoding: str, expand: bool, partial: bool) -> tuple[NetworkBuilder, Notes]:
    format_of(path)  # a wrong extension is refused before the file is opened
    content = read_bytes(path)
    builder = parse(path, content, encoding, expand)
    if partial:
        builder.keep_decisions()
    return builder, Notes(content, builder.states, str(path))
