"""What the engine knows of a workflow class."""

import inspect
from collections.abc import Callable
from functools import cached_property
from types import UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin

from wfsim.engine import habits
from wfsim.engine.codec import Codec, check_name, model_codec
from wfsim.engine.errors import BadValue, NotFound, WorkflowError, suggestion
from wfsim.engine.model import Event, Model, family
from wfsim.engine.registry import WORKFLOWS
from wfsim.engine.signature import Signature
from wfsim.engine.task import Task, refuse_namesakes

ROLE = "__wfsim_role__"


class Opening(NamedTuple):
    """All that a host needs to create a run. `definition` is None where only the workflow's name is known."""

    workflow: str
    version: int
    module: str
    variant: str
    fields: str
    options: str | None
    definition: "Definition | None"


class Definition:
    """A workflow class with its name, its version and its marked methods. Variants share their workflow's."""

    # Set by `check`. Every run reads them, and plain attributes are faster to read than cached ones.
    result: Codec
    is_flat: bool

    def __init__(self, cls: type[Model], name: str, version: int) -> None:
        if type(version) is not int or not 1 <= version < 2**31:
            raise BadValue(f"{cls.__name__}'s version must be a whole number from 1, but got {version!r}.")
        self.cls, self.name, self.version = cls, check_name(name, "A workflow's name"), version
        self.module = cls.__module__
        self.run = Signature(getattr(cls, "run"), f"{cls.__name__}.run", owner=cls)  # noqa: B009
        self.methods: dict[str, dict[str, Signature]] = {"on": {}, "query": {}, "update": {}}
        members = {key: value for base in reversed(cls.__mro__) for key, value in vars(base).items()}
        for key, member in members.items():
            # An override keeps the role of the method that it replaces.
            roles = (getattr(vars(base).get(key), ROLE, None) for base in cls.__mro__)
            if inspect.isfunction(member) and (role := next(filter(None, roles), None)):
                self.methods[role][key] = Signature(member, f"{cls.__name__}.{key}", owner=cls)
        # Hints for the simulator, set by `check` from the names in the code.
        self.sends_events = False
        self.starts_children = False
        self._checked = False
        self._check_shapes()

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("codec", "handlers", "result")}

    def __deepcopy__(self, memo: object) -> "Definition":
        return self

    @property
    def key(self) -> tuple[str, int]:
        """The name and version, which together say whose runs these are."""
        return self.name, self.version

    @cached_property
    def codec(self) -> Codec:
        """The codec of the fields."""
        return model_codec(self.cls)

    @cached_property
    def handlers(self) -> dict[str, tuple[Callable[..., Any], Codec]]:
        """The handler and codec for each event's name."""
        found: dict[str, tuple[Callable[..., Any], Codec]] = {}
        for handler in self.methods["on"].values():
            for kind in _handled_types(handler):
                if kind.__name__ in found:
                    other = found[kind.__name__][0].__name__
                    raise BadValue(f"{handler.name} and {other} both handle {kind.__name__}. Keep one handler.")
                found[kind.__name__] = handler.function, model_codec(kind)
        # A subclass goes to the handler of its nearest base, unless it has one of its own.
        handled = {
            kind: found[kind.__name__][0] for each in self.methods["on"].values() for kind in _handled_types(each)
        }
        for kind in (member for base in handled for member in family(base)):
            nearest = next(base for base in kind.__mro__ if base in handled)
            if kind.__name__ not in {each.__name__ for each in handled}:
                found[kind.__name__] = handled[nearest], model_codec(kind)
        return found

    def method(self, role: str, name: str | Callable[..., Any]) -> Signature:
        """The query or update of that name."""
        name = name if isinstance(name, str) else name.__name__
        if name not in self.methods[role]:
            known = self.methods[role]
            raise NotFound(f"{self.name} has no {role} {name!r}. {suggestion(name, known)} Mark one with @wf.{role}.")
        return self.methods[role][name]

    def opening(self, fields: str, variant: str = "", options: str | None = None) -> Opening:
        """The opening of a run with those fields."""
        return Opening(self.name, self.version, self.module, variant, fields, options, self)

    def register(self) -> None:
        """Make this the class that the process means by its name."""
        if WORKFLOWS.newest(self.key) is not self.cls:
            WORKFLOWS.add(self.key, self.module, self.cls)

    def check(self) -> None:
        """Refuse code that cannot run or replay. This waits for first use, when the names in it are all defined."""
        if not hasattr(self, "result"):  # which a pickle leaves out
            if not self._checked:
                self._check_code()
            self.is_flat, self.result = self.codec.is_flat, self.run.result

    def _check_code(self) -> None:
        if self.run.function.__qualname__ == "Workflow.run":
            raise WorkflowError(f"{self.cls.__name__} has nothing to run. Give it an `async def run(self)`.")
        self.handlers, self.run.result  # noqa: B018
        marked = [each.function for methods in self.methods.values() for each in methods.values()]
        names, values = habits.check(self.cls, [self.run.function, *marked])
        refuse_namesakes(each for each in values if isinstance(each, Task))
        self.sends_events = "send" in names
        self.starts_children = not names.isdisjoint(("run_child", "start_child"))
        self._checked = True

    def _check_shapes(self) -> None:
        if not inspect.iscoroutinefunction(self.run.function):
            raise BadValue(f"{self.run.name} must be `async def`, and without `yield`, so that it can wait.")
        if any(each.default is each.empty for each in self.run.parameters.parameters.values()):
            raise BadValue(f"{self.run.name} takes only `self`. Make its other arguments fields of the class.")
        for each in self.methods["query"].values():
            if inspect.iscoroutinefunction(each.function):
                raise BadValue(f"{each.name} is a query, so it cannot wait. Use a plain `def`, or @wf.update.")


def _handled_types(handler: Signature) -> tuple[type[Event], ...]:
    names = list(handler.parameters.parameters)
    hint: Any = handler.hints.get(names[0]) if len(names) == 1 else None
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if not all(isinstance(kind, type) and issubclass(kind, Event) and kind is not Event for kind in kinds):
        raise BadValue(
            f"{handler.name} must take one argument, annotated with its event's class, "
            f"like `def {handler.function.__name__}(self, event: Paid)`."
        )
    return kinds
