"""XES, the XML format of process mining (IEEE 1849), streamed into a table."""

import codecs
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from xml.parsers import expat
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl

import pandas as pd
from defusedxml.common import DefusedXmlException
from defusedxml.expatreader import DefusedExpatParser

from wfsim.eventlog import limits
from wfsim.eventlog.columns import STANDARD
from wfsim.eventlog.decoding import ENCODING_ADVICE

TRACE_PREFIX = "case:"
COLUMNS_KEY = "wfsim.columns"
"""The log attribute in which `write` lists the columns with their dtypes. It also marks a file as using escapes."""

_TEXT_TAGS = {"string", "id"}
_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}
_PARSERS: dict[str, Callable[[str], object]] = {
    "int": int,
    "float": float,
    "boolean": lambda text: _BOOLEANS[text.strip().lower()],
}
# What XML 1.0 cannot hold, and the underscore of text that looks like an escape.
_NEEDS_ESCAPE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]|_(?=x[0-9A-F]{4})")
_ESCAPE = re.compile(r"_x([0-9A-F]{4})_")


def escape_characters(text: str) -> str:
    """Replace each character that XML cannot hold with _xHHHH_, as Office Open XML does."""
    return _NEEDS_ESCAPE.sub(lambda match: f"_x{ord(match[0]):04X}_", text)


def _unescape_characters(text: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)


def read_xes(chunks: Iterable[bytes], encoding: str | None, *, traces_are_cases: bool) -> tuple[pd.DataFrame, set[str]]:
    """Return every attribute's value, one row an event, and the columns that the file declares not to be text.

    A trace's attributes are repeated on its events, as `case:<key>`. `encoding` overrides the XML declaration.
    """
    parser = DefusedExpatParser()
    log = _Log(parser, traces_are_cases)
    parser.setContentHandler(log)
    try:
        for chunk in chunks if encoding is None else codecs.iterdecode(chunks, encoding):
            parser.feed(chunk)
        parser.close()
    except DefusedXmlException:
        raise ValueError("The file declares XML entities, which are refused. Remove its <!DOCTYPE ...>.") from None
    except SAXParseException as error:
        raise ValueError(_describe_syntax_error(error, encoding)) from None
    except UnicodeError as error:
        raise ValueError(f"Cannot read the file with encoding={encoding!r}: {error}.") from None
    except (LookupError, ValueError) as error:
        # expat decodes only UTF-8, UTF-16 and single-byte encodings. It raises these for any other declaration.
        if not str(error).startswith(("unknown encoding", "multi-byte encodings")):
            raise
        raise ValueError(
            f"Cannot use the encoding that the XML declares ({error}). Save the file as UTF-8, or pass encoding= with "
            'its encoding, like "shift_jis" or "cp1252".'
        ) from None
    if log.empty_traces:
        warnings.warn(f"Traces without events have no rows in the log: {log.empty_traces:,} here.", stacklevel=4)
    for name, values in log.columns.items():
        values += [None] * (len(log.lines) - len(values))
        if all(value is None for value in values):
            log.typed.add(name)
    columns = log.columns if log.lines else {name: [] for name in STANDARD.values()} | log.columns
    return pd.DataFrame(columns, index=pd.Index(log.lines, name="line"), dtype=object), log.typed


def _describe_syntax_error(error: SAXParseException, encoding: str | None) -> str:
    cause = error.getMessage()
    line = error.getLineNumber()
    if cause in (expat.errors.XML_ERROR_INCORRECT_ENCODING, expat.errors.XML_ERROR_UNKNOWN_ENCODING):
        return f"Cannot decode the XML: {cause}. {ENCODING_ADVICE}"
    if cause == expat.errors.XML_ERROR_INVALID_TOKEN and encoding is None:
        return (
            f"The XML has an invalid character on line {line}, column {error.getColumnNumber()}. If it is a control "
            "character or an unescaped & or <, correct it. Otherwise the file is not in the encoding that it declares "
            f"(UTF-8 by default). {ENCODING_ADVICE}"
        )
    return f"The XML is broken or cut short on line {line}: {cause}. Export it again."


def _parse_value(tag: str, text: str) -> object:
    """Return the value of a number or boolean attribute, None for NaN or no value, or `text` if it is neither."""
    if text.strip().lower() in ("", "nan", "nat"):
        return None
    with suppress(KeyError, ValueError):
        return _PARSERS[tag](text)
    return text


class _Log(ContentHandler):
    """Collects columns as the parser goes; no tree is built."""

    def __init__(self, parser: DefusedExpatParser, traces_are_cases: bool) -> None:
        super().__init__()
        self.columns: dict[str, list[object]] = defaultdict(list)
        self.lines: list[int] = []
        self.typed: set[str] = set()
        self.empty_traces = 0
        self._parser = parser
        self._traces_are_cases = traces_are_cases
        self._path: list[str] = []
        self._trace: dict[str, object] = {}
        self._trace_start = 0
        self._trace_names: set[object] = set()
        self._shared: dict[str, str] = {}  # one copy of each repeated value
        self._has_escapes = False

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        tag = name.rpartition(":")[2]
        parent = self._path[-1] if self._path else None
        self._path.append(tag)
        if tag == "event":
            self.lines.append(self._parser.getLineNumber() or 0)
            limits.check_shape(len(self.lines), len(self.columns))
        elif parent in ("event", "trace"):
            key, value = attrs.get("key"), attrs.get("value")
            if key is not None and value is not None:
                self._attribute(parent, tag, key, value)
        elif parent == "log" and attrs.get("key") == COLUMNS_KEY:
            self._declare_columns(attrs.get("value", ""))
        elif tag == "trace":
            self._trace, self._trace_start = {}, len(self.lines)
        elif parent is None and tag != "log":
            raise ValueError(f"This XML is not XES: it starts with <{name}>, not <log>. Export it as XES or CSV.")
        if len(self._path) > limits.MAX_DEPTH:
            raise ValueError(f"The XML is nested more than {limits.MAX_DEPTH} deep, which no event log needs.")

    def endElement(self, name: str) -> None:
        if self._path.pop() != "trace":
            return
        events = len(self.lines) - self._trace_start
        if not events:
            self.empty_traces += 1
            return
        if self._traces_are_cases and (case := self._trace.get(STANDARD["case"])):
            if case in self._trace_names:
                raise ValueError(
                    f"Two traces are named {case!r} (the second near line {self.lines[self._trace_start]}). "
                    f'Rename one, or pass case="{STANDARD["case"]}" to read them as one case.'
                )
            self._trace_names.add(case)
        for key, value in self._trace.items():
            values = self._column(key, len(self.lines))
            for row in range(self._trace_start, len(self.lines)):
                if values[row] is None:
                    values[row] = value

    def _declare_columns(self, text: str) -> None:
        """Restore what XES cannot express: the order of columns, empty columns and durations."""
        try:
            dtypes = dict(json.loads(text))
        except (TypeError, ValueError):
            raise ValueError(f"The log attribute {COLUMNS_KEY!r} is not a JSON object. Remove it.") from None
        self._has_escapes = True
        for name, dtype in dtypes.items():
            self._column(name, 0)
            if str(dtype).startswith("timedelta"):
                self.typed.add(name)

    def _attribute(self, parent: str, tag: str, key: str, text: str) -> None:
        if self._has_escapes:
            key = _unescape_characters(key)
            text = _unescape_characters(text)
        is_text = tag in _TEXT_TAGS
        value = text if is_text else _parse_value(tag, text)
        if key == STANDARD["activity"] and value is not None:
            value = text  # the name of a trace or an event is a label, even in <int>
        if isinstance(value, str):
            value = self._shared.setdefault(value, value)
        if parent == "trace":
            key = TRACE_PREFIX + key
            self._trace[key] = value
        else:
            values = self._column(key, len(self.lines) - 1)
            if len(values) < len(self.lines):
                values.append(value)
            elif values[-1] != value:
                raise ValueError(f"The event on line {self.lines[-1]} has two values for {key!r}. Keep one.")
        if not is_text and value is not None:
            self.typed.add(key)

    def _column(self, key: str, length: int) -> list[object]:
        """The column, filled up to `length` for the events that lacked it."""
        values = self.columns[key]
        if len(values) < length or not values:
            limits.check_shape(length, len(self.columns))
            values += [None] * (length - len(values))
        return values
