"""Pickles work with the classes of a script or a notebook, where cloudpickle alone would lose parts of them."""

import dataclasses
import inspect
import io
import pickle
import sys
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from copy import copy
from functools import lru_cache, partial
from types import FunctionType, ModuleType
from typing import Any, TypeAliasType, get_type_hints, is_typeddict

import cloudpickle
from pydantic import BaseModel

from wfsim.engine.errors import BadValue
from wfsim.engine.model import Event
from wfsim.engine.registry import EVENTS, TASKS
from wfsim.engine.task import Task
from wfsim.engine.workflow import Workflow, is_workflow
from wfsim.experiments.module_state import Assignment, ModuleGlobals, find_module

_CACHED = type(lru_cache(print))
_SCHEMAS = {"__pydantic_core_schema__", "__pydantic_serializer__", "__pydantic_validator__"}


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Notes the definitions that it meets, and sends by value the modules that no worker could import."""

    def __init__(self, file: io.BytesIO, cleanup: ExitStack) -> None:
        super().__init__(file)
        self.definitions: list[Any] = []
        self.classes: list[type] = []
        self._bodies: set[int] = set()
        self._cleanup = cleanup
        self._by_value = dict.fromkeys(cloudpickle.list_registry_pickle_by_value(), True)

    def reducer_override(self, obj: Any) -> Any:
        if obj is dataclasses.MISSING:  # a copy of it would read as a default
            return getattr, (dataclasses, "MISSING")
        if isinstance(obj, _CACHED) and self._is_only_here(obj):
            return _cached, (obj.__wrapped__, obj.cache_parameters())
        if isinstance(obj, TypeAliasType) and self._is_only_here(obj):
            return partial(TypeAliasType, type_params=obj.__type_params__), (obj.__name__, obj.__value__)
        if isinstance(obj, Task) or (isinstance(obj, type) and issubclass(obj, Workflow | Event)):
            self.definitions.append(obj)
        if isinstance(obj, type):
            self.classes.append(obj)
        if isinstance(obj, Task):
            self._bodies.add(id(obj.fn))
        elif id(obj) in self._bodies:
            try:
                cloudpickle.dumps(obj)
            except (TypeError, pickle.PicklingError) as error:
                # A body often uses a connection or a client, and a simulation seldom runs it.
                return _left_behind, (obj.__name__, inspect.signature(obj), str(error))
        if isinstance(obj, FunctionType):
            self._share_globals(obj)
        if isinstance(obj, Task | type | FunctionType):
            by_value = self._goes_by_value(obj.__module__)
            if by_value and isinstance(obj, Task):
                return object.__reduce_ex__(obj, pickle.HIGHEST_PROTOCOL)
        elif isinstance(obj, ModuleType):
            self._goes_by_value(obj.__name__)
        return self._class(obj) if isinstance(obj, type) else super().reducer_override(obj)

    def _share_globals(self, function: FunctionType) -> None:
        """Have a closure from an importable module use that module's globals, as the module's other functions do."""
        module = find_module(function.__globals__)
        if module is not None and self.is_importable(module):
            self.globals_ref.setdefault(id(function.__globals__), ModuleGlobals(module.__name__))

    def is_importable(self, owner: Any) -> bool:
        """Return True if a worker imports the module `owner`, or the module of the class or function `owner`."""
        name = owner.__name__ if isinstance(owner, ModuleType) else owner.__module__
        return name != "__main__" and name in sys.modules and not self._goes_by_value(name)

    def _class(self, kind: type) -> Any:
        """A class that goes by value takes along what its annotations name, which is known only here."""
        if issubclass(kind, BaseModel) and kind is not BaseModel:
            kind.model_rebuild(raise_errors=False)
        reduced = super().reducer_override(kind)
        if reduced is NotImplemented or len(reduced) < 3:
            return reduced
        make, arguments, state, *rest = reduced
        # Schemas share parts. If another class were first met inside one, its validator would get a half-built part.
        for name in state[0].keys() & _SCHEMAS:
            state[0][name] = state[0].pop(name)
        if issubclass(kind, BaseModel):
            return _unfinished_model, (make, arguments), state, *rest
        if dataclasses.is_dataclass(kind) or is_typeddict(kind) or issubclass(kind, tuple):
            with suppress(NameError):
                _resolve(state[0], get_type_hints(kind, include_extras=True))
        return reduced

    def _is_only_here(self, named: Any) -> bool:
        return named.__module__ == "__main__" or self._goes_by_value(named.__module__)

    def _goes_by_value(self, name: str) -> bool:
        if name not in self._by_value:
            module = sys.modules.get(name)
            self._by_value[name] = hidden = name != "__main__" and module is not None and _is_hidden(module)
            if hidden:
                cloudpickle.register_pickle_by_value(module)
                self._cleanup.callback(cloudpickle.unregister_pickle_by_value, module)
        return self._by_value[name]


def _unfinished_model(make: Callable[..., type[BaseModel]], arguments: tuple[Any, ...]) -> type[BaseModel]:
    # A class is unpickled as an empty shell first. If that counts as complete, pydantic reuses its validator, and the
    # model silently has no fields (https://github.com/pydantic/pydantic/issues/12696).
    shell = make(*arguments)
    shell.__pydantic_complete__ = False
    return shell


def _resolve(body: dict[str, Any], hints: dict[str, Any]) -> None:
    body["__annotations__"] = {name: hints[name] for name in body.get("__annotations__", ())}
    if fields := body.get("__dataclass_fields__"):
        body["__dataclass_fields__"] = fields = {name: copy(field) for name, field in fields.items()}
        for name, field in fields.items():
            field.type = hints[name]


def _cached(function: Callable[..., Any], options: Any) -> Callable[..., Any]:
    cached: Callable[..., Any] = lru_cache(**options)(function)
    return cached


def _left_behind(name: str, signature: inspect.Signature, cause: str) -> Callable[..., Any]:
    def body(*args: Any, **kwargs: Any) -> None:
        raise _unsendable(f"The body of the task {name}", cause)

    vars(body)["__signature__"] = signature
    return body


def _is_picklable(value: object) -> bool:
    """A variable that cannot be sent, such as a connection, keeps the value that the worker's import gave it."""
    try:
        cloudpickle.dumps(value)
    except Exception:
        return False
    return True


def _unsendable(what: str, cause: object) -> BadValue:
    return BadValue(
        f"{what} cannot be sent to other processes: {cause}. Create that object inside the function that uses it, "
        "move that code to a module, or use jobs=1."
    )


def _is_hidden(module: ModuleType) -> bool:
    """Whether a module was loaded from a file that is not on the import path, as pytest can do with tests."""
    if not str(getattr(module, "__file__", "")).endswith(".py"):
        return False
    top = module.__name__.partition(".")[0]
    return not any(finder.find_spec(top, None) for finder in sys.meta_path)


def pack(work: Callable[[Any], Any], assignments: Iterable[Assignment] = ()) -> tuple[bytes, list[type]]:
    """A function as bytes, with all that it needs, and the classes among that."""
    file = io.BytesIO()
    try:
        with ExitStack() as cleanup:
            pickler = _Pickler(file, cleanup)
            pickler.dump(work)
            pickler.dump([item for item in assignments if pickler.is_importable(item.owner) and _is_picklable(item)])
            classes = list(pickler.classes)
            pickler.dump((list(pickler.definitions), classes))
    except (TypeError, RecursionError, pickle.PicklingError) as error:
        raise _unsendable("Something that the workflow, the scenario or a metric uses", error) from error
    return file.getvalue(), classes


@lru_cache(maxsize=1)
def unpack(data: bytes) -> tuple[Callable[[Any], Any], list[type]]:
    """The function that `pack` was given, and its classes. What it brought along is now defined in this process."""
    unpickler = pickle.Unpickler(io.BytesIO(data))
    try:
        work = unpickler.load()
        assignments = unpickler.load()
    except ImportError as error:
        error.add_note("Install it on every worker, or send it along: cloudpickle.register_pickle_by_value(module).")
        raise
    for assignment in assignments:
        assignment.apply()
    # What came by value was never defined here, so nothing could find it by name yet.
    definitions, classes = unpickler.load()
    for each in definitions:
        if isinstance(each, Task):
            TASKS.add(each.name, each.module, each.original)
        elif issubclass(each, Event) and each is not Event:
            EVENTS.add(each.__name__, each.__module__, each)
        elif is_workflow(each):
            each.__definition__.register()
    return work, classes
