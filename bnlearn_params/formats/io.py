"""Loading and saving, with the format chosen by the file's extension."""

import io
from collections.abc import Callable, Iterator
from pathlib import Path

from bnlearn_params import settings
from bnlearn_params.errors import BayesNetError, FormatError, TooLargeError, listed, shown
from bnlearn_params.files import GZIP_ERRORS, PathLike, extension, open_bytes, replacing
from bnlearn_params.formats import bif, dsc, edge_list, model_json, net, uai, xdsl, xmlbif
from bnlearn_params.formats.network_builder import NetworkBuilder
from bnlearn_params.formats.scanner import check_item_count
from bnlearn_params.formats.typed_labels import type_note, typed_nodes
from bnlearn_params.graph.structure import Structure
from bnlearn_params.model.network import Network, joint_of

_XMLBIF = (".xml", ".xmlbif", ".bifxml")
_TEXT_READERS = {".bif": bif.read, ".net": net.read, ".dsc": dsc.read, ".uai": uai.read}
_XML_READERS = {**dict.fromkeys(_XMLBIF, xmlbif.read), ".xdsl": xdsl.read}
_EDGE_LISTS = (".csv", ".tsv")
# Each writer, with the form of a comment in its format. JSON keeps labels' types by itself.
_WRITERS: dict[str, tuple[Callable[[Network], Iterator[str]], str]] = {
    ".bif": (bif.write, "// {}"),
    ".net": (net.write, "% {}"),
    **dict.fromkeys(_XMLBIF, (xmlbif.write, "<!-- {} -->")),
    ".xdsl": (xdsl.write, "<!-- {} -->"),
    ".json": (model_json.write, ""),
}
EXAMPLES = ("asia", "alarm")


def _too_large(path: Path) -> TooLargeError:
    return TooLargeError(
        f"{path} is past the limit of {settings.file_bytes:,} bytes, unpacked, for a network file. "
        "To write or read it, raise bnlearn_params.settings.file_bytes."
    )


def _content(path: Path) -> bytes:
    pieces, size = [], 0
    try:
        with open_bytes(path) as stream:
            while piece := stream.read(2**22):
                pieces.append(piece)
                size += len(piece)
                if size > settings.file_bytes:
                    raise _too_large(path)
    except GZIP_ERRORS as error:
        raise FormatError(f"{path} is truncated or is not a gzip file: {error}.") from None
    return b"".join(pieces)


def _text(content: bytes, path: Path, encoding: str) -> str:
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise FormatError(
            f"{path} is not {encoding.upper()} text. Save it as UTF-8, or name its encoding with "
            "the encoding option, as in load(path, encoding='cp1252')."
        ) from None


def _read(path: Path, encoding: str) -> tuple[NetworkBuilder, Structure]:
    kind, source = extension(path), str(path)
    if kind not in _TEXT_READERS and kind not in _XML_READERS:
        raise FormatError(
            f"{path} has an extension that is not read as a network. Known ones, with or without "
            f".gz, are {listed([*_TEXT_READERS, *_XML_READERS, '.json'])}; load_structure also "
            "takes an edge list as .csv."
        )
    content = _content(path)
    if kind in _XML_READERS:
        builder = _XML_READERS[kind](content, source)
    else:
        builder = _TEXT_READERS[kind](_text(content, path, encoding), source)
    return builder, builder.structure(typed_nodes(content, builder.states, source))


def load(path: PathLike, *, encoding: str = "utf-8") -> Network:
    """Read a network from BIF, XMLBIF, NET, XDSL, DSC, UAI or JSON, gzipped or not.

    A model file (`.json`) of a fitted model gives a `FittedNetwork`. XML files declare their own
    encoding.
    """
    path = Path(path)
    if extension(path) == ".json":
        return model_json.read(_text(_content(path), path, encoding), str(path))
    builder, structure = _read(path, encoding)
    return builder.network(structure)


def load_structure(path: PathLike, *, encoding: str = "utf-8") -> Structure:
    """Read the graph and states of a network file, whatever its tables hold, or an edge list."""
    path = Path(path)
    if extension(path) in _EDGE_LISTS:
        return edge_list.read(_text(_content(path), path, encoding), str(path))
    if extension(path) == ".json":
        return load(path, encoding=encoding).structure
    return _read(path, encoding)[1]


def check_writable(path: Path) -> None:
    if extension(path) not in _WRITERS:
        raise FormatError(
            f"{path} has an extension that cannot be written. Use one of {listed(_WRITERS)}, "
            "with or without .gz."
        )


def save(network: Network, path: PathLike) -> None:
    """Write a network. Only `.json` also keeps a fitted model's counts, prior and report.

    The old file is replaced only once the new one is complete.
    """
    path = Path(path)
    check_writable(path)
    writer, comment = _WRITERS[extension(path)]
    graph = joint_of(network).graph
    lines = list(writer(network))
    if comment and (note := type_note(network.structure)):
        lines.append(comment.format(note))
    content = "\n".join([*lines, ""]).encode()
    # Write nothing that we would refuse to read. A node or an edge takes several XML tags.
    check_item_count(
        sum(graph.cards) + 4 * (len(graph.nodes) + len(graph.edges)), 1, "labels", str(path)
    )
    if len(content) > settings.file_bytes:
        raise _too_large(path)
    with replacing(path) as stream:
        stream.write(content)


def example(name: str) -> Network:
    """Return a network that ships with the package: "asia" or "alarm"."""
    if str(name).lower() not in EXAMPLES:
        raise BayesNetError(f"There is no example {shown(name)}, only {listed(EXAMPLES)}.")
    package = Path(__file__).parents[1]
    # A wheel has the files inside the package, and a checkout has them beside it.
    folder = package if (package / "structures").is_dir() else package.parent
    return load(folder / "structures" / f"{name.lower()}.bif")
