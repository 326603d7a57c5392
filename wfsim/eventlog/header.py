"""Recognising the header row of a CSV file or a worksheet, which may follow a title."""

import re
from collections.abc import Iterable, Sequence

from wfsim.eventlog import limits
from wfsim.eventlog.columns import Wanted, fold

MAX_HEADER_ROW = 100


def find_key_indexes(cells: Sequence[str], key_names: Wanted) -> list[int]:
    """Return the index in `cells` of each key column (case, activity, time) that is present."""
    normalized = [fold(cell) for cell in cells[: limits.MAX_COLUMNS]]
    indexes = []
    for names in key_names.values():
        matches = [normalized.index(fold(name)) for name in names if fold(name) in normalized]
        indexes += matches[:1]
    return indexes


def validate_title(rows: Iterable[Sequence[str]], key_indexes: Sequence[int], unit: str) -> None:
    """Reject events in the `rows` above the header, where sorting a sheet leaves them. `unit` is "line" or "row"."""
    rows = list(rows)
    for number, row in enumerate(rows, 1):
        if len(row) > max(key_indexes):
            case, activity, time, *_ = (row[index].strip() for index in key_indexes)
            if case and activity and re.search(r"\d:\d\d|\d[-/.]\w+[-/.]\d|\d{8}", time):
                raise ValueError(
                    f"{unit.title()} {number} looks like an event, but the header is on {unit} {len(rows) + 1}. "
                    "Move the header to the top, or delete what is above it."
                )
