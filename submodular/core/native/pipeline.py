"""Numba's compiler, spared the work that it would do twice. Only `compiler.py` imports this."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba.core import analysis, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.ir import Assign
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering

_callees: dict[tuple[Any, ...], Any] = {}
_signatures: dict[tuple[Any, ...], Any] = {}


class _MachineCode(JITCodeLibrary):
    """A function with its callees optimised into it, except those that are machine code too.

    `parts` has those by symbol, callees first and itself last: all that the cache must keep.
    """

    parts: dict[str, Any]
    is_entry: bool

    def _optimize_functions(self, module: Any) -> None:
        """Only an entry's own loops gain from being optimised before their callees are there."""
        module.data_layout = self._codegen._data_layout
        if self.is_entry and module.name != "wrapper":
            super()._optimize_functions(module)

    def finalize(self) -> None:
        self.enable_object_caching()
        self.parts = {}
        for library in _reached_from(self):
            if hasattr(library, "parts"):
                self.parts |= library.parts
                self._dynamic_globals += library._dynamic_globals
            else:
                self._final_module.link_in(_own_module(library), preserve=True)
        # LLVM may then drop unused arguments, of which a state passes hundreds.
        for function in self._final_module.functions:
            is_from_python = function.name.startswith("_ZN")  # and not Numba's runtime
            if is_from_python and function.linkage == binding.Linkage.linkonce_odr:
                function.linkage = "internal"
        self._linking_libraries: list[Any] = []
        super().finalize()


class _LinkedOnly(JITCodeLibrary):
    """The code of a function that only compiled code calls.

    Numba would link its callees in, optimise it and make machine code of it, and then do all that
    again in each caller, at every level of nesting. Here it is left to the outermost one.
    """

    _final_module: Any

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        # Numba still writes to the function's environment, so that much must exist.
        self.module, stub = self._final_module, self.create_ir_module("environments")
        for variable in self.module.global_variables:
            if "NumbaEnv" in variable.name:
                pointer = ir.GlobalVariable(stub, ir.IntType(8).as_pointer(), variable.name)
                pointer.linkage, pointer.initializer = "common", pointer.value_type(None)
        for function in self.module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr"
        self._final_module = binding.parse_assembly(str(stub))
        self._finalize_final_module()

    def _get_module_for_linking(self) -> Any:
        """Return it with its callees, for a function that Numba's own pipeline compiles."""
        whole = self.module.clone()
        for library in _reached_from(self):
            whole.link_in(_own_module(library), preserve=True)
        return whole


def _own_module(library: Any) -> Any:
    return library.module if isinstance(library, _LinkedOnly) else library._get_module_for_linking()


def _reached_from(root: Any) -> list[Any]:
    """List the libraries to link, callers first: LLVM takes only what is already called."""
    finished: dict[Any, None] = {}

    def visit(caller: Any) -> None:
        for library in caller._linking_libraries:
            if library not in finished:
                if isinstance(library, _LinkedOnly):
                    visit(library)
                finished[library] = None

    visit(root)
    return list(reversed(finished))


class _Lower(Lower):
    """Keeps a variable that is set once off the stack, where each use would copy a whole state."""

    def _find_singly_assigned_variable(self) -> None:
        super()._find_singly_assigned_variable()
        if self.context.enable_nrt:  # Reference counts need the slots.
            return
        homes = defaultdict(list)
        for label, block in self.blocks.items():
            for statement in block.find_insts(Assign):
                homes[statement.target.name].append(label)
        home = {name: labels[0] for name, labels in homes.items() if len(labels) == 1}
        dominators = analysis.compute_cfg_from_blocks(self.blocks).dominators()
        for label, names in analysis.compute_use_defs(self.blocks).usemap.items():
            for name in names & home.keys():  # Blocks are lowered in the order of their labels.
                if home[name] >= label or home[name] not in dominators.get(label, ()):
                    del home[name]
        self._singly_assigned_vars |= home.keys() - analysis.must_use_alloca(self.blocks)

    def delvar(self, name: str) -> None:
        if self.context.enable_nrt:
            super().delvar(name)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name = f"{__name__}.lowering"
    lowering_class = _Lower


class _Typing:
    """A typing context that remembers built-in operations, which each have dozens of forms."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or type(function) is not types.Function:
            return self._context.resolve_function_type(function, arguments, keywords)
        key = function, *arguments
        if key in _signatures:
            return _signatures[key]
        found = self._context.resolve_function_type(function, arguments, keywords)
        # One that is itself compiled has code for each set of its callers' options.
        if found is not None and function._impl_keys.get(found.args) is function.typing_key:
            _signatures[key] = found
        return found


class Entry(Compiler):
    """For a function that Python calls."""

    library_class: type = _MachineCode

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.typingctx = _Typing(state.typingctx)
        library = self.library_class(state.targetctx.codegen(), function.__qualname__)
        state.library, library.is_entry = library, not state.flags.no_cpython_wrapper
        result = super().compile_extra(function)
        if isinstance(library, _MachineCode):
            library.parts[result.fndesc.mangled_name] = library.serialize_using_object_code()
        return result

    def define_pipelines(self) -> list[Any]:
        (manager,) = super().define_pipelines()
        manager.passes = [
            (_Lowering if kind is NativeLowering else kind, text) for kind, text in manager.passes
        ]
        return [manager]


class Apart(Entry):
    """Compiles a callee once. Numba would do so again for each set of its callers' options."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        key = function, tuple(self.state.args), self.state.flags.forceinline
        if key not in _callees:
            _callees[key] = super().compile_extra(function)
        return _callees[key]._replace(metadata={})  # Each dispatcher writes its own timings there.


class Linked(Apart):
    """For a callee that is optimised inside each caller."""

    library_class = _LinkedOnly
