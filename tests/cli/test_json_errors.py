import json

import pytest

from wfsim.runtime.json_errors import describe_json_error


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" ", "It is empty"),
        ('{"a": 1,\n"b": 2,\n}', "At line 2, column 7: There is a trailing comma"),
        ("[1, 2, ]", "trailing comma"),
        ('{"a": 1,', "ends before"),
        ('{"a": [1]', "ends before"),
        ('{"a": "b', "no closing quote"),
        ('{"a": 1, // one\n"b": 2}', "no comments"),
        ("{'a': 1}", "no single quotes"),
        ("{“a”: 1}", "no curly quotes"),
        ("{a: 1}", "not quoted"),
        ('{"a": text}', "not quoted"),
        ('{"a": 24h}', "not quoted"),
        ('{"a": 2025-01-06}', "not quoted"),
        ('{"a": True}', "true, false and null"),
        ('{"a": 1 "b": 2}', "comma is missing"),
        ('{"a": 1,, "b": 2}', "extra comma"),
        ('{"a": }', "value is missing"),
        ('{"a" = 1}', "colon"),
        ('{"a": [1}', "does not match"),
        ('{"a": 1},', "extra comma or bracket"),
        ('{"a": 1} {"a": 2}', "exactly one"),
        ('{"a": 007}', "number is malformed"),
        ('{"a": .5}', "number is malformed"),
        ('{"a": 1,5}', "number is malformed"),
        (r'{"a": "C:\Users"}', "invalid escape"),
        (r"{\"a\": 1}", "backslash outside"),
        ('{"a": "b\nc"}', "line break"),
        ('{"a": "say "hi""}', "ends a string early"),
        ('{\xa0"a": 1}', "no-break space"),
        ('\ufeff{"a": 1}', "U+FEFF"),
        ("```json\n{}\n```", "Markdown"),
        ('{"a": $price}', "'$' is not valid"),
    ],
)
def test_description_names_cause(text, expected):
    with pytest.raises(json.JSONDecodeError) as raised:
        json.loads(text)
    assert expected in describe_json_error(raised.value)
