"""The location of the project's notebooks and data."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
#: The parent of ``notebooks`` and ``data``: the bundle of an installed package, or a checkout.
PROJECT_DIRECTORY = _PACKAGE / "bundle" if (_PACKAGE / "bundle").is_dir() else _PACKAGE.parents[1]
