"""Collects runs and their histories into compact columns, so that a host can let go of them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from operator import itemgetter
from struct import Struct, calcsize
from typing import TYPE_CHECKING, Any, NamedTuple

from wfsim.engine.records import Record
from wfsim.results.payloads import Payloads

if TYPE_CHECKING:
    import numpy as np

    type Array = np.typing.NDArray[Any]

type Sample = tuple[str, int, Mapping[str, Any], int]  # a case's id, age, fields and key

NEVER = -(2**63)  # which NumPy reads as NaT
INT64 = "l" if calcsize("l") == 8 else "q"  # `struct` packs times twice as fast as longs
_BLOCK = 5 * 2048  # values of records, few enough to be still in the processor's cache


class Row(NamedTuple):
    """One run as it is read. `key` puts runs in order, and `case` is the key of its family's root."""

    key: int
    case: int
    id: str
    run_id: str
    workflow: str
    version: int
    variant: str
    status: str
    result: Any
    started: int
    ended: int  # NEVER while it is open
    cost: float
    note: str | None  # what it waits for, or the JSON of its error
    fields: Mapping[str, Any]


# The columns that hold numbers, each with the letter by which both `struct` and NumPy know its type.
_NUMBERS = dict.fromkeys(("key", "case", "version", "started", "ended", "length", "time", "step"), INT64)
_NUMBERS |= {"cost": "d", "kind": "i", "name": "i"}


class Columns(NamedTuple):
    """Runs, their fields and their records as arrays. `kind` and `name` are indexes into `words`."""

    runs: dict[str, Array]  # with `length`: how many records each has
    fields: dict[str, Array]
    records: dict[str, Array]
    data: Payloads
    words: Array
    fields_of: dict[str, set[str]]  # by workflow


class Ledger:
    """Takes each run once. Rows may be plain tuples in `Row`'s order."""

    def __init__(self) -> None:
        self.missed: list[tuple[int, Record]] = []  # events for runs that were taken already, by key
        self.samples: list[Sample] = []
        self.background_costs: list[tuple[int, float]] = []  # of runs that are not cases, each with its time
        self.background_failure: str | None = None  # the first such run that failed, and why
        self.field_names: dict[str, None] = {}
        self.event_types: dict[str, type] = {}
        self._runs = _empty((*Row._fields[:-1], "length"))
        self._log, self._data = _empty(("time", "kind", "step", "name")), Payloads()
        self._fields: dict[str, Any] = {}
        self._count = 0
        self._fields_of: dict[str, set[str]] = {}
        self._words: dict[str, int] = {}
        self._rows: list[Any] = []  # their values, one row after another
        self._records: list[Any] = []  # likewise
        self._lengths: list[int] = []

    def add(self, row: tuple[Any, ...], history: list[Record]) -> None:
        """Take a run with its whole history."""
        self._rows += row
        self._lengths.append(len(history))
        values = self._records
        for record in history:
            values.extend(record)
        if len(values) > _BLOCK:
            self._fold()

    def columns(self) -> Columns:
        """Everything that was taken. Nothing can be added afterwards."""
        import numpy as np

        def finished(growing: dict[str, Any]) -> dict[str, Array]:
            for name, column in growing.items():  # in place, so that each list is let go before the next is copied
                if isinstance(column, list):
                    growing[name] = objects(column, len(column))
                elif isinstance(column, bytearray):
                    growing[name] = np.frombuffer(column, _NUMBERS[name])
            return growing

        if self._lengths:
            self._fold()
        fields = {name: self._fields.get(name, [None] * self._count) for name in self.field_names}
        self._fields = finished(fields)
        words = objects(self._words, len(self._words))
        return Columns(finished(self._runs), self._fields, finished(self._log), self._data, words, self._fields_of)

    def _fold(self) -> None:
        """Move the latest runs into the columns, which grow in place."""
        rows, width = self._rows, len(Row._fields)
        columns = {name: rows[index::width] for index, name in enumerate(Row._fields)} | {"length": self._lengths}
        states = columns.pop("fields")
        _append(self._runs, columns)
        names = dict.fromkeys(chain.from_iterable(states))
        self.field_names |= names
        workflows = set(columns["workflow"])
        for workflow in workflows:
            own = (state for name, state in zip(columns["workflow"], states, strict=True) if name == workflow)
            known = self._fields_of.setdefault(workflow, set())
            known.update(names if len(workflows) == 1 else chain.from_iterable(own))
        for name in names.keys() - self._fields.keys():
            self._fields[name] = [None] * self._count
        for name, column in self._fields.items():
            column += [state.get(name) for state in states]
        self._count += len(states)

        flat = self._records
        kinds, words = self._numbered(flat[1::5]), self._numbered(flat[3::5])
        _append(self._log, {"time": flat[0::5], "kind": kinds, "step": flat[2::5], "name": words})
        self._data.extend(flat[4::5])
        self._rows, self._records, self._lengths = [], [], []

    def _numbered(self, words: list[str]) -> Sequence[int]:
        known = self._words
        try:
            return itemgetter(*words)(known) if len(words) > 1 else [known[word] for word in words]
        except KeyError:
            return [known.setdefault(word, len(known)) for word in words]


def _empty(names: Iterable[str]) -> dict[str, Any]:
    return {name: bytearray() if name in _NUMBERS else [] for name in names}


def _append(columns: dict[str, Any], more: Mapping[str, Sequence[Any]]) -> None:
    for name, values in more.items():
        columns[name] += Struct(f"{len(values)}{_NUMBERS[name]}").pack(*values) if name in _NUMBERS else values


def objects(values: Iterable[Any], count: int) -> Array:
    """An array of Python objects, even if those are lists."""
    import numpy as np

    return np.fromiter(values, "O", count)
