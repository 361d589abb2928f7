"""From a path to the reader of its format, which the extension chooses."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bnlearn_params.errors import FormatError, TooLargeError, advice, listed
from bnlearn_params.files import GZIP_ERRORS, extension, open_bytes
from bnlearn_params.formats import bif, dsc, genie, hugin, netica, uai, xmlbif
from bnlearn_params.formats.limits import FileTooLargeError, check_byte_count
from bnlearn_params.formats.network_builder import NetworkBuilder

FORMAT_NAMES = {
    ".bif": "BIF",
    **dict.fromkeys((".net", ".oobn"), "NET"),
    ".dsc": "DSC",
    ".uai": "UAI",
    **dict.fromkeys((".dne", ".dnet"), "DNE"),
    **dict.fromkeys((".xml", ".xmlbif", ".bifxml"), "XMLBIF"),
    ".xdsl": "XDSL",
}
"""The formats of other programs, by their extensions."""
XML_FORMATS = ("XMLBIF", "XDSL")
# The readers that need only the file's text and its name. `parse` calls the others.
_TEXT_READERS = {"BIF": bif, "NET": hugin, "DSC": dsc, "UAI": uai}
# Bytes read at a time, so that a small gzip file cannot unpack far past the limit on size.
_CHUNK_BYTES = 2**22


def format_of(path: Path) -> str:
    """Return the name of a file's format, or refuse an extension that has no reader."""
    if extension(path) == ".neta":
        remedy = "In Netica, choose File, Save As, and the text format .dne."
        raise FormatError(f"{path} is in Netica's binary, encrypted format. {remedy}")
    if extension(path) not in FORMAT_NAMES:
        raise FormatError(
            f"{path} has an extension that is not read as a network. Known ones, with or without "
            f".gz, are {listed([*FORMAT_NAMES, '.json'])}; load_structure also takes an edge list "
            "as .csv."
        )
    return FORMAT_NAMES[extension(path)]


def parse(path: Path, content: bytes | str, encoding: str, expand: bool) -> NetworkBuilder:
    """Run the reader for another program's format. The tables' numbers are not yet read.

    `content` is the file's bytes or, for a format that is not XML, perhaps its text.
    """
    name, source = format_of(path), str(path)
    if isinstance(content, bytes) and name in XML_FORMATS:
        return (
            genie.read(content, source, expand) if name == "XDSL" else xmlbif.read(content, source)
        )
    text = _decode(content, path, encoding) if isinstance(content, bytes) else content
    if name == "DNE":
        builder = netica.read(text, source, encoding)
    else:
        builder = _TEXT_READERS[name].read(text, source)
    builder.encoding = encoding
    return builder


@contextmanager
def naming_the_file(path: Path) -> Iterator[None]:
    """Put the file's name before a refusal from code that does not know it."""
    try:
        yield
    except FileTooLargeError:
        raise
    except TooLargeError as error:
        raise FileTooLargeError(f"{path}: {error}") from None


def read_bytes(path: Path) -> bytes:
    content = io.BytesIO()
    try:
        with open_bytes(path) as stream:
            while content.write(stream.read(_CHUNK_BYTES)):
                size = content.tell()
                check_byte_count(size, f"has {size:,} bytes or more, unpacked", str(path))
    except GZIP_ERRORS as error:
        raise FormatError(f"{path} is truncated or is not a gzip file: {error}.") from None
    return content.getvalue()


def read_text(path: Path, encoding: str) -> str:
    return _decode(read_bytes(path), path, encoding)


def _decode(content: bytes, path: Path, encoding: str) -> str:
    """Return the text without a byte-order mark, and with every kind of line end as a newline."""
    try:
        return io.TextIOWrapper(io.BytesIO(content), encoding).read().removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        raise not_text_error(path, encoding) from None


def not_text_error(path: Path, encoding: str) -> FormatError:
    way = advice(
        "the encoding option, as in load(path, encoding='cp1252')",
        "--network-encoding, such as cp1252",
    )
    return FormatError(
        f"{path} is not {str(encoding).upper()} text. Save it as UTF-8, or name its encoding "
        f"with {way}."
    )
