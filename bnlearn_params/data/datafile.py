"""A path with reading options."""

import codecs
import os
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import Any

from bnlearn_params.errors import DataError, shown
from bnlearn_params.files import PathLike
from bnlearn_params.graph.labels import Label


@dataclass(frozen=True)
class DataFile:
    """A data file with reading options, accepted wherever data is.

    `sep` is the separator of a text file, by default whichever of , ; tab | and spaces fits the
    header. `encoding` is its encoding. `na` lists gap markers beyond the usual ones. `sheet` is the
    name or 0-based number of an Excel sheet. `columns` names the columns of a file that has no
    header.
    """

    path: PathLike
    _: KW_ONLY
    sep: str | None = None
    encoding: str = "utf-8"
    na: Any = ()
    sheet: str | int | None = None
    columns: Iterable[Label] | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.path, str | os.PathLike):
            raise DataError(f"DataFile needs a path, not {shown(self.path)}.")
        sep = self.sep
        if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0'):
            raise DataError(f"sep must be one character, such as ';', not {shown(sep)}.")
        try:
            codecs.lookup(self.encoding)
        except (LookupError, TypeError):
            raise DataError(f"There is no encoding called {shown(self.encoding)}.") from None
        if self.columns is not None:
            if isinstance(self.columns, str) or not isinstance(self.columns, Iterable):
                raise DataError(f"columns must be a list of names, not {shown(self.columns)}.")
            object.__setattr__(self, "columns", tuple(self.columns))
        several = isinstance(self.na, Iterable) and not isinstance(self.na, str)
        object.__setattr__(self, "na", tuple(self.na) if several else (self.na,))
