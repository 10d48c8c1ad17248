"""Decompress and decode a file, or each file in a directory or an archive."""

import bz2
import contextlib
import gzip
import io
import lzma
import re
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from netbandits.io.readers.workbook import convert_workbook

MAX_BYTES = 2**30  # after decompression; the public traces are under 100 MB each
_OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_IGNORED_FILE = re.compile(r"(?i)licen[cs]e|readme|copying|notice|thumbs\.db|desktop\.ini|\.")


@contextlib.contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Raise errors in the contents of `source` as a ValueError that starts with its name."""
    name = source if isinstance(source, str | Path) else f"the {type(source).__name__}"
    try:
        yield
    except (
        EOFError,
        gzip.BadGzipFile,
        lzma.LZMAError,
        zlib.error,
        zipfile.BadZipFile,
        tarfile.TarError,
    ) as error:
        raise ValueError(f"{name}: truncated, or not in its extension's format ({error})") from None
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None


def read_files(source: Any, encoding: str | None, multiple: bool = False) -> list[tuple[str, Any]]:
    """Return the name and contents of each data file at `source`.

    Parameters
    ----------
    source
        The path of a file, a directory or an archive; or a DataFrame, which is returned as it is.
    encoding
        The text encoding. By default UTF-8, or the one that an XML file declares.
    multiple
        Whether `source` may hold several text files.

    Returns
    -------
    list of (str, str or DataFrame)
        Parquet gives a DataFrame, and every other format text.
    """
    if isinstance(source, pd.DataFrame):
        return [("", source)]
    files, remaining_bytes = [], MAX_BYTES
    for name, stream in _open_files(Path(source).expanduser()):
        suffix = Path(name).suffix.lower()
        # A file named x.parquet.gz may be plain Parquet with compressed columns.
        if suffix in _OPENERS and not stream.peek(4).startswith(b"PAR1"):
            name, stream = name[: -len(suffix)], _OPENERS[suffix](stream)
        data = stream.read(remaining_bytes + 1)
        remaining_bytes -= len(data)
        if remaining_bytes < 0:
            raise ValueError("the decompressed size is over the limit of 1 GiB")
        files.append((name, _decode_file(name, data, encoding)))
    is_collection = multiple and files and all(isinstance(content, str) for _, content in files)
    if len(files) != 1 and not is_collection:
        raise ValueError(f"expected one data file, found {len(files)}")
    return files


def _open_files(path: Path) -> Iterator[tuple[str, Any]]:
    """Yield the name and a binary stream of each data file at `path`."""
    if path.is_dir():
        for child in sorted(filter(_is_data_file, path.iterdir())):
            yield from _open_files(child)
    elif path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as zip_file:
            names = filter(_is_data_file, zip_file.namelist())
            yield from ((name, zip_file.open(name)) for name in names if not name.endswith("/"))
    elif {".tar", ".tgz", ".txz"} & {suffix.lower() for suffix in path.suffixes[-2:]}:
        with tarfile.open(path) as tar:
            members = (member for member in tar if member.isfile() and _is_data_file(member.name))
            yield from ((member.name, tar.extractfile(member)) for member in members)
    else:
        with path.open("rb") as stream:
            yield path.name, stream


def _is_data_file(path: str | Path) -> bool:
    return not _IGNORED_FILE.match(Path(path).name)


def _decode_file(name: str, data: bytes, encoding: str | None) -> str | pd.DataFrame:
    """Return a Parquet file's DataFrame, or any other file's text with LF line endings."""
    suffix = Path(name).suffix.lower()
    if suffix in (".xls", ".ods"):
        raise ValueError(f"{suffix} files are not supported; save the sheet as xlsx or CSV")
    if suffix == ".xlsx":
        return convert_workbook(data)
    if suffix in (".parquet", ".pq") or data[:4] == data[-4:] == b"PAR1":
        return pd.read_parquet(io.BytesIO(data))
    declaration = re.match(rb"\s*<\?xml[^>]*encoding=.([\w.-]+)", data)
    encoding = encoding or (declaration[1].decode() if declaration else "UTF-8")
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except LookupError:
        raise ValueError(f"encoding is {encoding!r}, which is not a text encoding") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(
            f"line {line} is not {encoding} text; pass the encoding of {name}, such as "
            "encoding='cp1252' or encoding='utf-16' for a file that Excel saved"
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
