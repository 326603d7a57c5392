"""Writing an event log for process-mining tools and spreadsheets."""

import csv
import gzip
import io
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from decimal import Decimal
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from wfsim.eventlog.cells import escape_formulas, format_cell
from wfsim.eventlog.columns import STANDARD, Column, distinct
from wfsim.eventlog.observed import to_log
from wfsim.eventlog.xes_writer import generate_xes

_NUMBERS = (int, float, Decimal, np.integer, np.floating)


def write(log: object, path: str | os.PathLike[str]) -> None:
    """Write a log, or that of results, a simulation or a client, as `.csv`, `.parquet` or `.xes`, plus `.gz` or not.

    The first columns get the standard names `case:concept:name`, `concept:name` and `time:timestamp`. In CSV, text
    that looks like a formula gets an apostrophe, which `read` takes off. The file appears whole or not at all.
    """
    target = Path(path).expanduser()
    name = target.name.lower()
    writers = {".csv": _write_csv, ".parquet": _write_parquet, ".xes": _write_xes}
    writer = writers.get(Path(name.removesuffix(".gz")).suffix)
    if writer is None:
        raise ValueError(
            f"Cannot tell the format of {target.name!r}. End it in .csv, .parquet or .xes, and add .gz to compress it."
        )
    frame = to_log(log)
    frame.columns = pd.Index(distinct([*STANDARD.values(), *frame.columns[len(STANDARD) :]]))
    with (
        _replacing(target) as file,
        # No name or time in the gzip header: the same log gives the same bytes.
        gzip.GzipFile("", "wb", 6, file, mtime=0) if name.endswith(".gz") else nullcontext(file) as stream,
    ):
        writer(frame, stream)


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    """A file that takes the target's place, and its permissions, only once it is complete."""
    target = target.resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r} to write in. Create it first.")
    draft = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def _write_csv(frame: pd.DataFrame, stream: BinaryIO | gzip.GzipFile) -> None:
    text = io.TextIOWrapper(stream, "utf-8", newline="")
    rows = csv.writer(text, quoting=csv.QUOTE_STRINGS, lineterminator="\n")
    rows.writerow(escape_formulas(pa.array(list(frame.columns))).to_pylist())
    rows.writerows(zip(*(_csv_cells(column) for _, column in frame.items()), strict=True))
    text.detach()  # flushes, and leaves the stream open


def _csv_cells(column: Column) -> NDArray[np.object_]:
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        moments = column.dt.tz_convert(None).to_numpy()
        # One width for all, since pandas and others take the format from the first row.
        text = np.datetime_as_string(moments, "ns" if column.dt.nanosecond.any() else "us")
        return np.where(column.isna(), np.array(None), text.astype(object) + "+00:00")
    cells = column.astype(object).to_numpy(copy=True)
    cells[column.isna()] = None
    texts = np.array([cell is not None and not isinstance(cell, _NUMBERS) for cell in cells], dtype=bool)
    cells[texts] = escape_formulas(pa.array(map(format_cell, cells[texts]), pa.large_string())).to_pylist()
    return cells


def _write_parquet(frame: pd.DataFrame, stream: BinaryIO | gzip.GzipFile) -> None:
    for name, column in frame.select_dtypes(object).items():
        if pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer"):  # a Parquet column has one type
            frame[name] = column.map(format_cell, na_action="ignore")
    stream.write(frame.to_parquet(index=False))


def _write_xes(frame: pd.DataFrame, stream: BinaryIO | gzip.GzipFile) -> None:
    text = io.TextIOWrapper(stream, "utf-8", newline="")
    text.writelines(generate_xes(frame))
    text.detach()  # flushes, and leaves the stream open
