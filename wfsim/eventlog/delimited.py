"""CSV and its relatives, as people save them, into a table of text."""

import csv
import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wfsim.eventlog import limits
from wfsim.eventlog.cells import normalize_text, unescape_formulas
from wfsim.eventlog.columns import STANDARD, Wanted
from wfsim.eventlog.decoding import ENCODING_ADVICE, decode_file
from wfsim.eventlog.header import MAX_HEADER_ROW, find_key_indexes, validate_title

_DELIMITERS = "\t;,|"  # if a header holds several, the first wins: "Cost, EUR" is a name between semicolons
_SNIFF_LENGTH = 1000
_BATCH_CELLS = 100_000
# How `write` starts a file. Spaces and accents in such a file are meant, so they are not tidied.
_OWN_HEADER = ",".join(f'"{name}"' for name in STANDARD.values())


@dataclass
class _Header:
    lines_above: int
    delimiter: str
    cells: list[str]
    wanted_at: list[int]


def read_delimited(data: bytes, wanted: Wanted, encoding: str | None) -> tuple[pd.DataFrame, bool]:
    """Every cell as text, indexed by line number, and whether `write` made the file.

    Only empty rows and a title are left out.
    """
    text = decode_file(data, encoding)
    tidy = not text.startswith(_OWN_HEADER)
    lines = io.TextIOWrapper(io.BytesIO((normalize_text(text) if tidy else text).encode()), "utf-8", newline="")
    del text
    # The limit is the whole process's, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_LENGTH))

    header = _find_header(list(islice(lines, MAX_HEADER_ROW)), wanted)
    lines.seek(0)
    rows = _rows(islice(lines, header.lines_above, None), header)
    _, names = next(rows)
    width = len(names)
    limits.check_shape(0, width)
    columns = _to_text(names, tidy).to_pylist()
    if len(header.wanted_at) < len(wanted):
        return pd.DataFrame(columns=columns), not tidy  # the missing column is the error to report

    numbers: list[int] = []
    batches = []
    cells: list[str] = []
    for number, row in rows:
        cells += row if len(row) == width else _fit(row, width, number, header.delimiter)
        numbers.append(number)
        if len(cells) >= _BATCH_CELLS:
            limits.check_shape(len(numbers), width)
            batches.append(_to_text(cells, tidy))
            cells = []
    limits.check_shape(len(numbers), width)
    flat = pa.concat_arrays([*batches, _to_text(cells, tidy)])
    del batches
    starts = np.arange(0, len(flat), width)
    table = pa.table({str(position): flat.take(starts + position) for position in range(width)})
    frame: pd.DataFrame = table.to_pandas()
    return frame.set_axis(columns, axis="columns").set_axis(pd.Index(numbers, name="line"), axis="index"), not tidy


def _find_header(lines: list[str], wanted: Wanted) -> _Header:
    """The first line that has the most wanted columns, or else the most cells."""
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    candidates = []
    for above, line in enumerate(lines):
        with suppress(csv.Error):  # a line without a delimiter is no header
            # One line only: titles, ragged rows and decimal commas would mislead the sniffer.
            delimiter = sniffer.sniff(line[:_SNIFF_LENGTH].strip("\r\n"), _DELIMITERS).delimiter
            # A few lines, because a quoted name may hold line breaks.
            cells = next(csv.reader(lines[above : above + 10], delimiter=delimiter, skipinitialspace=True))
            header = _Header(above, delimiter, cells, find_key_indexes(cells, wanted))
            if len(header.wanted_at) == len(wanted):
                title = (next(csv.reader([line], delimiter=delimiter)) for line in lines[:above])
                validate_title(title, header.wanted_at, "line")
                return header
            candidates.append(header)
    if any("\0" in line for line in lines):
        raise ValueError(f"The file holds NUL bytes, as UTF-16 without a byte-order mark does. {ENCODING_ADVICE}")
    if not candidates:
        raise ValueError("The file is empty, or does not start with a table. Export it again, as CSV.")
    return max(candidates, key=lambda header: (len(header.wanted_at), min(len(header.cells), len(wanted))))


def _rows(lines: Iterator[str], header: _Header) -> Iterator[tuple[int, list[str]]]:
    """Each row that holds anything, with the line it starts on."""
    # Without strict, one stray quote would swallow the rows after it.
    reader = csv.reader(lines, delimiter=header.delimiter, skipinitialspace=True, strict=True)
    number = header.lines_above + 1
    try:
        for row in reader:
            if any(map(str.strip, row)) or reader.line_num == 1:
                yield number, row
            number = header.lines_above + reader.line_num + 1
    except csv.Error as error:
        raise ValueError(
            f'Cannot read the row on line {number}: {error}. Look for a quote (") that is not closed, or not doubled '
            "inside a quoted cell."
        ) from None


def _fit(row: list[str], width: int, number: int, delimiter: str) -> list[str]:
    """A ragged row at the header's width. Exports often leave out, or add, empty cells at the end."""
    if any(map(str.strip, row[width:])):
        raise ValueError(
            f"The row on line {number} has {len(row)} cells, but the header has {width}. "
            f"Put quotes around any cell that holds {delimiter!r}, or name the extra column."
        )
    return row[:width] + [""] * (width - len(row))


def _to_text(cells: list[str], tidy: bool) -> pa.Array:
    text = pa.array(cells, pa.large_string())
    if tidy:
        text = pc.utf8_trim_whitespace(pc.utf8_rtrim(text, "\0"))  # fixed-width exports pad with NUL
    return unescape_formulas(text)
