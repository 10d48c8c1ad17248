"""Hash objects together with the code that they reference.

A fingerprint is the key of cached machine code. It is computed from memory rather than from files,
so it covers notebook cells, reloaded modules and reassigned constants, and it is unaffected by code
that the objects do not reference. The bytes of a pickle cannot serve as a key: they depend on which
equal strings are shared and on the order of sets, and both vary between processes.
"""

import copyreg
import functools
import hashlib
import operator
import sys
import sysconfig
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

#: Large dependencies whose version number identifies their code.
LIBRARIES = {"matplotlib", "networkx", "numba", "numpy", "pandas", "pyarrow", "scipy", "sklearn"}

_STDLIB_DIRECTORY = sysconfig.get_path("stdlib")
_SCALAR_TYPES = (type(None), bool, int, float, complex, str, bytes, np.generic, np.dtype, type(...))
_METHOD_TYPES = (types.FunctionType, staticmethod, classmethod)
# Decorators whose only state besides `__wrapped__` is a cache.
_WRAPPERS = {"staticmethod", "classmethod", "_lru_cache_wrapper", "CPUDispatcher", "NativeFunction"}
# Every attribute of a code object that affects execution; names of files and line numbers do not.
_get_code_attributes = operator.attrgetter(
    *("co_code", "co_exceptiontable", "co_consts", "co_names", "co_varnames", "co_freevars"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount", "co_flags"),
)


def is_standard_module(module_name: str) -> bool:
    """Return whether a module is in the standard library, and not a user's of the same name."""
    package = module_name.partition(".")[0]
    return package in sys.stdlib_module_names and (
        getattr(sys.modules.get(package), "__file__", None) or _STDLIB_DIRECTORY
    ).startswith(_STDLIB_DIRECTORY)


class Fingerprinter:
    """A traversal that hashes an object graph, including the code of functions and classes."""

    def compute_digest(self, *objects: Any) -> str:
        """Return a hex digest that is equal in every process for equal values and code."""
        digest = hashlib.sha256()
        visited: dict[int, tuple[int, Any]] = {}
        stack = list(objects)
        while stack:
            item = stack.pop()
            if isinstance(item, _SCALAR_TYPES):
                digest.update(f"{item!r};".encode())
            elif isinstance(item, np.ndarray) and not item.dtype.hasobject:
                digest.update(f"{item.dtype}{item.shape}".encode() + item.tobytes())
            elif type(item) is tuple:  # Python may share equal tuples, so identity is ignored
                stack += [*item, len(item), "tuple"]
            elif id(item) in visited:
                digest.update(f"@{visited[id(item)][0]};".encode())
            else:
                visited[id(item)] = (len(visited), item)  # the reference prevents reuse of the id
                stack.append((type(item).__name__, *self.get_components(item)))
        return digest.hexdigest()[:24]

    def is_opaque(self, module_name: str) -> bool:
        """Return whether a module's functions and classes are hashed by name, not by content."""
        return module_name.partition(".")[0] in LIBRARIES or is_standard_module(module_name)

    def get_components(self, item: Any) -> tuple[Any, ...]:
        """Return the objects that determine the behaviour of `item`."""
        match item:
            case _ if type(item) is list:
                return tuple(item)
            case _ if type(item) in (dict, types.MappingProxyType):
                return tuple(item.items())
            case _ if type(item) in (set, frozenset):
                return tuple(sorted(map(self.compute_digest, item)))
            case _ if type(item).__name__ in _WRAPPERS:
                return (item.__wrapped__,)
            case types.CodeType():
                return _get_code_attributes(item)
            case types.ModuleType():  # each function contributes the attributes that it reads
                return (item.__name__,)
            case type() | types.FunctionType() if self._is_hashed_by_name(item):
                return item.__module__, item.__qualname__
            case type():
                return item.__qualname__, item.__bases__, get_members(item)
            case types.FunctionType():
                defaults = item.__defaults__, item.__kwdefaults__
                return item.__code__, defaults, vars(item), *self._iter_nonlocal_values(item)
            case types.MethodType():
                return item.__func__, item.__self__
            case property():
                return item.fget, item.fset
            case functools.cached_property():
                return (item.func,)
        return _reduce_instance(item)

    def _is_hashed_by_name(self, definition: Any) -> bool:
        """Return whether a function or class is importable from an opaque module.

        One that a factory returned is not: its name does not identify the factory's arguments.
        """
        target = sys.modules.get(definition.__module__)
        for name in definition.__qualname__.split("."):
            target = getattr(target, "__dict__", {}).get(name)
        return target is definition and self.is_opaque(definition.__module__)

    def _iter_nonlocal_values(self, function: types.FunctionType) -> Iterator[Any]:
        """Yield the closure values, globals and module attributes that `function` can read."""
        names = {name for code in iter_code_objects(function.__code__) for name in code.co_names}
        names -= {"__file__", "__name__", "__spec__"}  # these vary with how a module is run
        empty_cell = types.CellType()
        values = [cell.cell_contents for cell in function.__closure__ or () if cell != empty_cell]
        values += _get_values(function.__globals__, names)
        modules = set()
        for value in values:  # grows, so that `package.module.CONSTANT` is followed to its end
            yield value
            is_new_module = isinstance(value, types.ModuleType) and value not in modules
            if is_new_module and not Fingerprinter.is_opaque(self, value.__name__):
                modules.add(value)
                values += _get_values(vars(value), names)


compute_fingerprint = Fingerprinter().compute_digest


def iter_code_objects(code: types.CodeType) -> Iterator[types.CodeType]:
    """Yield `code` and the code objects nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from iter_code_objects(constant)


def get_members(owner: type | types.ModuleType) -> dict[str, Any]:
    """Return the attributes of a class or module, without Python's metadata and caches."""
    names = {
        name
        for name, value in vars(owner).items()
        if isinstance(value, _METHOD_TYPES) or not name.startswith(("__", "_abc_"))
        if not name.startswith("__annotate")  # its closure holds the class's caches
    }
    return dict(zip(sorted(names), _get_values(vars(owner), names), strict=True))


def _get_values(namespace: Any, names: set[str]) -> list[Any]:
    """Return the values of those `names` that are in `namespace`, sorted by name.

    Lazy imports are resolved, so that a digest is equal before and after their first use.
    """
    return [_resolve_import(namespace[name]) for name in sorted(names) if name in namespace]


def _resolve_import(value: Any) -> Any:
    """Return the target of a lazy import, None if that is missing, or any other value as it is."""
    try:
        return value.resolve() if isinstance(value, types.LazyImportType) else value
    except ImportError:
        return None


def _reduce_instance(instance: Any) -> tuple[Any, ...]:
    """Return what pickle would save of `instance`, without the values of cached properties."""
    try:
        reducer = copyreg.dispatch_table.get(type(instance))
        reduced: Any = reducer(instance) if reducer else instance.__reduce_ex__(4)
    except TypeError:  # a lock, an open file or similar
        return (type(instance),)
    if isinstance(reduced, str):  # the name of a global, such as a ufunc or a type alias
        return getattr(instance, "__module__", None), reduced
    constructor, arguments, state, list_items, dict_items = (*reduced, None, None, None)[:5]
    if isinstance(state, dict):
        state = {
            name: value
            for name, value in state.items()
            if not isinstance(getattr(type(instance), str(name), None), functools.cached_property)
        }
    return constructor, arguments, state, tuple(list_items or ()), tuple(dict_items or ())
