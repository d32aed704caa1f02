"""Makes Numba stop at LLVM IR.

By default it links, optimises and assembles every function with all its callees, which takes half of its time. Only the
outermost function is ever run, so the IR modules are collected here and linked once.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core import cgutils, codegen, registry


class IRLibrary(codegen.CodeLibrary):  # type: ignore[misc]
    """The IR modules of one function, and the libraries of its callees."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._modules: list[Any] = []
        self._callees: list[IRLibrary] = []

    def add_ir_module(self, module: Any) -> None:
        """Store `module` without compiling it."""
        self._modules.append(module)

    def add_linking_library(self, library: "IRLibrary") -> None:
        """Store the `library` of a callee without linking it."""
        self._callees.append(library)

    def get_pointer_to_function(self, name: str) -> int:
        """Return a null pointer, since no machine code is generated."""
        return 0

    def get_llvm_str(self) -> str:
        """Return the IR of this function, linked with that of all its direct and indirect callees."""
        libraries = [self]
        for library in libraries:
            libraries += [callee for callee in dict.fromkeys(library._callees) if callee not in libraries]
        texts = (cgutils.normalize_ir_text(str(module)) for library in libraries for module in library._modules)
        linked_module, *other_modules = map(llvm.parse_assembly, texts)
        for other in other_modules:
            linked_module.link_in(other)
        return str(linked_module)

    finalize = get_function = get_asm_str = lambda *_: None


def install_ir_collector() -> None:
    """Make Numba use `IRLibrary`. After this, nothing that it compiles in this process can be called."""
    generator = registry.cpu_target.target_context.codegen()
    generator._library_class = IRLibrary
    generator.set_env = lambda *_: None
