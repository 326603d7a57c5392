"""Sends work to another process, and its answer or its error back."""

import io
import pickle
import threading
import traceback
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import cloudpickle

from wfsim.engine.errors import Error
from wfsim.experiments.module_state import Assignment
from wfsim.experiments.pickling import pack, unpack

# Work that began in this process. Unpickling it here would overwrite the methods of the user's own classes.
_AT_HOME: dict[str, tuple[Callable[[Any], Any], list[type]]] = {}
_UNPACKING = threading.Lock()


class Parcel(NamedTuple):
    """A function, pickled with all that it needs."""

    id: str
    data: bytes


class _ReplyPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Refers to the parcel's classes by index. A copy by value would overwrite the methods of the originals."""

    def __init__(self, file: io.BytesIO, parcel_id: str, classes: list[type]) -> None:
        super().__init__(file)
        self._parcel_id = parcel_id
        self._class_indexes = {id(cls): index for index, cls in enumerate(classes)}

    def reducer_override(self, obj: Any) -> Any:
        if id(obj) in self._class_indexes:
            return _get_original_class, (self._parcel_id, self._class_indexes[id(obj)])
        return super().reducer_override(obj)


def _get_original_class(parcel_id: str, index: int) -> type:
    _, classes = _AT_HOME[parcel_id]
    return classes[index]


@contextmanager
def packed(work: Callable[[Any], Any], assignments: Iterable[Assignment]) -> Iterator[Parcel]:
    """A parcel of some work, for as long as that is going on."""
    data, classes = pack(work, assignments)
    parcel = Parcel(uuid.uuid4().hex, data)
    _AT_HOME[parcel.id] = work, classes
    try:
        yield parcel
    finally:
        del _AT_HOME[parcel.id]


def perform(parcel: Parcel, item: object) -> bytes:
    """Do a parcel's work on one item. `answer` reads the reply."""
    try:
        with _UNPACKING:
            work, classes = _AT_HOME.get(parcel[0]) or unpack(parcel[1])
        reply = io.BytesIO()
        _ReplyPickler(reply, parcel[0], classes).dump((work(item), None))
        return reply.getvalue()
    except Exception as error:
        frames = [(each.filename, each.lineno, each.name, None) for each in traceback.extract_tb(error.__traceback__)]
        summary = "".join(traceback.format_exception_only(error)).strip()
        try:
            pickled = cloudpickle.dumps(error)
        except Exception:
            pickled = b""
        return pickle.dumps((None, (pickled, str(error), summary, getattr(error, "__notes__", []), frames[1:])))


def answer(reply: bytes) -> Any:
    """What the work gave. If it raised an error, that is raised here, with a note of where."""
    value, failure = pickle.loads(reply)
    if failure is None:
        return value
    pickled, message, summary, notes, frames = failure
    try:
        error = pickle.loads(pickled)
        error.__notes__ = notes
    except Exception:
        error = None
    if error is None or str(error) != message:  # not every exception can be rebuilt from its arguments
        error = Error(summary)
    # The lines are looked up here, since only this process has the text of a notebook's cells.
    error.add_note(f"Traceback in the worker:\n{''.join(traceback.format_list(frames)).rstrip()}")
    raise error from None
