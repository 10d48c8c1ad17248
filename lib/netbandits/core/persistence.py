"""What the core needs of file handling. That is a higher layer, so the package supplies it."""

from collections.abc import Callable
from os import PathLike as OSPathLike
from typing import Any

type PathLike = str | OSPathLike[str]

# `netbandits/__init__.py` sets both of these.
#: Returns the module `netbandits.io.backend`.
get_backend: Callable[[], Any]
#: The modules whose classes a learner file may name, by the prefix that it gives them.
namespaces: dict[str, Any]
