"""The public functions that load and save, with the format chosen by the file's extension."""

import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bnlearn_params.errors import BayesNetError, FormatError, TooLargeError, advice, listed, shown
from bnlearn_params.files import GZIP_ERRORS, PathLike, extension, open_bytes, replacing
from bnlearn_params.formats import bif, dsc, genie, hugin, model_json, netica, uai, xmlbif
from bnlearn_params.formats.closing_notes import Notes, write_notes
from bnlearn_params.formats.edge_list import read_edge_list
from bnlearn_params.formats.limits import FileTooLargeError, check_byte_count, check_item_count
from bnlearn_params.formats.network_builder import NetworkBuilder
from bnlearn_params.graph.structure import Structure, graph_of
from bnlearn_params.model.draws import as_network
from bnlearn_params.model.network import Network
from bnlearn_params.model.posterior import Model, posterior_of

EXAMPLES = ("asia", "alarm")

_XMLBIF = (".xml", ".xmlbif", ".bifxml")
_NETICA = (".dne", ".dnet")
_EDGE_LISTS = (".csv", ".tsv", ".gph")
# The readers that need only the file's text and its name. `_parse` calls the others.
_TEXT_READERS = {".bif": bif, ".net": hugin, ".oobn": hugin, ".dsc": dsc, ".uai": uai}
_READABLE = (*_TEXT_READERS, *_NETICA, *_XMLBIF, ".xdsl", ".json")
# Each writer, with the form of a comment in its format.
_WRITERS: dict[str, tuple[Callable[[Network], Iterator[str]], str]] = {
    ".bif": (bif.write, "// {}"),
    ".dne": (netica.write, "// {}"),
    ".net": (hugin.write, "% {}"),
    **dict.fromkeys(_XMLBIF, (xmlbif.write, "<!-- {} -->")),
    ".xdsl": (genie.write, "<!-- {} -->"),
}
_WRITABLE = (*_WRITERS, ".json")
# Bytes read at a time, so that a small gzip file cannot unpack far past the limit on size.
_CHUNK_BYTES = 2**22


def load(path: PathLike, *, encoding: str = "utf-8", expand: bool = True) -> Any:
    """Read a network from a file.

    A row of a table that is within 0.01 of summing to 1 is rescaled. Any other sum is an error, as
    are a missing row and a decision or utility node. `load_structure` can still read such a file.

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
    with _naming_the_file(path):
        if extension(path) == ".json":
            return model_json.read(_read_text(path, encoding), str(path))
        return _load_network(path, encoding, expand)


def load_structure(path: PathLike, *, encoding: str = "utf-8") -> Structure:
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
        If the file has nodes that are not chance nodes, such as decisions. They are left out.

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
        return read_edge_list(_read_text(path, encoding), str(path))
    with _naming_the_file(path):
        if extension(path) == ".json":
            return model_json.read(_read_text(path, encoding), str(path)).structure
        builder, notes = _parse(path, encoding, expand=True)
        return builder.structure(notes)


def save(network: Model, path: PathLike) -> None:
    """Write a network to a file.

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

    Raises
    ------
    FormatError
        If the extension cannot be written, or the format cannot hold a label or a node.
    TooLargeError
        If `load` would refuse the file for its size.

    Warns
    -----
    BayesNetWarning
        If the format's own program may refuse a name.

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
    path = Path(path)
    check_writable(path)
    graph = posterior_of(network).graph
    content = "\n".join([*_lines(network, path), ""]).encode()
    # Write nothing that we would refuse to read. A node or an edge takes several XML tags.
    labels = sum(graph.cards) + 4 * (len(graph.nodes) + len(graph.edges))
    what = "labels (one for each state, four for each node or edge)"
    check_item_count(labels, 1, what, str(path))
    check_byte_count(len(content), f"would have {len(content):,} bytes, unpacked", str(path))
    with replacing(path) as stream:
        stream.write(content)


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


def _load_network(path: Path, encoding: str, expand: bool) -> Network:
    """Read a file in another program's format, with its tables."""
    builder, notes = _parse(path, encoding, expand)
    builder.require_chance_nodes()
    structure = builder.structure(notes)
    try:
        return builder.network(structure)
    except TooLargeError as error:
        if expand and extension(path) == ".xdsl" and b"<noisymax" in _read_bytes(path):
            way = advice("load(path, expand=False).", "--no-expand.")
            raise TooLargeError(f"{error} To keep noisy-MAX nodes as they are, use {way}") from None
        raise


def _parse(path: Path, encoding: str, expand: bool) -> tuple[NetworkBuilder, Notes]:
    """Run the reader for another program's format. The tables' numbers are not yet read."""
    suffix, source = extension(path), str(path)
    if suffix == ".neta":
        remedy = "In Netica, choose File, Save As, and the text format .dne."
        raise FormatError(f"{path} is in Netica's binary, encrypted format. {remedy}")
    if suffix not in _READABLE:
        raise FormatError(
            f"{path} has an extension that is not read as a network. Known ones, with or without "
            f".gz, are {listed(_READABLE)}; load_structure also takes an edge list as .csv."
        )
    content = _read_bytes(path)
    if suffix == ".xdsl":
        builder = genie.read(content, source, expand)
    elif suffix in _XMLBIF:
        builder = xmlbif.read(content, source)
    elif suffix in _NETICA:
        builder = netica.read(_decode(content, path, encoding), source, encoding)
    else:
        builder = _TEXT_READERS[suffix].read(_decode(content, path, encoding), source)
    return builder, Notes(content, builder.states, source)


@contextmanager
def _naming_the_file(path: Path) -> Iterator[None]:
    """Put the file's name before a refusal from code that does not know it."""
    try:
        yield
    except FileTooLargeError:
        raise
    except TooLargeError as error:
        raise FileTooLargeError(f"{path}: {error}") from None


def _read_bytes(path: Path) -> bytes:
    content = io.BytesIO()
    try:
        with open_bytes(path) as stream:
            while content.write(stream.read(_CHUNK_BYTES)):
                size = content.tell()
                check_byte_count(size, f"has {size:,} bytes or more, unpacked", str(path))
    except GZIP_ERRORS as error:
        raise FormatError(f"{path} is truncated or is not a gzip file: {error}.") from None
    return content.getvalue()


def _read_text(path: Path, encoding: str) -> str:
    return _decode(_read_bytes(path), path, encoding)


def _decode(content: bytes, path: Path, encoding: str) -> str:
    """Return the text without a byte-order mark, and with every kind of line end as a newline."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise FormatError(
            f"{path} is not {encoding.upper()} text. Save it as UTF-8, or name its encoding with "
            "the encoding option, as in load(path, encoding='cp1252')."
        ) from None
