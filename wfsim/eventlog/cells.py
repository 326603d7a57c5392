"""What the text in a cell stands for, and how text is kept from being run as a spreadsheet formula."""

import json
import unicodedata
from collections.abc import Collection
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from wfsim.eventlog.columns import Column, factorize
from wfsim.eventlog.times import parse_times

# Apostrophes that were already there get one more, so that reading undoes writing exactly.
_FORMULA = r"'*[\s\p{Z}]*[=+@\t\r\n\x{FF1D}\x{FF0B}\x{FF0D}\x{FF20}-]"
_WHOLE = r"-?(0|[1-9]\d{0,17})"  # no leading zero: 007 is a code
_DECIMAL = r"-?((0|[1-9]\d{0,15})(\.\d+)?([eE][+-]?\d{1,3})?|inf)"
_DECIMAL_COMMA = r"-?(0|[1-9]\d{0,15})(,\d+)?"
_THOUSANDS = r"-?[1-9]\d{0,2}([.,]\d{3})?|0"
_GROUP_MARKS = {".": r"[,'\p{Zs}]", ",": r"[.'\p{Zs}]"}  # by decimal mark
_NAN_TEXTS = ["NaN", "nan"]
_MOMENT = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d)"
_SPAN = r"-?\d+ days \+?\d\d:\d\d:\d\d(\.\d+)?"


def escape_formulas(text: pa.Array) -> pa.Array:
    """Put an apostrophe before text that a spreadsheet would take for a formula."""
    return pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1")


def unescape_formulas(text: pa.Array) -> pa.Array:
    """Undo `escape_formulas`."""
    if not pc.any(pc.starts_with(text, "'")).as_py():
        return text
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1")


def normalize_text(text: str) -> str:
    """Compose accents and replace no-break spaces, so that labels that look equal are equal."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def format_cell(value: object) -> str:
    """Return a value as text, for a format that lacks its type: JSON for a container, hexadecimal for bytes."""
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, dict | list | tuple):
        return json.dumps(value, default=str, ensure_ascii=False)
    return str(value)


def blank_out(column: Column, missing: Collection[str]) -> Column:
    """The column with NaN for every kind of missing value, including the texts in `missing`."""
    if pd.api.types.is_object_dtype(column):
        absent = column.isna() | column.isin(missing)
        return pd.Series(np.where(absent, np.nan, column), index=column.index, name=column.name, dtype=object)
    return column.mask(column.isin(missing)) if missing and column.dtype.kind == "O" else column


def convert_column(
    column: Column, missing: Collection[str], *, points_may_group: bool = False, may_be_codes: bool = False
) -> Column:
    """Return a column of cells with one dtype: that of its values if they share a type, otherwise from `infer_type`."""
    column = blank_out(column, ["", *missing])
    if missing and pd.api.types.infer_dtype(column) != "string":
        column = column.mask(column.astype(str).isin(missing))  # missing="-1" also stands for the number
    if column.isin(_NAN_TEXTS).any():  # a missing value among numbers, but a word among words
        converted = convert_column(column, _NAN_TEXTS, points_may_group=points_may_group, may_be_codes=may_be_codes)
        if converted.dtype.kind != "O" and converted.notna().any():
            return converted
    present = column.dropna()
    has_missing = len(present) < len(column)
    with suppress(OverflowError, TypeError, ValueError):  # out of the dtype's range
        match pd.api.types.infer_dtype(present):
            case "integer":
                return column.astype("Int64") if has_missing else column.astype("int64")
            case "floating" | "mixed-integer-float":
                return column.astype("float64")
            case "boolean":
                return column.astype("boolean") if has_missing else column.astype("bool")
            case "timedelta":
                return pd.to_timedelta(column)
    if pd.api.types.infer_dtype(present) != "string":
        column = column.astype(str).where(column.notna())
    return infer_type(column, points_may_group=points_may_group, may_be_codes=may_be_codes)


def infer_type(column: Column, *, points_may_group: bool = False, may_be_codes: bool = False) -> Column:
    """A text column as numbers, booleans, times or spans if every value clearly is one; otherwise as it is.

    `points_may_group` is for files in which 1.234 can mean a thousand and more, and `may_be_codes` for those that do
    not say which columns are numbers.
    """
    codes, distinct = factorize(column)
    if distinct.empty:
        return column.astype(float)
    text = pa.array(distinct, pa.large_string())

    def all_are(pattern: str) -> bool:
        # A look at the first few spares most text columns a full pass for each pattern.
        return all(pc.all(pc.match_substring_regex(part, f"^({pattern})$")).as_py() for part in (text[:10], text))

    def spread(values: pa.Array, nullable: str) -> Column:
        typed: Column = pd.Series(values.to_numpy(zero_copy_only=False))
        typed = typed.astype(pd.api.types.pandas_dtype(nullable)) if (codes < 0).any() else typed
        return typed.reindex(codes).set_axis(column.index)

    if all_are(_WHOLE):
        return spread(text.cast(pa.int64()), "Int64")
    if all_are("(?i)true|false"):
        return spread(pc.equal(pc.utf8_lower(text), "true"), "boolean")
    if may_be_codes and (all_are(_DECIMAL) or all_are(_DECIMAL_COMMA)) and _has_codes(text):
        return column
    may_be_thousands = all_are(_THOUSANDS)
    if all_are(_DECIMAL) and not (may_be_thousands and points_may_group):
        return spread(text.cast(pa.float64()), "float64")
    if all_are(_DECIMAL_COMMA) and not may_be_thousands:
        return spread(pc.replace_substring(text, ",", ".").cast(pa.float64()), "float64")
    for point, mark in _GROUP_MARKS.items():
        grouped, fraction = rf"-?[1-9]\d{{0,2}}({mark}\d{{3}}){{1,4}}", rf"[{point}]\d+"
        # Only a value with both marks shows that 100,200 is not a list, or 612 345 678 a phone number.
        if (
            all_are(rf"({grouped}|-?(0|[1-9]\d{{0,15}}))({fraction})?")
            and pc.any(pc.match_substring_regex(text, grouped + fraction)).as_py()
        ):
            plain = pc.replace_substring(pc.replace_substring_regex(text, mark, ""), point, ".")
            return spread(plain.cast(pa.float64()), "float64")
    with suppress(ValueError, OverflowError):  # such as 9999-12-31 for "never": the column stays text
        if all_are(_MOMENT):
            return parse_times(column)
        if all_are(_SPAN):
            return pd.to_timedelta(column)
    return column


def _has_codes(numbers: pa.Array) -> bool:
    """Whether some are spelled as no program writes a number: the part 12E3, or the version 1.10 beside 1.9."""

    def matching(pattern: str) -> pa.Array:
        return numbers.filter(pc.match_substring_regex(numbers, pattern))

    # A last zero is only padding if all have equally many decimals, as prices do.
    decimals = pc.utf8_length(pc.replace_substring_regex(matching(r"[.,]\d+$"), r"^.*[.,]", ""))
    return bool(len(matching(r"^-?\d+[eE]\d")) or (len(matching(r"[.,]\d+0$")) and len(pc.unique(decimals)) > 1))
