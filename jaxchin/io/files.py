"""Reading a file within a size limit, and writing one whole or not at all."""

import contextlib
import io
import os
import secrets
import shutil
import sys
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, BinaryIO, TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

MAX_BYTES = 2**27

# Files that are being written, for a program that must exit without unwinding.
unfinished: set[Path] = set()


def name_of(path: PathLike) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def read_bytes(path: PathLike) -> bytes:
    """What a file holds, unpacked if it is compressed. "-" is standard input."""
    from xopen import xopen

    name = name_of(path)
    with contextlib.nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
        packed = _within_limit(name, file.read(MAX_BYTES + 1))
    try:
        with _zipped_file(packed) or xopen(io.BytesIO(packed), "rb", threads=0) as unpacked:
            data = unpacked.read(MAX_BYTES + 1)
    except Exception as error:  # Each codec has its own type for damage.
        raise ValueError(f"{name} cannot be unpacked: {error}") from None
    return _within_limit(name, data)


def _within_limit(name: str, data: bytes) -> bytes:
    if len(data) > MAX_BYTES:
        raise ValueError(
            f"{name} is larger than the limit of {MAX_BYTES // 2**20} MiB: "
            "keep only the rows and columns that are needed"
        )
    return data


def _zipped_file(data: bytes) -> IO[bytes] | None:
    """The one file in a zip archive. A workbook is an archive too, and stays whole."""
    if not (data.startswith(b"PK") and zipfile.is_zipfile(io.BytesIO(data))):
        return None
    archive = zipfile.ZipFile(io.BytesIO(data))
    names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX"))]
    if "[Content_Types].xml" in names:
        return None
    if len(names) != 1:
        raise ValueError(f"it holds {len(names)} files, so unzip it and name those to read")
    return archive.open(names[0])


def as_utf8(data: bytes, name: str) -> bytes:
    from charset_normalizer import from_bytes

    match = from_bytes(data).best()
    if match is None:
        raise ValueError(f"{name} is not text: save it as CSV, JSON, Parquet or xlsx")
    text = data if match.encoding in ("ascii", "utf_8") else str(match).encode()
    return text.removeprefix("\ufeff".encode())


def read_text(path: PathLike) -> bytes:
    return as_utf8(read_bytes(path), name_of(path))


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only if the block finishes."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():  # A device or a pipe must not be replaced.
        with open(path, "wb") as file:
            yield file
        return
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    unfinished.add(partial)
    try:
        with open(partial, "xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        if error.filename == str(partial):
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()
        unfinished.discard(partial)
