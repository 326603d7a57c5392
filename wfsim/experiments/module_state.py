"""Carries the state of importable modules to worker processes.

A worker imports such a module afresh, while closures and a notebook's functions arrive with copies of what they refer
to. Without this, each would see its own copy of one variable, and the module would lack changes made since its import.
"""

import sys
from collections.abc import Iterator
from importlib import import_module
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from wfsim.engine.task import Task
from wfsim.sim.saved_state import SavedAttributes, SavedGlobal
from wfsim.sim.user_state import StateSnapshot


class Assignment(NamedTuple):
    """The value of an attribute of a module, a class or a function, or of the function's closure cell at an index."""

    owner: Any
    target: str | int
    value: Any

    def apply(self) -> None:
        """Make the assignment in this process."""
        if isinstance(self.target, int):
            self.owner.__closure__[self.target].cell_contents = self.value
        else:
            setattr(self.owner, self.target, self.value)


class ModuleGlobals:
    """Unpickles as the namespace of a module."""

    def __init__(self, module_name: str) -> None:
        self._module_name = module_name

    def __reduce__(self) -> tuple[Any, ...]:
        return _import_namespace, (self._module_name,)


def find_module(namespace: dict[str, Any]) -> ModuleType | None:
    """Return the imported module whose globals are `namespace`."""
    module = sys.modules.get(namespace.get("__name__", ""))
    return module if module is not None and vars(module) is namespace else None


def find_assignments(snapshot: StateSnapshot) -> list[Assignment]:
    """Return the data in `snapshot` that modules, classes and functions hold, since those are pickled by name."""
    assignments = {(id(item.owner), item.target): item for item in _iter_assignments(snapshot)}
    return [item for item in assignments.values() if _is_data(item.value)]


def _iter_assignments(snapshot: StateSnapshot) -> Iterator[Assignment]:
    for saved in snapshot.saved_states:
        if isinstance(saved, SavedGlobal):
            module = find_module(saved.namespace)
            if module is not None and saved.name in saved.namespace:
                yield Assignment(module, saved.name, saved.value)
        elif isinstance(saved, SavedAttributes) and isinstance(saved.owner, ModuleType | type | FunctionType):
            for name, value in saved.values.items():
                yield Assignment(saved.owner, name, value)
            if isinstance(saved.owner, FunctionType):
                yield from _iter_function_assignments(saved.owner)


def _iter_function_assignments(function: FunctionType) -> Iterator[Assignment]:
    for name in ("__defaults__", "__kwdefaults__"):
        if getattr(function, name):
            yield Assignment(function, name, getattr(function, name))
    for index, cell in enumerate(function.__closure__ or ()):
        try:
            yield Assignment(function, index, cell.cell_contents)
        except ValueError:  # an unbound variable
            continue


def _is_data(value: object) -> bool:
    return not isinstance(value, ModuleType | type | Task) and not hasattr(type(value), "__get__")


def _import_namespace(module_name: str) -> dict[str, Any]:
    return vars(import_module(module_name))
