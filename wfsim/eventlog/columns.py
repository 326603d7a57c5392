"""Column names: the standard ones, and finding the one that a user means."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

STANDARD = {"case": "case:concept:name", "activity": "concept:name", "time": "time:timestamp"}
USUAL = {
    "case": (STANDARD["case"], "case", "case id"),
    "activity": (STANDARD["activity"], "activity"),
    "time": (STANDARD["time"], "time", "timestamp"),
}
OBSERVED_UNTIL = "observed_until"
"""The key in a log's attrs for how long its cases were watched: one time, or a Series by case."""
MIDNIGHT_OFFSETS = "midnight_offsets"
"""The key in a log's attrs for the UTC offsets, in seconds, at which its source gave times as dates or midnights."""

type Column = pd.Series[Any]
type Wanted = Mapping[str, Sequence[str]]
"""For each of case, activity and time, the names that its column may have, best first."""


def fold(name: object) -> str:
    """A name without what people vary freely: letter case, spaces and underscores."""
    return "".join(unicodedata.normalize("NFKC", str(name)).casefold().replace("_", "").split())


def find(header: Sequence[str], names: Sequence[str], option: str) -> int:
    """The position of the one column that has one of these names. `option` is the argument that names it."""
    for name in names:
        exact = [position for position, found in enumerate(header) if found == name]
        matches = exact or [position for position, found in enumerate(header) if fold(found) == fold(name)]
        if len(matches) == 1:
            rivals = [found for found in header if fold(found) != fold(name) and fold(found) in map(fold, names)]
            if rivals and name not in STANDARD.values():
                raise ValueError(
                    f"Both {header[matches[0]]!r} and {rivals[0]!r} could be the {option} column. "
                    f"Say which, like {option}={rivals[0]!r}."
                )
            return matches[0]
        if matches:
            numbers = " and ".join(str(position + 1) for position in matches)
            raise ValueError(f"Columns {numbers} are each named {name!r}. Rename all but one.")
    found = ", ".join(repr(name[:60]) for name in header[:200]) or "none"
    raise ValueError(
        f"There is no column {' or '.join(map(repr, names))}. Columns found: {found}. Name it with {option}=."
    )


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number added to each that an earlier one has taken: `note`, `note (2)`."""
    names = list(names)
    taken = set(names)
    counts: dict[str, int] = {}
    result = []
    for name in names:
        label = name
        while name in counts and label in taken:
            counts[name] += 1
            label = f"{name} ({counts[name]})"
        counts.setdefault(name, 1)
        taken.add(label)
        result.append(label)
    return result


def factorize(column: Column) -> tuple[NDArray[np.intp], "pd.Index[Any]"]:
    """Each row's code, -1 where it is missing, and the distinct values."""
    # On Python strings, pandas compares only up to the first NUL character.
    is_text = pd.api.types.infer_dtype(column) == "string"
    codes, values = pd.factorize(column.astype("string[pyarrow]") if is_text else column)
    return codes, values.astype(object) if is_text else values


def locate(column: Column, position: int) -> str:
    """Where a value stands, for an error: "line 7, column 'time'". The index's name says what its labels count."""
    row = f"{column.index.name or 'row'} {column.index[position]}"
    return row if column.name is None else f"{row}, column {column.name!r}"
