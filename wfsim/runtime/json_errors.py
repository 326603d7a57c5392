"""The cause and the fix of a JSON syntax error.

The parser reports what it expected, which often is not the mistake: a comment or a truncated object both give
"Expecting property name enclosed in double quotes". So the text at the error's position is examined too.
"""

import re
import unicodedata
from json import JSONDecodeError

_TRUNCATED = "The text ends before its value is complete. Add the missing part or closing bracket."
_UNQUOTED = """A name or a string is not quoted. Put double quotes around it, like '{"name": "text"}'."""
_BAD_NUMBER = "A number is malformed. Write it like 1500.25, or put it in double quotes if it is text."

# By the start of the parser's message, where that is the cause.
_CAUSES_BY_MESSAGE = {
    "Illegal trailing comma": "There is a trailing comma before the closing bracket. Remove it.",
    "Unterminated string": "A string has no closing quote. Add it, or check whether the text is truncated.",
    "Invalid control character": r"A string holds a line break or a control character. Close it, or escape it as \n.",
    "Invalid \\": r"A backslash starts an invalid escape. Write a literal backslash as \\.",
}
# By a pattern that matches at the error's position.
_CAUSES_BY_TEXT = {
    r"\Z": _TRUNCATED,
    r"//|/\*|#": "JSON has no comments. Remove the comment.",
    r"```": "The ``` lines belong to Markdown. Remove them.",
    r"['\u2018\u2019]": "JSON has no single quotes. Use straight double quotes.",
    r"[\u201c\u201d\u201e]": "JSON has no curly quotes. Use straight double quotes.",
    r"(True|False|None|TRUE|FALSE|NULL|undefined)\b": "The constants of JSON are true, false and null. Use those.",
    r"(?<=\d)[\d._xX]|(?<=\d,)\d+\s*[,}]": _BAD_NUMBER,
}
# By the start of the parser's message and a pattern, if none of the above applies.
_CAUSES_BY_CONTEXT = [
    ("Extra data", r"[,\]}]", "There is an extra comma or bracket after the value. Remove it."),
    ("Extra data", "", "There is more text after the first value. Pass exactly one JSON value."),
    ("Expecting ':'", "", "A colon must follow the name. Add it."),
    ("Expecting ','", r"[\]}]", "The closing bracket does not match the opening one. Correct it."),
    ("Expecting ','", r'(?<=")\w', r"A double quote ends a string early. Escape it as \", or close the string before."),
    ("Expecting ','", r"(?<=\d)[-:/\w]", _UNQUOTED),
    ("Expecting ','", "", "A comma is missing between two items. Add it."),
    ("Expecting value", r"[,\]}]", "A value is missing. Add it, or remove the extra comma."),
    ("Expecting value", r"[-+.]", _BAD_NUMBER),
    ("Expecting", ",", "There is an extra comma. Remove it."),
    ("Expecting", r"\\", "There is a backslash outside a string. Remove it."),
    ("Expecting", r"\w", _UNQUOTED),
]


def describe_json_error(error: JSONDecodeError) -> str:
    """Return sentences that give the position, the cause and the fix of `error`."""
    if not error.doc.strip():
        return "It is empty."
    return f"At line {error.lineno}, column {error.colno}: {_find_cause(error)}"


def _find_cause(error: JSONDecodeError) -> str:
    for message, cause in _CAUSES_BY_MESSAGE.items():
        if error.msg.startswith(message):
            return cause
    for pattern, cause in _CAUSES_BY_TEXT.items():
        if re.compile(pattern).match(error.doc, error.pos):
            return cause
    character = error.doc[error.pos]
    if not character.isprintable():
        name = unicodedata.name(character, "control character").lower()
        return f"The invisible character U+{ord(character):04X} ({name}) is outside a string. Remove it."
    for message, pattern, cause in _CAUSES_BY_CONTEXT:
        if error.msg.startswith(message) and re.compile(pattern).match(error.doc, error.pos):
            return cause
    return f"The character {character!r} is not valid here. Remove it, or put the value in double quotes."
