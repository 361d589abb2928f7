"""The bytes of a text file of cases, in pieces that end where rows do."""

import io
import math
import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

import numpy as np

from bnlearn_params.data.datafile import DataFile
from bnlearn_params.data.readers.quote_kernels import QUOTES, last_row_end
from bnlearn_params.errors import DataError, advice, shown
from bnlearn_params.files import GZIP_ERRORS, open_bytes

PIECE_CHARACTERS = 2**22
_PIECE_PARTS = 16
LONGEST_ROW = 2**25


def read_text(file: DataFile) -> Iterator[list[bytes]]:
    """Yield the file's text as UTF-8, a piece at a time, in parts that fit the CPU's cache."""
    size = math.ceil(PIECE_CHARACTERS / _PIECE_PARTS)
    try:
        with io.TextIOWrapper(open_bytes(Path(file.path)), file.encoding, newline="") as stream:
            parts = iter(lambda: stream.read(size).encode(), b"")
            while piece := list(islice(parts, _PIECE_PARTS)):
                yield piece
    except UnicodeError:
        option = advice("DataFile(path, encoding='cp1252')", "--encoding cp1252")
        raise DataError(
            f"{file.path} is not {file.encoding.upper()} text. Name its encoding, such as cp1252 "
            f"or utf-16, with {option}."
        ) from None
    except GZIP_ERRORS as error:
        raise DataError(f"{file.path} is truncated or is not a gzip file: {error}.") from None


def whole_rows(texts: Iterator[list[bytes]], sep: str | None, source: str) -> Iterator[memoryview]:
    """Cut the text again so that each piece ends where a row does. With no `sep`, a line is one."""
    rest = b""
    for parts in chain(texts, [[b"\n"]]):
        data, faulty = b"".join([rest, *parts]), -1
        if sep is not None and b'"' in data:
            data = _without_spaces_before_quotes(data, sep)
            QUOTES.pays(len(data) * 3e-7)
            end, faulty = last_row_end(np.frombuffer(data, np.uint8), ord(sep))
        else:
            end = data.rfind(b"\n") + 1 or data.rfind(b"\r") + 1
        rest = data[end:]
        if faulty >= 0 or len(rest) > LONGEST_ROW:
            break
        if end and not data.isspace():
            yield memoryview(data)[:end]
    if rest:
        is_long = len(rest) > LONGEST_ROW
        cause = f"is past the limit of {LONGEST_ROW:,} bytes a row," if is_long else "is truncated"
        raise DataError(
            f"{source} {cause} or has a quote that is never closed, in the row that starts "
            f"{shown(rest[:60].decode(errors='replace'))}."
        )


def _without_spaces_before_quotes(data: bytes, sep: str) -> bytes:
    """Arrow takes a quote as one only at the very start of a cell."""
    if sep == " " or b' "' not in data:
        return data
    return re.sub(
        rb'(?<![^\n\r%b]) *+("(?:[^"]++|"")*+(?:"|\Z))' % re.escape(sep.encode()), rb"\1", data
    )
