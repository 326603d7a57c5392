"""Opening a log file: its compression and format are told from its content, not from its name."""

import codecs
import gzip
import uuid
import zlib
from collections.abc import Collection, Generator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from wfsim.eventlog import limits
from wfsim.eventlog.columns import USUAL, Wanted
from wfsim.eventlog.delimited import read_delimited
from wfsim.eventlog.workbook import read_workbook
from wfsim.eventlog.xes import read_xes

_CHUNK_BYTES = 1024**2
_OTHER_FORMATS = {
    b"BZh9": "a bzip2 archive",
    b"\xfd7zXZ": "an xz archive",
    b"\x28\xb5\x2f\xfd": "a Zstandard archive",
    b"\x1f\x8b": "gzipped twice",
}


@dataclass
class Table:
    """A log as its source holds it. The frame's index gives each row's place, for errors."""

    frame: pd.DataFrame
    untyped: Collection[str] = ()
    """The columns that have no dtype yet, and whose text may stand for numbers, booleans or times."""
    points_may_group: bool = False
    may_be_codes: bool = False


def from_frame(frame: pd.DataFrame) -> Table:
    """A DataFrame as a table. Named index levels count as columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    frame = frame.reset_index(levels) if levels else frame
    return Table(frame.set_axis(pd.Index(frame.index.to_numpy(), name="row", tupleize_cols=False), axis="index"))


def from_file(path: Path, wanted: Wanted, encoding: str | None, sheet: str | None) -> Table:
    """A CSV, XES, Excel or Parquet file, gzipped or not, as a table."""
    with closing(_chunks(path)) as rest:
        head = next(rest, b"")
        chunks = chain([head], rest)
        for signature, kind in _OTHER_FORMATS.items():
            if head.startswith(signature):
                raise ValueError(f"The file is {kind}. Unpack it, or save it as CSV.")
        if head.startswith(b"\xd0\xcf\x11\xe0"):
            raise ValueError(
                "The file is an Excel workbook in the old .xls format, or one with a password. "
                "Save it as .xlsx without a password, or as CSV."
            )
        if head.startswith(b"PK\x03\x04"):
            frame = read_workbook(b"".join(chunks), wanted, sheet)
            return Table(frame, set(frame.columns), points_may_group=True, may_be_codes=True)
        if sheet is not None:
            raise ValueError(f"sheet={sheet!r} applies to an Excel workbook, but this file is not one. Omit it.")
        if head.startswith(b"PAR1"):
            return from_frame(_read_parquet(b"".join(chunks)))
        # Past a byte-order mark and the zero bytes of UTF-16.
        if head[:1024].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n").startswith(b"<"):
            if encoding is None and head.startswith(codecs.BOM_UTF8):
                encoding = "utf-8"  # expat would follow an outdated declaration, and garble the text
            return Table(*read_xes(chunks, encoding, traces_are_cases=wanted["case"] == USUAL["case"]))
        frame, is_own = read_delimited(b"".join(chunks), wanted, encoding)
        return Table(frame, set(frame.columns), points_may_group=not is_own, may_be_codes=True)


def _chunks(path: Path) -> Generator[bytes]:
    with path.open("rb") as file:
        limits.check_bytes(path.stat().st_size)
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(b"\x1f\x8b") else file
        total = 0
        try:
            while chunk := stream.read(_CHUNK_BYTES):
                total += len(chunk)
                limits.check_bytes(total)
                yield chunk
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise ValueError(f"The gzip file is cut short or damaged ({error}). Copy or export it again.") from None


def _read_parquet(data: bytes) -> pd.DataFrame:
    try:
        file = pq.ParquetFile(pa.BufferReader(data))
        meta = file.metadata
        limits.check_shape(meta.num_rows, meta.num_columns)
        limits.check_bytes(sum(meta.row_group(group).total_byte_size for group in range(meta.num_row_groups)))
        # A repeated value is stored once, so the sizes above are only a lower bound.
        batches, total = [], 0
        for batch in file.iter_batches(batch_size=4096):
            total += batch.nbytes
            limits.check_bytes(total)
            batches.append(batch)
        frame: pd.DataFrame = pa.Table.from_batches(batches, file.schema_arrow).to_pandas()
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"The Parquet file is cut short or damaged ({error}). Copy or export it again.") from None
    uuid_names = {column.path for column in file.schema if column.logical_type.type == "UUID"}
    uuid_names |= {field.name for field in file.schema_arrow if field.type == pa.uuid()}
    for name in uuid_names.intersection(frame.columns):  # pandas receives their 16 bytes
        frame[name] = frame[name].map(lambda value: str(uuid.UUID(bytes=value)), na_action="ignore")
    return frame
