"""Bytes into text. Unicode needs no option; legacy code pages cannot be told apart, so they need `encoding`."""

import math

import charset_normalizer
import pandas as pd

from wfsim.eventlog.columns import Column, locate

ENCODING_ADVICE = 'Save the file as UTF-8, or pass encoding= with its encoding, like "cp1252" for Western Windows.'

_UNICODE_ENCODINGS = ["utf_8", "utf_16", "utf_32"]


def validate_encoding(encoding: str | None) -> None:
    """Raise ValueError unless `encoding` is None or the name of a text encoding."""
    if encoding is None:
        return
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f'encoding={encoding!r} is not a known text encoding. Use a name like "cp1252".') from None


def decode_file(data: bytes, encoding: str | None) -> str:
    """Return the text of a file, without its byte-order mark."""
    if encoding is not None:
        try:
            return data.decode(encoding).removeprefix("\ufeff")
        except UnicodeError as error:
            raise ValueError(f"Cannot read the file with encoding={encoding!r}: {error}.") from None
    match = charset_normalizer.from_bytes(data, cp_isolation=_UNICODE_ENCODINGS, threshold=math.inf).best()
    if match is None:
        raise ValueError(f"Some or all of the file is not UTF-8, so its encoding is ambiguous. {ENCODING_ADVICE}")
    return str(match)


def decode_column(column: Column, encoding: str | None) -> Column:
    """Return `column` with its bytes values decoded, as UTF-8 unless `encoding` is given."""
    if column.dtype.kind not in "OS" or pd.api.types.infer_dtype(column) == "string":
        return column
    values = column.astype(object).tolist()
    indexes = [index for index, value in enumerate(values) if isinstance(value, bytes | bytearray | memoryview)]
    if not indexes:
        return column
    encoding = encoding or "utf-8"
    for index in indexes:
        try:
            values[index] = str(values[index], encoding).rstrip("\0")  # the padding of fixed-size values
        except UnicodeError:
            raise ValueError(
                f"The bytes {bytes(values[index][:40])!r} ({locate(column, index)}) are not valid {encoding}. If they "
                'are text, pass encoding=, like "cp1252". If they are binary ids, convert them with bytes.hex first.'
            ) from None
    return pd.Series(values, index=column.index, name=column.name, dtype=object)
