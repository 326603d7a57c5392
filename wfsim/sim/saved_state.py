"""Shallow copies of single mutable objects and variables, which can be compared and restored in place."""

from collections import deque
from contextlib import suppress
from itertools import chain
from operator import is_
from types import CellType, MemberDescriptorType
from typing import Any, Protocol

import numpy as np

_UNBOUND = object()
# Bookkeeping that `abc` and pydantic put on users' classes.
_FRAMEWORK_ATTRIBUTES = ("_abc_impl", "model_config")


class SavedState(Protocol):
    """The state of one object at the time of construction."""

    def has_changed(self) -> bool:
        """Return True if the object differs from the copy."""

    def restore(self) -> None:
        """Reset the object to the copy."""


class SavedCell:
    """A closure variable."""

    def __init__(self, cell: CellType) -> None:
        self._cell = cell
        self.value = self._read_value()

    def has_changed(self) -> bool:
        return self._read_value() is not self.value

    def restore(self) -> None:
        if self.value is _UNBOUND:
            del self._cell.cell_contents
        else:
            self._cell.cell_contents = self.value

    def _read_value(self) -> object:
        try:
            return self._cell.cell_contents
        except ValueError:
            return _UNBOUND


class SavedGlobal:
    """A global variable."""

    def __init__(self, namespace: dict[str, Any], name: str) -> None:
        self.namespace = namespace
        self.name = name
        self.value = namespace.get(name, _UNBOUND)

    def has_changed(self) -> bool:
        return self.namespace.get(self.name, _UNBOUND) is not self.value

    def restore(self) -> None:
        if self.value is _UNBOUND:
            del self.namespace[self.name]
        else:
            self.namespace[self.name] = self.value


class SavedAttributes:
    """The attributes of an instance, a class, a function or a module."""

    def __init__(self, owner: object) -> None:
        self.owner = owner
        self.values = self._read_values()

    def has_changed(self) -> bool:
        current = self._read_values()
        return current.keys() != self.values.keys() or any(current[name] is not self.values[name] for name in current)

    def restore(self) -> None:
        # The base class's methods bypass validation, and work on frozen instances.
        base: Any = type if isinstance(self.owner, type) else object
        for name in self._read_values().keys() - self.values.keys():
            base.__delattr__(self.owner, name)
        for name, value in self.values.items():
            base.__setattr__(self.owner, name, value)

    def _read_values(self) -> dict[str, Any]:
        values = {
            name: value
            for name, value in getattr(self.owner, "__dict__", {}).items()
            if not name.startswith("__") and name not in _FRAMEWORK_ATTRIBUTES
        }
        for cls in type(self.owner).__mro__:
            if "__slots__" not in vars(cls):
                continue
            for name, member in vars(cls).items():
                if isinstance(member, MemberDescriptorType):
                    with suppress(AttributeError):  # an unassigned slot
                        values[name] = member.__get__(self.owner)
        return values


class SavedContainer:
    """The items of a list, set or deque, or the keys and values of a dict."""

    def __init__(self, container: dict[Any, Any] | list[Any] | set[Any] | deque[Any]) -> None:
        self._container = container
        self.items = self._read_items()

    def has_changed(self) -> bool:
        current = self._read_items()
        return len(current) != len(self.items) or not all(map(is_, current, self.items))

    def restore(self) -> None:
        container = self._container
        container.clear()
        if isinstance(container, dict):
            for key, value in zip(self.items[::2], self.items[1::2], strict=True):
                container[key] = value
        elif isinstance(container, set):
            container.update(self.items)
        else:
            container.extend(self.items)

    def _read_items(self) -> list[Any]:
        if isinstance(self._container, dict):
            return list(chain.from_iterable(self._container.items()))
        return list(self._container)


class SavedRows:
    """Many plain dicts or lists, which one comparison checks together."""

    def __init__(self, rows: list[Any]) -> None:
        self._rows = rows
        self._copies = [row.copy() for row in rows]

    def has_changed(self) -> bool:
        try:
            return self._rows != self._copies
        except ValueError:  # a value was replaced by an array, which has no single truth value
            return True

    def restore(self) -> None:
        for row, saved in zip(self._rows, self._copies, strict=True):
            row.clear()
            if isinstance(row, dict):
                row.update(saved)
            else:
                row.extend(saved)


class SavedArray:
    """A NumPy array that holds no Python objects."""

    def __init__(self, array: np.typing.NDArray[Any]) -> None:
        self._array = array
        self._copy = array.copy()

    def has_changed(self) -> bool:
        return self._array.tobytes() != self._copy.tobytes()

    def restore(self) -> None:
        np.copyto(self._array, self._copy)


class SavedFrame:
    """A pandas DataFrame or Series."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self._copy = frame.copy()

    def has_changed(self) -> bool:
        return not self._frame.equals(self._copy)

    def restore(self) -> None:
        # Rows and columns may have been added, so assigning the values would not be enough.
        self._frame.__init__(self._copy.copy())
