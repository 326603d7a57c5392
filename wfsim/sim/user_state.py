"""A snapshot of the mutable state that user code can reach through closures, globals and attributes."""

from __future__ import annotations

import dis
import gc
import io
import logging
import random
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime, timedelta, tzinfo
from decimal import Decimal
from enum import Enum
from functools import cached_property, lru_cache, partial
from inspect import isdatadescriptor, isroutine
from itertools import chain
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from wfsim.engine import habits
from wfsim.engine.places import LIBRARIES
from wfsim.engine.task import Task
from wfsim.sim.dist import as_dist
from wfsim.sim.model import Setting
from wfsim.sim.saved_state import (
    SavedArray,
    SavedAttributes,
    SavedCell,
    SavedContainer,
    SavedFrame,
    SavedGlobal,
    SavedRows,
    SavedState,
)
from wfsim.sim.sources import is_function

type RandomGenerator = random.Random | np.random.Generator | np.random.RandomState

_MIN_ROW_COUNT = 64
_SCALAR_TYPES = frozenset((str, int, float, bool, bytes, type(None), date, datetime, timedelta, Decimal))
_IMMUTABLE_WRAPPERS = (tuple, frozenset, MappingProxyType, MethodType, property, staticmethod, classmethod)
# These have state, but none that a model reads back.
_IGNORED_TYPES = (
    Enum,
    tzinfo,
    np.ufunc,
    logging.Logger,
    logging.LoggerAdapter,
    type(threading.Lock()),
    type(threading.RLock()),
)
_STORE_OPERATIONS = {"STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_ATTR", "DELETE_SUBSCR"}
_MUTATING_NAMES = {
    *("add", "append", "appendleft", "clear", "discard", "extend", "insert", "pop", "popitem", "popleft", "remove"),
    *("rotate", "setdefault", "subtract", "update", "heappop", "heappush", "setattr"),
}


class _CodeSummary(NamedTuple):
    """What a function's bytecode refers to, including the functions defined inside it."""

    global_names: tuple[str, ...]
    imported_modules: tuple[str, ...]
    assigns_outer_variable: bool
    mutates_objects: bool


class StateSnapshot:
    """Records the state that is reachable from some objects, so that it can be compared and restored in place.

    Attributes:
        saved_states: A shallow copy of each variable and object that was reached.
        generators: The random generators that were reached. They are neither compared nor restored.
        iterators: The library iterators that were reached, with the variable that led to each.
        opaque_objects: Likewise, other library objects whose state can be neither compared nor restored.
    """

    def __init__(self, user_packages: Iterable[str], *, follows_tasks: bool) -> None:
        """`user_packages` count as user code even if installed. With `follows_tasks`, so do task bodies."""
        self.generators: list[RandomGenerator] = []
        self.iterators: list[str] = []
        self.opaque_objects: list[str] = []
        self._user_packages = set(user_packages)
        self._follows_tasks = follows_tasks
        self.saved_states: list[SavedState] = []
        self._visited: dict[int, object] = {}  # holds each object, so that its id is not reused
        self._pending: list[tuple[object, str]] = []
        self._assigns_outer_variable = False
        self._mutates_objects = False
        self._has_mutable_object = False

    @property
    def has_visible_write(self) -> bool:
        """Whether the code appears to write shared state. False proves nothing: `has_changed` must confirm it."""
        return self._assigns_outer_variable or (self._mutates_objects and self._has_mutable_object)

    def add(self, root: object, name: str) -> None:
        """Record everything that is reachable from `root`. `name` describes it in error messages."""
        self._enqueue([root], name)
        while self._pending:
            value, name = self._pending.pop()
            if id(value) not in self._visited:
                self._visited[id(value)] = value
                self._visit(value, name)

    def has_changed(self) -> bool:
        """Return True if any recorded state differs from the snapshot."""
        return any(saved.has_changed() for saved in self.saved_states)

    def restore(self) -> None:
        """Reset all recorded state to the snapshot."""
        for saved in self.saved_states:
            if saved.has_changed():
                saved.restore()

    def _enqueue(self, values: Iterable[object], name: str) -> None:
        objects = [value for value in values if type(value) not in _SCALAR_TYPES]
        if len(objects) < _MIN_ROW_COUNT:
            self._pending += [(value, name) for value in objects]
            return
        rows_by_class: dict[type, list[Any]] = {}
        for value in objects:
            if id(value) not in self._visited:
                rows_by_class.setdefault(type(value), []).append(value)
        for cls, rows in rows_by_class.items():
            self._visit_rows(cls, rows, name)

    def _visit_rows(self, cls: type, rows: list[Any], name: str) -> None:
        """Record many objects of one class at once. For a table held as a list of rows, that is 20 times faster."""
        if issubclass(cls, tuple):
            children = tuple(chain.from_iterable(rows))
        elif cls in (dict, list):
            self._save(SavedRows(rows))
            children = tuple(gc.get_referents(*rows))
        elif self._is_user_module(cls.__module__) and _has_only_dict_state(cls):
            attributes = list(map(vars, rows))
            self._save(SavedRows(attributes))
            children = (cls, *gc.get_referents(*attributes))
        else:
            self._pending += [(row, name) for row in rows]
            return
        self._visited.update(zip(map(id, rows), rows, strict=True))
        self._pending.append((children, name))

    def _visit(self, value: Any, name: str) -> None:
        cls = type(value)
        if issubclass(cls, FunctionType):
            self._visit_function(value, name)
        elif issubclass(cls, type):
            self._visit_class(value)
        elif issubclass(cls, ModuleType):
            if self._is_user_module(value.__name__):
                self._save_attributes(value, value.__name__)
        elif issubclass(cls, Setting):
            for field_name, setting in vars(value).items():
                self._enqueue(_find_functions(setting), field_name)
        elif issubclass(cls, Task):
            if self._follows_tasks:
                self._enqueue([value.fn], value.name)
        elif issubclass(cls, _IMMUTABLE_WRAPPERS):
            self._enqueue(gc.get_referents(value), name)
        elif issubclass(cls, partial):
            self._enqueue([value.func, *value.args, *value.keywords.values()], name)
        elif issubclass(cls, cached_property):
            self._enqueue([value.func], name)
        elif issubclass(cls, BuiltinMethodType | MethodWrapperType):
            self._enqueue([value.__self__], name)
        elif not (issubclass(cls, _IGNORED_TYPES) or _is_internal(cls.__module__) or as_dist(value) is not None):
            self._visit_object(value, name)

    def _visit_object(self, value: Any, name: str) -> None:
        cls = type(value)
        is_user_object = cls is SimpleNamespace or self._is_user_module(cls.__module__)
        pandas = sys.modules.get("pandas")
        if is_user_object:
            self._has_mutable_object = True
            self._save_attributes(value, name)
            self._enqueue([cls], name)
        if isinstance(value, dict | list | set | deque):
            container = SavedContainer(value)
            self._save(container)
            self._enqueue(container.items, name)
        elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
            self._save(SavedArray(value))
        elif pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series):
            self._save(SavedFrame(value))
        elif cls in (random.Random, np.random.Generator, np.random.RandomState):
            self.generators.append(value)
        elif is_user_object or _is_stateless(value):
            return
        elif isinstance(value, Iterator) and not isinstance(value, io.IOBase):
            self.iterators.append(name)
        else:
            self.opaque_objects.append(name)
            self._enqueue([getattr(value, "__dict__", {}).get("__wrapped__")], name)

    def _visit_function(self, function: FunctionType, name: str) -> None:
        cells = dict(zip(function.__code__.co_freevars, map(SavedCell, function.__closure__ or ()), strict=True))
        namespace = function.__globals__
        if not self._is_user_module(namespace.get("__name__") or function.__module__):
            # A library's decorator or adapter may hold a user's function.
            self._enqueue(
                [cell.value for cell in cells.values() if isinstance(cell.value, FunctionType | MethodType)], name
            )
            return
        summary = _summarize_code(function.__code__)
        self._assigns_outer_variable |= summary.assigns_outer_variable
        self._mutates_objects |= summary.mutates_objects
        variables: dict[str, SavedCell | SavedGlobal] = {**cells}
        global_names = tuple(namespace) if "globals" in summary.global_names else summary.global_names
        for global_name in global_names:
            if not global_name.startswith("__"):
                variables[global_name] = SavedGlobal(namespace, global_name)
        for variable_name, variable in variables.items():
            self.saved_states.append(variable)
            self._enqueue([variable.value], variable_name)
        self._enqueue([function.__defaults__, *(function.__kwdefaults__ or {}).values()], function.__name__)
        self._enqueue(map(sys.modules.get, summary.imported_modules), function.__name__)
        self._save_attributes(function, function.__name__)

    def _visit_class(self, cls: type) -> None:
        self._enqueue(cls.__bases__, cls.__name__)
        if self._is_user_module(cls.__module__) and not issubclass(cls, Enum):
            self._save_attributes(cls, cls.__name__)
            self._enqueue([member for member in vars(cls).values() if type(member) is FunctionType], cls.__name__)

    def _save_attributes(self, owner: object, name: str) -> None:
        attributes = SavedAttributes(owner)
        self.saved_states.append(attributes)
        for attribute_name, value in attributes.values.items():
            self._enqueue([value], f"{name}.{attribute_name}")

    def _save(self, saved: SavedState) -> None:
        self._has_mutable_object = True
        self.saved_states.append(saved)

    def _is_user_module(self, module_name: str | None) -> bool:
        if module_name is None:
            return True
        if _is_internal(module_name):
            return False
        package = module_name.partition(".")[0]
        path = getattr(sys.modules.get(module_name), "__file__", None)
        if package in sys.stdlib_module_names:
            return path is not None and not path.startswith(LIBRARIES)
        return path is None or package in self._user_packages or not path.startswith(LIBRARIES)


def _find_functions(setting: object) -> Iterator[object]:
    """Yield the functions and nested settings in a field of a scenario. Only they can share state."""
    if is_function(setting) or isinstance(setting, Setting):
        yield setting
    elif isinstance(setting, dict):
        for item in setting.items():
            yield from _find_functions(item)
    elif isinstance(setting, tuple):
        for item in setting:
            yield from _find_functions(item)


def _is_internal(module_name: str) -> bool:
    return f"{module_name}.".startswith("wfsim.") and not module_name.startswith("wfsim.examples.")


def _has_only_dict_state(cls: type) -> bool:
    if issubclass(cls, BaseModel):
        return not cls.__private_attributes__ and cls.model_config.get("extra") != "allow"
    return cls.__bases__ == (object,) and "__slots__" not in vars(cls)


def _is_stateless(value: object) -> bool:
    """Return True for a library value that is hashed by content, a routine, or a sentinel without attributes."""
    cls = type(value)
    if isroutine(value) or cls.__module__.startswith(("operator", "scipy.stats.")):
        return not hasattr(value, "cache_info")
    hash_function: Callable[..., int] | None = cls.__hash__
    if hash_function not in (None, object.__hash__) or isdatadescriptor(value) or cls is object:
        return True
    return cls.__base__ is object and "__dict__" in vars(cls) and not vars(value)


@lru_cache(maxsize=4096)
def _summarize_code(function_code: CodeType) -> _CodeSummary:
    global_names: dict[str, None] = {}
    imported_modules = []
    assigns_outer_variable = False
    mutates_objects = False
    for code in habits.nested(function_code):
        if not _MUTATING_NAMES.isdisjoint(code.co_names):
            mutates_objects = True
        for instruction in dis.get_instructions(code):
            operation = instruction.opname
            if operation.endswith("_GLOBAL"):
                global_names[instruction.argval] = None
                assigns_outer_variable |= operation != "LOAD_GLOBAL"
            elif operation == "IMPORT_NAME":
                imported_modules.append(instruction.argval)
            elif operation == "STORE_DEREF":
                assigns_outer_variable |= instruction.argval in function_code.co_freevars
            elif operation in _STORE_OPERATIONS and code.co_name not in ("__init__", "__post_init__"):
                mutates_objects = True
    return _CodeSummary(tuple(global_names), tuple(imported_modules), assigns_outer_variable, mutates_objects)
