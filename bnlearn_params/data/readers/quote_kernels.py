"""Finding where rows end in delimited text that has quotes."""

import numpy as np
from numpy.typing import NDArray

from bnlearn_params.jit import KernelFamily

QUOTES = KernelFamily("quotes", 0.6)

_QUOTE, _LINE_FEED, _RETURN, _SPACE = b'"\n\r '


@QUOTES.kernel
def last_row_end(text: NDArray[np.uint8], sep: int) -> tuple[int, int]:
    """Return the length of the whole rows in `text`, and where a faulty quote opens, or −1.

    A quote opens a cell only at its start. One that spans lines and then closes in the middle of
    a cell was never meant to: it would swallow the rows in between.
    """
    size, end, at = len(text), 0, 0
    while at < size:
        byte = text[at]
        if byte == _QUOTE and (at == end or text[at - 1] == sep):
            opened, spans_lines = at, False
            at += 1
            while at < size and (text[at] != _QUOTE or (at + 1 < size and text[at + 1] == _QUOTE)):
                spans_lines |= text[at] <= _RETURN and text[at] != sep
                at += 2 if text[at] == _QUOTE else 1
            if spans_lines and at + 1 < size and text[at + 1] > _SPACE and text[at + 1] != sep:
                return end, opened
        elif byte in (_LINE_FEED, _RETURN):
            end = at + 1
        at += 1
    return end, -1
