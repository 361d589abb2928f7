"""Opening files that may be gzipped, and replacing files only once they are complete."""

import gzip
import os
import shutil
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

PathLike = str | os.PathLike[str]

GZIP_ERRORS = (gzip.BadGzipFile, EOFError, zlib.error)


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def extension(path: Path) -> str:
    """Return the lower-case extension, looking through `.gz`."""
    return (Path(path.stem) if is_gzipped(path) else path).suffix.lower()


def open_bytes(path: Path) -> BinaryIO:
    """Open a file for reading, unpacking it if its name ends in `.gz`."""
    return cast(BinaryIO, gzip.open(path)) if is_gzipped(path) else path.open("rb")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yield a stream whose bytes replace `path` when the block ends without an error."""
    if path.exists() and not path.is_file():
        # A pipe or a device cannot be replaced, and a folder raises its own error here.
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with _create(draft, path) as stream:
            if is_gzipped(path):
                with gzip.GzipFile("", "wb", 6, stream, mtime=0) as packed:
                    yield cast(BinaryIO, packed)
            else:
                yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, draft)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _create(draft: Path, path: Path) -> BinaryIO:
    try:
        return draft.open("xb")
    except OSError as error:
        error.filename = str(path)  # the user has never heard of the draft
        raise
