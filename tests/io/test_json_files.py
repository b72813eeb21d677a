"""JSON Lines and JSON arrays."""

from decimal import Decimal

import pandas as pd
import pytest

from evalspark import InputError
from evalspark._core.uses import Uses

USES = Uses(classes=("y",), numbers=("p",), groups=("city",))
JSON_LINES = '{"y": 1, "p": 0.5, "city": "NA"}\r\n\r\n{"city": "é}{b", "p": "0.25", "y": 0}'
JSON_ARRAY = '[\n  {"y": 1, "p": 0.5, "city": "NA", "x": NaN},\n  {"y": 0, "p": 0.25, "city": "é}{b"}\n]\n'


@pytest.fixture
def read(read_whole, tmp_path):
    def write_and_read(text, uses=USES, **settings):
        (tmp_path / "a.json").write_bytes(text.encode(settings.get("encoding") or "utf-8"))
        return read_whole(tmp_path / "a.json", uses, **settings)

    return write_and_read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("\ufeff" + JSON_ARRAY, None),
        (JSON_ARRAY.replace("\n", ""), None),
        (JSON_LINES, "latin-1"),
        (JSON_LINES, "utf-16"),
    ],
)
def test_json_lines_or_array(read, text, encoding):
    assert read(text, encoding=encoding).rows("y", "p", "city") == [(1, 0.5, "NA"), (0, 0.25, "é}{b")]


def test_malformed_json_is_counted(read):
    text = '\ufeff{"y": 1, "p": 0.5}\n{"y": 0, "p": 0.\nnot json\n'
    with pytest.raises(InputError, match="2 malformed rows"):
        read(text)
    found = read(text + '{"y": 0, "p": "high"}', on_malformed="drop")
    assert (found.malformed, found.rows()) == (3, [(0.5, 1)])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ('{"y": 1}{"y": 0, "p": NaN}\n[{"y": 1}][{"y": 0}]\n[{"y": 1}, {"y": 0}]', {}, "after the first JSON"),
        (JSON_ARRAY * 2, {}, "more after the first JSON value"),
        (JSON_LINES, {"multiLine": True}, "leave the option multiLine out"),
        (JSON_LINES.replace('"', "'"), {}, "neither one JSON object on each line nor"),
        ("[]", {}, "the data is empty"),
        ("y,p\n1,0.5\n", {}, "neither one JSON object on each line nor"),
    ],
)
def test_json_after_the_first_value_is_not_lost(read, text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, options=options)


@pytest.mark.parametrize("orient", [None, "index", "split", "table", "values"])
@pytest.mark.parametrize("indent", [None, 2])
def test_pandas_other_layouts_get_a_short_message_with_the_remedy(read, orient, indent):
    text = pd.DataFrame({"y": [0, 1] * 2000, "p": 0.5}).to_json(orient=orient, indent=indent)
    with pytest.raises(InputError, match=r"to_json\(orient='records', lines=True\)") as raised:
        read(text)
    assert len(str(raised.value)) < 600


def test_json_keeps_its_own_types(read):
    found = read(
        '{"text": "1", "whole": 1.0, "id": 1850000000000000001, "huge": 1, "p": [0.5, 1], "o": {"b": 1}, "mix": 1}\n'
        '{"text": "", "whole": 2.0, "huge": 18500000000000000001, "flag": true, "o": {"a": "x"}, "mix": [true]}\n',
        Uses(numbers=("p",), keys=("text", "whole", "id")),
    )
    assert found.table.to_pydict() == {
        "flag": [None, True],
        "huge": [Decimal(1), Decimal(18500000000000000001)],
        "id": [1850000000000000001, None],
        "mix": ["1", "[true]"],
        "o": [{"a": None, "b": 1}, {"a": "x", "b": None}],
        "p": [[0.5, 1.0], None],
        "text": ["1", ""],
        "whole": [1.0, 2.0],
    }
    assert [found.type(name) for name in ("whole", "id", "o")] == ["double", "int64", "struct<a: string, b: int64>"]


def test_nan_among_numbers_stays_nan(read):
    assert str(read('{"p": NaN, "x": NaN}\n{"p": 1, "x": 1}\n{"p": null}', USES | Uses(copies=True)).rows()) == (
        "[(nan, nan), (1.0, 1.0), (None, None)]"
    )


def test_nothing_that_pyarrow_would_respell_is_rewritten(read):
    ordinary = '{"city": 2, "id": 7, "at": "2026-01-31", "y": 0.0, "p": 0.5}\n' * 300
    rare = (
        '{"city": 1.1, "id": 18500000000000000001, "at": "2026-01-31T09:00:00+02:00", "y": 1.0, "p": "0.25"}\n'
        '{"city": 1.10, "id": 18500000000000000002, "at": "|a\\"b: 1|", "y": 0.0, "p": 1}\n'
    )
    found = read(ordinary + rare + ordinary, USES | Uses(keys=("id",), others=("at",)))
    assert found.rows("city", "id", "at", "y", "p")[299:303] == [
        ("2", 7, "2026-01-31", 0.0, 0.5),
        ("1.1", 18500000000000000001, "2026-01-31T09:00:00+02:00", 1.0, 0.25),
        ("1.10", 18500000000000000002, '|a"b: 1|', 0.0, 1.0),
        ("2", 7, "2026-01-31", 0.0, 0.5),
    ]


@pytest.mark.parametrize(
    "line",
    [
        "null",
        '{"y": 1, "p": 0.5, "y": 0}',
        '{"y": 1 "p": 0.5}',
        '{"y": 1, "p": 0.5, "x": [1, [2]]}',
        '{"y": 1, "p": 0.5, "x": "\\udc00"}',
        '{"y": 1, "p": 0.5, "x":',
        '{"y": 1, "p": 0.5} and more',
        '{"x": ' + "[" * 100_000 + "]" * 100_000 + "}",
    ],
    ids=lambda line: line[:32],
)
def test_a_line_that_pyarrow_cannot_take_costs_no_other_row(read, line):
    lines = [f'{{"y": {row % 2}, "p": {row}.5, "x": {[1, [1], {}][row % 3]}}}' for row in range(700)]
    found = read("\n".join([*lines[:400], line, *lines[400:]]), on_malformed="drop")
    assert (found.malformed, found.column("p")) == (1, [row + 0.5 for row in range(700)])
