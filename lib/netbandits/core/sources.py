"""Classify loaded modules, and hash the source files of packages.

Stores and worker processes treat a user's modules as they are in memory. All other code, including
netbandits, is identified by its files.
"""

import functools
import hashlib
import importlib.metadata
import importlib.util
import os
import platform
import re
import sys
import sysconfig
from pathlib import Path
from types import ModuleType

from netbandits.jit import IMPORT_TIME_NS
from netbandits.jit.fingerprint import LIBRARIES, compute_fingerprint, is_standard_module

_INSTALLED_PATH = re.compile(
    rf"[\\/](site|dist)-packages[\\/]|^{re.escape(sysconfig.get_path('stdlib'))}[\\/]"
)
_IMPORT_STATEMENT = re.compile(
    r"(?m)^[ \t]*(?:lazy +)?(?:from +(\w+)[\w.]* +import |import +([\w., ]+))"
)
_CODE_SUFFIXES = (".py", ".so", ".pyd")
# The dependencies of netbandits that can affect a result.
_NUMERIC_DEPENDENCIES = LIBRARIES - {"matplotlib", "pyarrow"}


def get_module_file(module: ModuleType | None) -> str:
    """Return the path of a module's file, or "" if it has none."""
    # Attribute access would execute a module that `importlib.util.LazyLoader` deferred.
    return str(getattr(module, "__dict__", {}).get("__file__") or "")


def is_user_module(module_name: str) -> bool:
    """Return whether a module is Python code that is neither installed nor part of netbandits."""
    package = module_name.partition(".")[0]
    path = get_module_file(sys.modules.get(module_name))
    if package == "netbandits" or package in LIBRARIES:
        return False
    if package == "__main__" or not path:
        return not is_standard_module(package)
    return path.endswith(".py") and not _INSTALLED_PATH.search(path)


def list_user_modules() -> list[ModuleType]:
    """Return the user's modules that were imported from a file."""
    return [
        module
        for name, module in sys.modules.copy().items()
        if name != "__main__" and get_module_file(module) and vars(module).get("__name__") == name
        if is_user_module(name)
    ]


def list_loaded_files() -> set[str]:
    """Return the paths of all loaded modules."""
    return set(map(get_module_file, sys.modules.copy().values()))


def get_modification_time(path: str | Path) -> int:
    """Return when a file last changed, in nanoseconds since the epoch; 0 if it does not exist."""
    try:
        status = os.stat(path)
    except OSError:
        return 0
    # An installer can backdate st_mtime, and on Windows st_ctime is the time of creation.
    return max(status.st_mtime_ns, status.st_ctime_ns)


def compute_source_digest(*packages: str) -> str | None:
    """Hash the code files of top-level `packages` and of the packages that those import.

    Nothing is imported. Python and `LIBRARIES` contribute their versions in place of their files.

    Returns
    -------
    str or None
        None if a loaded module's file was modified during this process, so that the files may not
        match the code in memory.
    """
    digests: dict[str, object] = {"python": platform.python_version()}
    stack = list(packages)
    while stack:
        package = stack.pop()
        if package in digests:
            continue
        paths = [] if package in LIBRARIES else _list_code_files(package)
        times = {path: get_modification_time(path) for path in paths}
        modified = {str(path) for path in paths if times[path] > IMPORT_TIME_NS}
        if modified and modified & list_loaded_files():
            return None
        files = [_scan_file(path, times[path]) for path in paths]
        digests[package] = _get_version(package) if package in LIBRARIES else [*dict(files)]
        imported = {name for _, names in files for name in names}
        stack += _NUMERIC_DEPENDENCIES if package == "netbandits" else imported
    return compute_fingerprint(sorted(digests.items()))


@functools.cache
def _get_version(library: str) -> str:
    """Return the version of a library: the one in memory if it is loaded."""
    distribution = "scikit-learn" if library == "sklearn" else library
    loaded_version = getattr(sys.modules.get(library), "__version__", None)
    return loaded_version or importlib.metadata.version(distribution)


def _list_code_files(package: str) -> list[Path]:
    """Return the code files of a top-level package or module; none for the standard library."""
    try:
        spec = None if package == "__main__" else importlib.util.find_spec(package)
    except ValueError:  # a module that was created at run time
        return []
    if spec is None or (
        package in sys.stdlib_module_names and _INSTALLED_PATH.search(spec.origin or "")
    ):
        return []
    directories = spec.submodule_search_locations or ()
    paths = [path for directory in directories for path in sorted(Path(directory).rglob("*"))]
    return [path for path in paths or [Path(spec.origin or "")] if path.suffix in _CODE_SUFFIXES]


@functools.cache
def _scan_file(path: Path, modification_time: int) -> tuple[str, list[str]]:
    """Return the hash of a file, and the top-level packages that its import statements name.

    `modification_time` is only part of the cache key.
    """
    content = path.read_bytes()
    is_library_code = path.suffix == ".py" and not path.name.startswith(("test_", "conftest"))
    matches = _IMPORT_STATEMENT.findall(content.decode(errors="replace")) if is_library_code else []
    names = ",".join(source or targets for source, targets in matches)
    digest = hashlib.sha256(path.name.encode() + content).hexdigest()
    return digest, re.findall(r"(?:^|,) *(\w+)", names)
