"""Reading an event log into the one shape that the rest of wfsim works with."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import tzinfo
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from wfsim.eventlog.cells import blank_out, convert_column
from wfsim.eventlog.columns import MIDNIGHT_OFFSETS, OBSERVED_UNTIL, USUAL, Column, distinct, factorize, find, locate
from wfsim.eventlog.decoding import decode_column, validate_encoding
from wfsim.eventlog.sources import from_file, from_frame
from wfsim.eventlog.times import parse_times, parse_times_with_offsets, to_zone

_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d\d")


def read(
    path: str | PathLike[str] | pd.DataFrame,
    case: str | None = None,
    activity: str | None = None,
    time: str | Sequence[str] | None = None,
    tz: str | tzinfo | None = None,
    dayfirst: bool | None = None,
    *,
    yearfirst: bool = False,
    dates: str | Iterable[str] = (),
    missing: str | Iterable[str] = (),
    encoding: str | None = None,
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read an event log: a CSV, XES, .xlsx or Parquet file, gzipped or not, or a DataFrame, which is left unchanged.

    Gives the columns `case` (text), `activity` (text) and `time` (UTC), then the log's others, with the rows in their
    order. A row that cannot be read raises `ValueError`, naming its place; none is dropped.

    Args:
        case, activity, time: The columns' names, unless they are these words or the standard names of XES.
            `time` may be a pair: the column of dates, and that of times of day.
        tz: The zone of times that have none, such as "Europe/Paris".
        dayfirst: Whether 01/02/2025 is 1 February. Needed only if no date in the column shows it.
        yearfirst: Whether 25-01-13 is 13 January 2025.
        dates: Other columns to read as times.
        missing: Texts that stand for no value, such as "?". Cases and activities always stay as written.
        encoding: The encoding of a CSV or XES file, or of binary columns, such as "cp1252", unless it is Unicode.
        sheet: The name of the worksheet, if several in a workbook hold a log.
    """
    zone = to_zone(tz)
    validate_encoding(encoding)
    given = {"case": case, "activity": activity, "time": time}
    if isinstance(time, list | tuple):
        if len(time) not in (1, 2):
            raise ValueError(f'time= takes one column, or two like ["Date", "Time"], not {time!r}.')
        given |= zip(("time", "clock"), time, strict=False)
    wanted = {role: USUAL[role] if name is None else (str(name),) for role, name in given.items()}
    if isinstance(path, pd.DataFrame):
        table = from_frame(path)
    elif isinstance(path, str | PathLike):
        table = from_file(Path(path).expanduser(), wanted, encoding, sheet)
    else:
        raise TypeError(f"An event log is read from a path or a DataFrame, not from a {type(path).__name__}.")

    header = [str(name) for name in decode_column(pd.Series(list(table.frame.columns)), encoding)]
    source = [column for _, column in table.frame.items()]
    keys = [find(header, names, role if role in USUAL else "time") for role, names in wanted.items()]
    date_names = {find(header, [name], "dates"): name for name in _listed(dates)}
    markers = _listed(missing)
    for position, column in enumerate(source):
        if position in keys or position in date_names:
            source[position] = decode_column(column, encoding)
        else:
            with suppress(ValueError):  # binary data, such as a hash, stays bytes
                source[position] = decode_column(column, encoding)

    def times(column: Column) -> Column:
        return parse_times(blank_out(column, markers), tz=zone, dayfirst=dayfirst, yearfirst=yearfirst)

    names, stamps = list(USUAL), _joined([blank_out(source[key], markers) for key in keys[2:]])
    columns = [_labels(source[keys[0]], "case"), _labels(source[keys[1]], "activity")]
    event_times, midnight_offsets = parse_times_with_offsets(stamps, tz=zone, dayfirst=dayfirst, yearfirst=yearfirst)
    _require(event_times, event_times.isna().to_numpy(), "time")
    columns.append(event_times)
    for position, (name, column) in enumerate(zip(header, source, strict=True)):
        if position in keys or (not name and blank_out(column, [""]).isna().all()):
            continue
        names.append(date_names.get(position) or name or f"column {position + 1}")
        if position in date_names:
            columns.append(times(column))
        elif name in table.untyped:
            columns.append(
                convert_column(
                    column, markers, points_may_group=table.points_may_group, may_be_codes=table.may_be_codes
                )
            )
        else:
            columns.append(blank_out(column, markers))
    log = pd.DataFrame(
        {name: column.reset_index(drop=True) for name, column in zip(distinct(names), columns, strict=True)}
    )
    if midnight_offsets := midnight_offsets.union(table.frame.attrs.get(MIDNIGHT_OFFSETS, ())):
        log.attrs[MIDNIGHT_OFFSETS] = sorted(midnight_offsets)
    if isinstance(path, pd.DataFrame) and OBSERVED_UNTIL in path.attrs:
        log.attrs[OBSERVED_UNTIL] = path.attrs[OBSERVED_UNTIL]
    return log


def _listed(texts: str | Iterable[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else list(texts)


def _joined(parts: Sequence[Column]) -> Column:
    """The one column of times, or dates and times of day as one. A row that lacks either has no time."""
    if len(parts) == 1:
        return parts[0]
    dates, clocks = (part.astype(str).str.strip().where(part.notna(), "") for part in parts)
    dates = dates.str.replace(r"[T ]0?0:00(:00(\.0+)?)?$", "", regex=True)  # spreadsheets give a date a midnight
    return pd.Series((dates + " " + clocks).where((dates != "") & (clocks != ""), ""), name=parts[0].name)


def _labels(column: Column, role: str) -> Column:
    """Cases or activities as text. A whole number has no point, even if its column was one of floats."""
    codes, values = factorize(column)
    labels = [str(int(value) if isinstance(value, float) and value.is_integer() else value) for value in values]
    blank = np.array([not label.strip() for label in labels] + [True])  # a missing value's code is -1
    _require(column, blank[codes], role)
    if role == "case" and (rounded := next(filter(_ROUNDED.fullmatch, labels), None)):
        raise ValueError(
            f"The case {rounded!r} on {locate(column, int(np.argmax(codes == labels.index(rounded))))} is a long id "
            "that a spreadsheet has rounded, so different cases would merge. Export the log again, and if you open it "
            "in a spreadsheet, import that column as text."
        )
    return pd.Series(np.array(labels, dtype=object)[codes], dtype=object)


def _require(column: Column, absent: NDArray[np.bool_], role: str) -> None:
    if absent.any():
        raise ValueError(
            f"There is no {role} on {locate(column, int(absent.argmax()))} ({absent.sum():,} such in all). Every event "
            "needs a case, an activity and a time: fill them in, or delete rows that are not events, such as totals."
        )
