"""Numba's LLVM stage, without the work that a kernel does not need.

Numba emits machine code and a C wrapper for every function that a kernel calls, down to `min` and
`np.empty`, although the kernel links their IR and never calls that code.
"""

from typing import Any, override

from llvmlite.binding import Linkage
from numba.core.codegen import JITCodeLibrary


class KernelLibrary(JITCodeLibrary):
    """The code of one function. That of an overload, which Python cannot call, is only linked."""

    _has_python_wrapper = False
    _is_link_only = False

    def mark_link_only(self) -> None:
        """Call this instead of adding a C wrapper, which Numba adds last, and only to overloads."""
        self._is_link_only = not self._has_python_wrapper

    @override
    def add_ir_module(self, module: Any) -> None:
        if module.name == "wrapper":
            self._has_python_wrapper = True
            # It only calls Python's C API, and is often longer than the kernel.
            for function in module.functions:
                if not function.is_declaration:
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        super().add_ir_module(module)

    @override
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:  # Building a pass manager is what costs.
                manager, builder = self._codegen._function_pass_manager()
                manager.run(function, builder)

    @override
    def _finalize_final_module(self) -> None:
        if self._is_link_only:
            # The engine must still define the module's globals, but emits no such function.
            self._finalized = True
            self._shared_module = self._get_module_for_linking().clone()
            for function in self._final_module.functions:
                if not function.is_declaration:
                    function.linkage = Linkage.available_externally
        super()._finalize_final_module()


class LeafLibrary(KernelLibrary):
    """Code without reference counts. It is optimised once, after all its callees are inlined.

    Numba's earlier rounds of optimisation serve to remove reference counts.
    """

    @override
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    @override
    def _optimize_final_module(self) -> None:
        options = {"opt": 0, "loop_vectorize": False} if self._is_link_only else {}
        manager, builder = self._codegen._module_pass_manager(**options)
        if self._is_link_only:  # Each caller copies this IR, and these passes shrink it most.
            manager.add_sroa_pass()
            manager.add_simplify_cfg_pass()
        manager.run(self._final_module, builder)
