"""An Excel workbook (.xlsx) into a table of cell values."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import Any

import pandas as pd

from wfsim.eventlog import limits
from wfsim.eventlog.cells import normalize_text
from wfsim.eventlog.columns import Column, Wanted, locate
from wfsim.eventlog.header import MAX_HEADER_ROW, find_key_indexes, validate_title

_ESCAPED_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-Fa-f])_")
_ZERO_PADDED_FORMAT = re.compile(r"00+")
_DAY_AND_MONTH = re.compile(r"\d\d?[-/.]\d\d?[-/.]\d\d")
_EXCEL_DIGITS = 15


@dataclass
class _Header:
    worksheet: Any
    row_number: int
    names: list[str]
    key_indexes: list[int]


def read_workbook(data: bytes, key_names: Wanted, sheet: str | None) -> pd.DataFrame:
    """Return the rows below the header, indexed by row number, from `sheet` or the one sheet with the key columns."""
    import openpyxl  # slow to import, and no other format needs it

    with _translate_errors(), zipfile.ZipFile(io.BytesIO(data)) as archive:
        byte_count = sum(member.file_size for member in archive.infolist())
    limits.check_bytes(byte_count)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # about styles and extensions that it would not save
        with _translate_errors():
            workbook = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True, keep_links=False)
        with closing(workbook):
            header = _select_header(workbook.worksheets, key_names, sheet)
            if len(header.key_indexes) < len(key_names):
                return pd.DataFrame(columns=header.names)  # the missing column is the error to report
            frame = _read_table(header)
    case_index, _, time_index, *_ = header.key_indexes
    _validate_ids(frame.iloc[:, case_index])
    _validate_dates(frame.iloc[:, time_index])
    return frame


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsing raise
        raise ValueError(
            f"The file is a damaged Excel workbook, or another kind of zip archive ({error}). "
            "Unpack it if it is an archive; otherwise save it again as .xlsx or CSV."
        ) from None


def _select_header(worksheets: Sequence[Any], key_names: Wanted, sheet: str | None) -> _Header:
    if sheet is None:
        candidates = [worksheet for worksheet in worksheets if worksheet.sheet_state == "visible"]
    else:
        candidates = [worksheet for worksheet in worksheets if worksheet.title.casefold() == str(sheet).casefold()]
        if not candidates:
            titles = ", ".join(repr(worksheet.title) for worksheet in worksheets)
            raise ValueError(f"The workbook has no sheet {sheet!r}. sheet= must be one of {titles}.")
    headers = [header for worksheet in candidates if (header := _find_header(worksheet, key_names))]
    if not headers:
        raise ValueError(f"The worksheet has no table in its first {MAX_HEADER_ROW} rows. Move the header to the top.")
    complete = [header.worksheet.title for header in headers if len(header.key_indexes) == len(key_names)]
    if len(complete) > 1:
        raise ValueError(
            f"The sheets {', '.join(map(repr, complete))} each hold a log. Select one, like sheet={complete[0]!r}, "
            "or read each and join them with pd.concat."
        )
    return max(headers, key=lambda header: len(header.key_indexes))


def _find_header(worksheet: Any, key_names: Wanted) -> _Header | None:
    """Return the first row that has the most key columns, or else the most cells. None if there are no values."""
    rows = [
        ["" if value is None else str(value) for value in row] for row in islice(_iter_rows(worksheet), MAX_HEADER_ROW)
    ]
    candidates = []
    for number, row in enumerate(rows, 1):
        header = _Header(worksheet, number, row, find_key_indexes(row, key_names))
        if len(header.key_indexes) == len(key_names):
            validate_title(rows[: number - 1], header.key_indexes, "row")
            return header
        if row:
            candidates.append(header)
    if not candidates:
        return None
    return max(candidates, key=lambda header: (len(header.key_indexes), min(len(header.names), len(key_names))))


def _read_table(header: _Header) -> pd.DataFrame:
    width = len(header.names)
    rows: dict[int, list[object]] = {}
    for number, row in enumerate(_iter_rows(header.worksheet), 1):
        if number > header.row_number and row:
            rows[number] = row
            width = max(width, len(row))
            limits.check_shape(len(rows), width)
    return pd.DataFrame(
        [row + [None] * (width - len(row)) for row in rows.values()],
        index=pd.Index(list(rows), name="row"),
        columns=header.names + [""] * (width - len(header.names)),
        dtype=object,
    )


def _iter_rows(worksheet: Any) -> Iterator[list[object]]:
    """Yield the values of every row, from row 1, without trailing empty cells."""
    worksheet.reset_dimensions()  # some exporters state a wrong size, at which openpyxl would stop
    with _translate_errors():
        for cells in worksheet.iter_rows():
            row = [_get_value(cell) for cell in cells]
            while row and row[-1] is None:
                row.pop()
            yield row


def _get_value(cell: Any) -> object:
    value = cell.value
    if value is None or cell.data_type == "e":  # an error such as #N/A
        return None
    if isinstance(value, str):
        text = _ESCAPED_CONTROL_CHARACTER.sub(lambda match: chr(int(match[1], 16)), value)
        return normalize_text(text).strip() or None
    if isinstance(value, float) and value.is_integer() and abs(value) < 10**_EXCEL_DIGITS:
        value = int(value)  # a workbook has one numeric type, whether the file says 7 or 7.0
    if type(value) is int and _ZERO_PADDED_FORMAT.fullmatch(cell.number_format):
        return str(value).zfill(len(cell.number_format))  # a code, such as 007
    return value


def _validate_ids(cases: Column) -> None:
    """Reject numeric ids that have lost digits, since different cases would merge."""
    long_ids = {
        index: value
        for index, value in enumerate(cases)
        if isinstance(value, int | float) and value >= 10**_EXCEL_DIGITS
    }
    has_floats = any(isinstance(value, float) for value in long_ids.values())
    has_extra_digits = any(len(str(value).rstrip("0")) > _EXCEL_DIGITS for value in long_ids.values())
    if long_ids and (has_floats or not has_extra_digits):
        index, value = next(iter(long_ids.items()))
        raise ValueError(
            f"The case {value} on {locate(cases, index)} is a long id that a spreadsheet has rounded to "
            f"{_EXCEL_DIGITS} digits, so different cases would merge. Export the log again with that column as text."
        )


def _validate_dates(times: Column) -> None:
    """Reject a column that Excel imported with day and month swapped, which leaves the days after the 12th as text."""
    dates = [value for value in times if isinstance(value, datetime)]
    if any(date.day > 12 for date in dates) or all(date.day == date.month for date in dates):
        return
    for index, value in enumerate(times):
        if isinstance(value, str) and _DAY_AND_MONTH.match(value):
            raise ValueError(
                f"The time {value!r} ({locate(times, index)}) is text, and no date cell in its column has a day after "
                "the 12th, so the spreadsheet may have swapped day and month. Read the original export, or import it "
                "again with the right date order."
            )
