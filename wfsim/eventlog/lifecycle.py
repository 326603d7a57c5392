"""Which rows of a log are occurrences of their activity, by the lifecycle extension of XES.

In such a log, one execution of an activity has a row for each transition, and may end without completing.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wfsim.eventlog.columns import Column, fold

_COLUMN_NAMES = {"lifecycle:transition", "lifecycletransition"}
# The standard model's transitions other than "complete" and "unknown", normalised by `fold`.
_NON_COMPLETING = {
    "schedule",
    "assign",
    "reassign",
    "start",
    "suspend",
    "resume",
    "withdraw",
    "ateabort",
    "piabort",
    "autoskip",
    "manualskip",
}
_COMPLETING = {"complete", ""}  # a row without a transition is an atomic event
_STANDARD = _COMPLETING | _NON_COMPLETING | {"unknown"}


def find_occurrences(log: pd.DataFrame, activities: Iterable[str]) -> NDArray[np.bool_]:
    """Return a mask of the rows at which one of `activities` completes."""
    column = _find_transition_column(log)
    if column is None:
        return log["activity"].isin(list(activities)).to_numpy()
    transitions = _normalize_transitions(log[column])
    is_occurrence = np.full(len(log), False)
    for activity in activities:
        rows = (log["activity"] == activity).to_numpy()
        values = set(transitions[rows])
        if len(values) == 1 and values.isdisjoint(_NON_COMPLETING):
            is_occurrence |= rows  # with one value throughout, each row is a whole execution
        elif values <= _STANDARD and not values.isdisjoint(_COMPLETING):
            is_occurrence |= rows & transitions.isin(_COMPLETING).to_numpy()
        else:
            cause = "has no 'complete' transition" if values <= _STANDARD else "has non-standard transitions"
            listed = ", ".join(map(repr, log[column][rows].dropna().unique().tolist()[:15]))
            raise ValueError(
                f"The activity {activity!r} {cause} in the column {column!r}, which holds {listed} for it. Replace the "
                f"values that mean it occurred with 'complete', and others with 'start'. To count every row, pass "
                f"log.drop(columns={column!r})."
            )
    return is_occurrence


def _find_transition_column(log: pd.DataFrame) -> str | None:
    for name in log.columns:
        if fold(name) in _COLUMN_NAMES:
            return name
    for name in log.columns:
        # This name is also used for other things, such as a customer's stage.
        if fold(name) == "lifecycle" and _normalize_transitions(log[name]).isin(_STANDARD).all():
            return name
    return None


def _normalize_transitions(column: Column) -> Column:
    text = column.astype(object).where(column.notna(), "").astype(str)
    return text.map({value: fold(value) for value in text.unique()})
