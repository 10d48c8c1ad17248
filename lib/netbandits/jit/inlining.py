"""Halve compile time by generating machine code only for the functions that Python calls.

Numba optimises every function and generates its machine code, with all its callees linked in. A
method at call depth six is therefore compiled seven times, and only the outermost copy is executed.

This uses Numba's private API, which is why pyproject.toml bounds its version.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):
    """A code library that provides LLVM IR to its callers, and no machine code."""

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # caches a copy of the IR for the callers
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"  # LLVM skips code generation for these


class InlineOnlyCompiler(Compiler):
    """Numba's `pipeline_class` for a function that only compiled code calls."""

    def __init__(self, typing_context: Any, target: Any, library: Any, *arguments: Any) -> None:
        super().__init__(
            typing_context, target, _LinkOnlyLibrary(target.codegen(), "inlined"), *arguments
        )
