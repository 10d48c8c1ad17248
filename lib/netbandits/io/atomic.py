"""Atomic file writes: a crash or a full disk leaves either the old file or the new one."""

import contextlib
import os
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from netbandits.core.persistence import PathLike


@contextlib.contextmanager
def open_atomic(path: PathLike) -> Iterator[BinaryIO]:
    """Open a temporary binary file, which replaces `path` once it is closed and synced."""
    target = Path(path).expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    # Parquet readers skip names that start with a dot, and so ignore what a killed writer leaves.
    temporary_path = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with temporary_path.open("x+b") as file:
            if target.is_file():
                temporary_path.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)
